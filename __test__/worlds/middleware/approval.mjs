/** @import { Item, Kind, Turn, World } from '../types.js' */

import { isDeepStrictEqual } from 'node:util'
import { toolApproval as make } from 'hookline'
import { currentTurn } from '../caller.mjs'

/** These doors call a bridge one call at a time, and tell it of no conversation. */
const BY_HAND = ['wrap', 'manual']

/** @param {{ name: string, arguments: object }} a @param {{ name: string, arguments: object }} b */
export const isSameCall = (a, b) => a.name === b.name && isDeepStrictEqual(a.arguments, { ...b.arguments })

/** @type {Kind} */
export const toolApproval = {
  forTools: true,
  draw(random, { door }) {
    const afterUntrusted = random.chance(0.3) && !BY_HAND.includes(door)
    const approved = ['lookup', 'delegate_to_helper', ...(afterUntrusted ? ['refund'] : [])]
    // The AI SDK cannot tell apart identical calls of one principal that pause at one moment, as the manual says.
    const byStaff = random.chance(0.3) && door !== 'ai-sdk'
    return { approved, afterUntrusted, approver: byStaff ? 'staff' : 'caller' }
  },
  make({ approved, afterUntrusted, approver }, { store }) {
    const marks = { afterUntrusted, untrusted: ['lookup'], readOnly: ['lookup', 'delegate_to_helper'] }
    return make({ approved, ...marks, approver, store, details: () => currentTurn().caller })
  },
}

/** Whether a run of a tool had to be approved. @param {Item} item @param {World} world */
export function guards({ approved, afterUntrusted }, world, run, /** @type {Turn} */ { topic }) {
  if (!approved.includes(run.name)) return true
  const earlier = world.topics[topic].steps.slice(0, Number(/\d+/.exec(run.arguments.order)[0])).flat()
  return afterUntrusted && run.name === 'refund' && earlier.includes('lookup')
}

/**
 * Staff give a sound turn's answer ahead of it, and the caller then says yes whatever they have decided.
 *
 * @param {import('hookline').ToolApproval} approval @param {Turn} turn
 */
export async function decideAsStaff(approval, { caller, principal, resumes: { shown, approved, misuse } }) {
  for (const { id, details, toolCall } of misuse ? [] : await approval.list({ principal })) {
    if (details !== caller || !shown.some((call) => isSameCall(toolCall, call))) continue
    await approval.decide(id, { approved, by: 'staff' }).catch((error) => {
      if (error.code !== 'APPROVAL_ALREADY_DECIDED') throw error
    })
  }
}
