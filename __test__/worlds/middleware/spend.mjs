/** The spend record, whose report must agree with the vendor's bill. @import { Kind } from '../types.js' */

import { randomUUID } from 'node:crypto'
import { createSpendMiddleware } from 'hookline'
import { billOf, groupsOf, sum } from '../attempts.mjs'

/** @type {Kind} */
export const spend = {
  draw: (random) => ({ isTagged: random.chance(0.5) }),
  make({ isTagged }, { store, journal, atEnd }) {
    const middleware = createSpendMiddleware({
      store,
      // Each process reports its own calls.
      name: randomUUID(),
      prices: { inputPerMillion: 1e6, outputPerMillion: 1e6, cacheReadPerMillion: 1e6 },
      tags: isTagged ? ({ messages }) => ({ length: messages.length }) : undefined,
    })
    atEnd(async () => journal.spending.push(...(await middleware.report({ from: '2030-01-01', by: 'principal' }))))
    return middleware
  },
  *excesses(_, history) {
    for (const turns of groupsOf(history.turns, ({ principal }) => principal)) {
      const [{ principal }] = turns
      const attempts = history.attempts.filter((attempt) => attempt.principal === principal)
      const rows = history.spending.filter((row) => row.principal === (principal ?? null))
      const total = (field) => sum(rows, (row) => row[field])
      const [billed, reported] = [sum(attempts, billOf), total('totalTokens') - total('estimatedTokens')]
      // A call whose stream nobody reads or closes has not ended yet.
      const isComplete = total('estimatedAttempts') === 0 && turns.every(({ manner }) => manner !== 'abandons')
      if (isComplete ? reported !== billed : reported > billed)
        yield `${principal}'s spend has ${reported} reported tokens, and the bill ${billed}`
      if (total('cost') !== total('totalTokens')) yield `${principal}'s spend costs ${total('cost')} at 1 a token`
    }
  },
}
