// Where stores keep their state in these tests, and the processes that share it.
import { fork } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { mkdtempSync, readFileSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import * as hookline from 'hookline'
import { createRateLimitMiddleware, redisStore } from 'hookline'
import { Redis } from 'ioredis'
import { afterAll, beforeAll, expect, onTestFinished, vi } from 'vitest'
import { ask, failureOf, model, reply, through } from '../support/calls.js'
import { startDatabase, storeAt } from '../support/database.mjs'
import { hasRedis, startRedis } from '../support/redis.mjs'

/** For stores that are meant to answer, however busy the machine is. */
export const PATIENT = { timeoutMs: 30_000 }

export const isUnix = process.platform !== 'win32'

export const eventually = (check) => vi.waitFor(check, { timeout: 40_000, interval: 20 })

export function tempFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'hookline-store-'))
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }))
  return folder
}

export function closedAfterTest(store) {
  // A test may end in the outage that it made.
  onTestFinished(() => store.close().catch((error) => expect(error.code).toBe('STORE_UNAVAILABLE')))
  return store
}

export async function redisForTest(options?) {
  const server = await startRedis(options)
  onTestFinished(server.stop)
  return server
}

const MANUAL = readFileSync(new URL('../../docs/stores.md', import.meta.url), 'utf8')
const RIGHTS = MANUAL.match(/^ACL SETUSER hookline on >\S+ ([^`]+)/m)[1]
  .trim()
  .split(/\s+/)

/** A server's arguments for a user with the rights that the manual lists, and that user's URL. */
export const LEAST_USER = {
  args: ['--user', 'app', 'on', '>p@ss/word', ...RIGHTS],
  url: ({ port }) => `redis://app:${encodeURIComponent('p@ss/word')}@127.0.0.1:${port}`,
}

/** Runs one command on a connection of its own. */
export async function command(url, name, ...args) {
  const client = new Redis(url)
  return client.call(name, ...args).finally(() => client.disconnect())
}

/** A place is a store's factory and arguments. Every store opened on it shares its state. */
export const open = (place) => closedAfterTest(storeAt(hookline, place))

/** The kinds of store that processes can share, each with a function that gives a new, empty place. */
export function usePlaces() {
  let server: Awaited<ReturnType<typeof startRedis>> | undefined
  let database: Awaited<ReturnType<typeof startDatabase>>
  beforeAll(async () => {
    database = await startDatabase()
    if (hasRedis) server = await startRedis()
  })
  afterAll(() => Promise.all([database.stop(), server?.stop()]))
  return [
    { kind: 'SQLite', newPlace: () => ['sqliteStore', join(tempFolder(), 'store.db'), PATIENT] },
    {
      kind: 'Redis',
      newPlace: () => ['redisStore', server.url, { prefix: randomUUID(), ...PATIENT }],
      skip: !hasRedis,
    },
    { kind: 'custom', newPlace: () => ['customStore', `${database.url}/${randomUUID()}`, PATIENT] },
  ]
}

/** A function that makes a call through a limiter, and gives `'ok'` or the error's code. */
export function limited(store, limits = {}, provider = model()) {
  const wrapped = through([createRateLimitMiddleware({ maxRequestsPerMinute: 1e6, ...limits, store })], provider)
  return (options?) => verdictOf(wrapped.complete(ask(), options))
}

export const redisAt = (url, options = {}) => closedAfterTest(redisStore(url, { ...PATIENT, ...options }))

/** The error of a limiter on a store that cannot be used. */
export const refusalOf = (store) =>
  failureOf(through([createRateLimitMiddleware({ maxRequestsPerMinute: 1e6, store })], model()).complete(ask()))

export const verdictOf = (call) =>
  call.then(
    () => 'ok',
    (error) => error.code ?? error.message,
  )

export function tally(verdicts) {
  const counts = {}
  for (const verdict of verdicts) counts[verdict] = (counts[verdict] ?? 0) + 1
  return counts
}

export const atOnce = async (count, call) => tally(await Promise.all(Array.from({ length: count }, () => call())))

/** A provider whose calls end when `finish` is called. */
export function heldModel() {
  let finish = () => {}
  const finished = new Promise((resolve) => {
    finish = () => resolve(reply())
  })
  return Object.assign(
    model(() => finished),
    { finish },
  )
}

/** Starts peer.mjs. `order` sends it a task, and gives its report. */
export async function startPeer(place) {
  const child = fork(new URL('peer.mjs', import.meta.url), [JSON.stringify(place)], { execArgv: [] })
  const exited = once(child, 'exit')
  const kill = () => {
    child.kill('SIGKILL')
    return exited
  }
  onTestFinished(kill)
  await once(child, 'message')
  const order = (task, settings = {}) => {
    child.send({ task, ...settings })
    return once(child, 'message').then(([report]) => report)
  }
  return { order, kill }
}
