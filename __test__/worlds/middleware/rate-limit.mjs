/** @import { Attempt, History, Holdup, Item, Kind } from '../types.js' */

import { createRateLimitMiddleware } from 'hookline'
import {
  billOf,
  callsOf,
  groupsOf,
  lasting,
  mayHold,
  mostBilled,
  mostCharged,
  mostReserved,
  NOTICE_MS,
  othersUnderWay,
  ownAttempts,
  scopeOf,
  sum,
} from '../attempts.mjs'
import { RETRY_AFTER_MS } from '../vendor/vendor.mjs'

export const MINUTE_MS = 60_000
/** SQLite adds the real time of an operation to the virtual time. */
export const DRIFT_MS = 1000

/** No minute ever passes in Redis, so a wait there ends only by running out. @type {Kind['draw']} */
export const drawWait = (random, world) => random.chance(0.6) && (world.store === 'redis' ? { maxMs: 5000 } : true)

/** @param {Item} limiter */
const countsCalls = ({ counts, per }) => (counts ?? (per ? 'calls' : 'attempts')) === 'calls'

/**
 * What a limiter counts, each with the earliest time at which it can have been admitted. With the manual methods,
 * a retry is a new call.
 *
 * @param {Item} limiter @param {Attempt[]} attempts @param {History} history
 */
const unitsOf = (limiter, attempts, history) =>
  (countsCalls(limiter) && history.world.door !== 'manual'
    ? callsOf(attempts)
    : attempts.map((attempt) => [attempt])
  ).map((unit) => ({
    earliestAt: countsCalls(limiter) ? history.turnOf(unit[0]).at : unit[0].at,
    at: unit[0].at,
    endedAt: unit.at(-1).endedAt,
    // A call is admitted once, so nothing was set aside for its retries.
    tokens: billOf(unit.at(-1)),
  }))

/** @param {Holdup} holdup @param {History} history */
const isPaused = ({ turn, at }, history) =>
  history.attempts.some(
    ({ trouble, key, endedAt }) =>
      trouble === 'throttled' &&
      ['shared', turn.principal].includes(key) &&
      endedAt <= at &&
      at <= endedAt + lasting(history.world, RETRY_AFTER_MS + DRIFT_MS),
  )

/** @param {Item} limiter @param {Holdup} holdup @param {History} history */
function mayBeFull(limiter, { turn, at }, history) {
  const { world } = history
  const isInScope = (event) => scopeOf(limiter, event) === scopeOf(limiter, turn)
  const isRecent = (event) =>
    event.at <= at + NOTICE_MS && at <= (event.endedAt ?? at) + lasting(world, MINUTE_MS + DRIFT_MS)
  const recent = ownAttempts(history).filter((attempt) => isInScope(attempt) && isRecent(attempt))
  // A quota, or a limiter that refuses ahead of a slow hook, counts a call of which the vendor may never hear.
  const admitsEarly = countsCalls(limiter) || (!limiter.wait && world.list.some(({ delayMs }) => delayMs > 0))
  const holders = admitsEarly
    ? othersUnderWay(turn, at, history).filter(isInScope)
    : recent.filter((attempt) => mayHold(attempt, at, history))
  const hasFailed = (other) =>
    countsCalls(limiter) && other !== turn && other.error && isInScope(other) && isRecent(other)
  // On a store that takes a round trip, so do those who arrive at the same moment and then queue at another gate.
  const arrives = (other) =>
    !limiter.wait &&
    !['none', 'memory'].includes(world.store) &&
    other !== turn &&
    other.at === at &&
    isInScope(other) &&
    !recent.some((attempt) => attempt.turn === other.id)
  const unheard = history.turns.filter((other) =>
    admitsEarly ? holders.includes(other) || hasFailed(other) : arrives(other),
  )
  const tokens = sum(recent, (attempt) => mostCharged(attempt, history)) + (holders.length + 1) * mostReserved(world)
  return (
    holders.length >= limiter.maxConcurrent ||
    unitsOf(limiter, recent, history).length + unheard.length >= limiter.maxRequestsPerMinute ||
    tokens > limiter.maxTokensPerMinute
  )
}

/** @type {Kind} */
export const rateLimit = {
  most: 2,
  draw(random, world, index) {
    const limits = [
      { maxConcurrent: 1 + random.below(3) },
      { maxRequestsPerMinute: random.pick([2, 5, 20]) },
      { maxTokensPerMinute: (world.maxTokens ?? 400) + random.pick([1500, 4000, 12_000]) },
    ]
    return {
      name: index > 0 ? 'second' : undefined,
      ...random.pick(limits),
      ...random.pick(limits),
      per: random.pick([undefined, 'principal']),
      counts: random.pick([undefined, undefined, 'attempts', 'calls']),
      wait: drawWait(random, world),
      isPlan: random.chance(0.3),
    }
  },
  make({ kind, isPlan, ...options }, { store }) {
    const limits = Object.entries(options).filter(([, value]) => isPlan && typeof value === 'number')
    const functions = Object.fromEntries(limits.map(([option, value]) => [option, async () => value]))
    return createRateLimitMiddleware({ ...options, ...functions, store })
  },
  codes: ['RATE_LIMITED', 'REQUEST_TOO_LARGE'],
  explains: (limiter, holdup, history) => isPaused(holdup, history) || mayBeFull(limiter, holdup, history),
  *excesses(limiter, history) {
    for (const attempts of groupsOf(ownAttempts(history), (attempt) => scopeOf(limiter, attempt))) {
      const units = unitsOf(limiter, attempts, history)
      for (const { at } of units) {
        const open = units.filter((unit) => unit.at <= at && at < unit.endedAt).length
        const minute = units.filter((unit) => unit.at <= at && at < unit.earliestAt + MINUTE_MS - DRIFT_MS)
        const tokens = sum(minute, (unit) => unit.tokens)
        if (open > limiter.maxConcurrent) yield `${open} at once at ${at}, over ${limiter.maxConcurrent}`
        if (minute.length > limiter.maxRequestsPerMinute) {
          yield `${minute.length} requests in the minute to ${at}, over ${limiter.maxRequestsPerMinute}`
        }
        if (tokens > mostBilled(limiter.maxTokensPerMinute, history.world)) {
          yield `${tokens} tokens in the minute to ${at}, over ${limiter.maxTokensPerMinute}`
        }
      }
    }
  },
}
