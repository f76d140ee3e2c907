/** Puts people's answers into the engine's terms, with what the tools' schemas and preconditions say of them. */

import { isRecord, load } from '../../data.js'
import { ConfigurationError } from '../../errors.js'
import { native } from '../../native.js'
import { aBoolean, aListOf, aName, anObject, aString, checkOptions, checkValue, required, rule } from '../../options.js'
import type { Resumption, StoredRun, Verdict } from '../../protocol.js'
import { ToolError } from '../../tools/tool-error.js'
import type { ToolCall } from '../../types.js'
import { ToolChain } from '../chain.js'
import type { Decision, Resume, ToolSite } from '../site.js'
import { approversOf, type FoundPause, Ledgers } from './approvers.js'
import { Review } from './review.js'
import { argumentsOf, editOf, inputOf, interruptOf, preconditionOf, saveOrThrow, validated } from './stored-call.js'

/** `checkDecisions` checks each item, with better messages. */
export const aResume = aListOf(rule('a decision', isRecord))

const RULES = { id: required(aName), approved: required(aBoolean), by: aName, reason: aString, arguments: anObject }

const isAnswer = (item: Resume): item is Decision => !isRecord(item) || item.approver !== 'staff' || 'approved' in item

export function checkDecisions(decisions: readonly Resume[]): void {
  const ids = new Set<string>()
  for (const [at, decision] of decisions.entries()) {
    if (isAnswer(decision)) checkOptions(`resume[${at}]`, decision, RULES)
    else checkValue(`resume[${at}]`, 'id', decision.id, RULES.id)
    if (ids.has(decision.id))
      throw new ConfigurationError(`resume[${at}] answers the same interrupt as an earlier item`)
    ids.add(decision.id)
  }
}

/** Gives a review for each of `pauses`. Nothing is recorded unless every decision names an approval and is valid. */
export async function decide(
  site: ToolSite,
  ledgers: Ledgers,
  pauses: readonly FoundPause[],
  decisions: readonly Resume[],
): Promise<Review[]> {
  const runs = new Map(pauses.flatMap((found) => found.runs.map((run) => [run.id, [found, run] as const])))
  // A yes that an earlier resume had to keep counts as given again.
  const all = new Map<string, Decision>()
  for (const [id, [, { status }]] of runs) if (status === 'approved') all.set(id, { id, approved: true })
  for (const decision of decisions) {
    const run = runs.get(decision.id)?.[1]
    if (run === undefined) throw ledgers.notFound()
    if (!run.staff && isAnswer(decision)) all.set(decision.id, decision)
  }
  const verdicts: Verdict[] = []
  for (const decision of all.values()) {
    verdicts.push(await verdictOf(site, ...(runs.get(decision.id) as [FoundPause, StoredRun]), decision))
  }
  const resumptions = await ledgers.decide(pauses, verdicts)
  return pauses.map((found, at) => reviewOf(found, resumptions[at] as Resumption))
}

async function verdictOf(site: ToolSite, found: FoundPause, run: StoredRun, decision: Decision): Promise<Verdict> {
  const verdict: Verdict = {
    id: run.id,
    approved: decision.approved,
    by: (decision.by ?? site.principal)?.toWellFormed(),
    reason: decision.reason?.toWellFormed(),
    rechecked: false,
  }
  if (!decision.approved) return verdict
  const chain = new ToolChain(site, found.paused?.toolCall.id ?? '')
  const tool = chain.aim(run.tool)
  if (tool === undefined && (found.called ?? run.tool) === run.tool) {
    throw new ToolError('invalid-tool-name', `Tool "${run.tool}" was approved, but is not found here`)
  }
  const edit = editOf(run, decision.arguments)
  if (edit !== undefined && tool !== undefined) await validated(tool, edit)
  verdict.edit = edit ? saveOrThrow(run.tool, edit) : run.status === 'approved' ? run.edit : undefined
  if (!run.hasPrecondition || run.status === 'settled' || tool?.precondition === undefined) return verdict
  // Asked ahead of all the turn's calls, or the first of two writes to a file would fail the second.
  const args = await argumentsOf(tool, { ...run, edit: undefined })
  return { ...verdict, rechecked: true, precondition: await preconditionOf(tool, args, chain.info) }
}

function reviewOf({ id: pause, paused }: FoundPause, { restart, edit, verdicts, waiting }: Resumption): Review {
  const run = waiting as StoredRun
  const made = paused?.toolCall ?? { id: '', name: run.tool, arguments: inputOf(run) }
  const starts = { wait: undefined, asMade: made, asEdited: edit && { ...made, arguments: load(edit) } }
  const review = Review.with({ pause, resumed: true, verdicts, call: paused, start: starts[restart] as ToolCall })
  review.asked = { pause, interrupt: interruptOf(made.id, run) }
  return review
}

/** For a site that makes one call: takes its `resume`, and gives the review, whose `start` is to go down the chain. */
export async function resumeCall(site: ToolSite, decisions: readonly Resume[]): Promise<Review> {
  checkDecisions(decisions)
  const pauses = new Set(decisions.map(({ id }) => native.pauseOf(id)))
  const [pause = ''] = pauses
  if (pauses.size > 1) throw new ConfigurationError('`resume` must answer the interrupts of one call only')
  const ledgers = new Ledgers(approversOf(site.plan, site.context.tools), site)
  const found = await ledgers.find(pause)
  if (found === undefined) throw ledgers.notFound()
  return (await decide(site, ledgers, [found], decisions))[0] as Review
}
