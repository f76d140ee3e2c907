/** Starts the servers that worlds need, and has the worlds played in a process of their own, on virtual time. */

import { fork } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { createServer } from 'node:http'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { hasRedis, startRedis } from '../support/redis.mjs'

/** Frameworks keep something of every instance, so a worker plays only so many worlds. */
const BATCH = 10_000
/** The real time after which a world is taken to hang. */
const STUCK_MS = 60_000

/**
 * @typedef {object} Result
 * @property {number} seed
 * @property {{ invariant: string, detail: string }[]} breaches
 * @property {string} [story] The smallest world that breaks the same invariant, and what happened in it.
 * @property {string} [door]
 * @property {string} [store]
 * @property {{ attempts: number, toolRuns: number, cpuMs: number }} [work]
 */

/** Gives the seed to go on from. @param {(result: Result) => void} report @returns {Promise<number>} */
async function playBatch(order, report) {
  const worker = fork(new URL('worker.mjs', import.meta.url), [JSON.stringify(order)], {
    execArgv: [],
    env: { ...process.env, NODE_NO_WARNINGS: '1', OPENAI_AGENTS_DISABLE_TRACING: '1', LANGSMITH_TRACING: 'false' },
  })
  const stop = () => worker.kill('SIGKILL')
  const watchdog = setTimeout(stop, STUCK_MS)
  process.on('exit', stop)
  let seed = order.from
  worker.on('message', (result) => {
    seed++
    watchdog.refresh()
    report(result)
  })
  const [code] = await once(worker, 'close')
  clearTimeout(watchdog)
  process.off('exit', stop)
  if (seed === order.to) return seed
  if (code !== null) throw new Error(`The simulation itself failed at seed ${seed}`)
  report({ seed, breaches: [{ invariant: 'release', detail: 'the process hung or crashed' }] })
  return seed + 1
}

/**
 * Reports each world as it ends. The first `shrinks` failures of a batch come with a story.
 *
 * @param {{ from: number, count: number, fixed?: { door?: string, store?: string }, shrinks?: number }} options
 * @param {(result: Result) => void} report
 */
export async function simulate({ from, count, fixed, shrinks = 1 }, report) {
  const redis = hasRedis ? await startRedis() : undefined
  // Clients need an address. They are given a `fetch` too, so nothing should ever arrive here.
  const vendor = createServer((_, response) => response.writeHead(418).end()).listen(0, '127.0.0.1')
  await once(vendor, 'listening')
  const vendorUrl = `http://127.0.0.1:${vendor.address().port}`
  const places = { folder: mkdtempSync(join(tmpdir(), 'hookline-worlds-')), vendorUrl, redisUrl: redis?.url }
  try {
    for (let seed = from; seed < from + count; ) {
      seed = await playBatch({ from: seed, to: Math.min(seed + BATCH, from + count), fixed, shrinks, places }, report)
    }
  } finally {
    vendor.close()
    await redis?.stop()
    rmSync(places.folder, { recursive: true, force: true })
  }
}
