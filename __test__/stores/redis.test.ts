import { once } from 'node:events'
import { connect, createServer } from 'node:net'
import {
  createBudgetMiddleware,
  createCacheMiddleware,
  createRateLimitMiddleware,
  redisStore,
  StoreError,
} from 'hookline'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { ask, failureOf, httpError, model, reply, through, usage } from '../support/calls.js'
import { node, ROOT } from '../support/project.mjs'
import { hasRedis } from '../support/redis.mjs'
import {
  atOnce,
  command,
  eventually,
  heldModel,
  isUnix,
  limited,
  redisAt,
  redisForTest,
  refusalOf,
  tally,
} from './places.js'

/** Stands between a store and its server. It counts requests, and can cut the line in place of the next reply. */
async function relayTo(server) {
  const relay = { port: server.port, requests: 0, losesNextReply: false, url: '' }
  const listener = createServer((client) => {
    const upstream = connect(relay.port, '127.0.0.1')
    const cut = () => [client, upstream].map((socket) => socket.destroy())
    for (const socket of [client, upstream]) socket.on('error', cut).on('close', cut)
    client.on('data', () => relay.requests++).pipe(upstream)
    upstream.on('data', (data) => {
      if (relay.losesNextReply) cut()
      else client.write(data)
      relay.losesNextReply = false
    })
  })
  await once(listener.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => void listener.close())
  relay.url = `redis://127.0.0.1:${listener.address().port}`
  return relay
}

describe('redisStore', () => {
  test.each([
    [undefined, {}, '`url` must be'],
    ['127.0.0.1:6379', {}, '`url` must look like'],
    ['https://:hunter2@127.0.0.1', {}, '`url` must look like'],
    ['redis://:hunter2@127.0.0.1/first', {}, 'database number'],
    ['redis://localhost:12#hunter2@127.0.0.1', {}, 'percent-encoded'],
    ['redis://localhost:12?hunter2@127.0.0.1', {}, 'percent-encoded'],
    ['redis://127.0.0.1', { prefix: 'a{}' }, '`prefix`'],
    ['redis://127.0.0.1', { timeoutMs: 0 }, '`timeoutMs`'],
    ['redis://127.0.0.1', { keyPrefix: 'a' }, 'unknown option `keyPrefix`'],
    ['rediss://127.0.0.1', { ca: 'ca.pem' }, 'not its path'],
    ['rediss://127.0.0.1', { ca: '' }, '`ca` holds no PEM'],
    ['rediss://127.0.0.1', { key: 'hunter2' }, '`cert` and `key` go together'],
  ])('names the mistake in %s %o, and quotes no secret', (url, options, expected) => {
    const attempt = () => redisStore(url, options)
    expect(attempt).toThrow(
      expect.objectContaining({ code: 'INVALID_OPTION', message: expect.stringContaining(expected) }),
    )
    expect(attempt).not.toThrow('hunter2')
  })
})

describe.skipIf(!hasRedis)('a Redis store', () => {
  test('has versioned keys that expire, and that hold no prompt or principal', async () => {
    const { url } = await redisForTest()
    const store = redisAt(url, { prefix: 'shop' })
    const middleware = [
      createCacheMiddleware({ store }),
      createBudgetMiddleware({ maxTokens: 1e6, periodMs: 60_000, per: 'principal', store }),
      createRateLimitMiddleware({ maxRequestsPerMinute: 9, maxConcurrent: 9, per: 'principal', store }),
    ]
    const held = heldModel()
    const call = (provider, text) => through(middleware, provider).complete(ask(text), { principal: 'ann' })
    await call(model(), 'first')
    const inFlight = call(held, 'second')
    await eventually(() => expect(held.calls).toHaveLength(1))
    const throttled = model(() => Promise.reject(httpError(429, { 'retry-after': '60' })))
    await failureOf(call(throttled, 'third'))

    const keys = await command(url, 'KEYS', '*')
    const parts =
      /entries|by-use|by-expiry|holdings|by-owner|(entry|byte)-ranks|receipt:[\da-f]+|[\da-f]{32}(:permits|:reserved|:pause)?/
        .source
    expect(keys).toHaveLength(14)
    for (const key of keys) {
      expect(key).toMatch(new RegExp(`^shop:v1:(cache|limit|budget):\\{[\\da-f]{32}\\}:(${parts})$`))
      expect(await command(url, 'PTTL', key)).not.toBe(-1)
    }
    held.finish()
    await inFlight
  })

  test('keeps prefixes and databases apart', async () => {
    const { url } = await redisForTest()
    const stores = [redisAt(url), redisAt(url, { prefix: 'other' }), redisAt(`${url}/1`), redisAt(new URL(url))]
    const verdicts = []
    for (const store of stores) verdicts.push(await limited(store, { maxRequestsPerMinute: 1 })())
    expect(verdicts).toEqual(['ok', 'ok', 'ok', 'RATE_LIMITED'])
  })

  test("goes by the server's clock", async () => {
    const call = limited(redisAt((await redisForTest()).url), { maxRequestsPerMinute: 1 })
    await call()
    vi.useFakeTimers({ now: Date.now() + 3_600_000, toFake: ['Date'] })
    onTestFinished(() => void vi.useRealTimers())
    expect(await call()).toBe('RATE_LIMITED')
  })

  test('takes one round trip for an admission', async () => {
    const relay = await relayTo(await redisForTest())
    const call = limited(redisAt(relay.url), { burst: 1000 })
    await call()
    relay.requests = 0
    for (let made = 0; made < 20; made++) await call()
    expect(relay.requests).toBe(20)
  })

  test('applies an operation once when its reply is lost', async () => {
    const relay = await relayTo(await redisForTest())
    const call = limited(redisAt(relay.url), { maxRequestsPerMinute: 3 })
    await call()
    relay.losesNextReply = true
    expect([await call(), await call(), await call()]).toEqual(['ok', 'ok', 'RATE_LIMITED'])
    expect(relay.losesNextReply).toBe(false)
  })

  test.each([
    ['flushes its scripts', ['SCRIPT', 'FLUSH']],
    ['drops an idle connection', ['CLIENT', 'KILL', 'TYPE', 'normal']],
  ])('refuses no call when the server %s', async (_, disruption) => {
    const { url } = await redisForTest()
    const call = limited(redisAt(url), { maxRequestsPerMinute: 2 })
    await call()
    await command(url, ...disruption)
    expect([await call(), await call()]).toEqual(['ok', 'RATE_LIMITED'])
  })

  test.each(['entries', 'by-use', 'by-expiry'])(
    'keeps a cache in bounds after the server evicts its %s',
    async (part) => {
      const { url } = await redisForTest()
      const provider = through([createCacheMiddleware({ maxSize: 2, store: redisAt(url) })], model())
      for (const text of ['a', 'b']) await provider.complete(ask(text))
      await command(url, 'DEL', ...(await command(url, 'KEYS', `*:${part}`)))
      const hits = []
      for (const text of ['c', 'd', 'e', 'd', 'a', 'c'])
        if ((await provider.complete(ask(text))).cached) hits.push(text)
      expect(hits).toEqual(['d'])
    },
  )

  test('connects afresh when its server has become a replica', async () => {
    const [server, primary] = [await redisForTest(), await redisForTest()]
    const relay = await relayTo(server)
    const call = limited(redisAt(relay.url))
    await call()
    await command(server.url, 'REPLICAOF', '127.0.0.1', primary.port)
    relay.port = primary.port
    expect(await call()).toBe('ok')
  })

  test('says so when the server is out of memory, and recovers', async () => {
    const { url } = await redisForTest({ args: ['--maxmemory', '1'] })
    const store = redisAt(url)
    expect((await refusalOf(store)).message).toContain('maxmemory')
    await command(url, 'CONFIG', 'SET', 'maxmemory', '0')
    expect(await limited(store)()).toBe('ok')
  })

  test('lets go of its connection when it is collected', async () => {
    const { url } = await redisForTest()
    const source = `
      import { createCacheMiddleware, redisStore } from 'hookline'
      import { Redis } from 'ioredis'
      const observer = new Redis('${url}')
      const clients = async () => (await observer.client('LIST')).trim().split('\\n').length
      await (async () => {
        const cache = createCacheMiddleware({ store: redisStore('${url}', { timeoutMs: 30000 }) })
        await cache.clear()
        console.log(await clients(), cache.name)
      })()
      while ((await clients()) > 1) gc()
      observer.disconnect()`
    expect((await node(ROOT, ['--expose-gc', '--input-type=module', '--eval', source])).stdout).toBe('2 cache\n')
  })
})

describe.skipIf(!hasRedis)('when Redis is down', () => {
  test('the cache misses, limits and budgets refuse, and the first call after its return succeeds', async () => {
    const server = await redisForTest()
    await server.kill()
    const store = redisAt(server.url)
    const cached = through([createCacheMiddleware({ store })], model())
    expect(await cached.complete(ask())).toMatchObject({ content: 'Re: Hello' })
    const budgeted = through([createBudgetMiddleware({ maxTokens: 1e6, store })], model())
    for (const refusal of [await refusalOf(store), await failureOf(budgeted.complete(ask()))]) {
      expect(refusal).toBeInstanceOf(StoreError)
      expect(refusal.message).toContain(`cannot reach its store: Redis at 127.0.0.1:${server.port}`)
    }
    await server.restart()
    expect(await limited(store)()).toBe('ok')
  })

  test.skipIf(!isUnix)('a stall fails calls at once after the first, and charges none of them later', async () => {
    const server = await redisForTest()
    const call = limited(redisAt(server.url, { timeoutMs: 1000 }), { maxRequestsPerMinute: 2 })
    await eventually(async () => expect(await call()).toBe('ok'))
    server.freeze()
    expect(await atOnce(50, call)).toEqual({ STORE_UNAVAILABLE: 50 })
    // At a second each, these would outlast the test.
    for (let made = 0; made < 200; made++) expect(await call()).toBe('STORE_UNAVAILABLE')
    server.thaw()
    await eventually(async () => expect(await call()).toBe('ok'))
    await eventually(async () => expect(await call()).toBe('RATE_LIMITED'))
  })

  test.skipIf(!isUnix)('calls that chose to wait go on waiting, and usage is charged afterwards', async () => {
    const server = await redisForTest()
    const store = redisAt(server.url, { timeoutMs: 500 })
    const budget = createBudgetMiddleware({ maxTokens: 1000, wait: true, store })
    const call = limited(store, { maxConcurrent: 10, wait: true })
    await eventually(async () => expect(await call()).toBe('ok'))
    const stalling = model(() => {
      server.freeze()
      return reply('Hi', { usage: usage(0, 1000) })
    })
    const spent = through([budget], stalling).complete(ask('Hello', { maxTokens: 1 }))
    const queued = atOnce(1000, call)
    // It ends once its charge has timed out.
    await spent
    server.thaw()
    expect(await queued).toEqual({ ok: 1000 })
    const isSpent = () => expect(through([budget], model()).complete(ask())).rejects.toThrow(/has spent 1\d{3} of/)
    await eventually(isSpent)
  })

  test('a call that would wait fails at once if the store has never answered', async () => {
    const server = await redisForTest()
    await server.kill()
    expect(await limited(redisAt(server.url), { wait: true })()).toBe('STORE_UNAVAILABLE')
  })

  test.skipIf(!isUnix)('close() does not wait for a stalled server', async () => {
    const server = await redisForTest()
    server.freeze()
    const store = redisAt(server.url, { timeoutMs: 100 })
    expect((await refusalOf(store)).message).toContain('no answer within 100 ms')
    await expect(store.close()).resolves.toBeUndefined()
  })

  test('restarts under load hang no call, and never let more than the limit through', async () => {
    const server = await redisForTest({ args: ['--appendonly', 'yes', '--appendfsync', 'always'] })
    const provider = model()
    const calls = [0, 1, 2, 3].map(() => limited(redisAt(server.url), { maxRequestsPerMinute: 3000 }, provider))
    const verdicts = []
    const caller = async (call) => {
      while (verdicts.at(-1) !== 'RATE_LIMITED' && verdicts.length < 100_000) verdicts.push(await call())
    }
    const load = Promise.all([...calls, ...calls].map(caller))
    for (const admitted of [100, 1000]) {
      await eventually(() => expect(provider.calls.length).toBeGreaterThan(admitted))
      await server.restart()
    }
    await load
    const { ok, RATE_LIMITED, STORE_UNAVAILABLE, ...others } = tally(verdicts)
    expect(others).toEqual({})
    expect(ok).toBeLessThanOrEqual(3000)
    // At each crash, a caller's request may have been counted and not answered.
    expect(ok).toBeGreaterThanOrEqual(3000 - 2 * 8)
  })

  test('a call in flight gets its permit back after a restart that lost it', async () => {
    const server = await redisForTest()
    const held = heldModel()
    const inFlight = limited(redisAt(server.url), { maxConcurrent: 1 }, held)()
    await eventually(() => expect(held.calls).toHaveLength(1))
    await server.restart()
    const call = limited(redisAt(server.url), { maxConcurrent: 1 })
    await eventually(async () => expect(await call()).toBe('RATE_LIMITED'))
    held.finish()
    expect([await inFlight, await call()]).toEqual(['ok', 'ok'])
  })
})
