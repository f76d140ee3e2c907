/** What approval knows of one tool call on one trip through its chain. See src/toolkit/approval/policy.rs. */

import { copy, load } from '../../data.js'
import type { ApprovedRun, Arrival, Verdict } from '../../protocol.js'
import { NEEDS_NO_APPROVAL } from '../../tools/tool.js'
import type { ToolCall } from '../../types.js'
import type { ToolChain } from '../chain.js'
import { sortedText } from '../checked.js'
import type { GuardedRun } from '../guarded-run.js'
import type { Interrupt } from '../site.js'
import { type Approver, approversOf } from './approvers.js'
import { Line, type PlaceInLine } from './line.js'
import { UNATTENDED } from './unattended.js'

/** A call as the model made it. It is stored with its pause. */
export interface PausedCall {
  toolCall: ToolCall
  /** The model calls that its run had made by then. */
  steps?: number
  /** The id of the reply that made it. */
  replyId?: string
  /** Set if a framework's caller gave its run `metadata`, which is not stored. */
  hadMetadata?: true | undefined
  /** If the turn's later calls may have to wait for this one: a random name of the turn, and their digests. */
  turn?: string | undefined
  later?: string[] | undefined
}

export interface Waiting {
  pause: string
  interrupt: Interrupt
  expiresAt: number
  /** It has its answer, and waits only for an earlier call of its turn. */
  isAnswered?: boolean
}

const depthOf = ({ site }: ToolChain): number => (site.outer === undefined ? 0 : depthOf(site.outer) + 1)

export class Review {
  pause: string | undefined
  resumed = false
  /** The `toolApproval` that has said ahead that the call needs approval, which the caller has been told. */
  announced: Approver | undefined
  probes = false
  /** The call has waited behind a paused one. */
  held = false
  verdicts: Verdict[] = []
  call: PausedCall | undefined
  /** For a resumed call: what to send down the chain, unless it is still undecided. */
  start: ToolCall | undefined
  /** For a resumed call: the question that it was paused with. */
  asked: Pick<Waiting, 'pause' | 'interrupt'> | undefined
  /** Set when it pauses on this trip. */
  waiting: Waiting | undefined
  /** Approval could not do its work. That is no result for the model, so the caller fails with it. */
  failure: { error: unknown } | undefined
  /** What the model should know besides the result. */
  note: string | undefined
  /** The place that the call has taken ahead of its first run. */
  place: PlaceInLine | undefined
  /** With whether the yes was the staff's. */
  readonly approvedRuns = new Map<GuardedRun, boolean>()
  /** The input of each run that has arrived, in order. */
  private readonly inputs = new Map<GuardedRun, unknown>()

  static of({ whole }: ToolChain): Review {
    whole.review ??= new Review()
    return whole.review
  }

  static with(fields: Partial<Review>): Review {
    return Object.assign(new Review(), fields)
  }

  arrive(approver: Approver, run: GuardedRun): Arrival {
    const { chain, tool, args } = run
    if (!this.inputs.has(run)) this.inputs.set(run, copy(chain.inputFor(tool, args)))
    const { pause, resumed, verdicts } = this
    const { metadata, run: owner = metadata } = chain.whole.site
    const unlisted = this.probes || UNATTENDED.has(metadata) || UNATTENDED.has(owner)
    const isLast = approversOf(run.plan, [tool]).at(-1) === approver
    // The question goes to the kind of approver who has it, and at the latest to the last one before the tool.
    const announced = this.announced !== undefined && (this.announced.isStaff === approver.isStaff || isLast)
    const held = this.held && isLast
    const approvedRuns = [...this.approvedRuns].flatMap(([approved, byStaff]) => onTheWay(approved, run, byStaff))
    return { pause, resumed, announced, unlisted, held, exempt: NEEDS_NO_APPROVAL in tool, verdicts, approvedRuns }
  }

  /** How deep in bridges `run` is, and the inputs of its tool's runs there, up to its own. */
  history(run: GuardedRun): { depth: number; inputs: string[] } {
    const depth = depthOf(run.chain)
    const runs = [...this.inputs.keys()].filter(
      (each) => each.tool.name === run.tool.name && depthOf(each.chain) === depth,
    )
    const inputs = runs.slice(0, runs.indexOf(run) + 1).map((each) => sortedText(this.inputs.get(each)) ?? '')
    return { depth, inputs }
  }

  noteEdit(edit: string | undefined): void {
    if (edit === undefined) return
    this.note =
      `A person edited this call before approving it, and it ran with these arguments: ${JSON.stringify(load(edit))}. ` +
      'Do not repeat the original call.'
  }
}

/** Waits until the runs of the same turn that came earlier have started their tools. */
export async function waitInLine(run: GuardedRun): Promise<void> {
  if (run.release !== undefined || run.stopped) return
  const review = Review.of(run.chain)
  const { ahead, leave } = review.place ?? Line.of(run.chain.whole.site).join()
  review.place = undefined
  run.release = leave
  await ahead
}

/** Describes `approved` if it is `run`, or is still under way and has led to it. */
function onTheWay(approved: GuardedRun, run: GuardedRun, byStaff: boolean): ApprovedRun[] {
  const tool = approved.tool.name.toWellFormed()
  if (approved === run) return [{ tool, behindLayers: false, byStaff }]
  let { outer } = run.chain.site
  while (outer !== undefined && outer !== approved.chain) outer = outer.site.outer
  return outer === undefined || approved.stopped
    ? []
    : [{ tool, behindLayers: outer.site.plan.layers.length > 0, byStaff }]
}
