// One suite for every store. src/store/conformance.rs compares their arithmetic, on virtual time.
import {
  createBudgetMiddleware,
  createCacheMiddleware,
  createRateLimitMiddleware,
  memoryStore,
  toolApproval,
} from 'hookline'
import { describe, expect, test } from 'vitest'
import { answers, approve, PAY, payer } from '../approval/fixtures.js'
import { ask, failureOf, httpError, model, reply, through, untilAborted, usage } from '../support/calls.js'
import { atOnce, eventually, heldModel, limited, open, usePlaces, verdictOf } from './places.js'

const kinds = [
  { kind: 'memory', skip: false, twoStores: () => Array(2).fill(memoryStore()) },
  ...usePlaces().map(({ kind, skip, newPlace }) => ({
    kind,
    skip,
    twoStores: () => Array(2).fill(newPlace()).map(open),
  })),
]

for (const { kind, skip, twoStores } of kinds) {
  describe.skipIf(skip)(`a cache on ${kind}`, () => {
    function cached(options = {}, provider = model()) {
      const caches = twoStores().map((store) => createCacheMiddleware({ ...options, store }))
      const [one, other] = caches.map((cache) => {
        const wrapped = through([cache], provider)
        return (text, callOptions?) => wrapped.complete(ask(text), callOptions)
      })
      const hits = async (...texts) => {
        const found = []
        for (const text of texts) if ((await one(text)).cached) found.push(text)
        return found
      }
      return { one, other, hits, caches }
    }

    test('gives a reply back exactly, to another instance too', async () => {
      const original = reply(`é😀\0"\ud83d${'long '.repeat(200_000)}`, { usage: usage(3, 4) })
      const { one, other } = cached(
        {},
        model(() => original),
      )
      await one('a')
      expect(await other('a')).toEqual({ ...original, cached: true })
      expect((await other('a', { principal: 'ann' })).cached).toBeUndefined()
    })

    test('drops the least recently used reply beyond maxSize', async () => {
      expect(await cached({ maxSize: 2 }).hits('a', 'b', 'a', 'c', 'a', 'b')).toEqual(['a', 'a'])
    })

    test('drops the least recently used reply beyond maxBytes', async () => {
      const large = model(() => reply('é'.repeat(2000)))
      expect(await cached({ maxBytes: 10_000 }, large).hits('a', 'b', 'a', 'c', 'a', 'b')).toEqual(['a', 'a'])
    })

    test('forgets a reply after ttlMs, however often it is read', async () => {
      const { hits } = cached({ ttlMs: 150 })
      await hits('a')
      await eventually(async () => expect(await hits('a')).toEqual([]))
    })

    test('takes bounds of Infinity', async () => {
      const { hits } = cached({ ttlMs: Infinity, maxSize: Infinity, maxBytes: Infinity })
      expect(await hits('a', 'a')).toEqual(['a'])
    })

    test('is cleared for every instance', async () => {
      const { hits, caches } = cached()
      await hits('a', 'b')
      await caches[1].clear()
      expect(await hits('a', 'b', 'a')).toEqual(['a'])
    })
  })

  describe.skipIf(skip)(`a rate limit on ${kind}`, () => {
    test('admits exactly the limit between instances', async () => {
      const calls = twoStores().map((store) => limited(store, { maxRequestsPerMinute: 700 }))
      let turn = 0
      expect(await atOnce(2000, () => calls[turn++ % 2]())).toEqual({ ok: 700, RATE_LIMITED: 1300 })
    })

    test('keeps names and principals apart', async () => {
      const [store] = twoStores()
      const [a, b] = ['a', 'b'].map((name) => limited(store, { maxRequestsPerMinute: 1, per: 'principal', name }))
      const [ann, odd] = [{ principal: 'ann' }, { principal: "{ann}'; --\r\n\0" }]
      expect([await a(ann), await a(odd), await b(ann), await a(ann)]).toEqual(['ok', 'ok', 'ok', 'RATE_LIMITED'])
    })

    test('settles reserved tokens to the real usage', async () => {
      const [store] = twoStores()
      const limiter = createRateLimitMiddleware({ maxTokensPerMinute: 1000, store })
      const provider = through(
        [limiter],
        model(() => reply('Hi', { usage: usage(100, 100) })),
      )
      const call = () => verdictOf(provider.complete(ask('Hello', { maxTokens: 500 })))
      expect([await call(), await call(), await call(), await call()]).toEqual(['ok', 'ok', 'ok', 'RATE_LIMITED'])
    })

    test('paces requests beyond the burst', async () => {
      const [store] = twoStores()
      const provider = through([createRateLimitMiddleware({ maxRequestsPerMinute: 3, burst: 2, store })], model())
      await Promise.all([provider.complete(ask()), provider.complete(ask())])
      const refusal = await failureOf(provider.complete(ask()))
      expect(refusal.message).toContain('a burst of 2')
      expect(refusal.retryAfterMs).toBeLessThanOrEqual(20_000)
    })

    test('shares permits, and lets a waiting call have one that another instance returns', async () => {
      const [one, other] = twoStores()
      const held = heldModel()
      const holding = atOnce(2, limited(one, { maxConcurrent: 2 }, held))
      await eventually(() => expect(held.calls).toHaveLength(2))
      expect(await limited(other, { maxConcurrent: 2 })()).toBe('RATE_LIMITED')
      const waiting = limited(other, { maxConcurrent: 2, wait: true })()
      held.finish()
      expect([await holding, await waiting]).toEqual([{ ok: 2 }, 'ok'])
    })

    test('gets back the permits of calls that fail or are aborted, even during admission', async () => {
      const [store] = twoStores()
      const limits = { maxConcurrent: 1, wait: { maxMs: 5000 } }
      const failing = model(() => Promise.reject(new Error('broken')))
      expect(await limited(store, limits, failing)()).toBe('broken')
      const hanging = model((_, { signal }) => untilAborted(signal))
      for (const reachesProvider of [true, false]) {
        const controller = new AbortController()
        const call = limited(store, limits, hanging)({ signal: controller.signal })
        if (reachesProvider) await eventually(() => expect(hanging.calls).toHaveLength(1))
        controller.abort(new Error('left'))
        expect(await call).toBe('left')
      }
      expect(await limited(store, limits)()).toBe('ok')
    })

    test("pauses every instance on a provider's 429", async () => {
      const [one, other] = twoStores()
      const throttled = model(() => Promise.reject(httpError(429, { 'retry-after': '120' })), { id: 'gpt' })
      await limited(one, { maxRequestsPerMinute: 100 }, throttled)()
      const limiter = createRateLimitMiddleware({ maxRequestsPerMinute: 100, store: other })
      const call = (id) => through([limiter], model(undefined, { id })).complete(ask())
      expect((await failureOf(call('gpt'))).message).toContain('the provider asked for a pause')
      expect(await verdictOf(call('claude'))).toBe('ok')
    })
  })

  describe.skipIf(skip)(`a budget on ${kind}`, () => {
    function budgeted(store, options, provider = model(() => reply('Re: Hello', { usage: usage(2, 90) }))) {
      const wrapped = through([createBudgetMiddleware({ ...options, store })], provider)
      return () => wrapped.complete(ask('Hello', { maxTokens: 90 }))
    }

    test('is never overspent by concurrent calls', async () => {
      const prices = { inputPerMillion: 0, outputPerMillion: 1000 }
      const calls = twoStores().map((store) => budgeted(store, { maxCost: 9, prices }))
      let turn = 0
      expect(await atOnce(300, () => verdictOf(calls[turn++ % 2]()))).toEqual({ ok: 100, BUDGET_EXCEEDED: 200 })
    })

    test('delays calls for what others have only reserved', async () => {
      const frugal = model(() => reply('Hi', { usage: usage(1, 1) }))
      const calls = twoStores().map((store) => budgeted(store, { maxTokens: 500 }, frugal))
      let turn = 0
      expect(await atOnce(100, () => verdictOf(calls[turn++ % 2]()))).toEqual({ ok: 100 })
    })

    test('is charged the real usage', async () => {
      const [one, other] = twoStores()
      const costly = model(() => reply('Hi', { usage: usage(900, 77) }))
      await budgeted(one, { maxTokens: 1000 }, costly)()
      const refusal = await failureOf(budgeted(other, { maxTokens: 1000 })())
      expect(refusal.message).toContain('has spent 977 of 1000 tokens')
      expect(refusal.retryAfterMs).toBeUndefined()
    })

    test('renews after its period', async () => {
      const call = budgeted(twoStores()[0], { maxTokens: 150, periodMs: 150 })
      await call()
      expect(await eventually(call)).toMatchObject({ content: 'Re: Hello' })
    })
  })

  describe.skipIf(skip)(`an approval on ${kind}`, () => {
    test('runs its tool once, however many instances resume it at the same time', async () => {
      const payers = twoStores().map((store, at) =>
        payer({
          replies: at === 0 ? [PAY, ...answers()] : answers(),
          middleware: [toolApproval({ approved: [], store })],
        }),
      )
      const paused = await payers[0].agent.run('Pay')
      const results = await Promise.all([...payers, ...payers].map(({ agent }) => approve(agent, paused)))
      expect(results.map(({ toolResults }) => toolResults[0].result)).toEqual(Array(4).fill('pay done'))
      expect(payers.flatMap(({ pay }) => pay.runs)).toEqual([{ amount: 5 }])
    })
  })

  describe.skipIf(skip)(`a user's own values on ${kind}`, () => {
    test('are inserted, changed and deleted only as expected, and come back exactly', async () => {
      const [one, other] = twoStores()
      const odd = 'é😀\0"\ud83d'
      expect([await one.compareAndSwap(odd, '', 'a'), await one.compareAndSwap(odd, undefined, '')]).toEqual([
        false,
        true,
      ])
      expect([await other.get(odd), await other.compareAndSwap(odd, undefined, 'a')]).toEqual(['', false])
      expect([await other.compareAndSwap(odd, '', odd), await one.get(odd)]).toEqual([true, odd])
      expect(await one.get('é😀\0"\ud83e')).toBeUndefined()
      expect([await one.compareAndSwap(odd, odd, undefined), await other.get(odd)]).toEqual([true, undefined])
      expect(await one.compareAndSwap(odd, undefined, undefined)).toBe(true)
    })

    test('lose no update between instances', async () => {
      const stores = twoStores()
      const increment = async (store) => {
        const count = await store.get('count')
        return (await store.compareAndSwap('count', count, `${Number(count ?? 0) + 1}`)) || increment(store)
      }
      await Promise.all(Array.from({ length: 20 }, (_, index) => increment(stores[index % 2])))
      expect(await stores[0].get('count')).toBe('20')
    })

    test('are absent after ttlMs', async () => {
      const [store] = twoStores()
      await store.compareAndSwap('lock', undefined, 'mine', { ttlMs: 50 })
      await eventually(async () => expect(await store.compareAndSwap('lock', undefined, 'yours')).toBe(true))
    })

    test('are refused with the cause', async () => {
      const [store] = twoStores()
      await expect(store.compareAndSwap('a', null, 'b')).rejects.toThrow('`expected` must be a string, not null')
      await store.close()
      await expect(store.get('a')).rejects.toMatchObject({ code: 'STORE_UNAVAILABLE' })
    })
  })

  describe.skipIf(skip)(`closing ${kind}`, () => {
    test('makes limits refuse and the cache miss, and can be repeated', async () => {
      const [store] = twoStores()
      const provider = through([createCacheMiddleware({ store })], model())
      await provider.complete(ask())
      await Promise.all([store.close(), store.close()])
      await store.close()
      expect((await provider.complete(ask())).cached).toBeUndefined()
      expect(await limited(store)()).toBe('STORE_UNAVAILABLE')
    })
  })
}
