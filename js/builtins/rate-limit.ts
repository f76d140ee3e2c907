import { runJob } from '../driver/job.js'
import { ConfigurationError, type RateLimitError } from '../errors.js'
import { callNative, native } from '../native.js'
import { aFunction, aName, anInteger, checkOptions, oneOf } from '../options.js'
import type { RateLimitEffects } from '../protocol.js'
import { aStore, handleOf, type Store } from '../stores/store.js'
import { asMiddleware, encodeOptions, MODEL_HOOKS, type ModelBuiltin } from './builtin.js'
import { aLimit, type Limit, type LimitStatus, Limits, parseStandings, type StatusContext } from './limits.js'
import { aPer, type Per, splitPer } from './per.js'
import { aWait, boundsOf, type Wait } from './wait.js'

export interface RateLimitOptions {
  /** Never more than this many requests in any 60 seconds. A cache hit does not count. */
  maxRequestsPerMinute?: Limit
  /** Reserves an estimate of the prompt plus `maxTokens` before a call, and settles to the real usage after it. */
  maxTokensPerMinute?: Limit
  /** Never more than this many requests at once. */
  maxConcurrent?: Limit
  /** Lets this many requests go at once, and spaces the rest evenly over the minute. */
  burst?: Limit
  /** Queues calls instead of refusing them. By default for at most 10 minutes, and 10,000 calls a key. */
  wait?: Wait
  /** Gives each principal, or each key, a limit of its own. Default: one for all calls. */
  per?: Per
  /**
   * `'attempts'` guards a provider: retries and fallbacks count too. `'calls'` is a tenant's quota: a call counts once.
   * The default is `'calls'` with `per: 'principal'`, and `'attempts'` otherwise.
   */
  counts?: 'attempts' | 'calls'
  /** Called when a call is refused. */
  onRateLimited?(error: RateLimitError): unknown
  /** Shares the state with other middleware and processes. Default: this middleware's own memory. */
  store?: Store
  /** Default `'rate-limit'`. Different limiters on one store need different names. */
  name?: string
}

export interface RateLimitMiddleware extends ModelBuiltin {
  /** What a key has used in the last minute. It counts as no request. Without `per`, there is no key. */
  status(key?: string, context?: StatusContext): Promise<LimitStatus>
}

const aCount = anInteger(1)
const LIMITS = { maxRequestsPerMinute: aCount, maxTokensPerMinute: aCount, maxConcurrent: aCount, burst: aCount }

const WHERE = 'createRateLimitMiddleware'

/**
 * Limits requests, tokens and concurrency. A call over the limit throws a `RateLimitError`, or waits.
 *
 * @example
 * createRateLimitMiddleware({ maxRequestsPerMinute: 60, per: 'principal', wait: { maxMs: 5000 } })
 */
export function createRateLimitMiddleware(options: RateLimitOptions): RateLimitMiddleware {
  checkOptions(WHERE, options, {
    maxRequestsPerMinute: aLimit(aCount),
    maxTokensPerMinute: aLimit(aCount),
    maxConcurrent: aLimit(aCount),
    burst: aLimit(aCount),
    wait: aWait,
    per: aPer,
    counts: oneOf('attempts', 'calls'),
    onRateLimited: aFunction,
    store: aStore,
    name: aName,
  })
  const { store, burst, onRateLimited, name = 'rate-limit' } = options
  if (!options.maxRequestsPerMinute && (burst || !(options.maxTokensPerMinute || options.maxConcurrent))) {
    const reason = burst ? 'for `burst`' : 'unless there is a `maxTokensPerMinute` or `maxConcurrent`'
    throw new ConfigurationError(`${WHERE}: \`maxRequestsPerMinute\` is needed ${reason}`)
  }
  const [per, scope] = splitPer(name, options.per)
  const limits = new Limits(name, options, LIMITS)
  const settings = { ...options, ...limits.functions(), wait: boundsOf(WHERE, options.wait), per }
  const limiter = callNative(() => new native.NativeRateLimit(encodeOptions(settings), handleOf(store)))
  const effects: RateLimitEffects<unknown> = {
    async onRateLimited(_, error) {
      await onRateLimited?.(error as RateLimitError)
    },
  }
  return {
    ...asMiddleware(
      name,
      { handle: limiter.builtin(), effects: { ...scope, ...limits.effects(), ...effects } },
      MODEL_HOOKS,
    ),
    async status(key, context) {
      const max = await limits.of('status', key, context, ['maxRequestsPerMinute', 'maxTokensPerMinute'])
      return parseStandings(await runJob(limiter.status(key, max.maxRequestsPerMinute, max.maxTokensPerMinute)))
    },
  }
}
