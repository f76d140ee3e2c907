import {
  composeMiddleware,
  createBudgetMiddleware,
  createCacheMiddleware,
  createFallbackMiddleware,
  createLoggingMiddleware,
  createRateLimitMiddleware,
  createRetryMiddleware,
  createTimeoutMiddleware,
} from 'hookline'
import { describe, expect, it, vi } from 'vitest'
import {
  advance,
  ask,
  collect,
  contextOf,
  failureOf,
  httpError,
  model,
  reply,
  STOP,
  sleep,
  streamingModel,
  through,
  usage,
  useFakeTime,
} from '../support/calls'

useFakeTime()

function audit() {
  const records = []
  return { name: 'audit', records, onSettled: (record) => void records.push(record) }
}

describe('onSettled', () => {
  it('tells where the time went, as the log does', async () => {
    const provider = model(async (_, __, number) => {
      await sleep(1000)
      if (number === 2) throw httpError(529, { 'retry-after': '3', 'request-id': 'req_failed' })
      return reply('Hi', { usage: usage(100, 10), model: 'm-2027', requestId: `req_${number}` })
    })
    const lines = []
    const seen = audit()
    const list = [
      seen,
      { name: 'slow', beforeRequest: () => sleep(200), wrapRequest: (_, next) => sleep(50).then(() => next()) },
      createRetryMiddleware(),
      createRateLimitMiddleware({ maxConcurrent: 1, wait: true }),
      createBudgetMiddleware({ maxCost: 1, prices: { inputPerMillion: 1, outputPerMillion: 10 } }),
      createLoggingMiddleware({ logger: { info: (fields, message) => lines.push({ message, ...fields }) } }),
    ]
    const wrapped = through(list, provider)
    const metadata = { ticket: 7 }
    const calls = [wrapped.complete(ask('a')), wrapped.complete(ask('b'), { principal: 'ann', metadata })]
    await advance(10_000)
    await Promise.all(calls)
    const times = { hooksMs: 250, queueMs: 1000, backoffMs: 3000, providerMs: 2000 }
    const facts = { model: 'm-2027', requestId: 'req_3', cost: 0.0002, callId: lines.at(-1).callId }
    expect(seen.records[1]).toMatchObject({
      ...facts,
      outcome: 'ok',
      principal: 'ann',
      provider: 'model',
      usage: usage(100, 10),
      attempts: 2,
      times: { ...times, totalMs: 6250 },
      timeline: [
        { outcome: 'failed', startMs: 1250, durationMs: 1000, requestId: 'req_failed', cost: 0 },
        { outcome: 'ok', startMs: 5250, durationMs: 1000, requestId: 'req_3' },
      ],
    })
    expect(seen.records[1].metadata).toBe(metadata)
    expect(lines.at(-1)).toMatchObject({ message: 'response', ...facts, ...times, durationMs: 6250 })
  })

  it('runs once however a call ends', async () => {
    const seen = audit()
    const error = httpError(400)
    const answers = { bad: () => Promise.reject(error), slow: () => new Promise(() => {}) }
    const provider = model(({ messages }) => answers[messages[0].content]?.() ?? reply('Hi', { usage: usage(1, 1) }))
    const list = [createCacheMiddleware(), createRateLimitMiddleware({ maxRequestsPerMinute: 3 }), seen]
    const wrapped = through(list, provider)
    const controller = new AbortController()
    await wrapped.complete(ask())
    await wrapped.complete(ask())
    await failureOf(wrapped.complete(ask('bad')))
    const slow = failureOf(wrapped.complete(ask('slow'), { signal: controller.signal }))
    controller.abort()
    await slow
    await failureOf(wrapped.complete(ask('late'), { signal: controller.signal }))
    await failureOf(wrapped.complete(ask('more')))
    expect(seen.records.map((record) => [record.outcome, record.attempts, record.usage.totalTokens > 0])).toEqual([
      ['ok', 1, true],
      ['cached', 0, false],
      ['failed', 1, false],
      ['aborted', 1, true],
      ['aborted', 0, false],
      ['refused', 0, false],
    ])
    expect([seen.records[2].error, seen.records[5].error.code]).toEqual([error, 'RATE_LIMITED'])
  })

  it('counts an attempt that timed out, marks the estimate, and names the fallback', async () => {
    const seen = audit()
    const spare = model(() => reply('Hi', { usage: usage(20, 5) }), { name: 'spare', model: 'spare-1' })
    const list = [seen, createTimeoutMiddleware({ requestMs: 100 }), createFallbackMiddleware({ providers: [spare] })]
    const call = through(
      list,
      model(() => new Promise(() => {})),
    ).complete(ask('Hello', { maxTokens: 50 }))
    await advance(100)
    expect((await call).model).toBe('spare-1')
    const [record] = seen.records
    expect(record).toMatchObject({
      provider: 'spare',
      model: 'spare-1',
      // In the 100 ms before the timeout, a model writes at most 20 tokens.
      usage: { completionTokens: 20 + 5, estimated: true },
    })
    expect([record.cost, record.timeline.map(({ outcome }) => outcome)]).toEqual([undefined, ['cut-off', 'ok']])
  })

  it('holds no stream, times its first chunk, and takes a throw in onChunk for a failure', async () => {
    const seen = audit()
    const provider = streamingModel(async function* () {
      await sleep(300)
      yield 'One'
      await sleep(700)
      yield STOP
    })
    const chunks = collect(through([seen], provider).stream(ask()))
    await advance(1000)
    await chunks
    expect(seen.records[0].times).toMatchObject({ firstChunkMs: 300, totalMs: 1000 })

    const error = new Error('blocked')
    const blocked = failureOf(
      collect(through([seen, { name: 'b', onChunk: () => Promise.reject(error) }], provider).stream(ask())),
    )
    await advance(1000)
    expect([await blocked, seen.records.length]).toEqual([error, 2])
    expect(seen.records[1]).toMatchObject({ outcome: 'failed', error })
  })

  it('waits for a request that a layer has left behind, without keeping the caller', async () => {
    const seen = audit()
    const impatient = { name: 'impatient', wrapRequest: (_, next) => Promise.race([next(), reply('Later')]) }
    const provider = model(() => sleep(500).then(() => reply('Hi', { usage: usage(3, 4) })))
    expect([(await through([seen, impatient], provider).complete(ask())).content, seen.records]).toEqual(['Later', []])
    await advance(500)
    expect(seen.records).toMatchObject([{ outcome: 'ok', usage: usage(3, 4) }])
  })

  it('estimates a call by hand that is aborted, once', async () => {
    const seen = audit()
    const controller = new AbortController()
    const pipeline = composeMiddleware([seen])
    const context = await pipeline.runBeforeRequest(contextOf('Hello', { signal: controller.signal }))
    controller.abort()
    await failureOf(pipeline.runOnError(controller.signal.reason, context))
    expect(seen.records).toMatchObject([{ outcome: 'aborted', usage: { estimated: true } }])
  })

  it('can neither fail nor hold up a call', async () => {
    const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {})
    const seen = audit()
    const rude = [
      { name: 'throws', onSettled: (record) => Promise.reject(Object.assign(record.usage, { promptTokens: -1 })) },
      { name: 'hangs', onSettled: () => new Promise(() => {}) },
    ]
    expect((await through([...rude, seen], model()).complete(ask())).content).toBe('Re: Hello')
    await advance(0)
    expect(seen.records[0].usage.promptTokens).toBeGreaterThan(0)
    expect(warn.mock.calls.map(([message]) => message)).toEqual([
      expect.stringContaining('"throws" threw in onSettled'),
    ])
    warn.mockRestore()
  })

  it('runs once for each call that is made by hand', async () => {
    const seen = audit()
    const pipeline = composeMiddleware([seen, createCacheMiddleware()])
    await pipeline.runOnError(httpError(500), await pipeline.runBeforeRequest(contextOf()))
    await pipeline.runAfterResponse(reply('Hi', { usage: usage(3, 4) }), await pipeline.runBeforeRequest(contextOf()))
    const hit = await pipeline.runBeforeRequest(contextOf())
    await pipeline.runAfterResponse(hit.metadata.__cachedResponse, hit)
    expect(seen.records.map(({ outcome, usage }) => [outcome, usage.totalTokens])).toEqual([
      ['failed', 0],
      ['ok', 7],
      ['cached', 0],
    ])
  })
})

describe('the reason for a cache miss', () => {
  const chat = (system, fields = {}) => ({
    messages: [{ role: 'system', content: system }, ...ask().messages],
    ...fields,
  })
  const tools = [{ name: 'look', description: 'Looks.', parameters: { type: 'object' } }]

  it.each([
    ['new', {}, [ask('a'), ask('b')]],
    ['system-changed', {}, [chat('It is 9:00'), chat('It is 9:01')]],
    ['tools-changed', {}, [chat('Hi'), chat('Hi', { tools })]],
    ['history-or-settings-changed', {}, [chat('Hi'), chat('Hi', { temperature: 1 })]],
    ['expired', { ttlMs: 5 }, [ask(), ask()]],
    ['evicted', { maxSize: 1 }, [ask('a'), ask('b'), ask('a')]],
    ['not-stored', { maxBytes: 1 }, [ask(), ask()]],
    ['uncacheable', {}, [ask('a', { cache: false })]],
    ['unkeyable', {}, [ask('a', { providerOptions: { pick: () => 1 } })]],
    ['bypassed', { keyFn: () => undefined }, [ask()]],
    [undefined, {}, [ask(), ask()]],
  ])('is %s', async (reason, options, requests) => {
    const seen = audit()
    const wrapped = through([createCacheMiddleware(options), seen], model())
    for (const request of requests) {
      await wrapped.complete(request)
      await advance(10)
    }
    expect(seen.records.at(-1).cacheMiss).toBe(reason)
  })
})
