import { AsyncLocalStorage } from 'node:async_hooks'
import { readFileSync } from 'node:fs'
import { setTimeout } from 'node:timers/promises'
import {
  createBudgetMiddleware,
  createCacheMiddleware,
  createRateLimitMiddleware,
  createSpendMiddleware,
  customStore,
} from 'hookline'
import { storeConformance } from 'hookline/testing'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { ask, failureOf, model, reply, through, usage } from '../support/calls.js'
import { mapDatabase } from '../support/database.mjs'
import { atOnce, closedAfterTest, eventually, limited, PATIENT, refusalOf } from './places.js'

const storeOn = (database, changes = {}) => closedAfterTest(customStore({ ...database, ...PATIENT, ...changes }))

/** Each call takes `ms` to get to the database, and as long to come back. */
function distant(database, ms) {
  const slowly =
    (call) =>
    async (...args) => {
      await setTimeout(ms)
      return setTimeout(ms, call(...args))
    }
  return { get: slowly(database.get), compareAndSwap: slowly(database.compareAndSwap) }
}

function counted(database) {
  const calls = []
  const noted =
    (name) =>
    (...args) => {
      calls.push([name, ...args])
      return database[name](...args)
    }
  return { calls, store: storeOn({ get: noted('get'), compareAndSwap: noted('compareAndSwap') }) }
}

describe('storeConformance', () => {
  for (const { name, run } of storeConformance({ ...distant(mapDatabase(), 1), ...PATIENT })) test(name, run)

  const FLAWS = {
    'exactly one wins': ({ get, rows }) => ({
      async compareAndSwap(key, expected, next) {
        if ((await get(key)) !== expected) return false
        next === undefined ? rows.delete(key) : rows.set(key, next)
        return true
      },
    }),
    'comes back whole': ({ get }) => ({ get: (key) => get(key)?.slice(0, 65_535) }),
    'a delete removes': ({ compareAndSwap }) => ({
      compareAndSwap: (key, expected, next) => compareAndSwap(key, expected, next ?? ''),
    }),
  }
  test.each(Object.keys(FLAWS))('catches a database that fails "%s"', async (title) => {
    const database = mapDatabase()
    const cases = storeConformance({ ...database, ...FLAWS[title](database) })
    await expect(cases.find(({ name }) => name.includes(title)).run()).rejects.toMatchObject({ code: 'ERR_ASSERTION' })
  })
})

describe('a custom store is down when', () => {
  const never = () => new Promise(() => {})
  test.each([
    ['`get` threw: no such table', { get: () => Promise.reject(new Error('no such table')) }],
    ['`compareAndSwap` threw: Unexpected', { compareAndSwap: () => JSON.parse('') }],
    ['`get` must return a string or undefined, not an object', { get: () => ({ value: 'a' }) }],
    ['`compareAndSwap` must return true or false, not 0', { compareAndSwap: () => 0 }],
    ['that was never written', { get: () => 'nonsense' }],
    ['`get` gave no answer within `timeoutMs`', { get: never, timeoutMs: 1000 }],
    ['`compareAndSwap` gave no answer within `timeoutMs`', { compareAndSwap: never, timeoutMs: 1500 }],
    ['`compareAndSwap` keeps returning false', { compareAndSwap: () => false, timeoutMs: 1500 }],
  ])('%s', async (cause, flaw) => {
    const store = storeOn(mapDatabase(), flaw)
    expect(await refusalOf(store)).toMatchObject({ code: 'STORE_UNAVAILABLE', message: expect.stringContaining(cause) })
    expect((await through([createCacheMiddleware({ store })], model()).complete(ask())).content).toBeTypeOf('string')
  })
})

describe('a custom store', () => {
  test('recovers from a database that hung', async () => {
    const database = mapDatabase()
    let hangs = true
    const get = (key) => (hangs ? new Promise(() => {}) : database.get(key))
    const call = limited(storeOn(database, { get, timeoutMs: 500 }))
    expect(await call()).toBe('STORE_UNAVAILABLE')
    hangs = false
    await eventually(async () => expect(await call()).toBe('ok'))
  })

  test('keeps a password out of its errors', async () => {
    const get = () => Promise.reject(new Error('cannot reach postgres://app:s3cr3t-pw@127.0.0.1/app'))
    expect((await refusalOf(storeOn(mapDatabase(), { get }))).message).not.toContain('s3cr3t-pw')
  })

  test.each([
    ['throws', () => Promise.reject(new Error('reset'))],
    ['says that it did not write', () => false],
  ])('applies a write once if the database makes it and then %s', async (_, answer) => {
    const database = mapDatabase()
    const compareAndSwap = (...args) => database.compareAndSwap(...args) && answer()
    const budget = createBudgetMiddleware({ maxTokens: 350, store: storeOn(database, { compareAndSwap }) })
    const provider = through(
      [budget],
      model(() => reply('Hi', { usage: usage(2, 98) })),
    )
    const call = () => provider.complete(ask('Hello', { maxTokens: 98 }))
    for (let made = 0; made < 3; made++) await call()
    expect((await failureOf(call())).message).toContain('has spent 300 of 350 tokens')
  })

  test('takes a thousand calls at once to the database in a few writes', async () => {
    const { calls, store } = counted(distant(mapDatabase(), 2))
    expect(await atOnce(1000, limited(store, { maxRequestsPerMinute: 900 }))).toEqual({ ok: 900, RATE_LIMITED: 100 })
    expect(calls.length).toBeLessThan(30)
  })

  test('gives a distant process its turn beside near ones that never rest', async () => {
    const database = mapDatabase()
    let isOver = false
    const busy = Array.from({ length: 3 }, async () => {
      const call = limited(storeOn(database))
      while (!isOver) expect(await call()).toBe('ok')
    })
    const call = limited(storeOn(distant(database, 15)))
    const verdicts = [await call(), await call(), await call()]
    isOver = true
    await Promise.all(busy)
    expect(verdicts).toEqual(['ok', 'ok', 'ok'])
  })

  test('deletes the replies that leave a cache, and gives every key a life', async () => {
    const database = mapDatabase()
    const { calls, store } = counted(database)
    const cache = createCacheMiddleware({ maxSize: 3, ttlMs: 60_000, store })
    const provider = through([cache], model())
    for (let asked = 0; asked < 10; asked++) await provider.complete(ask(`${asked}`))
    expect(database.rows.size).toBe(4)
    await cache.clear()
    expect(database.rows.size).toBe(0)
    for (const [name, key, , next, options] of calls) {
      expect(key).toMatch(/^hookline:[\w:]{1,91}$/)
      if (name === 'get' || next === undefined) continue
      expect(next).toMatch(/^[ -~]+$/)
      expect(options.ttlMs).toBeLessThanOrEqual(65_000)
    }
  })

  test('clears a cache that was filled under other bounds', async () => {
    const database = mapDatabase()
    const provider = through([createCacheMiddleware({ maxSize: 100_000, store: storeOn(database) })], model())
    await Promise.all(Array.from({ length: 100 }, (_, index) => provider.complete(ask(`${index}`))))
    await createCacheMiddleware({ maxSize: 5, store: storeOn(database) }).clear()
    expect(database.rows.size).toBe(0)
  })

  test("calls an instance's methods on it, outside any caller's async context", async () => {
    const transaction = new AsyncLocalStorage()
    class Table {
      database = mapDatabase()
      seen = new Set()
      get(key) {
        this.seen.add(transaction.getStore())
        return this.database.get(key) ?? null
      }
      compareAndSwap(key, expected, next) {
        return this.database.compareAndSwap(key, expected, next)
      }
    }
    const table = new Table()
    expect(await transaction.run('mine', () => limited(closedAfterTest(customStore(table)))())).toBe('ok')
    expect([...table.seen]).toEqual([undefined])
  })

  test('opens what format v1 stored', async () => {
    const clock = vi.spyOn(Date, 'now').mockReturnValue(Date.UTC(2030, 0, 1, 0, 0, 10))
    onTestFinished(() => clock.mockRestore())
    const database = mapDatabase()
    const stored = JSON.parse(readFileSync(new URL('fixtures/custom-v1.json', import.meta.url), 'utf8'))
    for (const [key, text] of Object.entries(stored)) database.rows.set(key, text)
    const store = storeOn(database)
    expect(await store.get('mine')).toBe('kept')
    expect((await createBudgetMiddleware({ maxTokens: 1000, store }).status()).tokens.used).toBe(150)
    expect((await createRateLimitMiddleware({ maxRequestsPerMinute: 5, store }).status()).requests.used).toBe(1)
    const row = {
      principal: 'ann',
      model: 'gpt-4o',
      feature: 'chat',
      calls: 2,
      totalTokens: 150,
      cost: 0.00075,
      saved: 0.00075,
    }
    expect(await createSpendMiddleware({ store }).report({ by: ['principal', 'model', 'feature'] })).toMatchObject([
      row,
    ])
    const cached = through([createCacheMiddleware({ store })], model(undefined, { id: 'model', model: 'gpt-4o' }))
    expect((await cached.complete(ask(), { principal: 'ann' })).content).toBe('Stored')
  })

  test('names a wrong option', () => {
    expect(() => customStore({ get: () => undefined } as never)).toThrow(
      'customStore: `compareAndSwap` must be a function',
    )
    expect(() => customStore({ ...mapDatabase(), timeout: 5 })).toThrow('unknown option `timeout`')
    expect(() => customStore(undefined as never)).toThrow('the options must be an object')
  })
})
