// Release 0.1.0 wrote the files in stored/, which are never rewritten.
import { copyFileSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { memoryStore, toolApproval } from 'hookline'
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

    test.each(Object.keys(stored[kind]))('goes to staff, if they now decide: %s', async (name) => {
      server.script([], { fallback: 'Done.' })
      const [store, pay] = [await openStore(), vi.fn(({ amount }) => `Paid ${amount}`)]
      const door = await (await doorsOf(load, store, server.openaiURL, pay, 'staff'))[name]()
      await waitsForStaff(store, pay, () => door.resume(JSON.parse(stored[kind][name])))
    })
  })
}

test.each(Object.keys(stored.sqlite))('a run that waits for staff goes on without an answer: %s', async (name) => {
  server.script([{ toolCalls: [{ name: 'pay', arguments: { amount: 5 } }] }], { fallback: 'Done.' })
  const [store, pay] = [memoryStore(), vi.fn(({ amount }) => `Paid ${amount}`)]
  const door = await (await doorsOf(load, store, server.openaiURL, pay, 'staff'))[name]()
  const saved = await door.pause()
  // The AI SDK has no way to go on but a yes.
  await waitsForStaff(store, pay, () => (door.goOn ?? door.resume)(saved))
})

async function waitsForStaff(store, pay, goOn) {
  const [office, requests] = [toolApproval({ approved: [], approver: 'staff', store }), server.requests.length]
  for (const _ of ['tries', 'tries again']) await goOn().catch((error) => expect(error.message).toMatch(/waiting/))
  expect([pay.mock.calls, server.requests.length]).toEqual([[], requests])
  const [{ id }, ...others] = await office.list()
  await office.decide(id, { approved: true, by: 'maria' })
  expect(JSON.stringify(await goOn())).toContain('Paid 5')
  expect([others, pay.mock.calls.length]).toEqual([[], 1])
}
