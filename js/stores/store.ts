import { setInterval } from 'node:timers'
import { runJob } from '../driver/job.js'
import { type Handle, native } from '../native.js'
import { rule } from '../options.js'

const HANDLES = new WeakMap<Store, Handle<'store'>>()

/** Where caches, limits, budgets and ledgers keep their state. Middleware with the same `name` on one store share it. */
export class Store {
  /** @internal */
  constructor(handle: Handle<'store'>) {
    HANDLES.set(this, handle)
  }

  /** Finishes the writes under way and lets go of the file or connection. An open store keeps no process alive. */
  async close(): Promise<void> {
    await runJob(native.closeStore(handleOf(this)))
  }
}

export const aStore = rule(
  'a store from memoryStore(), sqliteStore() or redisStore()',
  (value) => value instanceof Store,
)

/** The engine's side of a store. Without one, it makes a memory store for the caller alone. */
export function handleOf(store: Store | undefined): Handle<'store'> {
  return HANDLES.get(store ?? memoryStore()) as Handle<'store'>
}

const SWEEP_INTERVAL_MS = 15_000
/** Taken at load, so that a test's fake timers have no endless interval to run. */
const setRealInterval = setInterval
let sweeper: NodeJS.Timeout | undefined

function sweep(): void {
  if (!native.sweepMemoryStores(Date.now())) {
    sweeper?.close()
    sweeper = undefined
  }
}

/**
 * A store in this thread's memory. Each built-in has its own by default; pass one to share state between several.
 *
 * @example
 * const store = memoryStore()
 * const limiter = () => createRateLimitMiddleware({ maxRequestsPerMinute: 60, store, name: 'openai' })
 */
export function memoryStore(): Store {
  sweeper ??= setRealInterval(sweep, SWEEP_INTERVAL_MS).unref()
  return new Store(native.memoryStore())
}
