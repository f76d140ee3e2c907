import { memoryStore, toolApproval } from 'hookline'
import { describe, expect, it, vi } from 'vitest'
import { calling, deferred, recording } from '../approval/fixtures'
import { advance, collect, failureOf, track, untilAborted, usage, useFakeTime } from '../support/calls'
import { orchestrator, report, resultsOf, subAgent, taskIdsIn, use } from './fixtures'

useFakeTime()

function team(replies, agentOptions = {}, options = {}) {
  const worker = subAgent('worker', replies, { store: memoryStore(), ...agentOptions })
  const given = { agents: [worker], async: true, ...options }
  const on = (tool) => (taskIds, args, run) => use(given, `${tool}_background_tasks`, { taskIds, ...args }, run)
  return {
    worker,
    options: given,
    delegate: (args, run) => use(given, 'delegate_to_worker', { task: 'Work', ...args }, run),
    launch: async (args, run) =>
      (await use(given, 'delegate_to_worker', { task: 'Work', background: true, ...args }, run)).taskId,
    carryOn: (taskId, args, run) => use(given, 'continue_task', { taskId, ...args }, run),
    check: on('check'),
    wait: on('wait_for'),
    abort: on('abort'),
  }
}

const LAUNCH = ['delegate_to_worker', { task: 'Work', background: true }]
const waitForAll = (request) => calling(['wait_for_background_tasks', { taskIds: taskIdsIn(request) }])
const statuses = ({ tasks }) => tasks.map(({ status }) => status)
const hang = (_, { signal }) => untilAborted(signal)
const contents = ({ messages }) => messages.map(({ content }) => content)

describe('background tasks', () => {
  it('run in parallel, and wake the wait without any time passing', async () => {
    const all = deferred()
    const answer = async ({ messages }) => {
      if (worker.requests.length === 3) all.resolve()
      await all.promise
      return { content: `About ${messages[0].content}`, usage: usage(1, 1) }
    }
    const { worker, options } = team([answer, answer, answer], {}, { maxDelegations: 8 })
    const launches = ['A', 'B', 'C'].map((task) => ['delegate_to_worker', { task, name: task, background: true }])
    const result = await orchestrator([calling(...launches), waitForAll, 'Summary.'], options).run(
      'Research A, B and C.',
    )
    const [first, , , waited] = resultsOf(result)
    expect(first).toMatchObject({
      status: 'pending',
      name: 'A',
      taskId: expect.stringMatching(/^worker:[0-9a-f]{32}$/),
    })
    expect(waited).toEqual({
      tasks: ['A', 'B', 'C'].map((name) => ({
        taskId: expect.any(String),
        agent: 'worker',
        name,
        status: 'completed',
        response: `About ${name}`,
      })),
    })
    expect(result.usage).toEqual(usage(3, 3))
    expect(vi.getTimerCount()).toBe(0)
  })

  it('stay pending through many leases, and are collected by another orchestrator', async () => {
    const answer = deferred()
    const { launch, check, wait } = team([calling(['report']), () => answer.promise], { tools: [report] })
    const taskId = await launch()
    await advance(120_000)
    expect(statuses(await check([taskId]))).toEqual(['pending'])
    const waiting = wait([taskId, taskId])
    answer.resolve('Done.')
    const artifacts = [{ name: `worker_${taskId.slice(7, 15)}/report.md`, content: 'Findings' }]
    expect((await waiting).tasks).toEqual(
      Array(2).fill({ taskId, agent: 'worker', status: 'completed', response: 'Done.', artifacts }),
    )
  })

  it('give the tokens spent after their run to the first run that collects them', async () => {
    const answer = deferred()
    const { options } = team([() => answer.promise])
    const launched = await orchestrator([calling(LAUNCH), 'Started.'], options).run('Go')
    answer.resolve({ content: 'Done.', usage: usage(7, 1) })
    const collected = () => orchestrator([waitForAll, 'Done.'], options).run(launched.messages)
    expect([(await collected()).usage, (await collected()).usage, launched.usage]).toEqual([
      usage(7, 1),
      undefined,
      undefined,
    ])
  })

  it('are refused, at no cost, for an agent without a store', async () => {
    const { options } = team(['Done.'], { store: undefined }, { maxDelegations: 1 })
    const result = await orchestrator(
      [calling(LAUNCH), calling(['delegate_to_worker', { task: 'Work' }]), 'Ok.'],
      options,
    ).run('Go')
    expect(resultsOf(result)).toEqual([{ response: expect.stringContaining('synchronously') }, { response: 'Done.' }])
  })

  it('are not started without `async`', async () => {
    expect(await team(['Done.'], {}, { async: false }).delegate({ background: true })).toMatchObject({
      status: 'completed',
    })
  })

  it('report a failure and an interrupt as failed', async () => {
    const gated = { tools: [recording('deploy')], middleware: [toolApproval({ approved: [] })] }
    const { launch, wait, carryOn } = team([new Error('Down \ud83d'), calling(['deploy'])], gated)
    const ids = [await launch(), await launch()]
    expect((await wait(ids)).tasks).toMatchObject([
      { status: 'failed', error: expect.stringContaining('Down') },
      { status: 'failed', error: expect.stringContaining('needs approval') },
    ])
    expect((await carryOn(ids[1])).response).toContain('cannot be continued')
  })

  it('exist for their principal only', async () => {
    const { launch, check, abort, carryOn } = team([hang])
    const taskId = await launch({}, { principal: 'ann' })
    for (const run of [{ principal: 'bob' }, {}]) {
      expect(statuses(await abort([taskId], {}, run))).toEqual(['unknown'])
      expect((await carryOn(taskId, {}, run)).response).toContain('no such task')
    }
    expect(statuses(await check([taskId], {}, { principal: 'ann' }))).toEqual(['pending'])
  })

  it('are forgotten after `ttlMs`', async () => {
    const { delegate, check } = team(['Done.'], {}, { ttlMs: 1000 })
    const { taskId } = await delegate()
    await advance(1000)
    expect(statuses(await check([taskId]))).toEqual(['unknown'])
  })

  it('tell the model when the store is closed', async () => {
    const { worker, delegate, wait } = team(['Done.'])
    const { taskId } = await delegate()
    await worker.store.close()
    expect((await delegate()).response).toMatch(/could not be started.*closed/)
    expect((await wait([taskId])).tasks).toMatchObject([
      { status: 'unknown', error: expect.stringContaining('closed') },
    ])
  })
})

describe('waiting', () => {
  it('times out, and leaves the tasks running', async () => {
    const { launch, wait, check } = team([hang])
    const taskId = await launch()
    const waiting = track(wait([taskId], { timeoutSeconds: 30 }))
    await advance(29_999)
    expect(waiting.status).toBe('pending')
    await advance(1)
    expect(waiting.value).toMatchObject({ timedOut: true, tasks: [{ status: 'pending' }] })
    expect(statuses(await check([taskId]))).toEqual(['pending'])
  })

  it.each([undefined, 0, 1e300])('has no limit with timeoutSeconds %s', async (timeoutSeconds) => {
    const { launch, wait } = team([hang])
    const waiting = track(wait([await launch()], { timeoutSeconds }))
    await advance(600_000)
    expect(waiting.status).toBe('pending')
  })

  it('is a check with a negative timeout', async () => {
    const { launch, wait, check } = team([hang])
    const taskId = await launch()
    expect(await wait([taskId], { timeoutSeconds: -1 })).toEqual(await check([taskId]))
  })

  it('returns at the first result, which a mistyped id is not', async () => {
    const answer = deferred()
    const { launch, wait } = team([hang, () => answer.promise])
    const waiting = track(wait(['worker:typo', 'nobody', await launch(), await launch()], { waitFor: 'first' }))
    await advance(5000)
    expect(waiting.status).toBe('pending')
    answer.resolve('Done.')
    await advance()
    expect(statuses(waiting.value)).toEqual(['unknown', 'unknown', 'pending', 'completed'])
    expect(Object.keys(waiting.value)).toEqual(['tasks', 'note'])
    expect(statuses(await wait(['worker:typo'], { waitFor: 'first' }))).toEqual(['unknown'])
  })

  it('gives only a note without ids or with a wrong `waitFor`', async () => {
    const { wait, check } = team([])
    for (const result of [await wait([]), await check(undefined), await wait(['a'], { waitFor: 'any' })]) {
      expect(result).toEqual({ note: expect.any(String) })
    }
  })

  it('ends at an abort, which leaves an earlier run’s tasks running', async () => {
    const { launch, wait, check } = team([hang])
    const [taskId, controller] = [await launch(), new AbortController()]
    const waiting = failureOf(wait([taskId], {}, { signal: controller.signal }))
    await advance(10)
    controller.abort()
    expect(await waiting).toBe(controller.signal.reason)
    expect(statuses(await check([taskId]))).toEqual(['pending'])
  })
})

describe('aborting', () => {
  it('stops a live task, and reports a settled one as it is', async () => {
    const { launch, delegate, abort, wait } = team(['Done.', hang])
    const ids = [(await delegate()).taskId, await launch()]
    expect(statuses(await abort(ids))).toEqual(['completed', 'aborting'])
    expect(statuses(await wait(ids))).toEqual(['completed', 'aborted'])
    expect(vi.getTimerCount()).toBe(0)
  })

  it('reaches the tasks of a run that is aborted', async () => {
    const { options, wait } = team([hang])
    const controller = new AbortController()
    const main = orchestrator([calling(LAUNCH), waitForAll], options)
    const running = failureOf(main.run('Go', { signal: controller.signal }))
    await advance(10)
    controller.abort()
    await running
    expect(statuses(await wait(taskIdsIn(main.requests[1])))).toEqual(['aborted'])
  })

  it('spares the tasks of a run or stream that has ended', async () => {
    const { options, launch, check } = team([hang, hang])
    const controller = new AbortController()
    const ids = [await launch({}, { signal: controller.signal })]
    const events = await collect(
      orchestrator([calling(LAUNCH), 'Started.'], options).stream('Go', { signal: controller.signal }),
    )
    controller.abort()
    await advance(10)
    expect(statuses(await check([...ids, ...taskIdsIn(events.at(-1).data)]))).toEqual(['pending', 'pending'])
  })
})

describe('continue_task', () => {
  it('retries a failed task from its last step, with its label and artifacts, under a new id', async () => {
    const { worker, delegate, carryOn } = team([calling(['report']), new Error('Down'), 'Done.'], { tools: [report] })
    const failed = await delegate({ name: 'Study' })
    expect(failed).toEqual({
      response: expect.stringContaining('Down'),
      status: 'failed',
      name: 'Study',
      taskId: expect.any(String),
    })
    const done = await carryOn(failed.taskId)
    expect(done).toMatchObject({
      response: 'Done.',
      status: 'completed',
      name: 'Study',
      artifacts: [{ content: 'Findings' }],
    })
    expect(done.taskId).not.toBe(failed.taskId)
    expect(worker.requests[2].messages).toEqual(worker.requests[1].messages)
  })

  it('steers an aborted task, in the background', async () => {
    const { worker, launch, abort, wait, carryOn } = team([hang, 'Done.'])
    const taskId = await launch()
    await abort([taskId])
    await wait([taskId])
    const next = await carryOn(taskId, { instructions: 'Be brief', background: true })
    expect([next.status, ...statuses(await wait([next.taskId]))]).toEqual(['pending', 'completed'])
    expect(contents(worker.requests[1])).toEqual(['Work', 'Be brief'])
  })

  it('follows up on a completed task in its own history', async () => {
    const { worker, delegate, carryOn } = team(['First.', 'Second.'])
    const { taskId } = await delegate()
    expect((await carryOn(taskId, { instructions: ' ' })).response).toContain('`instructions`')
    expect((await carryOn(taskId, { instructions: 'More' })).response).toBe('Second.')
    expect(contents(worker.requests[1])).toEqual(['Work', 'First.', 'More'])
  })

  it('asks for the rest of an answer that was cut off', async () => {
    const { worker, delegate, carryOn } = team([{ content: 'The first', finishReason: 'length' }, 'Rest.'])
    await carryOn((await delegate()).taskId)
    expect(worker.requests[1].messages.map(({ role }) => role)).toEqual(['user', 'assistant', 'user'])
  })

  it('costs a delegation, unless the same request could still succeed', async () => {
    const { options, launch, delegate } = team([hang, 'First.', 'Second.'], {}, { maxDelegations: 2 })
    const [running, { taskId }] = [await launch(), await delegate()]
    const tries = [
      { taskId: running },
      { taskId },
      { taskId: 'nobody:1' },
      { taskId: 'worker:typo' },
      { taskId, instructions: 'More' },
      { taskId, instructions: 'More' },
    ]
    const result = await orchestrator([...tries.map((args) => calling(['continue_task', args])), 'Done.'], options).run(
      'Go',
    )
    const expected = [
      'still running',
      '`instructions`',
      'none of the sub-agents',
      'no such task',
      'Second.',
      'limit reached',
    ]
    expect(resultsOf(result).map(({ response }) => response)).toEqual(
      expected.map((text) => expect.stringContaining(text)),
    )
  })

  it('refuses an agent without a store', async () => {
    expect((await team([], { store: undefined }).carryOn('worker:1')).response).toContain('cannot be continued')
  })
})

describe('a long task', () => {
  const page = (at) => `${at} ${'text '.repeat(4000)}`
  const pages = (count) =>
    Array.from({ length: count }, (_, at) => calling(['read', { at }], ['report', { name: `r${at}` }]))
  const tools = (wait = () => {}) => [
    recording('read', undefined, async ({ at }) => (await wait()) ?? page(at)),
    report,
  ]

  it('goes on with all of its steps, also when they took longer than `ttlMs`', async () => {
    const slowly = () => new Promise((resolve) => setTimeout(resolve, 400))
    const { worker, launch, carryOn } = team(
      [...pages(6), new Error('Down'), 'Done.'],
      { tools: tools(slowly) },
      { ttlMs: 1000 },
    )
    const taskId = await launch()
    await advance(3300)
    expect((await carryOn(taskId)).artifacts).toHaveLength(6)
    expect(worker.requests.at(-1).messages).toEqual(worker.requests.at(-2).messages)
  })
})
