// What one release stored, the next must read. These files are never rewritten: a new format gets new ones.
import { copyFileSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test, vi } from 'vitest'
import { failureOf } from '../support/calls.js'
import { hasRedis } from '../support/redis.mjs'
import { scene } from './fixtures/scene.mjs'
import { command, open, PATIENT, redisForTest, tempFolder, verdictOf } from './places.js'

const { sqlite, redis } = JSON.parse(readFileSync(new URL('fixtures/format-1.json', import.meta.url), 'utf8'))

async function expectScene(store, paused) {
  const { cached, limited, budgeted, agent } = scene(store, ['Third', 'Done'])
  expect(await cached()).toMatchObject({ content: 'Saved é😀', cached: true })
  expect([await verdictOf(limited()), await verdictOf(limited())]).toEqual(['ok', 'RATE_LIMITED'])
  expect((await failureOf(budgeted())).message).toContain('has spent 500 of 500 tokens')
  const { toolResults } = await agent.run(paused.messages, { resume: [{ id: paused.id, approved: true }] })
  expect(toolResults).toMatchObject([{ result: 'Paid 5' }])
}

test('a SQLite file of format 1 is still read', async () => {
  vi.useFakeTimers({ now: sqlite.writtenAt, toFake: ['Date'] })
  onTestFinished(() => void vi.useRealTimers())
  const path = join(tempFolder(), 'store.db')
  copyFileSync(new URL('fixtures/format-1.db', import.meta.url), path)
  await expectScene(open(['sqliteStore', path, PATIENT]), sqlite.paused)
})

// The server's clock cannot be faked, so the limiter's times in these keys lie a century ahead.
test.skipIf(!hasRedis)('Redis keys of format 1 are still read', async () => {
  const { url } = await redisForTest()
  for (const words of redis.commands) {
    await command(url, ...words.map((word) => (word.base64 ? Buffer.from(word.base64, 'base64') : word)))
  }
  await expectScene(open(['redisStore', url, PATIENT]), redis.paused)
})
