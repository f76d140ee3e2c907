import { Agent, addArtifact, customStore, defineTool, memoryStore, toolApproval } from 'hookline'
import { scriptedProvider } from 'hookline/testing'
import { expect, it } from 'vitest'
import { onSharedStores, start } from '../approval/processes'
import { collect, untilAborted, usage } from '../support/calls'
import { mapDatabase } from '../support/database.mjs'

const paying = (...names) => ({ toolCalls: names.map((to) => ({ name: 'pay', arguments: { to } })) })
const down = () => Promise.reject(new Error('Down'))
const resultsIn = (messages) => messages.filter(({ role }) => role === 'tool').map(({ content }) => content)

function payer(replies, { execute = ({ to }) => `Paid ${to}`, ...options } = {}) {
  const paid = []
  const pay = defineTool({
    name: 'pay',
    description: 'Pays',
    parameters: { type: 'object' },
    execute: (args, call) => paid.push(args.to) && execute(args, call),
  })
  const provider = scriptedProvider(replies)
  return Object.assign(new Agent({ provider, tools: [pay], ...options }), { paid, requests: provider.requests })
}

onSharedStores((shared) => {
  it('goes on after a kill: a finished call is kept, a cut one is unknown, and one not started runs', async () => {
    const checkpoint = { store: shared.store, id: 'killed', leaseMs: 1000 }
    const other = start(new URL('driver.mjs', import.meta.url), { ...checkpoint, store: 0, address: shared.address })
    expect([await other.next(), await other.next()]).toEqual(['a', 'b'])
    other.child.kill('SIGKILL')
    const agent = payer(['Done'])
    const [first, second] = await Promise.all([agent.run('Pay', { checkpoint }), agent.run('Pay', { checkpoint })])
    expect(agent.paid).toEqual(['c'])
    expect(resultsIn(first.messages)).toEqual(['Paid a', expect.stringMatching(/outcome unknown/i), 'Paid c'])
    expect(second.messages).toEqual(first.messages)
  })
})

it('goes on after a failure with its artifacts and usage, and then gives the same answer again', async () => {
  const checkpoint = { store: memoryStore(), id: 'job' }
  const execute = ({ to }, call) => addArtifact(call, { name: to, content: 'Receipt' })
  const agent = payer([{ ...paying('a'), usage: usage(5, 1) }, down, { content: '1', usage: usage(7, 1) }], { execute })
  await expect(agent.run('Pay', { checkpoint })).rejects.toThrow('Down')
  const expected = { content: '1', artifacts: [{ name: 'a' }], totalUsage: usage(12, 2), finishReason: 'stop' }
  expect((await collect(agent.stream('Pay', { checkpoint }))).at(-1).data).toMatchObject(expected)
  const again = await agent.run('Pay', { checkpoint })
  expect(again).toMatchObject(expected)
  expect([again.usage, agent.paid, agent.requests.length]).toEqual([undefined, ['a'], 3])
})

it('refuses a second driver while the first lives, and lets it go on after an abort', async () => {
  const checkpoint = { store: memoryStore(), id: 'job', leaseMs: 20 }
  const controller = new AbortController()
  const execute = ({ to }, { signal }) => (to === 'a' ? untilAborted(signal) : 'Paid')
  const agent = payer([paying('a', 'b'), 'Done'], { execute })
  const first = agent.run('Pay', { checkpoint, signal: controller.signal })
  await expect(agent.run('Pay', { checkpoint })).rejects.toMatchObject({ code: 'RUN_IN_PROGRESS' })
  controller.abort(new Error('Stop'))
  await expect(first).rejects.toThrow('Stop')
  const { messages } = await agent.run('Pay', { checkpoint })
  expect(resultsIn(messages)).toEqual([expect.stringMatching(/outcome unknown/i), 'Paid'])
  expect(agent.paid).toEqual(['a', 'b'])
})

it('keeps principals apart, also those that a hook names', async () => {
  const checkpoint = { store: memoryStore(), id: 'job' }
  const beforeRequest = (context) => {
    context.principal ??= context.metadata.user
  }
  const agent = payer(['1', '2', '3'], { middleware: [{ name: 'who', beforeRequest }] })
  const answers = []
  for (const who of [
    { principal: 'a' },
    { metadata: { user: 'b' } },
    { metadata: { user: 'c' } },
    { principal: 'b' },
  ]) {
    answers.push((await agent.run('Hi', { checkpoint, ...who })).content)
  }
  expect(answers).toEqual(['1', '2', '3', '2'])
})

it('refuses an id that another input has used, and names a wrong option', async () => {
  const checkpoint = { store: memoryStore(), id: 'job' }
  const agent = payer(['Done'])
  await agent.run('One', { checkpoint })
  await expect(agent.run('Two', { checkpoint })).rejects.toMatchObject({ code: 'CHECKPOINT_MISMATCH' })
  await expect(agent.run('One', { checkpoint: { id: 'job' } })).rejects.toThrow('`checkpoint`: `store` must be')
})

it.each(['input', 'messages'])('pauses for approval, and takes the same resume twice with its %s', async (given) => {
  const checkpoint = { store: memoryStore(), id: 'job' }
  const agent = payer([paying('a'), down, 'Done'], { middleware: [toolApproval({ approved: [] })] })
  const { messages, interrupts } = await agent.run('Pay', { checkpoint })
  expect((await agent.run('Pay', { checkpoint })).interrupts).toEqual(interrupts)
  const input = given === 'input' ? 'Pay' : JSON.parse(JSON.stringify(messages))
  const options = { checkpoint, resume: [{ id: interrupts[0].id, approved: true }] }
  await expect(agent.run(input, options)).rejects.toThrow('Down')
  expect((await agent.run(input, options)).content).toBe('Done')
  expect(agent.paid).toEqual(['a'])
})

function watchedStore(onWrite) {
  const database = mapDatabase()
  return customStore({
    get: (key) => database.get(key),
    async compareAndSwap(key, expected, next, options) {
      onWrite(next ?? '')
      return database.compareAndSwap(key, expected, next, options)
    },
  })
}

it('writes what is new at each step, and reads a long history back', async () => {
  let written = 0
  const store = watchedStore(({ length }) => {
    written += length
  })
  const replies = [...Array.from({ length: 100 }, (_, at) => paying(`${at}a`, `${at}b`)), down, 'Done']
  const agent = payer(replies, { maxIterations: 200, execute: ({ to }) => to.padEnd(10_000, '.') })
  await expect(agent.run('Pay', { checkpoint: { store, id: 'job' } })).rejects.toThrow('Down')
  expect(written).toBeLessThan(1.5 * 200 * 10_000)
  await agent.run('Pay', { checkpoint: { store, id: 'job' } })
  expect(agent.requests.at(-1).messages).toEqual(agent.requests.at(-2).messages)
})

it('starts no tool that the store has not taken note of', async () => {
  let isDown = false
  const store = watchedStore(() => {
    if (isDown) throw new Error('No database')
  })
  const breaking = () => {
    isDown = true
    return paying('a')
  }
  const agent = payer([breaking])
  const running = agent.run('Pay', { checkpoint: { store, id: 'job', leaseMs: 20 } })
  await expect(running).rejects.toMatchObject({ code: 'STORE_UNAVAILABLE' })
  expect(agent.paid).toEqual([])
})
