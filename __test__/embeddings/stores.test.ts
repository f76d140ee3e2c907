import { createCacheMiddleware, memoryStore, withPrincipal } from 'hookline'
import { describe, expect, it, vi } from 'vitest'
import { command, open, redisAt, redisForTest, usePlaces } from '../stores/places.js'
import { ask, model, through } from '../support/calls.js'
import { vectorFor } from '../support/model-server.mjs'
import { hasRedis } from '../support/redis.mjs'
import { DOORS, MODEL, recorder, sent, texts } from './doors.js'

const door = DOORS.wrapOpenAI
const STORES = [
  { kind: 'memory', make: memoryStore, skip: false },
  ...usePlaces().map(({ kind, newPlace, skip }) => ({ kind, make: () => open(newPlace()), skip })),
]

for (const { kind, make, skip } of STORES) {
  describe.skipIf(skip)(kind, () => {
    it('holds a batch of 2,000 under the default size, beside the replies, until it is cleared', async () => {
      const cache = createCacheMiddleware({ store: make() })
      const [chat, { many }] = [through([cache], model()), door([cache])]
      await chat.complete(ask())
      await many(texts(2000))
      const next = texts(2000, 10)
      expect(await many(next)).toEqual(next.map((text) => vectorFor(text, { model: MODEL, dimensions: 4 })))
      expect(sent()[1]).toEqual(texts(10, 2000))
      expect((await chat.complete(ask())).cached).toBe(true)
      expect(cache.stats()).toMatchObject({ hits: 1, misses: 1, embeddings: { hits: 1990, misses: 2010 } })
      await cache.clear()
      await many(['page 50'])
      expect(sent()).toHaveLength(3)
    })

    it('lets no tenant push out another’s vectors, and clears one tenant’s', async () => {
      const cache = createCacheMiddleware({ store: make(), embeddings: { maxBytes: 5000 } })
      const as = (principal, inputs) => withPrincipal(principal, () => door([cache]).many(inputs))
      await as('ann', ['a'])
      await as('bob', texts(100))
      await cache.clear({ principal: 'bob' })
      await as('ann', ['a'])
      await as('bob', ['page 99'])
      expect(sent().slice(2)).toEqual([['page 99']])
    })
  })
}

it('keeps the first part of a batch that is larger than the cache', async () => {
  const cache = createCacheMiddleware({ embeddings: { maxBytes: 5000 } })
  const { many } = door([cache], { dimensions: 90 })
  await many(texts(30))
  await many(texts(12))
  expect(sent()[1]).toEqual(texts(2, 10))
})

it('gives vectors a lifetime of their own, or no room', async () => {
  const { one } = door([createCacheMiddleware({ ttlMs: 1000, embeddings: { ttlMs: 60_000 } })])
  const now = vi.spyOn(Date, 'now')
  for (const seconds of [0, 59, 61]) {
    now.mockReturnValue(2e12 + seconds * 1000)
    await one('a')
    expect(sent()).toHaveLength(seconds < 60 ? 1 : 2)
  }
  now.mockRestore()
  const off = door([createCacheMiddleware({ embeddings: { maxBytes: 0 } })])
  await off.one('a')
  await off.one('a')
  expect(sent()).toHaveLength(4)
  expect(() => createCacheMiddleware({ embeddings: { maxSize: 1 } })).toThrow(/embeddings.*maxSize/)
})

describe.skipIf(!hasRedis)('on Redis', () => {
  it('reads 2,000 inputs in four round trips, and does without a server that is down', async () => {
    const redis = await redisForTest()
    const audit = recorder()
    const { many } = door([audit, createCacheMiddleware({ store: redisAt(redis.url, { timeoutMs: 5000 }) })])
    await many(texts(2000))
    await command(redis.url, 'CONFIG', 'RESETSTAT')
    await many(texts(2000))
    const stats = await command(redis.url, 'INFO', 'commandstats')
    expect(Number(stats.match(/cmdstat_evalsha:calls=(\d+)/)[1])).toBe(4)
    await redis.kill()
    expect(await many(['a', 'a'])).toHaveLength(2)
    expect([sent().slice(1), audit.records[2].cacheMiss]).toEqual([[['a']], 'store-down'])
  })
})
