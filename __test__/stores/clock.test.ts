import { join } from 'node:path'
import { createCacheMiddleware, memoryStore } from 'hookline'
import { expect, test, vi } from 'vitest'
import { advance, ask, model, through, useFakeTime } from '../support/calls.js'
import { limited, open, PATIENT, tempFolder } from './places.js'

useFakeTime()

const HOUR_MS = 3_600_000

test.each([
  ['memory', memoryStore],
  ['SQLite', () => open(['sqliteStore', join(tempFolder(), 'store.db'), PATIENT])],
])('a quiet night counts as time in %s, days after the clock stepped back as far', async (_, newStore) => {
  const store = newStore()
  const cached = through([createCacheMiddleware({ store })], model())
  const call = limited(store, { maxRequestsPerMinute: 1 })
  await call()
  vi.setSystemTime(Date.now() - 8 * HOUR_MS)
  for (let hour = 0; hour < 48; hour++) {
    await advance(HOUR_MS)
    await call()
  }
  await cached.complete(ask())
  expect(await call()).toBe('RATE_LIMITED')
  await advance(8 * HOUR_MS)
  expect([(await cached.complete(ask())).cached, await call()]).toEqual([undefined, 'ok'])
})
