import { execFile } from 'node:child_process'
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { promisify } from 'node:util'
import { createCacheMiddleware, sqliteStore } from 'hookline'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { ask, model, reply, through } from '../support/calls.js'
import { node, ROOT } from '../support/project.mjs'
import { closedAfterTest, isUnix, limited, PATIENT, refusalOf, tempFolder } from './places.js'

const newPath = () => join(tempFolder(), 'store.db')
const storeAt = (path) => closedAfterTest(sqliteStore(path, PATIENT))

/** A closed store's file, with one request counted in it. */
async function usedFile() {
  const path = newPath()
  const store = storeAt(path)
  await limited(store)()
  await store.close()
  return path
}

function fakeDate() {
  vi.useFakeTimers({ toFake: ['Date'] })
  onTestFinished(() => void vi.useRealTimers())
  return (ms) => vi.setSystemTime(Date.now() + ms)
}

describe('a SQLite store', () => {
  test.each([
    [undefined, {}, '`path` must be'],
    ['', {}, '`path` must be'],
    ['a\0b', {}, '`path` must be'],
    [new URL('https://127.0.0.1/a.db'), {}, '`path` must be'],
    [':memory:', {}, 'memoryStore()'],
    ['a.db', { timeout: 5 }, 'unknown option `timeout`'],
  ])('names the mistake in %o %o', (path, options, expected) => {
    expect(() => sqliteStore(path, options)).toThrow(expected)
  })

  test.skipIf(!isUnix)('makes its folders and files for their owner only', async () => {
    const path = join(tempFolder(), 'new', 'é ?#%.db')
    await limited(storeAt(pathToFileURL(path)))()
    const modes = [dirname(path), path, `${path}-wal`, `${path}-shm`].map((each) => statSync(each).mode & 0o777)
    expect(modes).toEqual([0o700, 0o600, 0o600, 0o600])
  })

  test('keeps its counts through a restart, and leaves one file', async () => {
    const path = await usedFile()
    expect(readdirSync(dirname(path))).toEqual(['store.db'])
    expect(await limited(storeAt(path), { maxRequestsPerMinute: 1 })()).toBe('RATE_LIMITED')
  })

  test('can be made by many at once', async () => {
    for (let round = 0; round < 5; round++) {
      const path = newPath()
      const calls = Array.from({ length: 8 }, () => limited(storeAt(path), { maxRequestsPerMinute: 7 })())
      expect((await Promise.all(calls)).sort()).toEqual(['RATE_LIMITED', ...Array(7).fill('ok')])
    }
  })

  // The offsets are those of SQLite's file header.
  test.each([
    ['a newer format', (bytes) => bytes.writeInt32BE(2, 60), 'it has format 2'],
    ["another program's database", (bytes) => bytes.fill(0, 60, 72), "another program's database"],
    ['a file that is no database', (bytes) => bytes.fill('Some notes. '), 'not a database'],
    ['a damaged file', (bytes) => bytes.fill(7, 4096), 'malformed'],
  ])('refuses %s and leaves it as it is, until it is put right', async (_, spoil, expected) => {
    const path = await usedFile()
    const [sound, spoiled] = [readFileSync(path), readFileSync(path)]
    spoil(spoiled)
    writeFileSync(path, spoiled)
    const store = storeAt(path)
    const { code, message } = await refusalOf(store)
    expect([code, message]).toEqual(['STORE_UNAVAILABLE', expect.stringMatching(`store.db: .*${expected}`)])
    expect(readFileSync(path).equals(spoiled)).toBe(true)
    expect(readdirSync(dirname(path))).toEqual(['store.db'])
    writeFileSync(path, sound)
    expect(await limited(store)()).toBe('ok')
  })

  test.each(['\n', '{}'])('leaves a tiny file of %j alone', async (content) => {
    const path = newPath()
    writeFileSync(path, content)
    expect((await refusalOf(storeAt(path))).code).toBe('STORE_UNAVAILABLE')
    expect(readFileSync(path, 'utf8')).toBe(content)
  })

  test.skipIf(!isUnix)('says so when the path is a folder', async () => {
    expect((await refusalOf(storeAt(tempFolder()))).message).toContain('is a directory')
  })

  test('frees a limit when its window passes, but not when the clock steps back and is put right', async () => {
    const moveClock = fakeDate()
    const path = newPath()
    const [call, elsewhere] = [0, 1].map(() => limited(storeAt(path), { maxRequestsPerMinute: 2 }))
    await call()
    moveClock(-3_600_000)
    expect([await elsewhere(), await elsewhere()]).toEqual(['ok', 'RATE_LIMITED'])
    moveClock(3_600_000)
    expect(await call()).toBe('RATE_LIMITED')
    moveClock(100_000)
    expect([await call(), await elsewhere(), await call()]).toEqual(['ok', 'ok', 'RATE_LIMITED'])
  })

  test('erases expired replies, and reuses the space of expired principals', async () => {
    const moveClock = fakeDate()
    const path = newPath()
    const sizeAfter = async (round) => {
      const store = storeAt(path)
      const call = limited(store, { per: 'principal' })
      await call({ principal: 'first' })
      await Promise.all(Array.from({ length: 1500 }, (_, at) => call({ principal: `${round}-${at}` })))
      const secret = model(() => reply(`secret-${round}`))
      await through([createCacheMiddleware({ store })], secret).complete(ask(`prompt-${round}`))
      await store.close()
      moveClock(600_000)
      return statSync(path).size
    }
    const sizes = [await sizeAfter(1), await sizeAfter(2), await sizeAfter(3)]
    expect(sizes[2]).toBeLessThan(sizes[0] * 1.3)
    expect(readFileSync(path, 'latin1').match(/(secret|prompt)-\d/g)).toEqual(['secret-3'])
  })

  test.skipIf(!isUnix)('fails only the writes that a full disk has no room for', async () => {
    const source = `
      import * as hookline from 'hookline'
      const store = hookline.sqliteStore(${JSON.stringify(newPath())}, { timeoutMs: 30000 })
      const provider = hookline
        .composeMiddleware([
          hookline.createCacheMiddleware({ store }),
          hookline.createRateLimitMiddleware({ maxRequestsPerMinute: 400, maxConcurrent: 50, store }),
        ])
        .wrap({ name: 'model', complete: async () => ({ id: 'r1', content: 'x'.repeat(600_000), finishReason: 'stop' }) })
      const verdicts = {}
      const caller = async (_, number) => {
        for (let made = 0; made < 20; made++) {
          const call = provider.complete({ messages: [{ role: 'user', content: number + '/' + made }] })
          const verdict = await call.then(() => 'ok', (error) => error.code)
          verdicts[verdict] = (verdicts[verdict] ?? 0) + 1
        }
      }
      await Promise.all(Array.from({ length: 5 }, caller))
      console.log(JSON.stringify(verdicts))`
    // No file may grow past 500 blocks, which are 512 or 1,024 bytes by the shell.
    const limit = 'ulimit -f 500; exec "$0" --input-type=module --eval "$1"'
    const { stdout } = await promisify(execFile)('sh', ['-c', limit, process.execPath, source], { cwd: ROOT })
    expect(JSON.parse(stdout)).toEqual({ ok: 100 })
  })

  test('lets go of its file when it is collected', async () => {
    const path = newPath()
    const source = `
      import { existsSync } from 'node:fs'
      import { setTimeout } from 'node:timers/promises'
      import { createCacheMiddleware, sqliteStore } from 'hookline'
      const path = ${JSON.stringify(path)}
      await (async () => {
        const cache = createCacheMiddleware({ store: sqliteStore(path, { timeoutMs: 30000 }) })
        await cache.clear()
        console.log(existsSync(path + '-wal'), cache.name)
      })()
      while (existsSync(path + '-wal')) await setTimeout(5, gc())`
    expect((await node(ROOT, ['--expose-gc', '--input-type=module', '--eval', source])).stdout).toBe('true cache\n')
    expect(existsSync(`${path}-wal`)).toBe(false)
  })
})
