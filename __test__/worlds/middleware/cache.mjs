import { createCacheMiddleware } from 'hookline'
import { isTroubled, ownAttempts } from '../attempts.mjs'

/** How long the users' hooks may keep a shared call going after its attempt has ended. */
const HOOKS_MS = 150

/**
 * The attempts of others that a turn may have shared. It may not join one that hangs after its own caller has gone.
 *
 * @param {import('../types.js').Turn} turn @param {import('../types.js').History} history
 */
export const sharedWith = (turn, history) =>
  ownAttempts(history).filter((attempt) => {
    const owner = history.turnOf(attempt)
    const isAlike = owner.principal === turn.principal && owner.topic === turn.topic && owner.process === turn.process
    const isForsaken = attempt.trouble === 'late' && attempt.at < turn.at && owner.endedAt < turn.at
    return owner !== turn && isAlike && attempt.endedAt + HOOKS_MS >= turn.at && !isForsaken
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
