/** Takes people's answers, before any of the calls that they answer goes on. */

import { isRecord } from '../../data.js'
import { runJob } from '../../driver/job.js'
import { ConfigurationError } from '../../errors.js'
import { callNative } from '../../native.js'
import { aBoolean, aListOf, aName, anObject, aString, checkOptions, required, rule } from '../../options.js'
import type { Decision, ToolSite } from '../../tools/chain.js'
import { ToolError } from '../../tools/tool-error.js'
import type { ToolCall } from '../../types.js'
import { type Case, caseNameIn, findCase, type Gate, gatesOf, notFound } from './cases.js'
import { Passage, type StoredVerdict } from './passage.js'
import { editOf, inputOf, saveOrThrow, validated } from './stored-call.js'

/** `checkDecisions` checks each item, with better messages. */
export const aResume = aListOf(rule('a decision', isRecord))

const RULES = { id: required(aName), approved: required(aBoolean), reason: aString, arguments: anObject }

export function checkDecisions(decisions: readonly Decision[]): void {
  for (const [at, decision] of decisions.entries()) checkOptions(`resume[${at}]`, decision, RULES)
}

/** Nothing is recorded unless every decision names an approval, and every edit is valid. */
export async function decide(
  site: ToolSite,
  cases: Case[],
  decisions: readonly Decision[],
): Promise<Map<Case, Passage>> {
  const passages = new Map(cases.map((found) => [found, passageFor(found)]))
  const byName = new Map(cases.map((found) => [found.name, found]))
  const hearings = new Map<string, { gate: Gate; name: string; verdict: StoredVerdict }>()
  for (const [at, decision] of decisions.entries()) {
    const { id, approved, reason } = decision
    if (hearings.has(id)) throw new ConfigurationError(`resume[${at}] answers the same interrupt as an earlier item`)
    const found = byName.get(caseNameIn(id))
    const approval = found?.approvals.find((each) => each.id === id)
    if (found === undefined || approval === undefined) throw notFound(gatesOf(site.plan, site.context.tools))

    const edit = approved ? editOf(approval, decision.arguments) : undefined
    const tool = site.find(approval.tool)
    if (edit !== undefined && tool !== undefined) await validated(tool, edit)
    const made = found.origin?.toolCall ?? { id: '', name: approval.tool, arguments: inputOf(approval) }
    if (approved && made.name === approval.tool && tool === undefined) {
      throw new ToolError('invalid-tool-name', `Tool "${made.name}" was approved, but is not found here`)
    }

    const verdict = { id, approved, reason: reason?.toWellFormed(), edit: edit && saveOrThrow(approval.tool, edit) }
    const passage = passages.get(found) as Passage
    passage.verdicts.push(verdict)
    // Hooks and layers get to see, and to refuse, an edit of the model's own call.
    const isModelsCall = made.name === approval.tool && approval.place.number === 0
    passage.start = edit !== undefined && isModelsCall ? { ...made, arguments: edit } : made
    hearings.set(id, { gate: approval.gate, name: found.name, verdict })
  }
  // A yes writes nothing yet, so one that contradicts the ledger stops the denials too.
  const inOrder = [...hearings.values()].sort((a, b) => Number(b.verdict.approved) - Number(a.verdict.approved))
  for (const { gate, name, verdict } of inOrder) {
    await runJob(
      callNative(() => gate.ledger.hear(site.principal, name, JSON.stringify(verdict))),
      site.signal,
    )
  }
  return passages
}

function passageFor({ name, origin, approvals }: Case): Passage {
  const passage = new Passage()
  passage.case = name
  passage.resumed = true
  passage.origin = origin
  // A call that has been decided elsewhere goes on to fetch its outcome.
  if (approvals.every(({ state }) => state.is !== 'pending')) passage.start = origin?.toolCall
  return passage
}

/** For a site that makes one call: takes its `resume`, and gives the stored call, to send down the chain. */
export async function resumeCall(site: ToolSite): Promise<Pick<ToolCall, 'name' | 'arguments'>> {
  const { resume: decisions = [] } = site
  checkDecisions(decisions)
  const names = new Set(decisions.map(({ id }) => caseNameIn(id)))
  const [name = ''] = names
  if (names.size > 1) throw new ConfigurationError('`resume` must answer the interrupts of one call only')
  const gates = gatesOf(site.plan, site.context.tools)
  const found = await findCase(gates, name, site)
  if (found === undefined) throw notFound(gates)
  const passage = (await decide(site, [found], decisions)).get(found) as Passage
  return passage.accompany(site).start as ToolCall
}
