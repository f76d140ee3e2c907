import { agents, createBudgetMiddleware, createRedactionMiddleware, memoryStore, ToolBridge } from 'hookline'
import { describe, expect, it } from 'vitest'
import { calling } from '../approval/fixtures'
import { failureOf, usage } from '../support/calls'
import { orchestrator, resultsOf, subAgent, taskIdsIn } from './fixtures'

const EMAIL = 'ann@example.com'
const HIDDEN = expect.stringMatching(/^Mail \[EMAIL_\w+\]$/)
const echo = ({ messages }) => messages.at(-1).content
const passOn =
  (name, more = {}) =>
  (request) =>
    calling([`delegate_to_${name}`, { task: echo(request), ...more }])
const taskOf = (agent) => agent.requests[0].messages.at(-1).content
const waitForAll = (request) => calling(['wait_for_background_tasks', { taskIds: taskIdsIn(request) }])

describe('redaction', () => {
  it('covers sub-agents at every depth, and their answers come back restored', async () => {
    const leaf = subAgent('leaf', [echo])
    const middle = subAgent('middle', [passOn('leaf'), echo], { middleware: [agents({ agents: [leaf] })] })
    const main = orchestrator([passOn('middle'), 'Done.'], { agents: [middle] }, [createRedactionMiddleware()])
    const [{ response }] = resultsOf(await main.run(`Mail ${EMAIL}`))
    expect([taskOf(middle), taskOf(leaf)]).toEqual([HIDDEN, HIDDEN])
    expect(JSON.parse(response)).toEqual({ response: `Mail ${EMAIL}` })
  })

  it('covers background and continued tasks', async () => {
    const worker = subAgent('worker', [echo, echo], { store: memoryStore() })
    const followUp = (request) => calling(['continue_task', { taskId: taskIdsIn(request)[0], instructions: 'More' }])
    const replies = [passOn('worker', { background: true }), waitForAll, followUp, 'Done.']
    await orchestrator(replies, { agents: [worker], async: true }, [createRedactionMiddleware()]).run(`Mail ${EMAIL}`)
    expect(worker.requests.map(({ messages }) => messages[0].content)).toEqual([HIDDEN, HIDDEN])
  })

  it('reaches through a bridge, and ends with the delegation', async () => {
    const worker = subAgent('worker', [echo, echo])
    const { tools } = new ToolBridge({ middleware: [agents({ agents: [worker] })] })
    const middleware = [createRedactionMiddleware()]
    await subAgent('main', [passOn('worker'), 'Done.'], { tools, middleware }).run(`Mail ${EMAIL}`)
    await worker.run(EMAIL)
    expect(worker.requests.map(echo)).toEqual([HIDDEN, EMAIL])
  })

  it('is lifted by `inherit: false`', async () => {
    const worker = subAgent('worker', [echo])
    const options = { agents: [worker], inherit: false }
    await orchestrator([passOn('worker'), 'Done.'], options, [createRedactionMiddleware()]).run(`Mail ${EMAIL}`)
    expect(taskOf(worker)).toBe(`Mail ${EMAIL}`)
  })
})

describe('a budget', () => {
  const spending = (tokens) => ({ content: 'Ok.', usage: usage(tokens, 0) })

  it('is spent by sub-agents', async () => {
    const worker = subAgent('worker', [spending(100_000)])
    const main = orchestrator([passOn('worker'), 'Done.'], { agents: [worker] }, [
      createBudgetMiddleware({ maxTokens: 100_000 }),
    ])
    expect(await failureOf(main.run('Go'))).toMatchObject({ code: 'BUDGET_EXCEEDED' })
    expect(worker.requests).toHaveLength(1)
  })

  it('keeps its own count beside the sub-agent’s budget on the same store', async () => {
    const store = memoryStore()
    const own = createBudgetMiddleware({ maxTokens: 500_000, store, name: 'worker' })
    const worker = subAgent('worker', [spending(60_000), spending(60_000)], { middleware: [own] })
    const replies = [passOn('worker'), passOn('worker'), 'Done.']
    const main = orchestrator(replies, { agents: [worker] }, [createBudgetMiddleware({ maxTokens: 100_000, store })])
    expect(await failureOf(main.run('Go'))).toMatchObject({ code: 'BUDGET_EXCEEDED' })
    expect(worker.requests).toHaveLength(2)
  })

  it('is charged once where both agents list it', async () => {
    const budget = createBudgetMiddleware({ maxTokens: 100_000 })
    const worker = subAgent('worker', [spending(60_000)], { middleware: [budget] })
    const main = orchestrator([passOn('worker'), spending(60_000), 'Over.'], { agents: [worker] }, [budget])
    expect((await main.run('Go')).content).toBe('Ok.')
    expect(await failureOf(main.run('Go'))).toMatchObject({ code: 'BUDGET_EXCEEDED' })
  })
})

it('adds every kind of token to the parent’s usage', async () => {
  const detailed = {
    ...usage(100, 20),
    cacheReadTokens: 50,
    cacheWriteTokens: 30,
    cacheWriteHourTokens: 10,
    reasoningTokens: 5,
  }
  const worker = subAgent('worker', [{ content: 'Ok.', usage: { ...detailed, estimated: true } }])
  const result = await orchestrator([passOn('worker'), { content: 'Done.', usage: detailed }], {
    agents: [worker],
  }).run('Go')
  const doubled = Object.entries(detailed).map(([name, count]) => [name, 2 * count])
  expect(result.usage).toEqual({ ...Object.fromEntries(doubled), estimated: true })
})
