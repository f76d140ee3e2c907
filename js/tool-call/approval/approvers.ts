/** The `toolApproval`s on the way to some tools, and their ledgers as one caller sees them. */

import type { NativeApproval, NativeApprovers } from '../../binding.js'
import { BUILTIN } from '../../brand.js'
import { load } from '../../data.js'
import { runJob } from '../../driver/job.js'
import { fromRefusal, type HooklineError } from '../../errors.js'
import { callNative, type Handle, native } from '../../native.js'
import type { MiddlewareContext } from '../../pipeline/middleware.js'
import type { Builtin, Plan } from '../../pipeline/plan.js'
import { plansOf } from '../../pipeline/routes.js'
import type { Redeemed, Resumption, StoredPause, Ticket, Verdict } from '../../protocol.js'
import type { Tool } from '../../tools/tool.js'
import type { CallOptions, ToolCall } from '../../types.js'
import type { PausedCall } from './review.js'

/** One `toolApproval`. */
export interface Approver {
  engine: NativeApproval
  isApproved(toolCall: ToolCall, context: MiddlewareContext): Promise<boolean>
}

export type FoundPause = StoredPause & { paused: PausedCall | undefined }

export const APPROVERS = new WeakMap<Builtin, Approver>()

/** Those of a plan, and those of the bridges that `tools` lead into. */
export function approversOf(plan: Plan, tools: readonly (Tool | undefined)[]): Approver[] {
  const plans = new Set([plan, ...tools.flatMap((tool) => (tool ? plansOf(tool) : []))])
  const all = [...plans].flatMap(({ list, order }) =>
    order.restraints.flatMap((at) => APPROVERS.get(list[at]?.[BUILTIN] as Builtin) ?? []),
  )
  return [...new Set(all)]
}

export const asksApproval = (plan: Plan): boolean => plan.order.guardsTools && approversOf(plan, []).length > 0

/** Each method is the one of that name in src/toolkit/approval/resume.rs or tickets.rs. */
export class Ledgers {
  private readonly engine: NativeApprovers
  private readonly signal: AbortSignal | undefined

  constructor(approvers: readonly Approver[], { principal, signal }: Pick<CallOptions, 'principal' | 'signal'>) {
    this.engine = new native.NativeApprovers(
      approvers.map(({ engine }) => engine),
      principal,
    )
    this.signal = signal
  }

  async find(pause: string): Promise<FoundPause | undefined> {
    const found = await this.run<StoredPause | null>(() => this.engine.find(pause))
    if (found === null) return undefined
    const paused = found.call === undefined ? undefined : (load(found.call) as PausedCall)
    return { ...found, paused, called: paused?.toolCall.name.toWellFormed() }
  }

  decide(pauses: readonly FoundPause[], verdicts: readonly Verdict[]): Promise<Resumption[]> {
    return this.run(() => this.engine.decide(forEngine(pauses), JSON.stringify(verdicts)))
  }

  keep(pause: FoundPause, verdicts: readonly Verdict[]): Promise<unknown> {
    return this.run(() => this.engine.keep(forEngine([pause]), JSON.stringify(verdicts)))
  }

  enlist(call: string, pause: string): Promise<unknown> {
    return this.run(() => this.engine.enlist(call, pause))
  }

  redeem(ticket: Ticket): Promise<Redeemed> {
    return this.run(() => this.engine.redeem(JSON.stringify(ticket)))
  }

  cancel(ticket: Ticket): Promise<unknown> {
    return this.run(() => this.engine.cancel(JSON.stringify(ticket)))
  }

  adopt(pause: string, claimant: string): Promise<boolean> {
    return this.run(() => this.engine.adopt(pause, claimant))
  }

  notFound(): HooklineError {
    return fromRefusal(this.engine.notFound())
  }

  private async run<T>(job: () => Handle<'job'>): Promise<T> {
    return JSON.parse(await runJob(callNative(job), this.signal)) as T
  }
}

const forEngine = (pauses: readonly FoundPause[]): string =>
  JSON.stringify(pauses.map(({ id, called, runs }) => ({ id, called, runs })))
