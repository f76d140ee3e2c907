import {
  createBudgetMiddleware,
  createCircuitBreakerMiddleware,
  createFallbackMiddleware,
  createPoolMiddleware,
  createRateLimitMiddleware,
  createRetryMiddleware,
  createSpendMiddleware,
} from 'hookline'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { atOnce, eventually, redisAt, redisForTest, verdictOf } from '../stores/places.js'
import {
  ask,
  collect,
  failureOf,
  httpError,
  model,
  reply,
  STOP,
  streamingModel,
  through,
  untilAborted,
  usage,
} from '../support/calls.js'
import { startCountingProxy } from '../support/counting-proxy.mjs'
import { hasRedis } from '../support/redis.mjs'
import { useStores } from './stores.js'

const billed = () => model(() => reply('Hi', { usage: usage(50, 50) }))
const request = ask('Hello', { maxTokens: 50 })

function gates(store, { budget = {}, quota = {}, vendor = {} } = {}) {
  return {
    budget: createBudgetMiddleware({ maxTokens: async () => 1e6, period: 'month', per: 'principal', store, ...budget }),
    quota: createRateLimitMiddleware({
      name: 'quota',
      maxRequestsPerMinute: async () => 1000,
      maxTokensPerMinute: 1e6,
      maxConcurrent: 500,
      per: 'principal',
      store,
      ...quota,
    }),
    vendor: createRateLimitMiddleware({
      name: 'vendor',
      maxRequestsPerMinute: 1000,
      maxTokensPerMinute: 1e6,
      store,
      ...vendor,
    }),
  }
}

const usedOf = async ({ budget, quota, vendor }, key) => ({
  budget: (await budget.status(key)).tokens.used,
  quota: (await quota.status(key)).requests.used,
  vendor: (await vendor.status()).requests.used,
})

test.skipIf(!hasRedis).each(['complete', 'stream'])(
  'a spend record, a budget, a quota, a limiter and a pool take two round trips to %s a call',
  async (method) => {
    const proxy = await startCountingProxy((await redisForTest()).port)
    const store = redisAt(`redis://127.0.0.1:${proxy.port}`)
    onTestFinished(proxy.close)
    const list = gates(store, { budget: { onThreshold() {} } })
    const streaming = streamingModel(() => ['Hi', { ...STOP, usage: usage(50, 50) }])
    const spend = createSpendMiddleware({ store, prices: { inputPerMillion: 1, outputPerMillion: 1 } })
    const others = [
      spend,
      createRetryMiddleware(),
      createCircuitBreakerMiddleware(),
      createFallbackMiddleware({ providers: [billed()] }),
    ]
    const keys = ['a', 'b'].map((id) => ({ ...(method === 'stream' ? streaming : billed()), id }))
    const providers = keys.map((provider) => ({ provider, maxRequestsPerMinute: 100, maxTokensPerMinute: 1e6 }))
    const wrapped = through([...Object.values(list), ...others, createPoolMiddleware({ providers, store })], keys[0])
    const call = () =>
      method === 'stream'
        ? collect(wrapped.stream(request, { principal: 'ann' }))
        : wrapped.complete(request, { principal: 'ann' })
    await call()
    const trips = []
    while (trips.length < 7) trips.push(await proxy.count(call))
    // Every two seconds, the leases of calls in flight are renewed, and every second the spend record is saved.
    expect(trips.sort()[3]).toBe(2)
    expect(await usedOf(list, 'ann')).toEqual({ budget: 800, quota: 8, vendor: 8 })
    expect(await spend.report({ principal: 'ann' })).toMatchObject([{ totalTokens: 800 }])
  },
)

describe.each(useStores())('on $kind', ({ newPlace }) => {
  test.each([
    ['budget', { maxTokens: 120 }, 'BUDGET_EXCEEDED'],
    ['quota', { maxRequestsPerMinute: 1 }, 'RATE_LIMITED'],
    ['vendor', { maxRequestsPerMinute: 1 }, 'RATE_LIMITED'],
  ])('a call that the %s refuses counts at no gate', async (gate, options, code) => {
    const list = gates(newPlace()(), { [gate]: options })
    const wrapped = through(Object.values(list), billed())
    for (const verdict of ['ok', code, code])
      expect(await verdictOf(wrapped.complete(request, { principal: 'ann' }))).toBe(verdict)
    expect(await usedOf(list, 'ann')).toEqual({ budget: 100, quota: 1, vendor: 1 })
  })

  test('a tenant who floods their quota takes nothing from the shared limit', async () => {
    const list = gates(newPlace()(), { quota: { maxRequestsPerMinute: 2 }, vendor: { maxRequestsPerMinute: 5 } })
    const wrapped = through(Object.values(list), billed())
    const call = (principal) => () => verdictOf(wrapped.complete(request, { principal }))
    for (const [tenant, flood] of [
      ['ann', { ok: 2, RATE_LIMITED: 98 }],
      ['bob', { RATE_LIMITED: 100 }],
    ]) {
      expect(await Promise.all([atOnce(100, call('eve')), call(tenant)()])).toEqual([flood, 'ok'])
    }
  })

  test('a quota counts a retried call once, and a refusal by it is not retried or passed to a fallback', async () => {
    const [spare, onRateLimited] = [billed(), vi.fn()]
    const list = gates(newPlace()(), { quota: { maxRequestsPerMinute: 1, onRateLimited } })
    const flaky = model((_, __, number) =>
      number < 3 ? Promise.reject(httpError(503)) : reply('Hi', { usage: usage(50, 50) }),
    )
    const wrapped = through(
      [
        ...Object.values(list),
        createRetryMiddleware({ baseDelayMs: 1 }),
        createFallbackMiddleware({ providers: [spare] }),
      ],
      flaky,
    )
    await wrapped.complete(request, { principal: 'ann' })
    expect(await verdictOf(wrapped.complete(request, { principal: 'ann' }))).toBe('RATE_LIMITED')
    expect(await usedOf(list, 'ann')).toEqual({ budget: 100, quota: 1, vendor: 3 })
    expect([spare.calls.length, onRateLimited.mock.calls.length]).toEqual([0, 1])
  })

  test('an abort gives every place back, while the stores are asked and after', async () => {
    const list = gates(newPlace()(), {
      quota: { maxRequestsPerMinute: 99, maxConcurrent: 1, wait: true },
      budget: { maxTokens: 1000 },
    })
    const hanging = model((_, { signal }) => untilAborted(signal))
    for (const isSent of [true, false]) {
      const stop = new AbortController()
      const call = failureOf(
        through(Object.values(list), hanging).complete(request, { principal: 'ann', signal: stop.signal }),
      )
      if (isSent) await eventually(() => expect(hanging.calls).toHaveLength(1))
      stop.abort()
      await call
      await through(Object.values(list), billed()).complete(request, { principal: 'ann' })
    }
    const sent = hanging.calls.length + 2
    expect(await usedOf(list, 'ann')).toMatchObject({ quota: sent, vendor: sent })
  })
})
