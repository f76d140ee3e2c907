/** Ways to read the vendor's record. @import { Attempt, History, Item, Turn, World } from './types.js' */

import { STATUSES } from './vendor/vendor.mjs'

/** @param {World} world @param {string} kind */
export const itemsOf = (world, kind) => world.list.filter((item) => item.kind === kind)

/** @template T @param {T[]} items @param {(item: T) => unknown} keyOf @returns {T[][]} */
export function groupsOf(items, keyOf) {
  const groups = new Map()
  for (const item of items) groups.set(keyOf(item), [...(groups.get(keyOf(item)) ?? []), item])
  return [...groups.values()]
}

/** @template T @param {T[]} items @param {(item: T) => number} amountOf */
export const sum = (items, amountOf) => items.reduce((total, item) => total + amountOf(item), 0)

/** Without those of sub-agents. @param {History} history */
export const ownAttempts = ({ attempts }) => attempts.filter(({ provider }) => provider !== 'helper')

/** The attempts of each model call. @param {Attempt[]} attempts */
export const callsOf = (attempts) => groupsOf(attempts, ({ turn, step }) => `${turn} ${step}`)

/** What a limit counts something under. @param {Item} limit @param {{ principal: string }} event */
export const scopeOf = ({ per }, { principal }) => (per ? principal : '')

/** Whether the vendor was to blame for a failure or a timeout. @param {Attempt} attempt */
export const isTroubled = ({ trouble }) => trouble !== null && trouble !== 'noUsage' && trouble !== 'zeroUsage'

/** How long something lasts in the store. Redis keeps real time, of which a world takes next to none. */
export const lasting = (/** @type {World} */ world, /** @type {number} */ ms) =>
  world.store === 'redis' ? Number.POSITIVE_INFINITY : ms

/** @param {Attempt} attempt */
export const billOf = ({ promptTokens, completionTokens }) => promptTokens + completionTokens

/** More than any fair estimate of a prompt's messages, tools and framing, apart from its filler. */
const OVERHEAD_TOKENS = 900
/** More than is fair to set aside for a reply of unknown length. */
const UNKNOWN_REPLY_TOKENS = 4096

/** The most that may be set aside for any request of a world. @param {World} world */
export const mostReserved = ({ topics, maxTokens = UNKNOWN_REPLY_TOKENS }) =>
  OVERHEAD_TOKENS + Math.max(...topics.map(({ promptWords, replyWords }) => promptWords + 2 * replyWords)) + maxTokens

/** The most that may be charged for an attempt that has ended, by what a client can know of it. */
export function mostCharged(/** @type {Attempt} */ attempt, /** @type {History} */ { world, turnOf }) {
  // The end of a reply may have been sent and never read.
  const { error, endedAt } = turnOf(attempt)
  const cut =
    attempt.cut || (error !== undefined && (attempt.stream || (error.code === 'GAVE_UP' && endedAt <= attempt.endedAt)))
  if ((attempt.trouble in STATUSES || attempt.trouble === 'dead') && !cut) return 0
  if (!cut && (attempt.trouble === null || attempt.trouble === 'late')) return billOf(attempt)
  const isTextKnown = attempt.stream || (!cut && attempt.trouble !== 'reset')
  return isTextKnown ? OVERHEAD_TOKENS + 1.5 * billOf(attempt) : mostReserved(world)
}

/** The most that may be billed under a limit on tokens: estimates are a little off, and more so without `maxTokens`. */
export const mostBilled = (/** @type {number} */ limit, /** @type {World} */ { maxTokens }) =>
  limit * (maxTokens === undefined ? 2 : 1.1)

/** Whether a caller reads a stream as it comes. @param {Turn} turn */
export const keepsUp = ({ manner }) => !['stalls', 'leaves', 'abandons'].includes(manner)

/** How long after the vendor has finished a reader who does not keep up may still hold what the call held. */
const READER_MS = 10_000
/** How long a hook may take after admission, or another process to notice that something is free. */
export const NOTICE_MS = 250

/** Whether an attempt may still hold a permit or a reservation. @param {Attempt} attempt @param {number} at @param {History} history */
export function mayHold(attempt, at, history) {
  return (
    attempt.at <= at + NOTICE_MS && at <= attempt.endedAt + (keepsUp(history.turnOf(attempt)) ? NOTICE_MS : READER_MS)
  )
}

/** The other turns that may have a call under way. @param {Turn} turn @param {number} at @param {History} history */
export const othersUnderWay = (turn, at, history) =>
  history.turns.filter((other) => {
    if (other === turn || other.at > at) return false
    // A framework may go on with a run whose reader has gone.
    const goesOn = (attempt) => attempt.turn === other.id && mayHold(attempt, Math.max(at, attempt.at), history)
    return at <= (other.endedAt ?? at) + NOTICE_MS || history.attempts.some(goesOn)
  })
