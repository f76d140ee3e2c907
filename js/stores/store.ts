import { AsyncResource } from 'node:async_hooks'
import { setTimeout } from 'node:timers'
import { runJob } from '../driver/job.js'
import { messageOf, StoreError } from '../errors.js'
import { type Handle, native } from '../native.js'
import { aPositiveDuration, aString, checkOptions, checkValue, required, rule } from '../options.js'

/** Where a store's work is done: at once, on the engine's own threads, or by the user's functions. */
export type Reach = 'memory' | 'threads' | 'event-loop'

interface Inside {
  handle: Handle<'store'>
  reach: Reach
  /** What has to be written before it closes. */
  lastWrites: (() => Promise<void>)[]
}

const INSIDES = new WeakMap<Store, Inside>()
const insideOf = (store: Store): Inside => INSIDES.get(store) as Inside

export interface SwapOptions {
  /** How long the new value is kept. Without it, for ever. */
  ttlMs?: number
}

/** Over 30,000 years, and exact in both languages. */
const FOR_EVER_MS = 1e15

/** Where caches, limits, budgets and ledgers keep their state. Middleware with the same `name` on one store share it. */
export class Store {
  /** @internal */
  constructor(handle: Handle<'store'>, reach: Reach = 'threads') {
    INSIDES.set(this, { handle, reach, lastWrites: [] })
  }

  /** A value of your own middleware, or `undefined`. Its keys are apart from all that the built-ins keep. */
  async get(key: string): Promise<string | undefined> {
    checkValue('store.get', 'key', key, required(aString))
    const json = await runJob(native.storeGet(handleOf(this), key, Date.now()))
    return json === '' ? undefined : (JSON.parse(json) as string)
  }

  /**
   * Makes a key's value `next` if it is `expected`, in one atomic step, and tells whether it did. `undefined` means
   * absent.
   *
   * @example
   * const isFirst = await store.compareAndSwap(`welcomed:${principal}`, undefined, 'yes', { ttlMs: 86_400_000 })
   */
  async compareAndSwap(
    key: string,
    expected: string | undefined,
    next: string | undefined,
    options: SwapOptions = {},
  ): Promise<boolean> {
    const where = 'store.compareAndSwap'
    checkValue(where, 'key', key, required(aString))
    checkValue(where, 'expected', expected, aString)
    checkValue(where, 'next', next, aString)
    checkOptions(where, options, { ttlMs: aPositiveDuration })
    const ttlMs = Math.min(Math.ceil(options.ttlMs ?? Infinity), FOR_EVER_MS)
    // As JSON, any string is well-formed text.
    const [before, after] = [expected, next].map((value) => JSON.stringify(value) as string | undefined)
    return (await runJob(native.storeReplace(handleOf(this), key, before, after, ttlMs, Date.now()))) === 'true'
  }

  /**
   * Finishes the writes under way and lets go of the file or connection. An open store keeps no process alive. If spend
   * or a budget's charges could not be saved, it closes all the same, and rejects with a `StoreError`.
   */
  async close(): Promise<void> {
    const { lastWrites } = insideOf(this)
    const losses: string[] = []
    const note = (error: unknown): void => void losses.push(messageOf(error))
    if (lastWrites.length > 0) await Promise.all(lastWrites.map((write) => write().catch(note)))
    await runJob(native.closeStore(handleOf(this))).catch(note)
    if (losses.length > 0) {
      throw new StoreError('STORE_UNAVAILABLE', `The store is closed, and writes may be lost. ${losses.join('. ')}`)
    }
  }
}

export const aStore = rule(
  'a store from memoryStore(), sqliteStore(), redisStore() or customStore()',
  (value) => value instanceof Store,
)

export const aTimeout = rule(
  'a number of milliseconds from 1 to 600,000',
  (value) => typeof value === 'number' && value >= 1 && value <= 600_000,
)

/** The engine's side of a store. Without one, it makes a memory store for the caller alone. */
export function handleOf(store: Store | undefined): Handle<'store'> {
  return insideOf(store ?? memoryStore()).handle
}

export const reachOf = (store: Store): Reach => insideOf(store).reach

export function beforeClosing(store: Store, write: () => Promise<void>): void {
  insideOf(store).lastWrites.push(write)
}

const SWEEP_INTERVAL_MS = 15_000
/** Taken at load, so that a test's fake timers have no endless chain of timers to run. */
const setRealTimeout = setTimeout
/** A timer keeps the async context that set it. This one holds no caller's, so none is kept for ever. */
export const atLoad: { runInAsyncScope<T>(work: () => T): T } = new AsyncResource('hookline')
let isSweeping = false

/** Runs `work` after some real time, unless the process has ended by then. */
export function inBackground(delayMs: number, work: () => void): void {
  atLoad.runInAsyncScope(() => setRealTimeout(work, delayMs).unref())
}

function sweepIn(delayMs: number): void {
  isSweeping = true
  inBackground(delayMs, sweep)
}

function sweep(): void {
  const hasMore = native.sweepMemoryStores(Date.now())
  isSweeping = false
  if (hasMore !== null) sweepIn(hasMore ? 1 : SWEEP_INTERVAL_MS)
}

/**
 * A store in this thread's memory. Each built-in has its own by default; pass one to share state between several.
 *
 * @example
 * const store = memoryStore()
 * const limiter = () => createRateLimitMiddleware({ maxRequestsPerMinute: 60, store, name: 'openai' })
 */
export function memoryStore(): Store {
  if (!isSweeping) sweepIn(SWEEP_INTERVAL_MS)
  return new Store(native.memoryStore(), 'memory')
}
