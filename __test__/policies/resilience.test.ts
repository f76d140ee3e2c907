import {
  Agent,
  CircuitOpenError,
  createBudgetMiddleware,
  createCircuitBreakerMiddleware,
  createFallbackMiddleware,
  createRateLimitMiddleware,
  createRetryMiddleware,
  createTimeoutMiddleware,
  defineTool,
  TimeoutError,
} from 'hookline'
import { scriptedProvider } from 'hookline/testing'
import { describe, expect, it, vi } from 'vitest'
import {
  advance,
  ask,
  collect,
  failureOf,
  httpError,
  model,
  reply,
  STOP,
  sleep,
  streamingModel,
  textOf,
  through,
  track,
  untilAborted,
  usage,
  useFakeTime,
} from '../support/calls'

useFakeTime()

const failing = (error = httpError(500)) => model(() => Promise.reject(error))
const gaps = ({ calls }) => calls.slice(1).map(({ at }, index) => at - calls[index].at)

async function retried(error, options) {
  const provider = failing(error)
  const call = track(through([createRetryMiddleware(options)], provider).complete(ask()))
  await vi.runAllTimersAsync()
  expect(call.error).toBe(error)
  return provider
}

describe('retry', () => {
  it('calls three more times, doubling the delay less a jitter', async () => {
    const runs = []
    for (let run = 0; run < 20; run++) runs.push(gaps(await retried(httpError(503))))
    for (const run of runs)
      expect(run.map((gap, at) => gap >= 750 * 2 ** at && gap <= 1000 * 2 ** at)).toEqual([true, true, true])
    expect(new Set(runs.map(String)).size).toBeGreaterThan(10)
  })

  it('never waits longer than maxDelayMs', async () => {
    const delays = gaps(await retried(httpError(503), { maxRetries: 80, maxDelayMs: 5000 }))
    expect([delays.length, Math.max(...delays) <= 5000]).toEqual([80, true])
  })

  it('takes a hint as the least wait, and fails at once if it is over maxDelayMs', async () => {
    expect(gaps(await retried(httpError(429, { 'Retry-After': '30' }), { maxRetries: 1 }))).toEqual([30_000])
    expect(gaps(await retried(httpError(429, { 'retry-after': '61' })))).toEqual([])
  })

  it.each([
    [new Error('Rate limit exceeded'), true],
    [new Error('503 Service Unavailable'), true],
    [new Error('Request timed out'), true],
    [new Error('Wrapped', { cause: Object.assign(new Error('x'), { code: 'ECONNRESET' }) }), true],
    [Object.assign(new Error('`timeout` is not a valid field'), { status: 400 }), false],
    [new Error('Invalid API key'), false],
  ])('on %s: %s', async (error, expected) => {
    expect((await retried(error, { maxRetries: 1 })).calls).toHaveLength(expected ? 2 : 1)
  })

  it('asks shouldRetry, tells onRetry, and runs the hooks once but onError each time', async () => {
    const error = new Error('odd')
    const [beforeRequest, onError, onRetry] = [vi.fn(), vi.fn(), vi.fn()]
    const retry = createRetryMiddleware({ baseDelayMs: 0, shouldRetry: async (each) => each === error, onRetry })
    const wrapped = through([retry, { name: 'spy', beforeRequest, onError }], scriptedProvider([error, error, 'ok']))
    expect((await wrapped.complete(ask())).content).toBe('ok')
    expect(onRetry.mock.calls).toEqual([1, 2].map((attempt) => [error, { attempt, delayMs: 0 }]))
    expect([beforeRequest.mock.calls.length, onError.mock.calls.length]).toEqual([1, 2])
  })

  it('is left by abort in the backoff', async () => {
    const controller = new AbortController()
    const call = track(through([createRetryMiddleware()], failing()).complete(ask(), { signal: controller.signal }))
    await advance(100)
    controller.abort('enough')
    await advance()
    expect([call.error, vi.getTimerCount()]).toEqual(['enough', 0])
  })

  it('waits out its delay whatever the wall clock does', async () => {
    const provider = scriptedProvider([httpError(500), 'ok'])
    const call = track(through([createRetryMiddleware()], provider).complete(ask()))
    await advance(100)
    vi.setSystemTime(Date.now() - 3_600_000)
    await advance(900)
    expect(call.status).toBe('fulfilled')
  })
})

describe('fallback', () => {
  it('tries providers in order, each with its own retries', async () => {
    const providers = [failing(), failing(httpError(401)), model(), model()]
    const list = [
      createRetryMiddleware({ maxRetries: 1, baseDelayMs: 0 }),
      createFallbackMiddleware({ providers: providers.slice(1) }),
    ]
    expect((await through(list, providers[0]).complete(ask('x'))).content).toBe('Re: x')
    expect(providers.map(({ calls }) => calls.length)).toEqual([2, 1, 1, 0])
  })

  it('gives the last error, and leaves an invalid request alone unless it is told otherwise', async () => {
    const [invalid, last] = [httpError(400), httpError(502)]
    const fallback = (fields) =>
      through([createFallbackMiddleware({ providers: [failing(last)], ...fields })], failing(invalid))
    expect(await failureOf(fallback().complete(ask()))).toBe(invalid)
    expect(await failureOf(fallback({ shouldFallback: () => true }).complete(ask()))).toBe(last)
  })

  it('takes over a stream only before content has gone out', async () => {
    const breaking = (...pieces) =>
      streamingModel(function* () {
        yield* pieces
        throw httpError(500)
      })
    const list = [createFallbackMiddleware({ providers: [model()] })]
    expect(textOf(await collect(through(list, breaking({})).stream(ask('x'))))).toBe('Re: x')
    await expect(collect(through(list, breaking('Hel')).stream(ask()))).rejects.toMatchObject({ status: 500 })
  })
})

describe('the circuit breaker', () => {
  const breaker = () => createCircuitBreakerMiddleware({ failureThreshold: 2, resetTimeoutMs: 1000 })
  const codes = async (wrapped, count, options) => {
    const calls = Array.from({ length: count }, () =>
      wrapped.complete(ask(), options).then(
        () => 'ok',
        (error) => error.status ?? error.code,
      ),
    )
    return Promise.all(calls)
  }

  it('opens, lets one call try after the timeout, and closes when that succeeds', async () => {
    const wrapped = through(
      [breaker()],
      model((_, __, number) => (number <= 3 ? Promise.reject(httpError(500)) : reply())),
    )
    expect(await codes(wrapped, 2)).toEqual([500, 500])
    await advance(400)
    const error = await failureOf(wrapped.complete(ask()))
    expect([error instanceof CircuitOpenError, error.retryAfterMs]).toEqual([true, 600])
    await advance(600)
    expect(await codes(wrapped, 2)).toEqual([500, 'CIRCUIT_OPEN'])
    await advance(1000)
    expect(await codes(wrapped, 2)).toEqual(['ok', 'CIRCUIT_OPEN'])
    expect(await codes(wrapped, 2)).toEqual(['ok', 'ok'])
  })

  it('is not opened by bad requests', async () => {
    const wrapped = through([breaker()], failing(httpError(400)))
    for (const _ of [1, 2]) expect(await codes(wrapped, 2)).toEqual([400, 400])
  })

  it('lets another call try when the trial is aborted', async () => {
    const controller = new AbortController()
    const answers = [
      () => Promise.reject(httpError(500)),
      () => Promise.reject(httpError(500)),
      () => new Promise(() => controller.abort()),
      () => reply(),
    ]
    const wrapped = through(
      [breaker()],
      model((_, __, number) => answers[number - 1]()),
    )
    await codes(wrapped, 2)
    await advance(1000)
    await codes(wrapped, 1, { signal: controller.signal })
    expect(await codes(wrapped, 1)).toEqual(['ok'])
  })

  it('keeps a circuit for each provider, so an open one goes straight to the fallback', async () => {
    const [primary, backup] = [failing(), model()]
    const wrapped = through(
      [breaker(), createRetryMiddleware({ baseDelayMs: 0 }), createFallbackMiddleware({ providers: [backup] })],
      primary,
    )
    for (const _ of [1, 2, 3]) await wrapped.complete(ask())
    expect([primary.calls.length, backup.calls.length]).toEqual([2, 3])
  })
})

describe('timeout', () => {
  const paced = (...delays) =>
    streamingModel(async function* () {
      for (const delay of delays) yield await sleep(delay).then(() => 'x')
      yield STOP
    })
  async function streamed(options, provider) {
    const start = Date.now()
    const call = track(collect(through([createTimeoutMiddleware(options)], provider).stream(ask())))
    await vi.runAllTimersAsync()
    return [call.error?.limit ?? 'ok', call.at - start]
  }

  it('aborts the attempt, which retry then repeats', async () => {
    const provider = model((_, { signal }, number) => (number === 1 ? untilAborted(signal) : reply()))
    const call = track(
      through(
        [createTimeoutMiddleware({ requestMs: 500 }), createRetryMiddleware({ baseDelayMs: 0 })],
        provider,
      ).complete(ask()),
    )
    await advance(500)
    expect(provider.calls[0].options.signal.reason).toBeInstanceOf(TimeoutError)
    expect([call.status, provider.calls[1].options.signal.aborted, vi.getTimerCount()]).toEqual(['fulfilled', false, 0])
  })

  it('ignores what a timed-out attempt answers later', async () => {
    const provider = model((_, __, number) => sleep(number === 1 ? 600 : 400).then(() => reply(String(number))))
    const call = track(
      through(
        [createTimeoutMiddleware({ requestMs: 500 }), createRetryMiddleware({ baseDelayMs: 0 })],
        provider,
      ).complete(ask()),
    )
    await advance(1000)
    expect(call.value.content).toBe('2')
  })

  it('times a stream’s first chunk, its gaps and its whole', async () => {
    const options = { firstChunkMs: 1000, idleMs: 100, requestMs: 2000 }
    expect(await streamed(options, paced(900, 90, 90))).toEqual(['ok', 1080])
    expect(await streamed(options, paced(1001))).toEqual(['firstChunkMs', 1000])
    expect(await streamed(options, paced(10, 50, 101))).toEqual(['idleMs', 160])
    expect(await streamed(options, paced(...Array(30).fill(90)))).toEqual(['requestMs', 2000])
    expect(await streamed({ idleMs: 100 }, paced(500))).toEqual(['idleMs', 100])
  })

  it('does not take a slow consumer for an idle provider', async () => {
    const stream = through(
      [createTimeoutMiddleware({ idleMs: 100 })],
      streamingModel(() => ['a', 'b', STOP]),
    ).stream(ask())
    await stream.next()
    await advance(1000)
    expect(textOf(await collect(stream))).toBe('b')
  })

  it('waits longer than one timer can', async () => {
    const call = track(
      through(
        [createTimeoutMiddleware({ requestMs: 2 ** 32 })],
        model(() => sleep(1000).then(() => reply())),
      ).complete(ask()),
    )
    await advance(1000)
    expect(call.status).toBe('fulfilled')
  })

  it('aborts a tool, and tells the model', async () => {
    const signals = []
    const execute = (_, call) => {
      signals.push(call.signal)
      return new Promise(() => {})
    }
    const tools = [defineTool({ name: 'slow', description: '', parameters: {}, execute })]
    const provider = scriptedProvider([{ toolCalls: [{ name: 'slow' }] }, 'done'])
    const run = track(new Agent({ provider, tools, middleware: [createTimeoutMiddleware({ toolMs: 50 })] }).run('x'))
    await advance(50)
    expect(run.value.toolResults[0].error).toContain('within 50 ms')
    expect(signals[0].aborted).toBe(true)
  })
})

describe('the refusal of one principal by a pipeline inside', () => {
  const outers = {
    'opens no circuit': () => createCircuitBreakerMiddleware({ failureThreshold: 1 }),
    'pauses no limiter': () => createRateLimitMiddleware({ maxRequestsPerMinute: 100 }),
  }
  const inners = [
    () => createRateLimitMiddleware({ maxTokensPerMinute: 1000, per: 'principal' }),
    () => createBudgetMiddleware({ maxTokens: 1000, per: 'principal' }),
  ]

  it.each(Object.entries(outers))('%s for the others', async (_, outer) => {
    for (const inner of inners) {
      const wrapped = through(
        [outer()],
        through(
          [inner()],
          model(() => reply('Re: Hello', { usage: usage(10, 590) })),
        ),
      )
      const call = (principal) => wrapped.complete(ask('Hello', { maxTokens: 600 }), { principal })
      await call('ann')
      expect((await failureOf(call('ann'))).code).toMatch(/RATE_LIMITED|BUDGET_EXCEEDED/)
      expect((await call('bob')).content).toBe('Re: Hello')
    }
  })
})
