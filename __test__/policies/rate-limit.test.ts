import {
  createCacheMiddleware,
  createFallbackMiddleware,
  createRateLimitMiddleware,
  createRetryMiddleware,
  RateLimitError,
} from 'hookline'
import { describe, expect, it, vi } from 'vitest'
import {
  advance,
  ask,
  failureOf,
  httpError,
  model,
  reply,
  sleep,
  through,
  track,
  usage,
  useFakeTime,
} from '../support/calls'
import { seeded } from '../support/random.mjs'

useFakeTime()

const limited = (options, provider = model(), ...others) =>
  through([createRateLimitMiddleware(options), ...others], provider)
const slowModel = (ms) => model(() => sleep(ms).then(() => reply()))
const admits = (wrapped, request = ask(), options = {}) => wrapped.complete(request, options).then(Boolean, () => false)
const offsets = (calls) => calls.map(({ at }) => at - calls[0].at)
const busiestMinute = (calls) =>
  Math.max(...calls.map(({ at }) => calls.filter((call) => call.at >= at && call.at < at + 60_000).length))

describe('requests', () => {
  it.each([60, 600])('never pass %i in any 60 seconds, and do reach it', async (limit) => {
    const provider = model()
    const wrapped = limited({ maxRequestsPerMinute: limit }, provider)
    for (let step = 0; step < 3000; step++) {
      await admits(wrapped)
      vi.advanceTimersByTime(47)
    }
    expect(busiestMinute(provider.calls)).toBe(limit)
  })

  it('are refused with the time to wait, which is exact', async () => {
    const onRateLimited = vi.fn()
    const wrapped = limited({ maxRequestsPerMinute: 1, onRateLimited })
    await wrapped.complete(ask())
    await advance(20_000)
    const error = await failureOf(wrapped.complete(ask()))
    expect(error).toBeInstanceOf(RateLimitError)
    expect(error).toMatchObject({
      code: 'RATE_LIMITED',
      retryAfterMs: 40_000,
      message: expect.stringMatching(/^Rate limit exceeded: /),
    })
    expect(onRateLimited.mock.calls).toEqual([[error]])
    await advance(39_999)
    expect(await admits(wrapped)).toBe(false)
    await advance(1)
    expect(await admits(wrapped)).toBe(true)
  })

  it('stay limited when the clock steps back and forward again', async () => {
    const wrapped = limited({ maxRequestsPerMinute: 1 })
    await wrapped.complete(ask())
    for (const step of [-3_600_000, 3_600_000]) {
      vi.setSystemTime(Date.now() + step)
      expect(await admits(wrapped)).toBe(false)
    }
    await advance(60_000)
    expect(await admits(wrapped)).toBe(true)
  })

  it('count every attempt, and their own refusal is not retried', async () => {
    const provider = model(() => Promise.reject(httpError(500)))
    const wrapped = limited({ maxRequestsPerMinute: 2 }, provider, createRetryMiddleware({ baseDelayMs: 0 }))
    await expect(wrapped.complete(ask())).rejects.toBeInstanceOf(RateLimitError)
    expect(provider.calls).toHaveLength(2)
  })

  it('are paced after a burst', async () => {
    const provider = model()
    const wrapped = limited({ maxRequestsPerMinute: 60, burst: 2, wait: true }, provider)
    for (let count = 0; count < 5; count++) void wrapped.complete(ask())
    await advance(5000)
    expect(offsets(provider.calls)).toEqual([0, 0, 1000, 2000, 3000])
  })

  it('name a bad option', () => {
    expect(() => createRateLimitMiddleware({})).toThrow('`maxRequestsPerMinute`')
    expect(() => createRateLimitMiddleware({ maxRequestsPerMinute: -1 })).toThrow('`maxRequestsPerMinute`')
    expect(() => createRateLimitMiddleware({ maxConcurrent: 1, wait: { max: 1 } })).toThrow('unknown option `max`')
  })
})

describe('a limiter listed ahead of a hook', () => {
  it('refuses before the hook runs, also for calls that arrive together', async () => {
    const beforeRequest = vi.fn(() => sleep(10))
    const wrapped = limited({ maxRequestsPerMinute: 2 }, model(), { name: 'costly', beforeRequest })
    const calls = Promise.all([1, 2, 3, 4].map(() => admits(wrapped)))
    await advance(10)
    expect(await calls).toEqual([true, true, false, false])
    expect(beforeRequest).toHaveBeenCalledTimes(2)
  })

  it('counts from when the request is sent, however long the hook takes', async () => {
    const provider = model()
    const wrapped = limited({ maxRequestsPerMinute: 1 }, provider, {
      name: 'slow',
      beforeRequest: ({ metadata }) => sleep(metadata.ms),
    })
    void admits(wrapped, ask(), { metadata: { ms: 50_000 } })
    await advance(61_000)
    void admits(wrapped, ask(), { metadata: { ms: 0 } })
    await advance(1)
    expect(provider.calls).toHaveLength(1)
  })

  it('charges nothing for a hit', async () => {
    const wrapped = limited(
      { maxRequestsPerMinute: 2 },
      model(),
      { name: 'hook', beforeRequest() {} },
      createCacheMiddleware(),
    )
    for (const text of 'aaaab') expect(await admits(wrapped, ask(text))).toBe(true)
  })
})

describe('tokens', () => {
  it('are reserved before a call and settled after it', async () => {
    const provider = model(() => sleep(10).then(() => reply('x', { usage: usage(5, 295) })))
    const wrapped = limited({ maxTokensPerMinute: 1000 }, provider)
    const calls = Promise.all([1, 2, 3].map(() => admits(wrapped, ask('x', { maxTokens: 600 }))))
    await advance(20)
    expect([await calls, offsets(provider.calls)]).toEqual([
      [true, true, false],
      [0, 10],
    ])
  })

  it('count usage beyond the estimate, and nothing for a request that the provider refused', async () => {
    const provider = model((_, __, number) =>
      number === 1 ? Promise.reject(httpError(500)) : reply('x', { usage: usage(0, 1000) }),
    )
    const wrapped = limited({ maxTokensPerMinute: 1000 }, provider)
    for (const maxTokens of [900, 900, 1]) await admits(wrapped, ask('x', { maxTokens }))
    expect(provider.calls).toHaveLength(2)
  })

  it('fail at once for a request that can never fit, even with wait', async () => {
    const error = await failureOf(limited({ maxTokensPerMinute: 100, wait: true }).complete(ask('word '.repeat(500))))
    expect(error).toBeInstanceOf(RateLimitError)
    expect(error).toMatchObject({ code: 'REQUEST_TOO_LARGE', message: expect.stringContaining('can never fit') })
  })
})

describe('concurrency', () => {
  it('returns a permit after success, failure and abort', async () => {
    const controller = new AbortController()
    const answers = [
      () => reply(),
      () => Promise.reject(new Error('x')),
      () => new Promise(() => controller.abort()),
      () => reply(),
    ]
    const provider = model((_, __, number) => answers[number - 1]())
    const wrapped = limited({ maxConcurrent: 1 }, provider)
    for (const signal of [undefined, undefined, controller.signal, undefined]) await admits(wrapped, ask(), { signal })
    expect(provider.calls).toHaveLength(4)
  })

  it('is not used up by a call in backoff', async () => {
    const provider = model((_, __, number) => (number === 1 ? Promise.reject(httpError(500)) : reply()))
    const wrapped = limited({ maxConcurrent: 1 }, provider, createRetryMiddleware())
    void admits(wrapped)
    await advance(1)
    expect(await admits(wrapped)).toBe(true)
    await advance(1000)
  })
})

describe('one limiter in an inner and an outer list', () => {
  it.each([true, false])('lets a request run on the outer call’s permit, with wait: %s', async (wait) => {
    const limiter = createRateLimitMiddleware({ maxConcurrent: 1, maxRequestsPerMinute: 2, wait })
    const hook = { name: 'hook', beforeRequest() {} }
    const wrapped = through([limiter], through([limiter, hook], through([limiter], model())))
    expect([await admits(wrapped), await admits(wrapped)]).toEqual([true, true])
  })

  it('still limits the inner list’s retries, while other calls queue', async () => {
    const limiter = createRateLimitMiddleware({ maxConcurrent: 1, wait: true })
    const provider = model((_, __, number) =>
      sleep(10).then(() => (number === 1 ? Promise.reject(httpError(500)) : reply())),
    )
    const wrapped = through([limiter], through([limiter, createRetryMiddleware({ baseDelayMs: 0 })], provider))
    const calls = Promise.all([1, 2, 3].map(() => admits(wrapped)))
    await advance(40)
    expect([await calls, offsets(provider.calls)]).toEqual([
      [true, true, true],
      [0, 10, 20, 30],
    ])
  })
})

describe('counts', () => {
  async function servedWithPrimaryDown(options) {
    const wrapped = limited(
      { maxRequestsPerMinute: 3, ...options },
      model(() => Promise.reject(httpError(500))),
      createRetryMiddleware({ baseDelayMs: 0 }),
      createFallbackMiddleware({ providers: [model()] }),
    )
    const served = []
    for (const _ of [1, 2, 3, 4]) served.push(await admits(wrapped, ask(), { principal: 'ann' }))
    return served.filter(Boolean).length
  }

  it.each([
    [{ per: 'principal' }, 3],
    [{ counts: 'calls' }, 3],
    [{ per: 'principal', counts: 'attempts' }, 0],
    [{ per: () => 'key' }, 0],
  ])('a call once for a tenant, and every attempt for a provider: %o', async (options, served) => {
    expect(await servedWithPrimaryDown(options)).toBe(served)
  })

  it('names a bad value', () => {
    expect(() => createRateLimitMiddleware({ maxConcurrent: 1, counts: 'requests' })).toThrow('`counts`')
  })
})

describe('keys', () => {
  it('give each principal a limit, and refuse a call without one', async () => {
    const wrapped = limited({ maxRequestsPerMinute: 1, per: 'principal' })
    const admitted = []
    for (const principal of ['ann', 'bob', 'ann', '\ud83d', '\ud83e'])
      admitted.push(await admits(wrapped, ask(), { principal }))
    expect(admitted).toEqual([true, true, false, true, true])
    await expect(wrapped.complete(ask())).rejects.toMatchObject({ code: 'PRINCIPAL_REQUIRED' })
    await expect(limited({ maxConcurrent: 1, per: () => undefined }).complete(ask())).rejects.toThrow('`per` function')
  })

  it('are not charged when a later limiter refuses', async () => {
    const global = createRateLimitMiddleware({ maxConcurrent: 1 })
    const wrapped = limited({ maxRequestsPerMinute: 1, per: 'principal' }, slowModel(10), global)
    const first = ['ann', 'bob'].map((principal) => admits(wrapped, ask(), { principal }))
    await advance(10)
    const again = admits(wrapped, ask(), { principal: 'bob' })
    await advance(10)
    expect(await Promise.all([...first, again])).toEqual([true, false, true])
  })
})

describe('wait', () => {
  const order = (provider) => provider.calls.map(({ request }) => request.messages[0].content).join('')
  const send = (wrapped, texts) =>
    [...texts].map((text) => track(wrapped.complete(ask(text), { principal: text < 'a' ? 'upper' : 'lower' })))

  it('serves one principal in order of arrival', async () => {
    const provider = model()
    send(limited({ maxRequestsPerMinute: 2, wait: true }, provider), 'abcde')
    await advance(120_000)
    expect([order(provider), offsets(provider.calls)]).toEqual(['abcde', [0, 0, 60_000, 60_000, 120_000]])
  })

  it('lets principals take turns, and a flood cannot fill the queue against another', async () => {
    const provider = slowModel(10)
    const calls = send(limited({ maxConcurrent: 1, wait: { maxQueue: 5 } }, provider), 'abcdefgXY')
    await advance(100)
    expect(order(provider)).toBe('abcXdY')
    expect(calls.filter(({ error }) => error?.message.includes('queue is full'))).toHaveLength(3)
  })

  it('does not keep one key behind another', async () => {
    const provider = model()
    send(limited({ maxRequestsPerMinute: 1, per: 'principal', wait: true }, provider), 'abcX')
    await advance()
    expect(order(provider)).toBe('aX')
    await advance(120_000)
  })

  it('gives up at maxMs, or at once if the wait is known to be longer', async () => {
    const start = Date.now()
    const [, known] = send(limited({ maxRequestsPerMinute: 1, wait: { maxMs: 1000 } }), 'ab')
    const [, head, behind] = send(limited({ maxConcurrent: 1, wait: { maxMs: 1000 } }, slowModel(5000)), 'abc')
    await advance(5000)
    expect([known, head, behind].map(({ error, at }) => [error.code, at - start])).toEqual([
      ['RATE_LIMITED', 0],
      ['RATE_LIMITED', 1000],
      ['RATE_LIMITED', 1000],
    ])
    expect(known.error.retryAfterMs).toBe(60_000)
  })

  it('is left by abort, which costs no place and leaves no timer', async () => {
    const provider = model()
    const wrapped = limited({ maxRequestsPerMinute: 1, wait: true }, provider)
    const controller = new AbortController()
    const calls = [...'abc'].map((text) =>
      track(wrapped.complete(ask(text), text === 'b' ? { signal: controller.signal } : {})),
    )
    controller.abort('enough')
    await advance(60_000)
    expect([order(provider), calls[1].error, vi.getTimerCount()]).toEqual(['ac', 'enough', 0])
  })

  it('keeps both of two limits when it waits at each', async () => {
    const provider = slowModel(25_000)
    const calls = send(
      limited(
        { maxRequestsPerMinute: 2, wait: true },
        provider,
        createRateLimitMiddleware({ maxConcurrent: 1, wait: true }),
      ),
      'abcdef',
    )
    await advance(400_000)
    expect(calls.map(({ status }) => status)).toEqual(Array(6).fill('fulfilled'))
    expect(busiestMinute(provider.calls)).toBe(2)
  })

  it.each([
    ['requests', { requests: 100, tokens: 1_000_000 }],
    ['tokens', { requests: 1000, tokens: 60_000 }],
  ])('draws no 429 under three times the demand, and uses 95%% of the %s', async (binding, quota) => {
    const random = seeded(7)
    const served = []
    let refused = 0
    // The provider counts what it was sent in the last minute, a token for every four characters.
    const provider = model(async ({ messages, maxTokens }) => {
      const used = usage(Math.ceil(messages[0].content.length / 4), maxTokens / 2 + random.below(maxTokens / 2))
      const minute = served.filter(({ at }) => at > Date.now() - 60_000)
      const tokens = minute.reduce((sum, each) => sum + each.tokens, used.totalTokens)
      refused += Number(minute.length >= quota.requests || tokens > quota.tokens)
      served.push({ at: Date.now(), requests: 1, tokens: used.totalTokens })
      await sleep(200 + random.below(2000))
      return reply('x', { usage: used })
    })
    const wrapped = limited(
      { maxRequestsPerMinute: quota.requests, maxTokensPerMinute: quota.tokens, wait: true },
      provider,
    )
    const controller = new AbortController()
    for (let sent = 0; sent < 3000; sent++) {
      const request = ask('The quick brown fox jumps over the lazy dog. '.repeat(5 + random.below(45)), {
        maxTokens: 400,
      })
      void admits(wrapped, request, { principal: `p${random.below(5)}`, signal: controller.signal })
      await advance(sent < 2999 ? 200 : 0)
    }
    controller.abort()
    const share = served.reduce((sum, each) => sum + each[binding], 0) / (quota[binding] * 10)
    expect(refused).toBe(0)
    expect(share).toBeGreaterThanOrEqual(0.95)
  })
})

describe('a provider’s 429', () => {
  const throttledOnce = (fields?) =>
    model((_, __, number) => (number === 1 ? Promise.reject(httpError(429, { 'retry-after': '7' })) : reply()), fields)

  it('pauses only the credential that drew it', async () => {
    const limiter = createRateLimitMiddleware({ maxRequestsPerMinute: 100 })
    const withKey = (credential, provider = model) => through([limiter], { ...provider(), id: 'gpt', credential })
    await admits(withKey('ann', throttledOnce))
    expect([await admits(withKey('ann')), await admits(withKey('bob'))]).toEqual([false, true])
  })

  it('does not stop a tenant’s calls when a layer chose the provider', async () => {
    const providers = [throttledOnce(), model()]
    const balancer = { name: 'balancer', wrapAttempt: (_, next) => next({ provider: providers.shift() }) }
    const wrapped = limited({ maxRequestsPerMinute: 100, per: 'principal' }, model(), balancer)
    const call = () => admits(wrapped, ask(), { principal: 'ann' })
    expect([await call(), await call()]).toEqual([false, true])
  })

  it('pauses a provider on every route, and no other that has its place in a route', async () => {
    const limiter = createRateLimitMiddleware({ maxRequestsPerMinute: 100 })
    const [a, b] = [throttledOnce({ id: 'a' }), model(undefined, { id: 'b' })]
    const route = (first, second) => through([limiter, createFallbackMiddleware({ providers: [second] })], first)
    for (const wrapped of [route(a, b), route(b, a), route(a, b)]) await wrapped.complete(ask())
    expect([a.calls.length, b.calls.length]).toEqual([1, 3])
  })

  it('lets the calls to other providers pass those that wait it out, even in a full queue', async () => {
    const limiter = createRateLimitMiddleware({ maxConcurrent: 1, wait: { maxQueue: 3 } })
    const [paused, healthy] = [throttledOnce(), slowModel(10)]
    const start = Date.now()
    for (const text of 'abcd')
      await Promise.race([admits(through([limiter], paused), ask(text), { principal: 'ann' }), advance()])
    for (const _ of [1, 2]) void admits(through([limiter], healthy), ask(), { principal: 'bob' })
    await advance(7000)
    expect(healthy.calls.map(({ at }) => at - start)).toEqual([0, 10])
    expect(paused.calls.map(({ request, at }) => request.messages[0].content + (at - start))).toEqual([
      'a0',
      'b7000',
      'c7000',
    ])
  })

  it('pauses everyone behind the limiter for as long as it asks', async () => {
    const provider = throttledOnce()
    const wrapped = limited({ maxRequestsPerMinute: 100, per: 'principal', wait: true }, provider)
    await admits(wrapped, ask(), { principal: 'ann' })
    void admits(wrapped, ask(), { principal: 'bob' })
    await advance(10_000)
    expect(offsets(provider.calls)).toEqual([0, 7000])
  })

  it('does not pause the fallback', async () => {
    const [primary, backup] = [throttledOnce(), model()]
    const wrapped = limited(
      { maxRequestsPerMinute: 100 },
      primary,
      { name: 'hook', beforeRequest() {} },
      createFallbackMiddleware({ providers: [backup] }),
    )
    for (const _ of [1, 2]) await wrapped.complete(ask())
    expect([primary.calls.length, backup.calls.length]).toEqual([1, 2])
  })
})

describe('a queue behind a limiter that refuses ahead of a hook', () => {
  it('still serves in order of arrival', async () => {
    const provider = model()
    const wrapped = limited(
      { maxRequestsPerMinute: 100 },
      provider,
      { name: 'hook', beforeRequest() {} },
      createRateLimitMiddleware({ maxTokensPerMinute: 1000, wait: true }),
    )
    for (const maxTokens of [600, 700, 10]) track(wrapped.complete(ask('Hello', { maxTokens })))
    await advance(60_000)
    expect(provider.calls.map(({ request }) => request.maxTokens)).toEqual([600, 700, 10])
  })
})
