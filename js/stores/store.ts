import { AsyncResource } from 'node:async_hooks'
import { setTimeout } from 'node:timers'
import { runJob } from '../driver/job.js'
import { type Handle, native } from '../native.js'
import { aPositiveDuration, aString, checkOptions, checkValue, required, rule } from '../options.js'

const HANDLES = new WeakMap<Store, Handle<'store'>>()

export interface SwapOptions {
  /** How long the new value is kept. Without it, for ever. */
  ttlMs?: number
}

/** Over 30,000 years, and exact in both languages. */
const FOR_EVER_MS = 1e15

/** Where caches, limits, budgets and ledgers keep their state. Middleware with the same `name` on one store share it. */
export class Store {
  /** @internal */
  constructor(handle: Handle<'store'>) {
    HANDLES.set(this, handle)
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

  /** Finishes the writes under way and lets go of the file or connection. An open store keeps no process alive. */
  async close(): Promise<void> {
    await runJob(native.closeStore(handleOf(this)))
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
  return HANDLES.get(store ?? memoryStore()) as Handle<'store'>
}

const SWEEP_INTERVAL_MS = 15_000
/** Taken at load, so that a test's fake timers have no endless chain of timers to run. */
const setRealTimeout = setTimeout
/** A timer keeps the async context that set it. This one holds no caller's, so none is kept for ever. */
export const atLoad = new AsyncResource('hookline')
let isSweeping = false

function sweepIn(delayMs: number): void {
  isSweeping = true
  atLoad.runInAsyncScope(() => setRealTimeout(sweep, delayMs).unref())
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
  return new Store(native.memoryStore())
}
