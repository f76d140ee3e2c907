// Runs tenants' processes against vendors that fail now and then, and gives the vendors' bill beside the spend record.
import { fork } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import * as hookline from 'hookline'
import { startDatabase, storeAt } from '../support/database.mjs'
import { startModelServer } from '../support/model-server.mjs'
import { seeded } from '../support/random.mjs'
import { startRedis } from '../support/redis.mjs'

/** The vendors' list prices in billionths of a dollar a token. The record takes its own from the catalogue. */
const LIST_PRICES = {
  'gpt-4o': { input: 2500, read: 1250, write: 2500, output: 10_000 },
  'claude-sonnet-4-5': { input: 3000, read: 300, write: 3750, output: 15_000 },
}
/** The tenant whose connections are reset. */
const UNLUCKY = 'tenant-0'
const SENTENCES = [
  'Your refund was approved this morning, and should arrive within 5 days. ',
  'I could not find an order with that number. ',
  'Please check the address on your account, and then try again. ',
  'The parcel left our warehouse in Lyon on Tuesday. ',
]

function costOf(model, { promptTokens, completionTokens, cacheReadTokens, cacheWriteTokens }) {
  const { input, read, write, output } = LIST_PRICES[model]
  const plain = promptTokens - cacheReadTokens - cacheWriteTokens
  return plain * input + cacheReadTokens * read + cacheWriteTokens * write + completionTokens * output
}

function add(rows, key, attempts, tokens, costNanos) {
  if (attempts === 0) return
  const row = rows[key] ?? { attempts: 0, tokens: 0, costNanos: 0 }
  rows[key] = { attempts: row.attempts + attempts, tokens: row.tokens + tokens, costNanos: row.costNanos + costNanos }
}

async function startPlace(store) {
  const patient = { timeoutMs: 60_000 }
  if (store === 'sqlite') {
    const folder = mkdtempSync(join(tmpdir(), 'hookline-bill-'))
    return {
      place: ['sqliteStore', join(folder, 'spend.db'), patient],
      stop: () => rmSync(folder, { recursive: true }),
    }
  }
  const { url, stop } = await (store === 'redis' ? startRedis() : startDatabase())
  return { place: [`${store}Store`, url, patient], stop }
}

/**
 * Both results have a row for each tenant and model. `reported` are the attempts whose usage reached the client.
 * No reply is cut or lost among each process's first `calm` calls.
 */
export async function compareWithBill({ calls, processes, store, calm = 0 }) {
  const random = seeded(1)
  const [reported, estimated] = [0, 1].map(() => ({ bill: {}, record: {} }))
  const counts = { requests: 0, refused: 0, fallbacks: 0, cacheReadTokens: 0, cacheWriteTokens: 0 }
  const answers = []
  const resets = {}

  function answer(request) {
    const { model, messages } = request.body
    const [, tenant, wish] = /(tenant-\d+) (\w+)/.exec(JSON.stringify(messages.at(-1)))
    const text = Array.from({ length: 3 + random.below(6) }, () => random.pick(SENTENCES))
    counts.requests++
    counts.fallbacks += Number(model !== 'gpt-4o')
    if (wish === 'overloads' ? model === 'gpt-4o' : random.chance(0.03)) {
      counts.refused++
      return { status: random.pick([429, 500, 503]), headers: { 'retry-after-ms': '1' } }
    }
    const mayBreak = !JSON.stringify(messages.at(-1)).includes('calmly')
    // A connection that is reset before any response is neither billed nor recorded.
    if (tenant === UNLUCKY) return { reset: true }
    const trouble =
      (wish === 'aborts' && { cut: { after: 2, by: 'hang' } }) ||
      (mayBreak && request.stream && random.chance(0.01) && { cut: { after: 1, by: 'close' } })
    const billed = request.closed.then(() => {
      const { bill } = request
      add((trouble ? estimated : reported).bill, `${tenant} ${model}`, 1, bill.totalTokens, costOf(model, bill))
      counts.cacheReadTokens += bill.cacheReadTokens
      counts.cacheWriteTokens += bill.cacheWriteTokens
    })
    answers.push(billed)
    return { text, ...trouble }
  }

  const server = await startModelServer([], { fallback: answer, record: false, strict: false })
  const { place, stop } = await startPlace(store)
  try {
    const run = async (_, seed) => {
      const job = JSON.stringify({ place, url: server.url, seed, calm, calls: calls / processes })
      const [code] = await once(fork(new URL('tenants.mjs', import.meta.url), [job], { execArgv: [] }), 'exit')
      if (code !== 0) throw new Error(`A process ended with ${code}`)
    }
    await Promise.all(Array.from({ length: processes }, run))
    await Promise.all(answers)
    const opened = storeAt(hookline, place)
    const rows = await hookline.createSpendMiddleware({ store: opened }).report({ by: ['principal', 'model'] })
    await opened.close()
    for (const { principal, model, attempts, totalTokens, costNanos, ...row } of rows) {
      const guess = [row.estimatedAttempts, row.estimatedTokens, Math.round(row.estimatedCost * 1e9)]
      add(principal === UNLUCKY ? resets : estimated.record, `${principal} ${model}`, ...guess)
      add(reported.record, `${principal} ${model}`, attempts - guess[0], totalTokens - guess[1], costNanos - guess[2])
      counts.cachedCalls = (counts.cachedCalls ?? 0) + row.cachedCalls
    }
    return { reported, estimated, resets, counts }
  } finally {
    await Promise.all([server.close(), stop()])
  }
}
