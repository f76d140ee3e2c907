import { callNative, native } from '../native.js'
import { aDuration, aFunction, anInteger, checkOptions } from '../options.js'
import type { MaybePromise } from '../types.js'
import { asMiddleware, type BuiltinMiddleware, capped, encodeOptions } from './builtin.js'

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

/**
 * Calls the provider again after a transient failure. Nothing is retried once content has gone out.
 *
 * @example
 * createRetryMiddleware({ maxRetries: 5, onRetry: (error, { delayMs }) => console.warn(error.message, delayMs) })
 */
export function createRetryMiddleware(options: RetryOptions = {}): BuiltinMiddleware<'onError'> {
  checkOptions('createRetryMiddleware', options, {
    maxRetries: anInteger(0),
    baseDelayMs: aDuration,
    maxDelayMs: aDuration,
    shouldRetry: aFunction,
    onRetry: aFunction,
  })
  const { shouldRetry, onRetry } = options
  const handle = callNative(() => native.retry(encodeOptions({ ...options, maxRetries: capped(options.maxRetries) })))
  const callbacks = {
    shouldRetry: async (_: unknown, error: unknown): Promise<boolean> => Boolean(await shouldRetry?.(error as Error)),
    async onRetry(_: unknown, error: unknown, info: RetryInfo): Promise<undefined> {
      await onRetry?.(error as Error, info)
    },
  }
  return asMiddleware('retry', { handle, callbacks }, ['onError'])
}
