/** Judges a world by its journal. @import { History, Journal, World } from '../types.js' */

import { DOORS } from '../doors/index.mjs'
import { KINDS } from '../middleware/index.mjs'
import { approval } from './approval.mjs'
import { guardrails } from './guardrails.mjs'
import { isolation } from './isolation.mjs'
import { redaction } from './redaction.mjs'
import { service } from './service.mjs'

/** Spend and rates stayed within their limits. @param {History} history */
function* limits(history) {
  for (const item of history.world.list) yield* KINDS[item.kind].excesses?.(item, history) ?? []
}

/** Nothing is held at the end. The last wave of callers shows that of permits and reservations. @param {History} history */
function* release({ world, turns, leftovers }) {
  yield* leftovers
  for (const { id, endedAt, listeners, manner } of turns) {
    if (endedAt === undefined) yield `turn ${id} never ended`
    if (listeners > 0 && manner !== 'abandons' && !DOORS[world.door].isForeign)
      yield `turn ${id} left a listener on its signal`
  }
}

const INVARIANTS = { approval, redaction, guardrails, isolation, limits, service, release }

/** Gives the first breach of each invariant. @param {World} world @param {Journal} journal */
export function judge(world, journal) {
  const turns = new Map(journal.turns.map((turn) => [turn.id, turn]))
  journal.attempts.sort((a, b) => a.at - b.at)
  const history = { ...journal, world, turnOf: ({ turn }) => turns.get(turn) }
  return Object.entries(INVARIANTS).flatMap(([invariant, breaches]) => {
    const [detail] = breaches(history)
    return detail === undefined ? [] : [{ invariant, detail }]
  })
}
