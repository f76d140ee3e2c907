/** The `toolApproval`s on the way to some tools, and their ledgers as one caller sees them. */

import type { NativeApproval, NativeApprovers } from '../../binding.js'
import { BUILTIN } from '../../brand.js'
import { load } from '../../data.js'
import { runJob } from '../../driver/job.js'
import { ConfigurationError, fromRefusal, type HooklineError } from '../../errors.js'
import { callNative, type Handle, native } from '../../native.js'
import type { MiddlewareContext } from '../../pipeline/middleware.js'
import type { Builtin, Plan } from '../../pipeline/plan.js'
import { plansOf } from '../../pipeline/routes.js'
import type { Redeemed, Resumption, StoredPause, StoredRequest, Ticket, Verdict } from '../../protocol.js'
import type { Tool } from '../../tools/tool.js'
import type { CallOptions, ToolCall } from '../../types.js'
import { type DecidedRequest, requestOf } from './requests.js'
import type { PausedCall } from './review.js'

/** One `toolApproval`. */
export interface Approver {
  engine: NativeApproval
  isStaff: boolean
  /** Those with the same name and store share their records. */
  name: string
  store: object | undefined
  /** Calls `onDecision`, if there is one. It never rejects. */
  report: ((decision: DecidedRequest) => Promise<void>) | undefined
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
  if (all.length > 1) checkApart(all)
  return [...new Set(all)]
}

function checkApart(approvers: Approver[]): void {
  for (const { isStaff, name, store } of approvers) {
    if (isStaff && store && approvers.some((other) => !other.isStaff && other.name === name && other.store === store)) {
      throw new ConfigurationError(
        `Two toolApprovals named "${name}" share a store, but only one has \`approver: 'staff'\`. Give one another \`name\``,
      )
    }
  }
}

export const asksApproval = (plan: Plan): boolean => plan.order.guardsTools && approversOf(plan, []).length > 0

/** Each method is the one of that name in src/toolkit/approval/resume.rs or tickets.rs. */
export class Ledgers {
  private readonly engine: NativeApprovers
  private readonly approvers: readonly Approver[]
  private readonly principal: string | undefined
  private readonly signal: AbortSignal | undefined

  constructor(approvers: readonly Approver[], { principal, signal }: Pick<CallOptions, 'principal' | 'signal'>) {
    this.engine = new native.NativeApprovers(
      approvers.map(({ engine }) => engine),
      principal,
    )
    this.approvers = approvers
    this.principal = principal
    this.signal = signal
  }

  async find(pause: string): Promise<FoundPause | undefined> {
    const found = await this.run<StoredPause | null>(() => this.engine.find(pause))
    if (found === null) return undefined
    const paused = found.call === undefined ? undefined : (load(found.call) as PausedCall)
    return { ...found, paused, called: paused?.toolCall.name.toWellFormed() }
  }

  decide(pauses: readonly FoundPause[], verdicts: readonly Verdict[]): Promise<Resumption[]> {
    return this.record(() => this.engine.decide(forEngine(pauses), JSON.stringify(verdicts)))
  }

  keep(pause: FoundPause, verdicts: readonly Verdict[]): Promise<unknown> {
    return this.record(() => this.engine.keep(forEngine([pause]), JSON.stringify(verdicts)))
  }

  enlist(call: string, pause: string): Promise<unknown> {
    return this.run(() => this.engine.enlist(call, pause))
  }

  redeem(ticket: Ticket): Promise<Redeemed> {
    return this.run(() => this.engine.redeem(JSON.stringify(ticket)))
  }

  cancel(ticket: Ticket): Promise<unknown> {
    return this.record(() => this.engine.cancel(JSON.stringify(ticket)))
  }

  adopt(pause: string, claimant: string): Promise<boolean> {
    return this.run(() => this.engine.adopt(pause, claimant))
  }

  async sharedPause(call: string): Promise<string | undefined> {
    return (await this.run<string | null>(() => this.engine.sharedPause(call))) ?? undefined
  }

  /** An abort must not leave a spent pause in place. */
  leaveShared(call: string, pause: string, waits: boolean): Promise<unknown> {
    return runJob(callNative(() => this.engine.leaveShared(call, pause, waits)))
  }

  notFound(): HooklineError {
    return fromRefusal(this.engine.notFound())
  }

  /** Runs a job that may record decisions. An abort waits for it, or one could be recorded and never reported. */
  private async record<T>(job: () => Handle<'job'>): Promise<T> {
    if (!this.approvers.some(({ report }) => report)) return this.run(job)
    this.signal?.throwIfAborted()
    try {
      return JSON.parse(await runJob(callNative(job))) as T
    } finally {
      for (const stored of JSON.parse(this.engine.takeDecided()) as StoredRequest[]) {
        const decision = requestOf(stored, { principal: this.principal }) as DecidedRequest
        await this.approvers[stored.run.holder]?.report?.(decision)
      }
    }
  }

  private async run<T>(job: () => Handle<'job'>): Promise<T> {
    return JSON.parse(await runJob(callNative(job), this.signal)) as T
  }
}

const forEngine = (pauses: readonly FoundPause[]): string =>
  JSON.stringify(pauses.map(({ id, call, called, runs }) => ({ id, call, called, runs })))
