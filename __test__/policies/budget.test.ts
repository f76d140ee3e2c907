import {
  BudgetExceededError,
  createBudgetMiddleware,
  createCacheMiddleware,
  createFallbackMiddleware,
  createRateLimitMiddleware,
} from 'hookline'
import { describe, expect, it } from 'vitest'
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

useFakeTime()

const using = (prompt, completion, fields) => model(() => reply('x', { usage: usage(prompt, completion) }), fields)

/** How many calls in a row go through, up to ten. */
async function affordable(wrapped, options) {
  let count = 0
  while (count < 10 && (await wrapped.complete(ask(`${count}`), options).then(Boolean, () => false))) count++
  return count
}

describe('a budget', () => {
  it('refuses once the tokens are spent, until its period renews', async () => {
    const wrapped = through([createBudgetMiddleware({ maxTokens: 300, periodMs: 10_000 })], using(50, 50))
    expect(await affordable(wrapped)).toBe(3)
    await advance(4000)
    const error = await failureOf(wrapped.complete(ask()))
    expect(error).toBeInstanceOf(BudgetExceededError)
    expect(error).toMatchObject({
      code: 'BUDGET_EXCEEDED',
      retryAfterMs: 6000,
      message: expect.stringContaining('300 of 300 tokens'),
    })
    await advance(6000)
    expect(await affordable(wrapped)).toBe(3)
  })

  it('reserves before the call, so concurrent calls cannot overspend', async () => {
    const wrapped = through(
      [createBudgetMiddleware({ maxTokens: 1000 })],
      model(() => sleep(10).then(() => reply('x', { usage: usage(1, 400) }))),
    )
    const calls = [1, 2, 3, 4].map(() => track(wrapped.complete(ask('x', { maxTokens: 400 }))))
    await advance(10)
    expect(calls.map(({ status }) => status)).toEqual(['fulfilled', 'fulfilled', 'rejected', 'rejected'])
    await expect(wrapped.complete(ask('x', { maxTokens: 2000 }))).rejects.toThrow('can never fit')
  })

  it('charges nothing for a hit, a refused request or a call that never left the queue', async () => {
    const provider = model((_, __, number) =>
      number === 1 ? Promise.reject(httpError(500)) : reply('x', { usage: usage(0, 400) }),
    )
    const limit = createRateLimitMiddleware({ maxRequestsPerMinute: 2, wait: true })
    const wrapped = through([createBudgetMiddleware({ maxTokens: 1000 }), createCacheMiddleware(), limit], provider)
    const request = (text) => ask(text, { maxTokens: 500 })
    await failureOf(wrapped.complete(request('a')))
    for (const _ of [1, 2, 3]) await wrapped.complete(request('a'))
    const controller = new AbortController()
    const queued = failureOf(wrapped.complete(request('b'), { signal: controller.signal }))
    controller.abort()
    await queued
    await advance(60_000)
    await expect(wrapped.complete(request('c'))).resolves.toBeDefined()
  })

  it('keeps the estimate of a call that is aborted at the provider', async () => {
    const controller = new AbortController()
    const wrapped = through(
      [createBudgetMiddleware({ maxTokens: 1000 })],
      model(() => new Promise(() => controller.abort())),
    )
    await failureOf(wrapped.complete(ask('x', { maxTokens: 600 }), { signal: controller.signal }))
    await expect(wrapped.complete(ask('x', { maxTokens: 600 }))).rejects.toBeInstanceOf(BudgetExceededError)
  })

  it('is kept for each principal, and refuses a call without one', async () => {
    const wrapped = through([createBudgetMiddleware({ maxTokens: 200, per: 'principal' })], using(50, 50))
    for (const principal of ['ann', 'bob']) expect(await affordable(wrapped, { principal })).toBe(2)
    await expect(wrapped.complete(ask())).rejects.toMatchObject({ code: 'PRINCIPAL_REQUIRED' })
  })

  it('counts cost at the price of the provider that answered', async () => {
    const prices = {
      cheap: { inputPerMillion: 1, outputPerMillion: 2 },
      dear: { inputPerMillion: 2, outputPerMillion: 8 },
    }
    const budget = () => createBudgetMiddleware({ maxCost: 0.9, prices })
    expect(await affordable(through([budget()], using(100_000, 100_000, { model: 'cheap' })))).toBe(3)
    const fallback = createFallbackMiddleware({ providers: [using(100_000, 100_000, { name: 'dear' })] })
    expect(
      await affordable(
        through(
          [budget(), fallback],
          model(() => Promise.reject(httpError(500)), { model: 'cheap' }),
        ),
      ),
    ).toBe(1)
    await expect(through([budget()], model()).complete(ask())).rejects.toThrow('no price for this provider')
    expect(
      await affordable(
        through([createBudgetMiddleware({ maxCost: 0.6, prices: prices.cheap })], using(100_000, 100_000)),
      ),
    ).toBe(2)
  })

  it('reserves for a fallback at the fallback’s price', async () => {
    const prices = {
      cheap: { inputPerMillion: 1, outputPerMillion: 1 },
      dear: { inputPerMillion: 1, outputPerMillion: 5000 },
    }
    const dear = model(undefined, { model: 'dear' })
    const wrapped = through(
      [createBudgetMiddleware({ maxCost: 1, prices }), createFallbackMiddleware({ providers: [dear] })],
      model(() => Promise.reject(httpError(500)), { model: 'cheap' }),
    )
    await expect(wrapped.complete(ask('x', { maxTokens: 1000 }))).rejects.toBeInstanceOf(BudgetExceededError)
    expect(dear.calls).toEqual([])
  })

  it('refuses a call at once that would otherwise queue at a limiter', async () => {
    const limiter = createRateLimitMiddleware({ maxRequestsPerMinute: 1, wait: true })
    expect(await affordable(through([limiter, createBudgetMiddleware({ maxTokens: 100 })], using(50, 50)))).toBe(1)
  })

  it('names a bad option', () => {
    expect(() => createBudgetMiddleware({})).toThrow('`maxTokens` or `maxCost`')
    expect(() => createBudgetMiddleware({ maxCost: 1, prices: { input: 1, output: 2 } })).toThrow('inputPerMillion')
    const prices = { inputPerMillion: 1, outputPerMillion: 2, cacheReadPerMillion: -1 }
    expect(() => createBudgetMiddleware({ maxCost: 1, prices })).toThrow('cacheReadPerMillion')
  })
})

describe('prices', () => {
  /** The cost of one call, which the refusal of the next tells. */
  async function costOf(cache, fields, prices?) {
    const provider = model(() => reply('x', { usage: { ...usage(100_000, 1000), ...cache } }), fields)
    const wrapped = through([createBudgetMiddleware({ maxCost: 0.01, prices })], provider)
    await wrapped.complete(ask())
    return Number((await failureOf(wrapped.complete(ask()))).message.match(/has spent (\S+) of/)[1])
  }
  const SONNET = { model: 'claude-sonnet-4-5' }

  it.each([
    [{}, 0.315],
    [{ cacheReadTokens: 100_000 }, 0.045],
    [{ cacheWriteTokens: 100_000 }, 0.39],
    [{ cacheWriteTokens: 100_000, cacheWriteHourTokens: 100_000 }, 0.615],
  ])('come from the catalogue for a known model, and for cache prices that are left out: %o', async (cache, cost) => {
    expect(await costOf(cache, SONNET)).toBe(cost)
    expect(await costOf(cache, SONNET, { inputPerMillion: 3, outputPerMillion: 15 })).toBe(cost)
  })

  it('are those of the model that answered', async () => {
    const router = model(() => reply('x', { usage: usage(100_000, 1000), model: 'claude-sonnet-4-5' }), {
      model: 'claude-haiku-4-5',
    })
    const wrapped = through([createBudgetMiddleware({ maxCost: 0.01 })], router)
    await wrapped.complete(ask())
    await expect(wrapped.complete(ask())).rejects.toThrow('has spent 0.315 of')
  })

  it('give a call’s record its cost, from the list or else the catalogue', async () => {
    const costs = []
    const recorder = { name: 'recorder', onSettled: ({ cost }) => void costs.push(cost) }
    const budget = createBudgetMiddleware({ maxCost: 9, prices: { inputPerMillion: 1, outputPerMillion: 0 } })
    await through([recorder, budget], using(100_000, 1000, SONNET)).complete(ask())
    await through([recorder], using(100_000, 1000, SONNET)).complete(ask())
    await through([recorder], using(100_000, 1000, { model: 'our-own' })).complete(ask())
    await advance()
    expect(costs).toEqual([0.1, 0.315, undefined])
  })

  it('are the user’s where there are any', async () => {
    const prices = { inputPerMillion: 10, outputPerMillion: 0, cacheReadPerMillion: 2, cacheWritePerMillion: 30 }
    expect(await costOf({ cacheReadTokens: 50_000, cacheWriteTokens: 10_000 }, SONNET, prices)).toBe(0.8)
  })

  it('are never taken to be zero for an unknown model, first in line or as a fallback', async () => {
    const [budget, unknown] = [createBudgetMiddleware({ maxCost: 1 }), model(undefined, { model: 'our-own' })]
    const down = model(() => Promise.reject(httpError(500)), SONNET)
    for (const wrapped of [
      through([budget], unknown),
      through([budget, createFallbackMiddleware({ providers: [unknown] })], down),
    ]) {
      await expect(wrapped.complete(ask())).rejects.toThrow(/no price for this provider.*"our-own"/)
    }
    expect(unknown.calls).toEqual([])
  })
})
