import { readdirSync, readFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { createPoolMiddleware } from 'hookline'
import { describe, expect, test } from 'vitest'
import { command, open, tally, usePlaces, verdictOf } from '../stores/places'
import { ask, httpError, model, reply, through } from '../support/calls'
import { node, ROOT } from '../support/project.mjs'

const opening = (place) => `
  import * as hookline from 'hookline'
  import { storeAt } from './__test__/support/database.mjs'
  const store = storeAt(hookline, ${JSON.stringify(place)})`

/** A process that asks about `count` topics at once, and prints who answered each. */
async function run(place, count, limit) {
  const source = `
    ${opening(place)}
    const members = ['a', 'b', 'c'].map((name) => ({
      name: 'model',
      credential: 'credential-' + name,
      complete: async () => ({ id: 'r1', content: name, finishReason: 'stop' }),
    }))
    const providers = members.map((provider, at) => ({ provider, maxRequestsPerMinute: ${limit} * (at + 1) }))
    const pool = hookline.composeMiddleware([hookline.createPoolMiddleware({ providers, store, wait: false })])
    const call = (_, at) => pool.wrap(members[0]).complete({ messages: [{ role: 'user', content: 'Topic ' + at }] })
    const ends = await Promise.allSettled(Array.from({ length: ${count} }, call))
    await store.close()
    console.log(JSON.stringify(ends.map(({ value, reason }) => value?.content ?? reason.code)))`
  return JSON.parse((await node(ROOT, ['--input-type=module', '--eval', source])).stdout)
}

async function contentsOf([factory, where]) {
  if (factory === 'redisStore') return String(await command(where, 'KEYS', '*'))
  return readdirSync(dirname(where))
    .map((file) => readFileSync(join(dirname(where), file), 'latin1'))
    .join()
}

for (const { kind, skip, newPlace } of usePlaces()) {
  describe.skipIf(skip)(`pools on one ${kind} store`, () => {
    test('fill each member exactly between them, and store no credential', async () => {
      const place = newPlace()
      const ends = await Promise.all([run(place, 50, 10), run(place, 50, 10)])
      expect(tally(ends.flat())).toEqual({ a: 10, b: 20, c: 30, RATE_LIMITED: 40 })
      // The database behind the custom store cannot be listed.
      if (kind !== 'custom') expect(await contentsOf(place)).not.toContain('credential-')
    })

    test('agree on the member of each conversation without sharing anything', async () => {
      const [one, other] = await Promise.all([run(newPlace(), 30, 100), run(newPlace(), 30, 100)])
      expect([new Set(one).size, other]).toEqual([3, one])
    })

    test('leave a member with limits alone while another process has been told to', async () => {
      const place = newPlace()
      const own = model(() => Promise.reject(httpError(429, { 'retry-after': '60' })), { credential: 'a' })
      const providers = [
        { provider: own, maxRequestsPerMinute: 100 },
        { provider: model(() => reply('b')), weight: 0 },
      ]
      const store = open(place)
      await through([createPoolMiddleware({ providers, store })], own).complete(ask())
      await store.close()
      const source = `
        ${opening(place)}
        const own = { name: 'model', credential: 'a', complete: () => console.log('sent') }
        const providers = [{ provider: own, maxRequestsPerMinute: 100 }]
        const pool = hookline.composeMiddleware([hookline.createPoolMiddleware({ providers, store, wait: false })])
        await pool.wrap(own).complete(${JSON.stringify(ask())}).catch(({ code }) => console.log(code))
        await store.close()`
      expect((await node(ROOT, ['--input-type=module', '--eval', source])).stdout.trim()).toBe('RATE_LIMITED')
    })

    test('use only the members without limits when the store is out of reach', async () => {
      const [own, store] = [model(), open(newPlace())]
      await store.close()
      const call = (...others) => {
        const providers = [{ provider: own, maxRequestsPerMinute: 100 }, ...others]
        return verdictOf(through([createPoolMiddleware({ providers, store })], own).complete(ask()))
      }
      expect([await call(), await call({ provider: model(), weight: 0 })]).toEqual(['STORE_UNAVAILABLE', 'ok'])
      expect(own.calls).toEqual([])
    })
  })
}
