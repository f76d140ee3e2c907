import type { Call } from '../driver/call.js'
import { aDuration, aFunction, anInteger, checkOptions } from '../options.js'
import type { RetryEffects } from '../protocol.js'
import type { MaybePromise } from '../types.js'
import { asMiddleware, type BuiltinMiddleware, capped, makeBuiltin } from './builtin.js'

export interface RetryInfo {
  /** The number of the retry that is coming, from 1. */
  attempt: number
  delayMs: number
}

export interface RetryOptions {
  /** Default 3, which makes four requests in all. */
  maxRetries?: number
  /** The first delay. It doubles each time, less up to a quarter as jitter. Default 1000. */
  baseDelayMs?: number
  /** The longest delay. If the provider asks for a longer one, the call fails at once. Default 60,000. */
  maxDelayMs?: number
  /** Replaces the test for a transient error. */
  shouldRetry?(error: Error): MaybePromise<boolean>
  /** Called before each delay. */
  onRetry?(error: Error, info: RetryInfo): unknown
}

export const RETRY_RULES = {
  maxRetries: anInteger(0),
  baseDelayMs: aDuration,
  maxDelayMs: aDuration,
  shouldRetry: aFunction,
  onRetry: aFunction,
}

/**
 * Calls the provider again after a transient failure. Nothing is retried once content has gone out.
 *
 * @example
 * createRetryMiddleware({ maxRetries: 5, onRetry: (error, { delayMs }) => console.warn(error.message, delayMs) })
 */
export function createRetryMiddleware(options: RetryOptions = {}): BuiltinMiddleware<'onError'> {
  checkOptions('createRetryMiddleware', options, RETRY_RULES)
  const handle = makeBuiltin('retry', { ...options, maxRetries: capped(options.maxRetries) })
  return asMiddleware('retry', { handle, effects: retryEffects(options) }, ['onError'])
}

export function retryEffects({ shouldRetry, onRetry }: RetryOptions): RetryEffects<Call<unknown>> {
  return {
    shouldRetry: async (_, error) => Boolean(await shouldRetry?.(error as Error)),
    async onRetry(_, error, attempt, delayMs) {
      await onRetry?.(error as Error, { attempt, delayMs })
    },
    countRetries: ({ context }) => Number(context.metadata.__retryCount) || 0,
    adviseRetry({ context }, retry) {
      Object.assign(context.metadata, { __retryCount: retry, __shouldRetry: true })
    },
  }
}
