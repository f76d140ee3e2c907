// Overlapping batches in flight through a small cache, with faults and aborts.

import { setTimeout as sleep } from 'node:timers/promises'
import { isDeepStrictEqual } from 'node:util'
import * as hookline from 'hookline'
import { Adapter } from 'hookline/adapter'
import { seeded } from '../../__test__/support/random.mjs'
import { runningTasks } from '../../dist/core.cjs'

const MAX_CONCURRENT = 20

export async function soakEmbeddings({ total }) {
  const random = seeded(1)
  const seen = { started: 0, wrong: 0, unexpected: 0, open: 0, mostOpen: 0, billed: 0, recorded: 0 }
  const adapter = new Adapter('soak', [
    { name: 'audit', onSettled: ({ timeline }) => timeline.forEach(record) },
    hookline.createCacheMiddleware({ embeddings: { maxBytes: 100_000 } }),
    hookline.createBudgetMiddleware({ maxTokens: 1e12, per: 'principal' }),
    hookline.createRetryMiddleware({ baseDelayMs: 2, maxRetries: 2 }),
    hookline.createRateLimitMiddleware({ maxConcurrent: MAX_CONCURRENT, wait: { maxQueue: 100_000 } }),
  ])
  function record({ outcome, usage }) {
    if (outcome === 'ok') seen.recorded += usage.totalTokens
  }
  const vectorOf = (tenant, text) => [tenant, Number(text) / 7]

  async function call() {
    const tenant = random.below(5)
    const inputs = Array.from({ length: 1 + random.below(30) }, () => String(random.below(200)))
    const signal = random.chance(0.1) ? AbortSignal.timeout(random.below(20)) : undefined
    const options = adapter.callOptions({ principal: `p${tenant}` }, signal)
    const send = async (texts, _, attempt) => {
      seen.mostOpen = Math.max(seen.mostOpen, ++seen.open)
      const close = () => seen.open--
      attempt?.addEventListener('abort', close)
      await sleep(random.below(4), undefined, { signal: attempt })
      attempt?.removeEventListener('abort', close)
      if (!attempt?.aborted) close()
      if (random.chance(0.05)) throw Object.assign(new Error('fault'), { status: random.pick([400, 500]) })
      seen.billed += texts.length
      return { vectors: texts.map((text) => vectorOf(tenant, text)), tokens: texts.length }
    }
    try {
      const { vectors } = await adapter.embed({ target: { id: 'model', name: 'model' }, inputs, options }, send)
      const expected = inputs.map((text) => vectorOf(tenant, text))
      seen.wrong += Number(!isDeepStrictEqual(vectors, expected))
    } catch (error) {
      if (error.message !== 'fault' && error.name !== 'TimeoutError' && seen.unexpected++ === 0) console.error(error)
    }
  }

  const lane = async () => {
    while (seen.started++ < total) await call()
  }
  await Promise.all(Array.from({ length: 100 }, lane))
  return [
    [
      seen.wrong + seen.unexpected === 0,
      `of ${total} embedding calls, ${seen.wrong} were wrong and ${seen.unexpected} failed unplanned`,
    ],
    [seen.billed === seen.recorded, `${seen.recorded} of ${seen.billed} billed tokens were recorded`],
    [
      seen.mostOpen <= MAX_CONCURRENT,
      `at most ${seen.mostOpen} embedding requests at once, of ${MAX_CONCURRENT} allowed`,
    ],
    [runningTasks() === 0, `left: ${runningTasks()} engine tasks`],
  ]
}
