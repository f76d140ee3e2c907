import { ConfigurationError } from '../errors.js'
import { aPositiveDuration, checkOptions } from '../options.js'
import { asMiddleware, type BuiltinMiddleware, makeBuiltin } from './builtin.js'

export interface TimeoutOptions {
  /** For one whole attempt. Time in a queue or in backoff does not count. */
  requestMs?: number
  /** For a stream's first chunk. Defaults to `idleMs`. */
  firstChunkMs?: number
  /** Between a stream's chunks. Time that the consumer takes does not count. */
  idleMs?: number
  /** For one run of a tool. */
  toolMs?: number
}

/**
 * Aborts an attempt or tool that takes too long, and fails it with a `TimeoutError`, which retry counts as transient.
 *
 * @example
 * createTimeoutMiddleware({ requestMs: 60_000, idleMs: 10_000, toolMs: 30_000 })
 */
export function createTimeoutMiddleware(options: TimeoutOptions): BuiltinMiddleware {
  const limit = aPositiveDuration
  checkOptions('createTimeoutMiddleware', options, {
    requestMs: limit,
    firstChunkMs: limit,
    idleMs: limit,
    toolMs: limit,
  })
  if (!Object.values(options).some(Boolean)) {
    throw new ConfigurationError('createTimeoutMiddleware: give `requestMs`, `firstChunkMs`, `idleMs` or `toolMs`')
  }
  return asMiddleware('timeout', { handle: makeBuiltin('timeout', options) }, [])
}
