// The Redis limiter beside rate-limiter-flexible, each built-in on each store, and a million principals in memory.

import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { monitorEventLoopDelay } from 'node:perf_hooks'
import { setTimeout as sleep } from 'node:timers/promises'
import {
  composeMiddleware,
  createBudgetMiddleware,
  createCacheMiddleware,
  createRateLimitMiddleware,
  memoryStore,
  redisStore,
  sqliteStore,
} from 'hookline'
import { Redis } from 'ioredis'
import { RateLimiterRedis } from 'rate-limiter-flexible'
import { hasRedis, startRedis } from '../../__test__/support/redis.mjs'
import { conversation, formatMicros, measure, note, report } from '../measure.mjs'

const CALLERS = 64
const CALLS_EACH = 40
const NO_LIMIT = 1e12

const request = { messages: conversation(1) }
const usage = { promptTokens: 120, completionTokens: 120, totalTokens: 240 }
const reply = { id: 'reply', content: conversation(1, { seed: 2 })[0].content, finishReason: 'stop', usage }
const provider = { name: 'instant', complete: async () => reply }
const behind = (middleware) => composeMiddleware([middleware]).wrap(provider)

/** Microseconds a call for each function, when `CALLERS` callers each make one call after another. */
async function measureCrowded(calls, settings) {
  const crowded = (call) => async () => {
    const caller = async () => {
      for (let made = 0; made < CALLS_EACH; made++) await call()
    }
    await Promise.all(Array.from({ length: CALLERS }, caller))
  }
  return (await measure(calls.map(crowded), settings)).map((micros) => micros / CALLERS / CALLS_EACH)
}

function inTurn(count) {
  const principals = Array.from({ length: count }, (_, at) => `user-${at}`)
  let turn = 0
  return () => principals[turn++ % count]
}

async function limiterBesidePeer(url) {
  const store = redisStore(url)
  const clients = { ioredis: new Redis(url), 'ioredis, auto-pipelined': new Redis(url, { enableAutoPipelining: true }) }
  const peers = Object.keys(clients).map((client) => `rate-limiter-flexible (${client})`)

  const contenders = (name, count) => {
    const per = count > 1 ? 'principal' : undefined
    const limited = behind(createRateLimitMiddleware({ maxRequestsPerMinute: NO_LIMIT, per, store, name }))
    const ourTurn = inTurn(count)
    const theirs = Object.entries(clients).map(([client, storeClient]) => {
      const limiter = new RateLimiterRedis({ storeClient, keyPrefix: name + client, points: NO_LIMIT, duration: 60 })
      const theirTurn = inTurn(count)
      return () => limiter.consume(theirTurn()).then(() => provider.complete(request))
    })
    return [() => limited.complete(request, { principal: ourTurn() }), ...theirs]
  }
  const show = (work, [ours, ...others], target) => {
    const theirs = Math.min(...others)
    report({ work, ours, peer: peers[others.indexOf(theirs)], theirs, target })
  }

  for (const count of [1, 100, 10_000]) {
    const times = await measureCrowded(contenders(`crowd-${count}`, count), { roundMs: 200 })
    show(`Redis limiter, ${CALLERS} callers, ${count === 1 ? 'one key' : `${count} principals`}`, times, 2)
  }
  const alone = contenders('alone', 1)
  show('Redis limiter, one caller', await measure(alone))

  const reads = async () => Number((await clients.ioredis.info('stats')).match(/total_reads_processed:(\d+)/)[1])
  const before = await reads()
  for (let made = 0; made < 1000; made++) await alone[0]()
  note('Round trips for an admission, one caller', (((await reads()) - before - 1) / 1000).toFixed(2))

  for (const client of Object.values(clients)) client.disconnect()
  await store.close()
}

async function builtinsOn(kind, store) {
  let serial = 0
  const fresh = () => ({ messages: [{ role: 'user', content: `question ${serial++}` }] })
  const cases = [
    ['cache hit', createCacheMiddleware({ store, name: 'hit' }), () => request],
    ['cache miss and write', createCacheMiddleware({ store, name: 'miss' }), fresh],
    ['request limit', createRateLimitMiddleware({ maxRequestsPerMinute: NO_LIMIT, store }), () => request],
    [
      'token and concurrency limit',
      createRateLimitMiddleware({ maxTokensPerMinute: NO_LIMIT, maxConcurrent: 1000, store, name: 'all' }),
      () => request,
    ],
    ['budget', createBudgetMiddleware({ maxTokens: NO_LIMIT, store }), () => request],
  ]
  for (const [work, middleware, next] of cases) {
    const wrapped = behind(middleware)
    // Callers differ, or the cache would let them share one lookup.
    const turn = inTurn(CALLERS)
    const call = () => wrapped.complete(next(), { principal: turn() })
    const [[alone], [crowded]] = [await measure([call], { rounds: 3 }), await measureCrowded([call], { rounds: 3 })]
    note(`${kind}: ${work}`, `${formatMicros(alone)} alone, ${formatMicros(crowded)} with ${CALLERS} callers`)
  }
  await store.close()
}

async function millionPrincipals() {
  const megabytes = () => {
    globalThis.gc()
    return Math.round(process.memoryUsage.rss() / 2 ** 20)
  }
  const limited = behind(createRateLimitMiddleware({ maxRequestsPerMinute: NO_LIMIT, per: 'principal' }))
  // The JavaScript heap grows to its working size first.
  for (let made = 0; made < 300_000; made++) await limited.complete(request, { principal: `user-${made % 10}` })
  const before = megabytes()
  for (let made = 0; made < 1e6; made++) await limited.complete(request, { principal: `user-${made}` })
  const full = megabytes()

  // The windows pass, and no further call is made. The idle sweep comes within 15 seconds.
  const realNow = Date.now
  Date.now = () => realNow() + 61_000
  const delay = monitorEventLoopDelay({ resolution: 1 })
  delay.enable()
  await sleep(17_000)
  delay.disable()
  note('Resident memory before, with and after a million principals', `${before}, ${full}, ${megabytes()} MB`)
  note('Longest pause while they are freed', formatMicros(delay.max / 1000))
  Date.now = realNow
  // Keeps the store from being collected, which would free it another way.
  await limited.complete(request, { principal: 'last' })
}

await millionPrincipals()

const folder = mkdtempSync(join(tmpdir(), 'hookline-bench-'))
await builtinsOn('memory', memoryStore())
await builtinsOn('SQLite', sqliteStore(join(folder, 'store.db')))
rmSync(folder, { recursive: true })

if (hasRedis) {
  const redis = await startRedis()
  await builtinsOn('Redis', redisStore(redis.url))
  await limiterBesidePeer(redis.url)
  await redis.stop()
}
