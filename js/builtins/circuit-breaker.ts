import { aDuration, anInteger, checkOptions } from '../options.js'
import { asMiddleware, capped, MODEL_HOOKS, type ModelBuiltin, makeBuiltin } from './builtin.js'

export interface CircuitBreakerOptions {
  /** Failed attempts in a row that open a provider's circuit. Default 5. */
  failureThreshold?: number
  /** How long it stays open before one call may try again. Default 30,000. */
  resetTimeoutMs?: number
}

/**
 * Refuses calls to a provider that keeps failing with a `CircuitOpenError`, on which a fallback moves on.
 *
 * @example
 * createCircuitBreakerMiddleware({ failureThreshold: 3, resetTimeoutMs: 10_000 })
 */
export function createCircuitBreakerMiddleware(options: CircuitBreakerOptions = {}): ModelBuiltin {
  checkOptions('createCircuitBreakerMiddleware', options, { failureThreshold: anInteger(1), resetTimeoutMs: aDuration })
  const handle = makeBuiltin('circuit-breaker', { ...options, failureThreshold: capped(options.failureThreshold) })
  return asMiddleware('circuit-breaker', { handle }, MODEL_HOOKS)
}
