/** Where tool calls come from, and what a paused one gives back. */

import { HooklineError } from '../errors.js'
import type { MiddlewareContext } from '../pipeline/middleware.js'
import type { Plan } from '../pipeline/plan.js'
import type { Audience, Role, Tool } from '../tools/tool.js'
import type { Metadata, ToolCall } from '../types.js'
import type { PausedCall, Review } from './approval/review.js'
import type { ToolChain } from './chain.js'
import type { Checked } from './checked.js'
import type { Conversation, Trail } from './provenance/conversation.js'
import type { Outputs } from './sink.js'

/** A turn of an agent, a bridge, or a framework. */
export interface ToolSite {
  readonly plan: Plan
  readonly signal: AbortSignal | undefined
  readonly principal: string | undefined
  readonly metadata: Metadata
  /** Set by a framework: whether its caller gave `metadata`. */
  readonly hasMetadata?: boolean | undefined
  readonly context: MiddlewareContext
  /** The role that the host gave the call. */
  readonly role?: Role | undefined
  readonly audience?: Audience | undefined
  /** The call whose tool makes this one. */
  readonly outer?: ToolChain | undefined
  /** What `outer` has validated already. Validating it again could give another value, such as a new default. */
  readonly checked?: Checked | undefined
  /** Where stdout and stderr go. Without it they are dropped. */
  readonly outputs?: Outputs | undefined
  /** The same object for the calls of one agent's run, and for those of one turn, where a site has only one call. */
  readonly run?: object | undefined
  readonly turn?: object | undefined
  /** One of the two, whichever a framework has. Delegations are counted by it. */
  readonly scope?: object | undefined
  /** For a site that makes one call only, and resumes it. */
  readonly review?: Review | undefined
  /** Set where a `toolApproval` has `afterUntrusted`. A site that makes one call only may bring that call's trail. */
  readonly conversation?: Conversation | undefined
  readonly trail?: Trail | undefined
  /** The tool of that name, if it may run here. */
  find(name: string): Tool | undefined
  /** All the tools that the caller could call, where the site knows them. */
  offered?(): readonly Tool[]
  /** The toolset that would have a tool of that name, if it had such a command. */
  toolsetFor?(name: string): string | undefined
  /** Whether a tool of that name exists but was not offered. */
  withholds?(name: string): boolean
  /** The counters of the run, for a site that keeps them across a pause. */
  counters?(): Record<string, number>
  /** What to store about a call that pauses. */
  describeCall?(id: string): PausedCall
  /** A guardrail has replaced a result with one of another shape. */
  noteReshaped?(): void
}

/** The site's plan, and those of the calls that have led to it. */
export const plansAround = ({ plan, outer }: ToolSite): Plan[] => [plan, ...(outer ? plansAround(outer.site) : [])]

/** A call that waits for a person. */
export interface Interrupt {
  id: string
  toolCall: ToolCall
  /** The sub-agent that made the call, if one did. */
  agent?: string
  /** Set if only staff can answer it. The id is then no secret. */
  approver?: 'staff'
  /** With `afterUntrusted`: a sentence on why the call needs approval. */
  why?: string
  /** With `afterUntrusted`: the tools whose untrusted results the model had read. */
  untrusted?: string[]
}

/** A person's answer to an interrupt. */
export interface Decision {
  id: string
  approved: boolean
  /** For `onDecision`. Default: the principal. */
  by?: string
  /** Tells the model why. */
  reason?: string
  /** Runs the call with these in place of the model's. */
  arguments?: Record<string, unknown>
}

/** An item of `resume`. An interrupt that staff answer stands for itself: the call goes on if they have decided. */
export type Resume = Decision | Interrupt

/** `TOOL_PAUSED`: what `next` rejects with when a call waits for a person. Catching it does not undo the pause. */
export class ToolPausedError extends HooklineError {
  override name = 'ToolPausedError'
  declare readonly code: 'TOOL_PAUSED'
  declare readonly interrupt: Interrupt

  constructor(interrupt: Interrupt) {
    super('TOOL_PAUSED', `The call to "${interrupt.toolCall.name}" is waiting for approval`)
    // Not enumerable: whoever holds the id can answer the call, so it stays out of logs.
    Object.defineProperty(this, 'interrupt', { value: interrupt })
  }
}
