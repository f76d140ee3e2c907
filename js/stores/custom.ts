import { ConfigurationError, kindOf, messageOf } from '../errors.js'
import { callNative, native } from '../native.js'
import { aFunction, checkOptions, checkValue, required } from '../options.js'
import { aTimeout, atLoad, Store, type SwapOptions } from './store.js'

/** Keys and values are ASCII text. A key has at most 100 characters. */
export interface CustomStoreOptions {
  /** The latest value of a key, or `undefined` (or `null`) if it has none. */
  get(key: string): string | undefined | null | PromiseLike<string | undefined | null>
  /**
   * In one atomic step: if the key's value is `expected`, makes it `next` and gives `true`. `undefined` means absent,
   * so as `expected` it inserts, and as `next` it deletes. The key may be deleted once `ttlMs` has passed.
   */
  compareAndSwap(
    key: string,
    expected: string | undefined,
    next: string | undefined,
    options: SwapOptions,
  ): boolean | PromiseLike<boolean>
  /** How long to wait for the database before the store counts as down. Default 5,000. */
  timeoutMs?: number
}

const WHERE = 'customStore'

type Ask = Parameters<typeof native.customStore>[0]

/** Calls the user's functions for the engine. */
function askerOf(database: CustomStoreOptions): Ask {
  return async (question, isSwap, key, expected, next, ttlMs) => {
    const name = isSwap ? 'compareAndSwap' : 'get'
    const fail = (cause: string): void => native.answerCustomStore(question, null, `\`${name}\` ${cause}`)
    let returned: unknown
    try {
      returned = await (isSwap
        ? database.compareAndSwap(key, expected ?? undefined, next ?? undefined, ttlMs === null ? {} : { ttlMs })
        : database.get(key))
    } catch (error) {
      return fail(`threw: ${native.scrub(messageOf(error))}`)
    }
    if (isSwap ? typeof returned === 'boolean' : returned == null || typeof returned === 'string') {
      return native.answerCustomStore(question, returned as string | boolean | undefined)
    }
    fail(`must return ${isSwap ? 'true or false' : 'a string or undefined'}, not ${kindOf(returned)}`)
  }
}

/**
 * A store in your own database, which needs only to read a key and to write it on a condition. Limits and budgets
 * stay exact between all the processes that use it. Test it with `storeConformance` from `hookline/testing`.
 *
 * @example
 * const rows = new Map<string, string>()
 * const store = customStore({
 *   get: (key) => rows.get(key),
 *   compareAndSwap(key, expected, next) {
 *     if (rows.get(key) !== expected) return false
 *     if (next === undefined) rows.delete(key)
 *     else rows.set(key, next)
 *     return true
 *   },
 * })
 */
export function customStore(options: CustomStoreOptions): Store {
  const rules = { get: required(aFunction), compareAndSwap: required(aFunction), timeoutMs: aTimeout }
  if (typeof options !== 'object' || options === null) {
    throw new ConfigurationError(`${WHERE}: the options must be an object, not ${kindOf(options)}`)
  }
  // An instance of the user's class has fields of its own.
  if (Object.getPrototypeOf(options) === Object.prototype) checkOptions(WHERE, options, rules)
  for (const name of ['get', 'compareAndSwap', 'timeoutMs'] as const)
    checkValue(WHERE, name, options[name], rules[name])
  // The functions serve many callers at once, so they run in the async context of none, such as its transaction.
  const open = () => native.customStore(askerOf(options), options.timeoutMs ?? 5000)
  return new Store(
    atLoad.runInAsyncScope(() => callNative(open)),
    'event-loop',
  )
}
