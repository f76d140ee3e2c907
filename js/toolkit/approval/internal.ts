/** Approval inside another framework's loop, which keeps the tool call and the verdict but not our interrupt. */

import { copy, isRecord } from '../../data.js'
import { ToolCallTask } from '../../driver/tool-call.js'
import { native } from '../../native.js'
import type { Plan } from '../../pipeline/plan.js'
import { argumentsProblem } from '../../pipeline/shapes.js'
import type { Decision, Interrupt, ToolSite } from '../../tools/chain.js'
import { check } from '../../tools/checked.js'
import type { ToolCall, ToolResult } from '../../types.js'
import { findCase, type Gate, gatesOf, notFound } from './cases.js'
import { checkDecisions, decide } from './decisions.js'
import { Passage } from './passage.js'
import { interruptOf, saveOrThrow } from './stored-call.js'

/** Without an `id`, it answers the call's first interrupt. */
export type Verdict = Omit<Decision, 'id'> & { id?: string }

/** Models reuse call ids, so these tell a new call from a replay of an old one. */
export interface Occasion {
  /** The same at the pause and at the resume, and different on a later turn. */
  turn?: string
  /** The model has just made the call, so whatever is stored about it is about another. */
  fresh?: boolean
}

export interface ToolCallEnd {
  /** Set if the call is paused. */
  interrupt?: Interrupt
  toolResult?: ToolResult
  cause?: unknown
  /** For the model, with the result. */
  note?: string
}

export const asksApproval = (plan: Plan): boolean => plan.order.guardsTools && gatesOf(plan, []).length > 0

function gatesFor(site: ToolSite, { name }: Pick<ToolCall, 'name'>): Gate[] {
  const tool = site.find(name)
  return gatesOf(site.plan, tool ? [tool] : [])
}

function caseNameOf({ id, name, arguments: args }: ToolCall, turn: string | undefined): string {
  const sorted = (_: string, value: unknown): unknown =>
    isRecord(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value
  const json: unknown = JSON.parse(saveOrThrow(name, [turn, id, name, args]).replace(/^\0/, ''))
  return native.caseName(JSON.stringify(json, sorted))
}

async function run(site: ToolSite, toolCall: ToolCall, passage?: Passage): Promise<ToolCallEnd> {
  const task = new ToolCallTask(site, toolCall)
  passage?.accompany(task)
  const { paused, toolResult, cause } = await task.run(site.signal)
  if (paused !== undefined) return { interrupt: paused.interrupt }
  if (passage?.failure !== undefined && toolResult?.error !== undefined) throw passage.failure.error
  return { toolResult, cause, note: passage?.note }
}

function firstPassage(toolCall: ToolCall, name: string): Passage {
  return Object.assign(new Passage(), { case: name, origin: { toolCall: copy(toolCall) } })
}

/**
 * Runs a whole tool call. With a `verdict`, the stored call runs, once. Without one, a call that is waiting pauses
 * again, and one that has been decided gives its recorded outcome.
 */
export async function runToolCall(
  site: ToolSite,
  toolCall: ToolCall,
  { turn, fresh, verdict }: Occasion & { verdict?: Verdict } = {},
): Promise<ToolCallEnd> {
  const gates = gatesFor(site, toolCall)
  if (gates.length === 0) return run(site, toolCall)
  const name = caseNameOf(toolCall, turn)
  const found = fresh && verdict === undefined ? undefined : await findCase(gates, name, site)
  if (found === undefined && verdict !== undefined) {
    // A framework also asks for reasons of its own, and a yes to that changes nothing for a call that is free here.
    const isMoot = verdict.approved === true && verdict.arguments === undefined && (await isFree(site, toolCall, gates))
    if (!isMoot) throw notFound(gates)
  }
  if (found === undefined) return run(site, toolCall, firstPassage(toolCall, name))

  const decisions = verdict ? [{ ...verdict, id: verdict.id ?? (found.approvals[0]?.id as string) }] : []
  checkDecisions(decisions)
  const passage = (await decide(site, [found], decisions)).get(found) as Passage
  const pending = found.approvals.findLast(({ state }) => state.is === 'pending')
  if (passage.start === undefined && pending !== undefined) return { interrupt: interruptOf(toolCall.id, pending) }
  return run(site, copy(passage.start ?? toolCall), passage)
}

/** Asks ahead of `runToolCall`, and never runs the tool. If it says yes, the approval is in the store. */
export async function needsApproval(
  site: ToolSite,
  toolCall: ToolCall,
  { turn, fresh }: Occasion = {},
): Promise<boolean> {
  const gates = gatesFor(site, toolCall)
  if (gates.length === 0) return false
  const name = caseNameOf(toolCall, turn)
  if (!fresh && (await findCase(gates, name, site))) return true
  if (await isFree(site, toolCall, gates)) return false
  const passage = Object.assign(firstPassage(toolCall, name), { announced: true })
  return (await run(gatedOnly(site), copy(toolCall), passage)).interrupt !== undefined
}

/** Judges the model's own call, so that a call that needs no approval passes its hooks once only. */
async function isFree(site: ToolSite, toolCall: ToolCall, gates: Gate[]): Promise<boolean> {
  const tool = site.find(toolCall.name)
  if (argumentsProblem(toolCall) !== undefined) return true
  const checked = tool && (await check(tool, toolCall.arguments ?? {}))
  if (typeof checked === 'string') return true
  const call = { id: toolCall.id, name: toolCall.name, arguments: checked?.output ?? toolCall.arguments }
  for (const gate of gates) if (!(await gate.isApproved(call, site.context))) return false
  return true
}

/** The site without the tools that no gate stands before, to which a hook might send the call. */
function gatedOnly(site: ToolSite): ToolSite {
  if (asksApproval(site.plan)) return site
  const { plan, signal, principal, metadata, context, role } = site
  const find = (name: string) => (gatesFor(site, { name }).length > 0 ? site.find(name) : undefined)
  return { plan, signal, principal, metadata, context, role, find }
}
