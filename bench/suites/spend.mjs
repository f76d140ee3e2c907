// What recording costs a call, and reports on 100,000 principals who each call on every third day of a month.
// For more days, such as a year: SPEND_DAYS=365.

import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { composeMiddleware, createSpendMiddleware, memoryStore, redisStore, sqliteStore } from 'hookline'
import { hasRedis, startRedis } from '../../__test__/support/redis.mjs'
import { conversation, formatMicros, measure, note } from '../measure.mjs'

const PRINCIPALS = 100_000
const DAYS = Number(process.env.SPEND_DAYS ?? 30)
const DAY_MS = 86_400_000
const TARGET_MS = 10

const request = { messages: conversation(1) }
const usage = { promptTokens: 120, completionTokens: 120, totalTokens: 240 }
const provider = {
  name: 'openai',
  model: 'gpt-4o',
  complete: async () => ({ id: 'r', content: 'Hi', finishReason: 'stop', usage }),
}
const prices = { inputPerMillion: 2.5, outputPerMillion: 10 }

const lists = {
  'no record': [{ name: 'idle', onSettled() {} }],
  'own prices': [createSpendMiddleware({ prices })],
  "the catalogue's prices": [createSpendMiddleware()],
}
const wrapped = Object.values(lists).map((list) => composeMiddleware(list).wrap(provider))
const costs = await measure(wrapped.map((each) => () => each.complete(request, { principal: 'ann' })))
for (const [at, title] of Object.keys(lists).entries()) note(`A call, ${title}`, formatMicros(costs[at]))

const folder = mkdtempSync(join(tmpdir(), 'hookline-bench-'))
const redis = hasRedis ? await startRedis() : undefined
const patient = { timeoutMs: 60_000 }
const stores = {
  memory: memoryStore(),
  SQLite: sqliteStore(join(folder, 'spend.db'), patient),
  ...(redis && { Redis: redisStore(redis.url, patient) }),
}
const records = Object.values(stores).map((store) =>
  createSpendMiddleware({ store, prices, tags: { feature: 'chat' } }),
)
const recorded = composeMiddleware(records).wrap(provider)

const realNow = Date.now
for (let day = 0; day < DAYS; day++) {
  Date.now = () => realNow() - (DAYS - 1 - day) * DAY_MS
  for (let at = day % 3; at < PRINCIPALS; at += 3) await recorded.complete(request, { principal: `user-${at}` })
  await Promise.all(records.map((record) => record.flush()))
}

async function timed(work) {
  const start = performance.now()
  const rows = await work()
  return { ms: performance.now() - start, rows }
}

const from = Date.now() - 29 * DAY_MS
for (const [at, kind] of Object.keys(stores).entries()) {
  const times = []
  for (let asked = 0; asked < 200; asked++) {
    const query = { from, principal: `user-${(asked * 499) % PRINCIPALS}`, by: ['day', 'model'] }
    const { ms, rows } = await timed(() => records[at].report(query))
    if (rows.length < Math.floor(Math.min(DAYS, 30) / 3)) throw new Error(`A report has only ${rows.length} days`)
    times.push(ms)
  }
  const [median, p95] = [100, 190].map((rank) => times.sort((a, b) => a - b)[rank])
  const verdict = `under ${TARGET_MS} ms: ${p95 < TARGET_MS ? 'met' : 'MISSED'}`
  note(`A month of one principal, ${kind}`, `${median.toFixed(2)} ms, p95 ${p95.toFixed(2)} ms (${verdict})`)
  for (const [title, query] of [
    ['All days by day and model', { by: ['day', 'model'] }],
    ['A month by principal', { from, by: 'principal' }],
  ]) {
    const { ms, rows } = await timed(() => records[at].report(query))
    note(`${title}, ${kind}`, `${ms.toFixed(0)} ms for ${rows.length} rows`)
  }
}

await Promise.all(Object.values(stores).map((store) => store.close()))
await redis?.stop()
rmSync(folder, { recursive: true })
