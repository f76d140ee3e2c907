/** Retry, fallback and the circuit breaker. @import { Kind } from '../types.js' */

import { createCircuitBreakerMiddleware, createFallbackMiddleware, createRetryMiddleware } from 'hookline'
import { groupsOf, isTroubled, ownAttempts } from '../attempts.mjs'
import { TICK_MS } from '../clock.mjs'

const PASSING = ['overloaded', 'throttled', 'late', 'reset', 'dead', 'errorFinish']

/** @type {Kind} */
export const retry = {
  draw: (random) => ({ maxRetries: 1 + random.below(3) }),
  // With delays this short, every jitter ends on the same tick.
  make: ({ maxRetries }) => createRetryMiddleware({ maxRetries, baseDelayMs: TICK_MS / 2 }),
  owesAttempt({ maxRetries }, attempts) {
    const { provider, trouble } = attempts.at(-1)
    return PASSING.includes(trouble) && attempts.filter((each) => each.provider === provider).length <= maxRetries
  },
  *excesses({ maxRetries }, history) {
    for (const attempts of groupsOf(
      ownAttempts(history),
      ({ turn, step, provider }) => `${turn} ${step} ${provider}`,
    )) {
      const [{ turn, provider }] = attempts
      if (attempts.length > maxRetries + 1) yield `one call of turn ${turn} tried ${provider} ${attempts.length} times`
    }
  },
}

/** @type {Kind} */
export const fallback = {
  most: 2,
  draw: (random) => ({ provider: random.pick(['second', 'third']) }),
  make: (item, { provider }) => createFallbackMiddleware({ providers: [provider(item.provider)] }),
  owesAttempt: ({ provider }, attempts) =>
    attempts.at(-1).trouble !== 'invalid' && !attempts.some((attempt) => attempt.provider === provider),
}

/** @type {Kind} */
export const circuitBreaker = {
  draw: (random) => ({ failureThreshold: random.pick([1, 2, 4]), resetTimeoutMs: random.pick([1000, 30_000]) }),
  make: ({ kind, ...options }) => createCircuitBreakerMiddleware(options),
  codes: ['CIRCUIT_OPEN'],
  explains({ failureThreshold }, { turn, at }, history) {
    const failures = ownAttempts(history).filter(
      (attempt) =>
        isTroubled(attempt) &&
        !['invalid', 'unauthorized'].includes(attempt.trouble) &&
        attempt.endedAt <= at &&
        history.turnOf(attempt).process === turn.process &&
        ['shared', turn.principal].includes(attempt.key),
    )
    return groupsOf(failures, ({ provider }) => provider).some(({ length }) => length >= failureThreshold)
  },
}
