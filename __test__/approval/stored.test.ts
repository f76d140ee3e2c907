// Release 0.1.0 wrote the files in stored/, which are never rewritten.
import { copyFileSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { afterAll, describe, expect, test, vi } from 'vitest'
import { command, open, PATIENT, redisForTest, tempFolder } from '../stores/places.js'
import { startModelServer } from '../support/model-server.mjs'
import { hasRedis } from '../support/redis.mjs'
import { doorsOf } from './stored/doors.mjs'

const stored = JSON.parse(readFileSync(new URL('stored/0.1.0.json', import.meta.url), 'utf8'))
const load = (path) => import(path ? `hookline/${path}` : 'hookline')
const server = await startModelServer()
afterAll(() => server.close())

const STORES = {
  sqlite() {
    const path = join(tempFolder(), 'store.db')
    copyFileSync(new URL('stored/0.1.0.db', import.meta.url), path)
    return open(['sqliteStore', path, PATIENT])
  },
  async redis() {
    const { url } = await redisForTest()
    for (const words of stored.commands) await command(url, ...words)
    return open(['redisStore', url, PATIENT])
  },
}

for (const [kind, openStore] of Object.entries(STORES)) {
  describe.skipIf(kind === 'redis' && !hasRedis)(`an approval that release 0.1.0 left pending on ${kind}`, () => {
    test.each(Object.keys(stored[kind]))('runs once, and a replay gets its result: %s', async (name) => {
      server.script([], { fallback: 'Done.' })
      const pay = vi.fn(({ amount }) => `Paid ${amount}`)
      const door = await (await doorsOf(load, await openStore(), server.openaiURL, pay))[name]()
      for (const _ of ['runs', 'is replayed']) {
        expect(JSON.stringify(await door.resume(JSON.parse(stored[kind][name])))).toContain('Paid 5')
      }
      expect(pay).toHaveBeenCalledOnce()
    })
  })
}
