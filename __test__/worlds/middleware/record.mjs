/** `onSettled`, whose records must add up to the vendor's bill. @import { Kind } from '../types.js' */

import { billOf, groupsOf, mostCharged, ownAttempts, sum } from '../attempts.mjs'

/** @type {Kind} */
export const record = {
  draw: () => ({}),
  make: (_, { journal }) => ({
    name: 'record',
    onSettled({ principal, timeline }) {
      for (const { provider, usage } of timeline)
        if (provider !== 'helper') journal.charges.push({ principal, ...usage })
    },
  }),
  *excesses(_, history) {
    for (const turns of groupsOf(history.turns, ({ principal }) => principal)) {
      const [{ principal }] = turns
      const attempts = ownAttempts(history).filter((attempt) => attempt.principal === principal)
      const charges = history.charges.filter((charge) => charge.principal === principal)
      const unmatched = new Set(attempts)
      for (const { promptTokens, totalTokens, estimated } of charges) {
        if (estimated || totalTokens === 0) continue
        const isBill = (attempt) => attempt.promptTokens === promptTokens && billOf(attempt) === totalTokens
        if (!unmatched.delete([...unmatched].find(isBill)))
          yield `${principal}'s record has ${totalTokens} tokens that no bill has`
      }
      // A call whose stream nobody reads or closes has not ended yet.
      if (turns.some(({ manner }) => manner === 'abandons')) continue
      // A request can be given up between the engine and the vendor.
      const lost = turns.filter(({ manner }) => manner === 'aborts' || manner === 'leaves').length
      if (charges.length < attempts.length || charges.length > attempts.length + lost) {
        yield `${principal}'s record has ${charges.length} attempts, and the vendor ${attempts.length}`
      }
      const charged = sum(charges, ({ totalTokens }) => totalTokens)
      const billed = sum(attempts, billOf)
      const most = sum(attempts, (attempt) => mostCharged(attempt, history))
      // Of a connection that was reset, or a reply that was not read to its end, only the prompt is known.
      const isKnown = (attempt) => attempt.trouble !== 'reset' && !attempt.cut && !history.turnOf(attempt).error
      const least = sum(attempts, (attempt) => (isKnown(attempt) ? billOf(attempt) : attempt.promptTokens))
      if (charged < 0.9 * least || (charged > most && charges.length === attempts.length)) {
        yield `${principal}'s record has ${charged} tokens, and the bill ${billed}`
      }
    }
  },
}
