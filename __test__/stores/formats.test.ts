// What one release stored, the next must read. These files are never rewritten: a new format gets new ones.
import { copyFileSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import * as hookline from 'hookline'
import { expect, onTestFinished, test, vi } from 'vitest'
import { ask, failureOf, model, through } from '../support/calls.js'
import { hasRedis } from '../support/redis.mjs'
import { scene } from './fixtures/scene.mjs'
import { spentScene } from './fixtures/spent-scene.mjs'
import { command, open, PATIENT, redisForTest, tempFolder, verdictOf } from './places.js'

const fixture = (name) => new URL(`fixtures/${name}`, import.meta.url)
const { sqlite, redis } = JSON.parse(readFileSync(fixture('format-1.json'), 'utf8'))
const spent = JSON.parse(readFileSync(fixture('spent-0.1.0.json'), 'utf8'))

function sqliteFrom(name, writtenAt) {
  vi.useFakeTimers({ now: writtenAt, toFake: ['Date'] })
  onTestFinished(() => void vi.useRealTimers())
  const path = join(tempFolder(), 'store.db')
  copyFileSync(fixture(name), path)
  return open(['sqliteStore', path, PATIENT])
}

async function redisFrom(commands) {
  const { url } = await redisForTest()
  for (const words of commands) {
    await command(url, ...words.map((word) => (word.base64 ? Buffer.from(word.base64, 'base64') : word)))
  }
  return open(['redisStore', url, PATIENT])
}

async function expectScene(store, paused) {
  const { cached, limited, budgeted, agent } = scene(store, ['Third', 'Done'])
  expect(await cached()).toMatchObject({ content: 'Saved é😀', cached: true })
  expect([await verdictOf(limited()), await verdictOf(limited())]).toEqual(['ok', 'RATE_LIMITED'])
  expect((await failureOf(budgeted())).message).toContain('has spent 500 of 500 tokens')
  const { toolResults } = await agent.run(paused.messages, { resume: [{ id: paused.id, approved: true }] })
  expect(toolResults).toMatchObject([{ result: 'Paid 5' }])
}

test('a SQLite file of format 1 is still read', async () => {
  await expectScene(sqliteFrom('format-1.db', sqlite.writtenAt), sqlite.paused)
})

// The server's clock cannot be faked, so the limiter's times in these keys lie a century ahead.
test.skipIf(!hasRedis)('Redis keys of format 1 are still read', async () => {
  await expectScene(await redisFrom(redis.commands), redis.paused)
})

test.skipIf(!hasRedis)('a limit on Redis recovers in a minute after the server’s clock has stepped back', async () => {
  const { limited } = scene(await redisFrom(redis.commands), ['Third'])
  await limited()
  expect((await failureOf(limited())).retryAfterMs).toBeLessThanOrEqual(60_000)
})

async function expectSpentBudgets({ cost, tokens }) {
  expect((await failureOf(cost(300))).message).toContain('has spent 0.0096 of 0.01 in cost')
  expect((await failureOf(tokens(300))).message).toContain('has spent 800 of 1000 tokens')
  await tokens(100)
  expect((await failureOf(tokens(1))).message).toContain('has spent 1200 of 1000 tokens')
}

test('what release 0.1.0 spent on SQLite is still spent', async () => {
  const limits = spentScene(hookline, sqliteFrom('spent-0.1.0.db', spent.writtenAt))
  await expectSpentBudgets(limits)
  expect([await verdictOf(limits.rate(300)), await verdictOf(limits.rate(100))]).toEqual(['RATE_LIMITED', 'ok'])
})

test.skipIf(!hasRedis)('what release 0.1.0 spent on Redis is still spent', async () => {
  await expectSpentBudgets(spentScene(hookline, await redisFrom(spent.commands)))
})

for (const [kind, stored, skip] of [
  ['SQLite', () => sqliteFrom('format-1.db', sqlite.writtenAt), false],
  ['Redis', () => redisFrom(redis.commands), !hasRedis],
]) {
  const cacheOn = (store, maxSize) => hookline.createCacheMiddleware({ name: 'cache', ttlMs: Infinity, maxSize, store })
  const isHit = async (cache, principal) =>
    !!(await through([cache], model(undefined, { id: 'scripted' })).complete(ask(), { principal })).cached

  test.skipIf(skip)(`an entry of unknown owner on ${kind} is served, and leaves by last use`, async () => {
    const cache = cacheOn(await stored(), 2)
    const hits = []
    for (const principal of ['bob', 'ann', 'eve', 'ann', 'eve', 'bob', 'ann']) hits.push(await isHit(cache, principal))
    expect(hits).toEqual([false, true, false, true, true, false, false])
  })

  test.skipIf(skip)(`an entry of unknown owner on ${kind} is cleared with any tenant's`, async () => {
    const cache = cacheOn(await stored(), 9)
    await isHit(cache, 'bob')
    await cache.clear({ principal: 'ann' })
    expect([await isHit(cache, 'ann'), await isHit(cache, 'bob')]).toEqual([false, true])
  })
}
