/** Large calls, suspended plans, and a store that stops in the middle of a call. */

import {
  createBudgetMiddleware,
  createCacheMiddleware,
  createRateLimitMiddleware,
  createSpendMiddleware,
  customStore,
  RateLimitError,
  rateLimitHeaders,
} from 'hookline'
import { expect, test, vi } from 'vitest'
import { closedAfterTest, verdictOf } from '../stores/places.js'
import { ask, failureOf, model, reply, through, usage } from '../support/calls.js'
import { mapDatabase } from '../support/database.mjs'

const billed = (meanwhile = () => {}) =>
  model(() => {
    meanwhile()
    return reply('Hi', { usage: usage(50, 50) })
  })

/** A store whose every operation first waits for `gate.passage()`. */
function gated() {
  const [database, gate] = [mapDatabase(), { passage: async () => {} }]
  const behind =
    (name) =>
    async (...args) => {
      await gate.passage()
      return database[name](...args)
    }
  const store = customStore({ get: behind('get'), compareAndSwap: behind('compareAndSwap'), timeoutMs: 600_000 })
  return { gate, store: closedAfterTest(store) }
}

test('a large call that is refused leaves the thresholds for when the budget runs out', async () => {
  const told = []
  const onThreshold = ({ threshold, used }) => told.push([threshold, used])
  const wrapped = through([createBudgetMiddleware({ maxTokens: 1030, onThreshold })], billed())
  const call = (maxTokens) => verdictOf(wrapped.complete(ask('Hello', { maxTokens })))
  await call(50)
  expect([await call(990), told]).toEqual(['BUDGET_EXCEEDED', []])
  for (let count = 0; count < 10; count++) await call(50)
  expect(told).toEqual([
    [0.8, 900],
    [1, 1000],
  ])
})

test.each([
  ['maxRequestsPerMinute', false],
  ['maxRequestsPerMinute', true],
  ['maxTokensPerMinute', true],
  ['maxConcurrent', true],
  ['burst', true],
])('a %s of 0 refuses at once, until the plan is back (wait: %s)', async (option, wait) => {
  let limit = 0
  const limiter = createRateLimitMiddleware({ maxRequestsPerMinute: 10, [option]: () => limit, wait })
  const call = () => through([limiter], billed()).complete(ask('Hello', { maxTokens: 50 }))
  const error = await failureOf(call())
  expect(error).toBeInstanceOf(RateLimitError)
  expect([error.code, rateLimitHeaders(error)['retry-after']]).toEqual(['RATE_LIMITED', undefined])
  const { requests } = await limiter.status()
  if (option === 'maxRequestsPerMinute') expect(requests).toEqual({ limit: 0, used: 0, remaining: 0 })
  limit = 1000
  expect((await call()).content).toBe('Hi')
})

test('a store that hangs does not hold a reply, and loses neither its charge nor its threshold', async () => {
  const [{ gate, store }, onThreshold] = [gated(), vi.fn()]
  const budget = createBudgetMiddleware({ store, maxTokens: 1000, thresholds: [0.1], onThreshold })
  let release: () => void
  const hang = new Promise<void>((resolve) => {
    release = resolve
  })
  const list = [createCacheMiddleware({ store }), createRateLimitMiddleware({ store, maxConcurrent: 1 }), budget]
  const hanging = billed(() => {
    gate.passage = () => hang
  })
  expect((await through(list, hanging).complete(ask('One', { maxTokens: 50 }))).content).toBe('Hi')
  release()
  expect((await budget.status()).tokens.used).toBe(100)
  await through(list, billed()).complete(ask('Two', { maxTokens: 50 }))
  expect(onThreshold.mock.calls.map(([{ used }]) => used)).toEqual([100])
})

test.each([
  ['charges to budgets', (store) => createBudgetMiddleware({ store, maxTokens: 1000 })],
  [
    '"spend" has not saved',
    (store) => createSpendMiddleware({ store, prices: { inputPerMillion: 1, outputPerMillion: 1 } }),
  ],
])('close() rejects when an outage loses writes: %s', async (words, create) => {
  const { gate, store } = gated()
  const failing = billed(() => {
    gate.passage = () => Promise.reject(new Error('down'))
  })
  await through([create(store)], failing).complete(ask('Hello', { maxTokens: 50 }))
  const expected = { name: 'StoreError', code: 'STORE_UNAVAILABLE', message: expect.stringContaining(words) }
  expect(await failureOf(store.close())).toMatchObject(expected)
})
