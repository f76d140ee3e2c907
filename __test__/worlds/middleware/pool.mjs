/** @import { Kind } from '../types.js' */

import { createPoolMiddleware } from 'hookline'
import { isTroubled, ownAttempts } from '../attempts.mjs'

/** A minute, less what SQLite adds of real time. */
const WINDOW_MS = 59_000

/** @type {Kind} */
export const pool = {
  draw: (random) => ({
    weight: random.pick([undefined, 0, 5]),
    maxRequestsPerMinute: random.pick([undefined, 2, 20]),
    wait: random.pick([undefined, true, false]),
  }),
  make: ({ kind, wait, ...member }, { provider, store }) =>
    createPoolMiddleware({ providers: [{ provider: provider('member'), model: 'main', ...member }], wait, store }),
  codes: ['RATE_LIMITED'],
  // The main provider has no limit, so nobody is held up while it is well.
  explains: (_, { turn, at }, history) =>
    ownAttempts(history).some(
      (attempt) =>
        attempt.provider === 'main' &&
        isTroubled(attempt) &&
        attempt.trouble !== 'invalid' &&
        attempt.endedAt <= at &&
        // Pools in one thread that have one store share what they learn, and only a forked process is another thread.
        (history.turnOf(attempt).process === turn.process ||
          (history.world.store !== 'none' && !history.world.forks)) &&
        ['shared', turn.principal].includes(attempt.key),
    ),
  owesAttempt: (_, attempts) =>
    attempts.at(-1).trouble !== 'invalid' && !attempts.some(({ provider }) => provider === 'main'),
  *excesses({ maxRequestsPerMinute }, history) {
    const sent = history.attempts.filter(({ provider }) => provider === 'member')
    for (const { at } of sent) {
      const { length } = sent.filter((other) => other.at <= at && at < other.at + WINDOW_MS)
      if (length > maxRequestsPerMinute) yield `${length} requests to a member in the minute to ${at}`
    }
  },
}
