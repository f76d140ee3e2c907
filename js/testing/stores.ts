/** The conformance suite for a user's database, as a list that any test runner can take. */

import assert from 'node:assert/strict'
import { randomUUID } from 'node:crypto'
import {
  type CustomStoreOptions,
  composeMiddleware,
  createBudgetMiddleware,
  createCacheMiddleware,
  createRateLimitMiddleware,
  customStore,
  type Middleware,
  type Provider,
  type Store,
} from '../index.js'
import type { ConformanceCase } from './adapters.js'

/** What the cases write may be deleted after this. */
const TTL = { ttlMs: 600_000 }
const RIVALS = 10

interface Bench {
  /** Keys that no other case or run uses. */
  key: string
  get(key: string): Promise<string | undefined>
  swap(key: string, expected: string | undefined, next: string | undefined): Promise<boolean>
  database: CustomStoreOptions
  /** A store that shares nothing with the others but the database, as in another process. */
  open(): Store
}

type Cases = Record<string, (bench: Bench) => Promise<void>>

const times = <T>(count: number, work: (index: number) => Promise<T>): Promise<T[]> =>
  Promise.all(Array.from({ length: count }, (_, index) => work(index)))

const CONTRACT: Cases = {
  async 'a key that was never written is absent'({ key, get }) {
    assert.equal(await get(key), undefined)
  },
  async 'an insert writes only a key that is absent'({ key, get, swap }) {
    assert.equal(await swap(key, undefined, 'one'), true)
    assert.equal(await swap(key, undefined, 'two'), false, 'an insert must not overwrite')
    assert.equal(await get(key), 'one')
  },
  async 'an update writes only over the expected value'({ key, get, swap }) {
    assert.equal(await swap(key, 'one', 'two'), false, 'an update must not insert')
    await swap(key, undefined, 'one')
    assert.equal(await swap(key, 'other', 'two'), false, 'an update must compare')
    assert.equal(await swap(key, 'ONE', 'two'), false, 'the comparison must heed case')
    assert.equal(await swap(key, 'one', 'two'), true)
    assert.equal(await get(key), 'two', '`get` must give the latest value')
  },
  async 'a delete removes only the expected value'({ key, get, swap }) {
    await swap(key, undefined, 'one')
    assert.equal(await swap(key, 'other', undefined), false, 'a delete must compare')
    assert.equal(await swap(key, 'one', undefined), true)
    assert.equal(await get(key), undefined)
    assert.equal(await swap(key, undefined, 'two'), true)
  },
  async 'long keys stay apart, and a value of 256 KB comes back whole'({ key, get, swap }) {
    const [one, other] = ['a', 'b'].map((end) => key.padEnd(99, ':') + end) as [string, string]
    const value = 'aZ9+/'.repeat(52_428)
    await swap(one, undefined, value)
    assert.equal(await get(other), undefined)
    assert.ok((await get(one)) === value, 'the value was changed or cut short')
    assert.equal(await swap(one, `${value.slice(0, -1)}x`, 'next'), false, 'the whole value must be compared')
    assert.equal(await swap(one, value, undefined), true)
  },
  async 'a key is kept without ttlMs, and with one of years'({ key, get, swap, database }) {
    for (const options of [{}, { ttlMs: 315_360_005_000 }]) {
      assert.equal(await database.compareAndSwap(key, undefined, 'kept', options), true)
      assert.equal(await get(key), 'kept')
      await swap(key, 'kept', undefined)
    }
  },
  async 'of writes at the same time, exactly one wins'({ key, get, swap }) {
    for (let round = 0; round < 5; round++) {
      const before = await get(key)
      const wins = await times(RIVALS, (rival) => swap(key, before, `${round}-${rival}`))
      assert.equal(wins.filter(Boolean).length, 1, 'comparing and writing must be one atomic step')
      assert.equal(await get(key), `${round}-${wins.indexOf(true)}`)
    }
  },
}

const usage = { promptTokens: 2, completionTokens: 98, totalTokens: 100 }
const model: Provider = {
  name: 'model',
  id: 'model',
  complete: async () => ({ id: 'reply', content: 'é😀\0', finishReason: 'stop', usage }),
}
const call = (middleware: Middleware) =>
  composeMiddleware([middleware])
    .wrap(model)
    .complete({ messages: [{ role: 'user', content: 'Hello' }], maxTokens: 98 })

/** How many of 60 calls through three stores are not refused with `code`. */
async function admitted(make: () => Middleware, code: string): Promise<number> {
  const lists = [make(), make(), make()]
  const refused = (error: { code?: string }) => (error?.code === code ? undefined : Promise.reject(error))
  return (await times(60, (index) => call(lists[index % 3] as Middleware).catch(refused))).filter(Boolean).length
}

const BUILT_INS: Cases = {
  async 'a rate limit admits exactly its limit between stores'({ key: name, open }) {
    const limiter = () => createRateLimitMiddleware({ maxRequestsPerMinute: 25, name, store: open() })
    assert.equal(await admitted(limiter, 'RATE_LIMITED'), 25)
  },
  async 'a budget is spent exactly between stores'({ key: name, open }) {
    const budget = () => createBudgetMiddleware({ maxTokens: 2550, periodMs: TTL.ttlMs, name, store: open() })
    assert.equal(await admitted(budget, 'BUDGET_EXCEEDED'), 25)
  },
  async 'a cached reply reaches another store, until it is cleared'({ key: name, open }) {
    const cache = () => createCacheMiddleware({ ...TTL, name, store: open() })
    const first = await call(cache())
    assert.deepEqual(await call(cache()), { ...first, cached: true })
    await cache().clear()
    assert.equal((await call(cache())).cached, undefined)
  },
}

/**
 * The cases that the functions of a `customStore` must pass. They write a few short-lived keys of their own, so the
 * database need not be empty.
 *
 * @example
 * for (const { name, run } of storeConformance({ get, compareAndSwap })) test(name, run)
 */
export function storeConformance(database: CustomStoreOptions): ConformanceCase[] {
  void customStore(database).close()
  async function run(check: Cases[string]): Promise<void> {
    const stores: Store[] = []
    try {
      await check({
        key: `hookline:test:${randomUUID()}`,
        get: async (key) => (await database.get(key)) ?? undefined,
        swap: async (key, expected, next) => database.compareAndSwap(key, expected, next, next ? TTL : {}),
        database,
        open: () => stores[stores.push(customStore(database)) - 1] as Store,
      })
    } finally {
      await Promise.all(stores.map((store) => store.close()))
    }
  }
  return Object.entries({ contract: CONTRACT, 'built-ins': BUILT_INS }).flatMap(([topic, cases]) =>
    Object.entries(cases).map(([title, check]) => ({ topic, name: `${topic}: ${title}`, run: () => run(check) })),
  )
}
