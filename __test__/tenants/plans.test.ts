import {
  Agent,
  createBudgetMiddleware,
  createCacheMiddleware,
  createRateLimitMiddleware,
  createRetryMiddleware,
  defineTool,
  rateLimitHeaders,
  toolCache,
  toolLimit,
} from 'hookline'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { heldModel, startPeer, usePlaces, verdictOf } from '../stores/places.js'
import {
  advance,
  ask,
  failureOf,
  httpError,
  model,
  reply,
  through,
  track,
  usage,
  useFakeTime,
} from '../support/calls.js'
import { useStores } from './stores.js'

/** A call costs 100 tokens, and 1 in money. */
const prices = { inputPerMillion: 10_000, outputPerMillion: 10_000 }
const billed = () => model(() => reply('Hi', { usage: usage(50, 50) }))
const caller = (list, provider = billed()) => {
  const wrapped = through(list, provider)
  return (principal?, text = 'Hello') => wrapped.complete(ask(text, { maxTokens: 50 }), { principal })
}
const verdicts = async (call, principal, count) => {
  const all = []
  while (all.length < count) all.push(await verdictOf(call(principal)))
  return all
}

describe.each(useStores())('on $kind', ({ newPlace }) => {
  test('each tenant has the budget of their plan, and a change takes effect at once', async () => {
    const plans = { ann: 1, bob: 2, eve: Infinity }
    const maxCost = async ({ principal }) => plans[principal]
    const budget = createBudgetMiddleware({ maxCost, prices, period: 'month', per: 'principal', store: newPlace()() })
    const call = caller([budget])
    expect(await verdicts(call, 'ann', 2)).toEqual(['ok', 'BUDGET_EXCEEDED'])
    expect(await verdicts(call, 'bob', 3)).toEqual(['ok', 'ok', 'BUDGET_EXCEEDED'])
    expect(await verdicts(call, 'eve', 3)).toEqual(['ok', 'ok', 'ok'])
    const now = new Date()
    const resetAt = Date.UTC(now.getUTCFullYear(), now.getUTCMonth() + 1)
    expect(await budget.status('eve')).toEqual({ cost: { limit: Infinity, used: 3, remaining: Infinity, resetAt } })

    Object.assign(plans, { ann: 2, eve: 1 })
    expect(await verdicts(call, 'ann', 2)).toEqual(['ok', 'BUDGET_EXCEEDED'])
    expect(await failureOf(call('eve'))).toMatchObject({ unit: 'cost', limit: 1, remaining: 0 })
    expect(await budget.status('eve')).toEqual({ cost: { limit: 1, used: 3, remaining: 0, resetAt } })
  })

  test('each tenant has the rate of their plan, and its status spends nothing', async () => {
    const plans = { ann: 1, bob: 3 }
    const limiter = createRateLimitMiddleware({
      maxRequestsPerMinute: ({ principal }) => plans[principal],
      maxTokensPerMinute: async () => 1000,
      per: 'principal',
      store: newPlace()(),
    })
    const call = caller([limiter])
    expect((await limiter.status('ann')).requests).toMatchObject({ limit: 1, used: 0, remaining: 1 })
    expect(await verdicts(call, 'ann', 2)).toEqual(['ok', 'RATE_LIMITED'])
    expect(await verdicts(call, 'bob', 2)).toEqual(['ok', 'ok'])
    const status = await limiter.status('bob')
    expect(status).toEqual({
      requests: { limit: 3, used: 2, remaining: 1, resetAt: expect.any(Number) },
      tokens: { limit: 1000, used: 200, remaining: 800, resetAt: status.requests.resetAt },
    })
    expect(status.requests.resetAt).toBeGreaterThan(Date.now())
    plans.ann = 2
    expect(await verdicts(call, 'ann', 1)).toEqual(['ok'])
    expect((await failureOf(call('ann'))).message).toContain('2 requests per minute')
  })

  test('a status leaves out what is only reserved', async () => {
    const [store, provider] = [newPlace()(), heldModel()]
    const list = [
      createBudgetMiddleware({ maxTokens: 500, store }),
      createRateLimitMiddleware({ maxTokensPerMinute: 500, store }),
    ]
    const call = caller(list, provider)()
    await vi.waitFor(() => expect(provider.calls).toHaveLength(1), 20_000)
    for (const limit of list) expect((await limit.status()).tokens).toMatchObject({ used: 0, remaining: 500 })
    provider.finish()
    await call
  })

  test('a charge and a credit count in every process, and a credit may exceed what was used', async () => {
    const place = newPlace()
    const [here, there] = [place(), place()].map((store) =>
      createBudgetMiddleware({ maxCost: () => 1, prices, per: 'principal', store }),
    )
    expect(await here.status('ann')).toEqual({ cost: { limit: 1, used: 0, remaining: 1 } })
    expect(await here.adjust('ann', { cost: 0.9 })).toEqual({ cost: { limit: 1, used: 0.9, remaining: 0.1 } })
    expect(await verdicts(caller([there]), 'ann', 1)).toEqual(['BUDGET_EXCEEDED'])
    expect(await here.adjust('ann', { cost: -2.9 })).toEqual({ cost: { limit: 1, used: -2, remaining: 3 } })
    expect(await verdicts(caller([there]), 'ann', 4)).toEqual(['ok', 'ok', 'ok', 'BUDGET_EXCEEDED'])
    expect((await there.status('bob')).cost.used).toBe(0)
  })

  test('a threshold is told once, by one of the budgets that share a store', async () => {
    const [place, events] = [newPlace(), []]
    const options = { maxTokens: async () => 1030, period: 'month', per: 'principal', thresholds: [0.5, 0.8, 1] }
    const budgets = [place(), place()].map((store) =>
      createBudgetMiddleware({ ...options, onThreshold: (event) => events.push(event), store }),
    )
    const calls = budgets.map((budget) => caller([budget]))
    for (let round = 0; round < 7; round++) await Promise.all(calls.map((call) => verdictOf(call('ann'))))
    expect(events.map(({ key, threshold, used }) => [key, threshold, used])).toEqual([
      ['ann', 0.5, 600],
      ['ann', 0.8, expect.any(Number)],
      ['ann', 1, 1000],
    ])
    await budgets[0].adjust('bob', { tokens: 515 })
    expect(events.slice(3)).toEqual([
      {
        key: 'bob',
        threshold: 0.5,
        unit: 'tokens',
        limit: 1030,
        used: 515,
        remaining: 515,
        resetAt: expect.any(Number),
      },
    ])
  })

  test.each([
    ['entries', { maxSize: 8 }],
    ['bytes', { maxBytes: 9000 }],
  ])('one tenant cannot push the others out of the cache, by %s', async (_, bounds) => {
    const call = caller(
      [createCacheMiddleware({ ...bounds, store: newPlace()() })],
      model(() => reply('x'.repeat(1000))),
    )
    const quiet = () => Promise.all([call('ann', 'a'), call('ann', 'b'), call('bob'), call(undefined)])
    await quiet()
    for (let count = 0; count < 30; count++) await call('eve', `${count}`)
    expect((await quiet()).map(({ cached }) => cached)).toEqual([true, true, true, true])
    expect((await call('eve', '29')).cached).toBe(true)
    expect((await call('eve', '20')).cached).toBeFalsy()
  })

  test('tenants with equal shares leave the cache by last use', async () => {
    const call = caller([createCacheMiddleware({ maxSize: 3, store: newPlace()() })])
    const hits = []
    for (const tenant of 'abcadacdb') hits.push((await call(tenant)).cached ? tenant : '-')
    expect(hits.join('')).toBe('---a-acd-')
  })

  test("one tenant's entries can be cleared, from any process", async () => {
    const place = newPlace()
    const [here, there] = [place(), place()].map((store) => createCacheMiddleware({ store }))
    const call = caller([here])
    const all = () => Promise.all(['ann', 'bob', undefined].map(async (who) => !!(await call(who)).cached))
    await all()
    await there.clear({ principal: 'ann' })
    expect(await all()).toEqual([false, true, true])
    await expect(there.clear({ principal: undefined })).rejects.toThrow('`principal` must be a non-empty string')
    expect(await all()).toEqual([true, true, true])
  })
})

test.each(usePlaces().filter(({ skip }) => !skip))(
  'of three processes on $kind, one is told of each threshold',
  async ({ newPlace }) => {
    const place = newPlace()
    const peers = await Promise.all([place, place, place].map(startPeer))
    const budget = { maxTokens: 4000, period: 'month', thresholds: [0.25, 0.5, 1] }
    const told = await Promise.all(peers.map(({ order }) => order('spend', { budget, calls: 20 })))
    expect(told.flat().sort()).toEqual([0.25, 0.5, 1])
  },
)

describe('on fake time', () => {
  useFakeTime()

  test('a call that waits notices a better plan', async () => {
    let rate = 1
    const call = caller([createRateLimitMiddleware({ maxRequestsPerMinute: () => rate, wait: true })])
    await call()
    const waiting = track(call())
    await advance(5500)
    expect(waiting.status).toBe('pending')
    rate = 2
    await advance(1000)
    expect(waiting.status).toBe('fulfilled')
  })

  test('a threshold is told again in the next period, and a credit ends with its own', async () => {
    const onThreshold = vi.fn()
    const budget = createBudgetMiddleware({ maxTokens: 250, period: 'day', onThreshold })
    await verdicts(caller([budget]), 'ann', 2)
    await budget.adjust(undefined, { tokens: -1000 })
    await advance(86_400_000)
    await verdicts(caller([budget]), 'ann', 2)
    expect(onThreshold.mock.calls.map(([{ threshold, used }]) => [threshold, used])).toEqual([
      [0.8, 200],
      [0.8, 200],
    ])
  })

  test('a status starts no period', async () => {
    const budget = createBudgetMiddleware({ maxTokens: 100, periodMs: 10_000 })
    await budget.status()
    await advance(6000)
    await caller([budget])()
    expect((await budget.status()).tokens.resetAt).toBe(Date.now() + 10_000)
  })

  test('headers tell a status, and a refusal however it is wrapped', async () => {
    const limiter = createRateLimitMiddleware({ maxRequestsPerMinute: 1, maxTokensPerMinute: 400 })
    const call = caller([limiter])
    await call()
    await advance(500)
    const ofRequests = {
      'x-ratelimit-limit-requests': '1',
      'x-ratelimit-remaining-requests': '0',
      'x-ratelimit-reset-requests': '60s',
      'ratelimit-limit': '1',
      'ratelimit-remaining': '0',
      'ratelimit-reset': '60',
      'retry-after': '60',
      'retry-after-ms': '59500',
    }
    expect(rateLimitHeaders(await limiter.status())).toEqual({
      ...ofRequests,
      'x-ratelimit-limit-tokens': '400',
      'x-ratelimit-remaining-tokens': '300',
      'x-ratelimit-reset-tokens': '60s',
    })
    expect(rateLimitHeaders(new Error('Wrapped', { cause: await failureOf(call()) }))).toEqual(ofRequests)

    const spent = caller([createBudgetMiddleware({ maxCost: 1.25, prices })])
    await spent()
    expect(rateLimitHeaders(await failureOf(spent()))).toEqual({
      'x-ratelimit-limit-cost': '1.25',
      'x-ratelimit-remaining-cost': '0.25',
    })
    const unlimited = await createBudgetMiddleware({ maxCost: () => Infinity }).status()
    for (const other of [httpError(429), undefined, 'text', unlimited]) expect(rateLimitHeaders(other)).toEqual({})
  })
})

test.each([
  [
    createBudgetMiddleware,
    'maxTokens',
    undefined,
    'Middleware "plan": maxTokens must return a whole number, 0 or more, not nothing',
  ],
  [createBudgetMiddleware, 'maxTokens', '5', 'not a string'],
  [
    createRateLimitMiddleware,
    'maxRequestsPerMinute',
    Number.NaN,
    'maxRequestsPerMinute must return a whole number, 1 or more, not NaN',
  ],
  [createRateLimitMiddleware, 'maxTokensPerMinute', -1, 'not -1'],
])('a wrong number from a function stops the call, and is named (%#)', async (create, option, value, message) => {
  for (const limit of [() => value, async () => value]) {
    const [middleware, provider] = [create({ [option]: limit, name: 'plan' }), billed()]
    const expected = { code: 'INVALID_HOOK_RESULT', message: expect.stringContaining(message) }
    expect(await failureOf(caller([middleware], provider)())).toMatchObject(expected)
    expect(await failureOf(middleware.status())).toMatchObject(expected)
    expect(provider.calls).toEqual([])
  }
})

test("what a limit's function throws reaches the caller, unretried", async () => {
  const down = httpError(503)
  const maxTokens = vi.fn(() => Promise.reject(down))
  expect(await failureOf(caller([createRetryMiddleware(), createBudgetMiddleware({ maxTokens })])())).toBe(down)
  expect(maxTokens).toHaveBeenCalledOnce()
})

test('an abort does not wait for a function that hangs', async () => {
  const stop = new AbortController()
  const wrapped = through([createBudgetMiddleware({ maxTokens: () => new Promise(() => {}) })], billed())
  const call = failureOf(wrapped.complete(ask(), { signal: stop.signal }))
  stop.abort('gone')
  expect(await call).toBe('gone')
})

test('a callback that throws costs no reply', async () => {
  const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {})
  onTestFinished(() => warn.mockRestore())
  const onThreshold = () => Promise.reject(new Error('No mail'))
  expect(await verdictOf(caller([createBudgetMiddleware({ maxTokens: 110, onThreshold })])())).toBe('ok')
  await vi.waitFor(() => expect(warn.mock.calls[0][0]).toContain('threw in onThreshold: No mail'))
})

test('a key of a `per` function is asked about with its context', async () => {
  const [events, sizes] = [[], { acme: 120 }]
  const budget = createBudgetMiddleware({
    per: ({ metadata }) => metadata.team,
    maxTokens: ({ metadata }) => sizes[metadata.team],
    onThreshold: ({ key }) => events.push(key),
  })
  const context = { metadata: { team: 'acme' } }
  await through([budget], billed()).complete(ask(), context)
  expect([events, await budget.status('acme', context)]).toEqual([
    ['acme'],
    { tokens: { limit: 120, used: 100, remaining: 20 } },
  ])
  await expect(budget.status('acme')).rejects.toThrow('pass a `context`')
  await expect(budget.status()).rejects.toThrow('`key` must be a non-empty string')
  await expect(budget.adjust('acme', { cost: 1 }, context)).rejects.toThrow('does not limit `cost`')
  await expect(budget.adjust('acme', { tokens: Number.NaN }, context)).rejects.toThrow('`tokens` must be')
  await expect(createBudgetMiddleware({ maxTokens: 1 }).status('ann')).rejects.toThrow('no `per`')
})

describe('for tools', () => {
  function runner(middleware) {
    const execute = vi.fn(() => 'found')
    const tools = [defineTool({ name: 'find', description: 'Finds', parameters: { type: 'object' }, execute })]
    const provider = model(({ messages }) => {
      const toolCalls = [{ id: `c${messages.length}`, name: 'find', arguments: {} }]
      return messages.length < 7 ? reply('', { toolCalls, finishReason: 'tool_calls' }) : reply()
    })
    return async (principal) => {
      execute.mockClear()
      await new Agent({ provider, tools, middleware: [middleware] }).run('Go', { principal })
      return execute.mock.calls.length
    }
  }

  test.each(['maxCallsPerMinute', 'maxCallsPerRun'])('%s may follow the plan', async (option) => {
    const run = runner(
      toolLimit({ [option]: async ({ principal }) => ({ ann: 1, bob: 2 })[principal], per: 'principal' }),
    )
    expect([await run('ann'), await run('bob')]).toEqual([1, 2])
  })

  test("one tenant's results can be cleared", async () => {
    const cache = toolCache({ tools: ['find'] })
    const run = runner(cache)
    expect([await run('ann'), await run('bob')]).toEqual([1, 1])
    await cache.clear({ principal: 'ann' })
    expect([await run('ann'), await run('bob')]).toEqual([1, 0])
  })
})
