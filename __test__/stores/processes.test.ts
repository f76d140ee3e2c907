import { pathToFileURL } from 'node:url'
import { createBudgetMiddleware, createCacheMiddleware } from 'hookline'
import { describe, expect, test } from 'vitest'
import { ask, model, through } from '../support/calls.js'
import { node, ROOT } from '../support/project.mjs'
import { hasRedis } from '../support/redis.mjs'
import { atOnce, eventually, heldModel, limited, open, startPeer, tally, usePlaces } from './places.js'

const kinds = usePlaces()
const startPeers = (count, place) => Promise.all(Array.from({ length: count }, () => startPeer(place)))
const allCall = async (peers, task) => tally((await Promise.all(peers.map((peer) => peer.order('call', task)))).flat())

/** A script in which `store` is open on `place`, and `call(limits)` makes a call through a limiter. */
const script = (place, body) => `
  const hookline = await import(${JSON.stringify(pathToFileURL(`${ROOT}/dist/index.mjs`))})
  const { storeAt } = await import(${JSON.stringify(pathToFileURL(`${ROOT}/__test__/support/database.mjs`))})
  const store = storeAt(hookline, ${JSON.stringify(place)})
  const call = (limits, complete = async () => ({ id: 'r1', content: 'Hi', finishReason: 'stop' })) =>
    hookline.composeMiddleware([hookline.createRateLimitMiddleware({ ...limits, store })])
      .wrap({ name: 'model', complete })
      .complete({ messages: [{ role: 'user', content: 'Hello' }] })
  ${body}`
const run = (source) => node(ROOT, ['--input-type=module', '--eval', source])

for (const { kind, skip, newPlace } of kinds) {
  describe.skipIf(skip)(`processes on one ${kind} store`, () => {
    test('four admit exactly the limit between them, and spend exactly the budget', async () => {
      const peers = await startPeers(4, newPlace())
      const limit = { maxRequestsPerMinute: 1000 }
      expect(await allCall(peers, { calls: 500, limit })).toEqual({ ok: 1000, RATE_LIMITED: 1000 })
      const budget = { maxCost: 98 * 300, prices: { inputPerMillion: 0, outputPerMillion: 1e6 } }
      expect(await allCall(peers, { calls: 200, budget })).toEqual({ ok: 300, BUDGET_EXCEEDED: 500 })
    })

    test('one that is killed under load stops no other, and spoils no count', async () => {
      const place = newPlace()
      const [victim, ...others] = await startPeers(4, place)
      await victim.order('churn', { limit: { maxRequestsPerMinute: 1e9, maxConcurrent: 100, name: 'churn' } })
      const verdicts = allCall(others, { calls: 600, limit: { maxRequestsPerMinute: 1000 } })
      await victim.kill()
      expect(await verdicts).toEqual({ ok: 1000, RATE_LIMITED: 800 })
      expect(await atOnce(10, limited(open(place), { maxRequestsPerMinute: 1003 }))).toEqual({ ok: 3, RATE_LIMITED: 7 })
      expect(await limited(open(place), { name: 'churn', maxConcurrent: 100 })()).toBe('ok')
    })

    test('one with a backlog lets another have its turn', async () => {
      const place = newPlace()
      const limit = { maxRequestsPerMinute: 1e6, maxConcurrent: 1 }
      await (await startPeer(place)).order('backlog', { limit: { ...limit, wait: true } })
      // The backlog takes 100 seconds.
      const call = limited(open(place), { ...limit, wait: { maxMs: 15_000 } })
      expect(await atOnce(3, call)).toEqual({ ok: 3 })
    })

    test('one ends by itself with its store open, and what it wrote stays', async () => {
      const place = newPlace()
      await run(script(place, 'void call({ maxRequestsPerMinute: 1, maxConcurrent: 1 })'))
      expect(await limited(open(place), { maxRequestsPerMinute: 1 })()).toBe('RATE_LIMITED')
      expect(await limited(open(place), { maxConcurrent: 1, wait: { maxMs: 0 } })()).toBe('ok')
    })

    test('workers that are ended with operations in flight crash nothing', async () => {
      const busy = `
        const { parentPort } = await import('node:worker_threads')
        const caller = async () => { for (let made = 0; made < 1000; made++) await call({ maxConcurrent: 1000 }) }
        await call({ maxConcurrent: 1000 })
        for (let callers = 0; callers < 20; callers++) caller()
        parentPort.postMessage('busy')`
      const { stdout } = await run(`
        import { once } from 'node:events'
        import { Worker } from 'node:worker_threads'
        for (let round = 0; round < 5; round++) {
          const worker = new Worker(new URL('data:text/javascript,' + encodeURIComponent(${JSON.stringify(script(newPlace(), busy))})))
          await once(worker, 'message')
          await worker.terminate()
        }
        console.log('survived')`)
      expect(stdout).toBe('survived\n')
    })

    test('close() finishes the writes under way', async () => {
      const place = newPlace()
      const store = open(place)
      const cache = createCacheMiddleware({ store })
      await through([cache], model()).complete(ask())
      const cleared = cache.clear()
      await store.close()
      const reopened = through([createCacheMiddleware({ store: open(place) })], model())
      expect((await reopened.complete(ask())).cached).toBeUndefined()
      await cleared
    })
  })
}

// A lease runs on real time, so the stores wait it out together.
test("a killed process's permit and reservation expire, while older ones that are still held do not", async () => {
  const places = kinds.filter(({ kind }) => hasRedis || kind !== 'Redis').map(({ newPlace }) => newPlace())
  const limit = { maxConcurrent: 2 }
  const outlive = async (place) => {
    const [survivor, victim] = await startPeers(2, place)
    await survivor.order('hold', { limit })
    await victim.order('hold', { limit })
    const budget = { maxTokens: 250 }
    for (const peer of [survivor, victim]) await peer.order('hold', { budget })
    await victim.kill()
    const store = open(place)
    const spend = (maxTokens, wait?) =>
      through([createBudgetMiddleware({ ...budget, wait, store })], model()).complete(ask('Hello', { maxTokens }))
    const delayed = spend(100)
    expect(await limited(store, limit)()).toBe('RATE_LIMITED')

    const held = heldModel()
    const waiting = limited(store, { ...limit, wait: true }, held)()
    await eventually(() => expect(held.calls).toHaveLength(1))
    expect(await limited(store, limit)()).toBe('RATE_LIMITED')
    held.finish()
    expect(await waiting).toBe('ok')
    await delayed
    await expect(spend(200, { maxMs: 0 })).rejects.toThrow('calls in flight have reserved')
  }
  await Promise.all(places.map(outlive))
})
