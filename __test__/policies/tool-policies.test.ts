import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import {
  Agent,
  accessControl,
  addArtifact,
  createTimeoutMiddleware,
  defineTool,
  defineToolset,
  filesystem,
  type Middleware,
  memoryStore,
  ToolBridge,
  ToolError,
  ToolOutput,
  toolApproval,
  toolCache,
  toolLimit,
  toolRetry,
} from 'hookline'
import { createMcpServer } from 'hookline/mcp'
import { scriptedProvider } from 'hookline/testing'
import { afterEach, describe, expect, onTestFinished, test, vi } from 'vitest'
import { z } from 'zod'
import { connect, INFO } from '../mcp/connect.js'
import { open, usePlaces } from '../stores/places.js'
import { failureOf } from '../support/calls.js'

afterEach(() => void vi.useRealTimers())

const tools = ['look']
const busy = () => Object.assign(new Error('Busy'), { status: 503 })
const failing = () => Promise.reject(busy())
const after = (ms: number, value?: unknown) => new Promise((resolve) => setTimeout(resolve, ms, value))
const verdict = (call: Promise<unknown>) => call.catch((error) => error.kind ?? error.code ?? error.message)
const calling = (...ids: string[]) => ({ toolCalls: ids.map((id) => ({ id, name: 'look', arguments: {} })) })
const fakeTime = () => vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'Date'] })

/** A bridge with the tool `look`, which by default gives the number of its run. */
function setUp(middleware: Middleware[], body?: (call, run: number) => unknown) {
  const execute = vi.fn((_args, call) => (body ? body(call, execute.mock.calls.length) : execute.mock.calls.length))
  const parameters = z.object({ a: z.coerce.number().default(1), b: z.string().optional() })
  const tool = defineTool({ name: 'look', description: '', parameters, execute })
  const bridge = new ToolBridge({ tools: [tool], middleware })
  return { tool, bridge, execute, look: (args = {}, options = {}) => verdict(bridge.call('look', args, options)) }
}

async function decided(bridge: ToolBridge, approved: boolean) {
  const { interrupt } = await failureOf(bridge.call('look', {}))
  return verdict(bridge.resume(interrupt, { approved }))
}

function bridged(outer: Middleware[], inner: Middleware[], body) {
  const bridge = new ToolBridge({ tools: setUp(inner, body).bridge.tools, middleware: outer })
  return () => verdict(bridge.call('look', {}))
}

const timeout = createTimeoutMiddleware({ toolMs: 100 })

/** Each gives a function that calls a tool under a policy and the timeout. */
const TIMEOUT_PLACES: [string, (policy: Middleware, body) => () => Promise<unknown>][] = [
  ['in its list', (policy, body) => setUp([policy, timeout], body).look],
  ['round a bridge', (policy, body) => bridged([policy, timeout], [], body)],
  ['in a bridge beneath', (policy, body) => bridged([policy], [timeout], body)],
]

/** The command `job_run`, which writes a line and then does `rest`. */
function writing(middleware: Middleware[], rest: () => unknown) {
  const execute = vi.fn(async (_args, call) => {
    await call.stdout.getWriter().write('line\n')
    return rest()
  })
  const run = { description: '', parameters: z.object({}), outputs: ['stdout'] as const, execute }
  return { execute, bridge: new ToolBridge({ tools: [defineToolset({ name: 'job', commands: { run } })], middleware }) }
}

describe('toolCache', () => {
  test('equal validated arguments share a result until it expires', async () => {
    fakeTime()
    const { look } = setUp([toolCache({ tools, ttlMs: 1000 })])
    expect([await look({ b: 'x' }), await look({ b: 'x', a: '1' }), await look({ b: 'y' })]).toEqual([1, 1, 2])
    await vi.advanceTimersByTimeAsync(1001)
    expect(await look({ b: 'x' })).toBe(3)
  })

  test('no result reaches another principal, role or audience, even in flight', async () => {
    const { look } = setUp([toolCache({ tools })])
    const callers = [{}, { principal: 'ann' }, { principal: 'bob' }, { role: 'infra' }, { audience: 'program' }]
    const all = () => Promise.all(callers.map((options) => look({}, options)))
    const first = await all()
    expect(new Set(first).size).toBe(5)
    expect(await all()).toEqual(first)
  })

  test('no result reaches another tool of the same name', async () => {
    const cache = toolCache({ tools: ['read_file'] })
    const folders = [0, 1].map(() => mkdtempSync(join(tmpdir(), 'hookline-')))
    onTestFinished(() => {
      for (const folder of folders) rmSync(folder, { recursive: true })
    })
    const read = (tools) => new ToolBridge({ tools, middleware: [cache] }).call('read_file', { filePath: 'a.txt' })
    for (const rootDirectory of folders) {
      writeFileSync(join(rootDirectory, 'a.txt'), rootDirectory)
      expect(await read(filesystem({ rootDirectory }).tools)).toBe(rootDirectory)
    }
    const [rootDirectory] = folders
    await expect(read(filesystem({ rootDirectory, deny: ['a.txt'] }).tools)).rejects.toThrow()
    for (const description of ['From the wiki', 'From the archive'])
      expect(
        await read([defineTool({ name: 'read_file', description, parameters: {}, execute: () => description })]),
      ).toBe(description)
    writeFileSync(join(rootDirectory, 'a.txt'), 'Changed')
    expect(await read(filesystem({ rootDirectory }).tools)).toBe(rootDirectory)
  })

  test('other tools, errors and results that are not data are not kept', async () => {
    const cases = [
      setUp([toolCache({ tools: ['other'] })]),
      setUp([toolCache({ tools })], failing),
      setUp([toolCache({ tools })], () => new Map()),
    ]
    for (const { look, execute } of cases) {
      await look()
      await look()
      expect(execute).toHaveBeenCalledTimes(2)
    }
  })

  test('a hit is a copy, with the parts and the artifacts of the tool alone', async () => {
    const stamp: Middleware = {
      name: 'stamp',
      handle(name, args, _role, next, call) {
        addArtifact(call, { name: call.id, content: '' })
        return next(name, args)
      },
    }
    const parts = [{ type: 'image' as const, data: 'AAAA', mediaType: 'image/png' }]
    const { tool, execute } = setUp([], (call) => {
      addArtifact(call, { name: 'report', content: 'text' })
      return new ToolOutput({ rows: [1] }, parts)
    })
    const middleware = [stamp, toolCache({ tools })]
    const provider = scriptedProvider([calling('one'), 'Done', calling('two'), 'Done'])
    const agent = new Agent({ provider, tools: [tool], middleware })
    await agent.run('Hi')
    expect((await agent.run('Hi')).artifacts.map(({ name }) => name)).toEqual(['two', 'report'])
    const bridge = new ToolBridge({ tools: [tool], middleware })
    ;((await bridge.call('look', {})) as ToolOutput<{ rows: number[] }>).result.rows.push(2)
    expect(await bridge.call('look', {})).toEqual(new ToolOutput({ rows: [1] }, parts))
    expect(execute).toHaveBeenCalledTimes(1)
  })

  test('a command that writes to an output runs each time', async () => {
    const { bridge } = writing([toolCache({ tools: ['job_*'] })], () => 1)
    await bridge.call('job_run', {})
    expect(await text(bridge.start('job_run', {}).stdout)).toBe('line\n')
  })

  test('identical calls in flight share one run, but not its failure or its abort', async () => {
    fakeTime()
    const shared = setUp([toolCache({ tools })], (_, run) => after(10, run))
    const failed = setUp([toolCache({ tools })], (_, run) => after(10).then(() => (run === 1 ? failing() : 'ok')))
    const left = setUp([toolCache({ tools })], () => after(10, 'ok'))
    const controller = new AbortController()
    const calls = [shared, shared, shared, failed, failed].map(({ look }) => look())
    calls.push(left.look({}, { signal: controller.signal }), left.look())
    controller.abort(new Error('Left'))
    await vi.advanceTimersByTimeAsync(30)
    expect(await Promise.all(calls)).toEqual([1, 1, 1, 'Busy', 'ok', 'Left', 'ok'])
  })

  test('a run that hangs does not hold up identical calls for good', async () => {
    fakeTime()
    const { look } = setUp([toolCache({ tools })], (_, run) => after(run === 1 ? 100_000 : 1, run))
    const [, ...followers] = [look(), look(), look()]
    await vi.advanceTimersByTimeAsync(31_000)
    expect(await Promise.all(followers)).toEqual([2, 2])
    await vi.runAllTimersAsync()
  })

  test.each(['beside', 'beneath'])('approval %s it is asked each time, and a yes runs the tool', async (where) => {
    const [cache, approval] = [toolCache({ tools }), toolApproval({ approved: [] })]
    const inner = setUp(where === 'beside' ? [cache, approval] : [approval]).bridge
    const bridge = where === 'beside' ? inner : new ToolBridge({ tools: inner.tools, middleware: [cache] })
    const outcomes = [await decided(bridge, true), await decided(bridge, false), await decided(bridge, true)]
    expect(outcomes).toEqual([1, 'APPROVAL_DENIED', 2])
  })

  test('access rules go before a hit', async () => {
    const cache = toolCache({ tools })
    await setUp([cache]).look()
    expect(await setUp([cache, accessControl({ deny: tools })]).look()).toBe('constraint-violation')
  })

  test('clear drops the results, and one that is on its way', async () => {
    const cache = toolCache({ tools })
    const { look } = setUp([cache], async (_, run) => (run === 2 ? cache.clear().then(() => run) : run))
    await look()
    await cache.clear()
    expect([await look(), await look(), await look()]).toEqual([2, 3, 3])
    expect(cache.stats()).toMatchObject({ hits: 1, misses: 3, size: 1 })
  })
})

describe('toolRetry', () => {
  const retry = (options = {}) => toolRetry({ tools, baseDelayMs: 1, ...options })

  test('it retries what is transient, in the tools that it names', async () => {
    const runs = async (middleware: Middleware, error: Error) => {
      const { bridge, execute } = setUp([middleware], () => Promise.reject(error))
      await expect(bridge.call('look', {})).rejects.toBe(error)
      return execute.mock.calls.length
    }
    expect(await runs(retry(), busy())).toBe(4)
    expect(await runs(retry({ tools: ['other'] }), busy())).toBe(1)
    expect(await runs(retry(), new Error('No such city'))).toBe(1)
    expect(await runs(retry(), ToolError.invalidInput('timeout must be positive'))).toBe(1)
    expect(await runs(retry({ maxRetries: 1, shouldRetry: () => true }), new Error('No such city'))).toBe(2)
  })

  test('an approved call runs once', async () => {
    const { bridge, execute } = setUp([retry(), toolApproval({ approved: [] })], failing)
    expect(await decided(bridge, true)).toBe('Busy')
    expect(execute).toHaveBeenCalledTimes(1)
  })

  test('nothing is retried once output has gone to a reader', async () => {
    const { bridge, execute } = writing([retry({ tools: ['job_run'] })], failing)
    const running = bridge.start('job_run', {})
    await Promise.allSettled([running.wait(), text(running.stdout)])
    expect(execute).toHaveBeenCalledTimes(1)
  })

  test.each(TIMEOUT_PLACES)('after a timeout %s, it retries only a tool that has stopped', async (_, arrange) => {
    fakeTime()
    const outcome = async (stopsAfterMs: number) => {
      const call = arrange(retry(), (_, run) => (run === 1 ? after(stopsAfterMs) : 'again'))()
      await vi.runAllTimersAsync()
      return call
    }
    expect([await outcome(150), await outcome(5000)]).toEqual(['again', 'TIMEOUT'])
  })

  test('an abort ends the backoff', async () => {
    const controller = new AbortController()
    const onRetry = () => controller.abort(new Error('Left'))
    const { look, execute } = setUp([retry({ baseDelayMs: 50_000, onRetry })], failing)
    expect(await look({}, { signal: controller.signal })).toBe('Left')
    expect(execute).toHaveBeenCalledTimes(1)
  })
})

describe('toolLimit', () => {
  test('each principal has a minute of its own, and a call without one is refused', async () => {
    fakeTime()
    const { look } = setUp([toolLimit({ tools, maxCallsPerMinute: 1, per: 'principal' })])
    const as = (principal?: string) => look({}, { principal })
    expect(await Promise.all(['ann', 'ann', 'bob', undefined].map(as))).toEqual([
      1,
      'RATE_LIMITED',
      2,
      'PRINCIPAL_REQUIRED',
    ])
    await vi.advanceTimersByTimeAsync(60_001)
    expect(await as('ann')).toBe(3)
  })

  test('with wait, calls take turns', async () => {
    fakeTime()
    const start = Date.now()
    const limit = toolLimit({ maxConcurrent: 2, wait: true })
    const { look } = setUp([limit], () => after(100, Date.now() - start))
    const calls = Promise.all([look(), look(), look()])
    await vi.runAllTimersAsync()
    expect(await calls).toEqual([0, 0, 100])
  })

  test.each([
    ['timeout', 500, 500],
    ['abort', 500, 500],
    ['timeout', 1e6, 60_100],
  ])('after a %s, a tool that runs for %d ms keeps its place for %d', async (cause, runsMs, freeAtMs) => {
    fakeTime()
    const list = [toolLimit({ maxConcurrent: 1 }), createTimeoutMiddleware({ toolMs: 100 })]
    const { look } = setUp(list, (_, run) => (run === 1 ? after(runsMs) : 'ok'))
    const controller = new AbortController()
    const first = look({}, { signal: controller.signal })
    if (cause === 'abort') controller.abort(new Error('Left'))
    await vi.advanceTimersByTimeAsync(100)
    expect(await first).toBe(cause === 'abort' ? 'Left' : 'TIMEOUT')
    await vi.advanceTimersByTimeAsync(freeAtMs - 101)
    expect(await look()).toBe('RATE_LIMITED')
    await vi.advanceTimersByTimeAsync(1)
    expect(await look()).toBe('ok')
  })

  test.each(TIMEOUT_PLACES)('after a timeout %s, no second run starts beside the first', async (_, arrange) => {
    fakeTime()
    const look = arrange(toolLimit({ maxConcurrent: 1 }), (_, run) => (run === 1 ? after(500) : 'ok'))
    const first = look()
    await vi.advanceTimersByTimeAsync(499)
    expect([await first, await look()]).toEqual(['TIMEOUT', 'RATE_LIMITED'])
    await vi.advanceTimersByTimeAsync(1)
    expect(await look()).toBe('ok')
  })

  test('retries count, and hits and refused calls do not', async () => {
    const [run, retry] = [{}, toolRetry({ tools, baseDelayMs: 1 })]
    const limits = [toolLimit({ maxCallsPerMinute: 4 }), toolLimit({ maxCallsPerRun: 3 })]
    const { look } = setUp([...limits, retry, toolCache({ tools })], (_, count) => (count === 1 ? failing() : count))
    const outcomes = []
    for (const a of [1, 1, 2, 3]) outcomes.push(await look({ a }, { run }))
    expect([...outcomes, await look({ a: 4 }), await look({ a: 5 })]).toEqual([
      2,
      2,
      3,
      'constraint-violation',
      4,
      'RATE_LIMITED',
    ])
  })

  test.each(['alias', 'look'])('a limit on "%s" holds across a rename', async (name) => {
    const layer: Middleware = { name: 'alias', handle: (_name, args, _role, next) => next('look', args) }
    const hook: Middleware = { name: 'alias', onToolCall: (call) => ({ ...call, name: 'look' }) }
    for (const rename of [layer, hook]) {
      const { bridge } = setUp([toolLimit({ tools: [name], maxCallsPerMinute: 1 }), rename])
      const call = () => verdict(bridge.call('alias', {}))
      expect([await call(), await call()]).toEqual([1, 'RATE_LIMITED'])
    }
  })

  test("a run's count outlasts a pause, and the refusal is a result for the model", async () => {
    const { tool, execute } = setUp([])
    const store = memoryStore()
    const agentOn = (replies) => {
      const approval = toolApproval({ approved: () => execute.mock.calls.length === 0, store })
      const middleware = [toolLimit({ tools, maxCallsPerRun: 1 }), approval]
      return new Agent({ provider: scriptedProvider(replies), tools: [tool], middleware })
    }
    const paused = await agentOn([calling('one'), calling('two')]).run('Hi')
    const resume = [{ id: paused.interrupts[0].id, approved: true }]
    const { messages } = await agentOn(['Done']).run(JSON.parse(JSON.stringify(paused.messages)), { resume })
    expect(messages.at(-2)).toMatchObject({ isError: true, content: expect.stringContaining('Tool limit exceeded') })
    expect(execute).toHaveBeenCalledTimes(1)
  })

  test('unnamed limits on one store are known by their tools', async () => {
    const store = memoryStore()
    const limit = (tools: string[], maxCallsPerMinute: number) => toolLimit({ tools, maxCallsPerMinute, store })
    const { look } = setUp([limit(['*'], 5), limit(tools, 2), limit(tools, 2)])
    expect([await look(), await look(), await look()]).toEqual([1, 2, 'RATE_LIMITED'])
    expect(() => limit(tools, 3)).toThrow('Give each a `name`')
  })
})

describe('together', () => {
  const all = (store?) => [
    toolLimit({ tools, maxCallsPerMinute: 3, maxConcurrent: 1, store }),
    toolCache({ tools, store }),
    toolRetry({ tools, baseDelayMs: 1 }),
  ]
  const flaky = (_, run: number) => (run === 1 ? failing() : run)

  const stores = [
    { kind: 'memory', make: () => memoryStore(), skip: false },
    ...usePlaces().map(({ kind, newPlace, skip }) => ({ kind, make: () => open(newPlace()), skip })),
  ]
  for (const { kind, make, skip } of stores) {
    test.skipIf(skip)(`two lists share their results and counts in ${kind}`, async () => {
      const store = make()
      const [one, two] = [setUp(all(store), flaky), setUp(all(store))]
      expect(await Promise.all([one.look(), one.look()])).toEqual([2, 2])
      expect([await two.look(), await two.look({ a: 2 }), await one.look({ a: 3 })]).toEqual([2, 1, 'RATE_LIMITED'])
    })
  }

  test('a list that is also in a bridge beneath applies once', async () => {
    const middleware = all()
    const bridge = new ToolBridge({ tools: setUp(middleware, flaky).bridge.tools, middleware })
    expect([await bridge.call('look', {}), await bridge.call('look', { a: 2 })]).toEqual([2, 3])
  })

  test('they work in the MCP proxy', async () => {
    const client = await connect(createMcpServer(setUp(all(), flaky).bridge, INFO))
    const results = []
    for (const a of [1, 1, 2, 3]) results.push(await client.callTool({ name: 'look', arguments: { a } }))
    expect(results.map(({ isError, content }) => isError ?? content[0].text)).toEqual(['2', '2', '3', true])
  })

  test('wrong options name the middleware and the field', () => {
    expect(() => toolLimit({ tools })).toThrow('toolLimit: give `maxCallsPerMinute`')
    expect(() => toolLimit({ maxCallsPerRun: 0 })).toThrow('toolLimit: `maxCallsPerRun`')
    expect(() => toolCache({} as never)).toThrow('toolCache: `tools`')
    expect(() => toolCache({ tools: ['a['] })).toThrow('toolCache: `tools`')
    expect(() => toolRetry({ tools: [] })).toThrow('toolRetry: `tools`')
  })
})
