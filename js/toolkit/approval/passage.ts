/** One pass of a tool call through its chain, as the approval gates on the way see it. */

import { identityOf, outermost } from '../../agent/artifacts.js'
import { copy, equalsCopy, load } from '../../data.js'
import type { GuardedRun } from '../../driver/guarded-run.js'
import type { Interrupt, ToolChain, ToolSite } from '../../tools/chain.js'
import type { ToolCall } from '../../types.js'
import type { Gate } from './cases.js'

/** A call as the model made it, and the model calls that its run had made by then. */
export interface Origin {
  toolCall: ToolCall
  steps?: number
}

export interface ApprovalSite extends ToolSite {
  originOf?(id: string): Origin
}

export interface Waiting {
  interrupt: Interrupt
  expiresAt: number
}

/** See `Verdict` in src/toolkit/approval/case.rs. */
export interface StoredVerdict {
  id: string
  approved: boolean
  reason: string | undefined
  edit: string | undefined
}

const PASSAGES = new WeakMap<object, Passage>()

export const passageOf = (task: object): Passage | undefined => PASSAGES.get(task)

const depthOf = ({ site }: ToolChain): number => (site.outer === undefined ? 0 : depthOf(site.outer) + 1)

export class Passage {
  /** The name of the call's case, and whether an earlier pass opened it. */
  case: string | undefined
  resumed = false
  /** The caller has said that this call needs approval, so no gate lets it through. */
  announced = false
  verdicts: StoredVerdict[] = []
  origin: Origin | undefined
  /** For a resumed call: what to send down the chain, unless it is still undecided. */
  start: ToolCall | undefined
  waiting: Waiting | undefined
  /** A gate could not do its work. That is no result for the model, so the caller fails with it. */
  failure: { error: unknown } | undefined
  /** What the model should know besides the result. */
  note: string | undefined
  /** The runs that a person has approved. */
  readonly cleared: GuardedRun[] = []
  private readonly arrivals: { gate: Gate; depth: number; name: string; input: unknown }[] = []

  static of(chain: ToolChain): Passage {
    const identity = identityOf(chain)
    return PASSAGES.get(outermost(chain).site) ?? PASSAGES.get(identity) ?? new Passage().accompany(identity)
  }

  /** Goes with the call that `key` makes: its task, or a site that makes one call only. */
  accompany(key: object): this {
    PASSAGES.set(key, this)
    return this
  }

  /** See `Arrival` in src/toolkit/approval/gate.rs. A run that a layer repeats keeps its place. */
  arrive(gate: Gate, run: GuardedRun): string {
    const { chain, tool, args } = run
    const [depth, name, input] = [depthOf(chain), tool.name, chain.inputFor(tool, args)]
    const here = this.arrivals.filter((each) => each.gate === gate && each.depth === depth && each.name === name)
    let number = here.findIndex((each) => equalsCopy(input, each.input))
    if (number < 0) {
      number = here.length
      this.arrivals.push({ gate, depth, name, input: copy(input) })
    }
    const { resumed, announced, verdicts } = this
    const cleared = this.cleared.some((approved) => covers(approved, run))
    return JSON.stringify({
      tool: name,
      place: { depth, number },
      cleared,
      announced,
      case: this.case,
      resumed,
      verdicts,
    })
  }

  noteEdit(edit: string | null): void {
    if (edit === null) return
    this.note =
      `A person edited this call before approving it, and it ran with these arguments: ${JSON.stringify(load(edit))}. ` +
      'Do not repeat the original call.'
  }
}

const QUEUES = new WeakMap<ToolSite, Promise<unknown>>()

/**
 * Waits until the site's runs that arrived earlier have started their tools. Store round trips would otherwise shuffle
 * the calls of a turn, and two edits of one file would apply in either order.
 */
export async function waitInLine(run: GuardedRun): Promise<void> {
  if (run.release !== undefined || run.stopped) return
  const { site } = outermost(run.chain)
  const ahead = QUEUES.get(site)
  const released = new Promise<void>((resolve) => {
    run.release = resolve
  })
  QUEUES.set(
    site,
    Promise.all([ahead, released]).then(() => {}),
  )
  await ahead
}

/** A yes holds at every later gate on the way to that tool, in a bridge too. */
function covers(approved: GuardedRun, run: GuardedRun): boolean {
  if (approved === run) return true
  let { outer } = run.chain.site
  while (outer !== undefined && outer !== approved.chain) outer = outer.site.outer
  if (outer === undefined || approved.stopped) return false
  return outer.site.plan.layers.length === 0 || approved.tool.name === run.tool.name
}
