import { createCacheMiddleware } from 'hookline'
import { isTroubled, keepsUp, ownAttempts } from '../attempts.mjs'
import { RETRY_AFTER_MS } from '../vendor/vendor.mjs'

/** How long hooks and backoff may keep a shared call going after an attempt has ended. */
const HOOKS_MS = 250
/** How long the end of a stream goes unseen if its reader has stopped. */
const READ_AHEAD_MS = 1000
/** A caller who gives up sooner than this says nothing about the request. */
const SIGN_OF_HANGING_MS = 200

/**
 * The attempts of others that a turn may have shared. It may not join one that hangs after its own caller has gone,
 * unless a limit has no room for a request of its own.
 *
 * @param {import('../types.js').Turn} turn @param {import('../types.js').History} history
 */
export const sharedWith = (turn, history, hasNoRoom = false) =>
  ownAttempts(history).filter((attempt) => {
    const owner = history.turnOf(attempt)
    const isAlike = owner.principal === turn.principal && owner.topic === turn.topic && owner.process === turn.process
    const isForsaken =
      attempt.trouble === 'late' && attempt.at + SIGN_OF_HANGING_MS <= owner.endedAt && owner.endedAt < turn.at
    const unseenMs = attempt.stream && !keepsUp(owner) ? READ_AHEAD_MS : 0
    const goesOnMs = HOOKS_MS + unseenMs + (attempt.trouble === 'throttled' ? RETRY_AFTER_MS : 0)
    return owner !== turn && isAlike && attempt.endedAt + goesOnMs >= turn.at && (hasNoRoom || !isForsaken)
  })

/** @type {import('../types.js').Kind} */
export const cache = {
  draw: (random) => ({ ttlMs: random.pick([undefined, 3000]), maxSize: random.pick([undefined, 2]) }),
  make: ({ kind, ...options }, { store }) => createCacheMiddleware({ ...options, store }),
  explains: (_, { turn, at, refused }, history) =>
    !refused &&
    sharedWith(turn, history).some(
      (attempt) => attempt.at <= at && (isTroubled(attempt) || attempt.endedAt >= at - 1000),
    ),
}
