import { fork } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { redisStore, sqliteStore } from 'hookline'
import { afterAll, beforeAll, describe, onTestFinished } from 'vitest'
import { hasRedis, startRedis } from '../support/redis.mjs'

/** Runs `suite` on SQLite and on Redis. Other processes open the same store by its `address`. */
export function onSharedStores(suite) {
  for (const kind of ['SQLite', 'Redis']) {
    describe.skipIf(kind === 'Redis' && !hasRedis)(kind, () => {
      const shared = { kind }
      beforeAll(async () => {
        shared.folder = mkdtempSync(join(tmpdir(), 'hookline-'))
        shared.redis = kind === 'Redis' ? await startRedis() : undefined
        shared.address = shared.redis?.url ?? join(shared.folder, 'state.db')
        shared.store = shared.redis ? redisStore(shared.address) : sqliteStore(shared.address)
      })
      afterAll(async () => {
        await shared.store.close()
        await shared.redis?.stop()
        rmSync(shared.folder, { recursive: true })
      })
      suite(shared)
    })
  }
}

/** Starts a script that gets `input` as its argument, and talks by messages. */
export function start(script, input) {
  const child = fork(fileURLToPath(script), [JSON.stringify(input)], { execArgv: [] })
  const exited = once(child, 'exit')
  const messages = []
  child.on('message', (message) => messages.push(message))
  onTestFinished(() => void child.kill('SIGKILL'))
  const closed = once(child, 'close').then(() => Promise.reject(new Error('The process ended without a message')))
  closed.catch(() => {})
  const next = async () => {
    if (messages.length === 0) await Promise.race([once(child, 'message'), closed])
    return messages.shift()
  }
  return { child, exited, next }
}
