import { agents, memoryStore, ToolBridge, toolApproval } from 'hookline'
import { describe, expect, it } from 'vitest'
import { calling, recording, toolTexts } from '../approval/fixtures'
import { report, subAgent } from './fixtures'

const search = () => recording('search', undefined, ({ size }) => (size ? 'x'.repeat(size) : 'Born in 1815'))
const FINDING = { ...calling(['search', { query: 'Ada' }], ['report']), content: 'I have a lead.' }

function callerOf(worker, options = {}) {
  const bridge = new ToolBridge({ middleware: [agents({ agents: [worker], ...options })] })
  return (name, args, principal?) => bridge.call(name, args, { principal })
}

describe.each([
  ['with a store', memoryStore],
  ['without a store', () => undefined],
])('a sub-agent %s', (_, store) => {
  it('reports its findings at maxIterations, and goes on from them for the same principal', async () => {
    const worker = subAgent('worker', [FINDING, 'Ada, 1815.'], {
      tools: [search(), report],
      maxIterations: 1,
      store: store(),
    })
    const call = callerOf(worker)
    const { response, taskId, status } = await call('delegate_to_worker', { task: 'Work' }, 'ann')
    expect(response).toMatch(
      /maximum iterations.*I have a lead\..*search\({"query":"Ada"}\) gave: Born in 1815.*report\.md/s,
    )
    expect(status).toBe('failed')
    expect((await call('continue_task', { taskId }, 'bob')).response).toMatch(/no such task|not kept/)
    expect(await call('continue_task', { taskId }, 'ann')).toMatchObject({
      response: 'Ada, 1815.',
      artifacts: [{ content: 'Findings' }],
    })
    expect(toolTexts(worker.requests[1])[0]).toBe('Born in 1815')
  })

  it('reports its findings at a call that needs approval, and goes on without that call', async () => {
    const deploy = recording('deploy')
    const worker = subAgent('worker', [calling(['deploy'], ['search']), 'Not deployed.'], {
      tools: [search(), deploy],
      middleware: [toolApproval({ approved: ['search'] })],
      store: store(),
    })
    const call = callerOf(worker)
    const { response, taskId } = await call('delegate_to_worker', { task: 'Work' })
    expect(response).toMatch(/"deploy" needs approval.*Born in 1815/s)
    expect((await call('continue_task', { taskId })).response).toContain('without `instructions`')
    expect((await call('continue_task', { taskId, instructions: 'Skip it.' })).response).toBe('Not deployed.')
    expect(toolTexts(worker.requests[1])).toEqual([expect.stringContaining('was not run'), 'Born in 1815'])
    expect(deploy.runs).toEqual([])
  })
})

it('gives the findings of a background task to whoever collects it, within a bound', async () => {
  const searches = [...Array(20).fill(['search', { size: 2000 }]), ['search', { size: 50_000 }]]
  const replies = [FINDING, calling(...searches), new Error('Down')]
  const call = callerOf(subAgent('worker', replies, { tools: [search(), report], store: memoryStore() }), {
    async: true,
  })
  const { taskId } = await call('delegate_to_worker', { task: 'Work', background: true })
  const [{ error }] = (await call('wait_for_background_tasks', { taskIds: [taskId] })).tasks
  expect(error).toMatch(/Down.*15 more are left out.*I have a lead.*\[50000 characters\]/s)
  expect(error.length).toBeLessThan(13_000)
})
