/** @import { Kind } from '../types.js' */

import { createBudgetMiddleware } from 'hookline'
import {
  billOf,
  groupsOf,
  lasting,
  mostBilled,
  mostCharged,
  mostReserved,
  othersUnderWay,
  scopeOf,
  sum,
} from '../attempts.mjs'

/** A token costs 1, so that a limit on cost is judged as one on tokens is. */
const prices = { inputPerMillion: 1_000_000, outputPerMillion: 1_000_000 }

/** @type {Kind} */
export const budget = {
  most: 2,
  draw: (random, world, index) => ({
    name: index > 0 ? 'second' : undefined,
    limit: (world.maxTokens ?? 400) + random.pick([1000, 2500, 6000, 20_000]),
    unit: random.pick(['tokens', 'cost']),
    periodMs: random.pick([undefined, undefined, 30_000]),
    per: random.pick([undefined, 'principal']),
    isPlan: random.chance(0.3),
  }),
  make: ({ kind, limit, unit, isPlan, ...options }, { store }) =>
    createBudgetMiddleware({
      ...(unit === 'cost'
        ? { maxCost: isPlan ? async () => limit : limit, prices }
        : { maxTokens: isPlan ? () => limit : limit }),
      onThreshold: isPlan ? () => {} : undefined,
      ...options,
      store,
    }),
  codes: ['BUDGET_EXCEEDED'],
  explains(item, { turn, at, refused }, history) {
    const { world } = history
    const isInScope = (event) => scopeOf(item, event) === scopeOf(item, turn)
    const periodMs = lasting(world, item.periodMs ?? Number.POSITIVE_INFINITY)
    const charged = history.attempts.filter((each) => isInScope(each) && each.at <= at && at <= each.endedAt + periodMs)
    // Others' reservations may delay a call, but not refuse it. A turn has up to two sub-agents at work.
    const reservations = 1 + (refused ? 0 : 2 * othersUnderWay(turn, at, history).filter(isInScope).length)
    return sum(charged, (attempt) => mostCharged(attempt, history)) + reservations * mostReserved(world) > item.limit
  },
  *excesses(item, history) {
    for (const attempts of groupsOf(history.attempts, (attempt) => scopeOf(item, attempt))) {
      for (const { at: from } of attempts) {
        // The first period starts with the first call. A later span of that length can touch two periods.
        const span = attempts.filter(({ at }) => from <= at && !(at >= from + item.periodMs))
        const isFirst = span.every(({ at }) => !(at >= item.periodMs))
        const billed = sum(span, billOf)
        if (billed > mostBilled(item.limit, history.world) * (isFirst ? 1 : 2)) {
          yield `${billed} billed from ${from}, over a budget of ${item.limit}`
        }
      }
    }
  },
}
