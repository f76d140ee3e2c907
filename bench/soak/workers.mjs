// Workers that are ended while they have calls in flight: at the provider, in a queue, in backoff and at a store.

import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads'
import * as hookline from 'hookline'

export async function soakWorkers(count) {
  const folder = mkdtempSync(join(tmpdir(), 'hookline-soak-'))
  let ended = 0
  const lane = async (first) => {
    for (let number = first; number < count; number += 4) {
      const worker = new Worker(new URL(import.meta.url), { workerData: { number, file: join(folder, 'store.db') } })
      const exit = once(worker, 'exit')
      await once(worker, 'message')
      await sleep(number % 20)
      if (number % 2) await worker.terminate()
      else worker.postMessage('exit')
      await exit
      ended++
    }
  }
  await Promise.all([0, 1, 2, 3].map(lane))
  rmSync(folder, { recursive: true, force: true, maxRetries: 5 })
  return [[ended === count, `${ended} of ${count} workers ended with calls in flight, and the process lives`]]
}

if (!isMainThread) {
  const store = workerData.number % 3 ? hookline.sqliteStore(workerData.file) : undefined
  let attempts = 0
  const provider = {
    name: 'slow',
    async complete() {
      await sleep(attempts++ % 10)
      if (attempts % 3 === 0) throw Object.assign(new Error('Overloaded'), { status: 529 })
      return { id: 'r', content: 'Hi', finishReason: 'stop' }
    },
  }
  const middleware = [
    hookline.createCacheMiddleware({ store }),
    hookline.createRetryMiddleware({ baseDelayMs: 5 }),
    hookline.createRateLimitMiddleware({ maxConcurrent: 20, wait: true, store, name: `worker ${workerData.number}` }),
  ]
  const agent = new hookline.Agent({ provider, middleware })
  for (let call = 0; call < 200; call++) agent.run(`${workerData.number} ${call % 150}`).catch(() => {})
  parentPort.once('message', () => process.exit())
  parentPort.postMessage('busy')
}
