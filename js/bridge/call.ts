/** One call on a bridge. */

import { unwatch, watch } from '../abort.js'
import { copy, isRecord } from '../data.js'
import { kindOf, messageOf } from '../errors.js'
import { native } from '../native.js'
import { PLAN } from '../pipeline/draft.js'
import { currentMetadata } from '../pipeline/metadata.js'
import type { MiddlewareContext } from '../pipeline/middleware.js'
import type { Plan } from '../pipeline/plan.js'
import { currentPrincipal } from '../pipeline/principal.js'
import { resumeCall } from '../tool-call/approval/decisions.js'
import { rejoining } from '../tool-call/approval/rejoin.js'
import type { PausedCall, Review, Waiting } from '../tool-call/approval/review.js'
import { ownChain } from '../tool-call/call-info.js'
import { ToolChain } from '../tool-call/chain.js'
import type { Checked } from '../tool-call/checked.js'
import { Conversation, inheritedWatchers, Trail } from '../tool-call/provenance/conversation.js'
import { hasWatchers, type Watcher, watchersOf } from '../tool-call/provenance/watchers.js'
import type { Outputs } from '../tool-call/sink.js'
import { type Resume, ToolPausedError, type ToolSite } from '../tool-call/site.js'
import { ToolCallTask } from '../tool-call/task.js'
import {
  type Audience,
  FAMILY,
  type FamilyTool,
  type Role,
  type Tool,
  type ToolCallInfo,
  ToolOutput,
} from '../tools/tool.js'
import { ToolError } from '../tools/tool-error.js'
import type { CallOptions, Metadata } from '../types.js'

type Args = Record<string, unknown>

export interface BridgeCallOptions extends CallOptions {
  /** Default: the role that the tool declares, or `'tool'`. Never take it from a model or a script. */
  role?: Role
  /** Who reads the result. Default `'model'`. */
  audience?: Audience
  /** Names the call in logs and interrupts. Default: a new id. */
  id?: string
  /** Any object. The calls that are given the same one count as one run. Default: each call is its own. */
  run?: object
  /** People's answers, if the call was paused before. */
  resume?: readonly Resume[]
  /**
   * For a caller who cannot keep an interrupt, where staff decide: a call with the same principal, name and arguments as
   * one that has paused is that call again, until it has had its outcome.
   */
  rejoin?: boolean
  /** For `afterUntrusted`: calls with the same principal and this name are one conversation, as are those of one `run`. */
  conversation?: string
}

/** A bridge as it was when a call began. */
export interface Setup {
  plan: Plan
  tools: ReadonlyMap<string, Tool>
  /** Whether a call can come to wait for approval, here or in a bridge beneath. */
  mayPause: boolean
  /** Found at the first call that needs them. */
  watchers?: readonly Watcher[]
}

let idStart: string | undefined
let calls = 0

function newId(): string {
  idStart ??= `call_${native.randomId().slice(0, 12)}_`
  return idStart + calls++
}

export class BridgeCall implements ToolSite {
  readonly plan: Plan
  readonly signal: AbortSignal | undefined
  readonly principal: string | undefined
  readonly metadata: Metadata
  readonly resume: readonly Resume[] | undefined
  readonly role: Role | undefined
  readonly audience: Audience | undefined
  readonly run: object | undefined
  review: Review | undefined
  conversation: Conversation | undefined
  /** Set if the conversation is its own, and not that of `outer`. */
  trail: Trail | undefined
  outputs: Outputs | undefined
  /** The call whose tool makes this one. It pauses when this one does. */
  outer: ToolChain | undefined
  checked: Checked | undefined
  private readonly id: string
  private readonly tools: ReadonlyMap<string, Tool>
  private readonly mayPause: boolean
  private readonly rejoins: boolean
  private name = ''
  private args: Args | undefined
  private ownContext: MiddlewareContext | undefined

  constructor(setup: Setup, options: BridgeCallOptions, conversation?: Conversation) {
    const { plan, tools, mayPause } = setup
    this.plan = plan
    this.tools = tools
    this.mayPause = mayPause
    this.rejoins = mayPause && options.rejoin === true
    this.run = options.run
    this.id = options.id ?? newId()
    this.signal = options.signal
    this.principal = options.principal ?? currentPrincipal()
    this.metadata = options.metadata ?? currentMetadata() ?? {}
    this.resume = options.resume
    this.role = options.role
    this.audience = options.audience
    this.conversation = conversation
    if (conversation === undefined && hasWatchers()) this.beginConversation(setup, options.conversation)
  }

  private beginConversation(setup: Setup, name: string | undefined): void {
    setup.watchers ??= watchersOf(setup.plan, setup.tools.values())
    if (setup.watchers.length + inheritedWatchers(this.run).length === 0) return
    this.conversation = new Conversation(this, { watchers: setup.watchers, owner: this.run, name })
    this.trail = new Trail()
  }

  /** Carries on the call that another chain, or a framework, has made to one of `bridge.tools`. */
  static within(
    setup: Setup,
    tool: Tool,
    call: Partial<ToolCallInfo> & BridgeCallOptions = {},
    checked?: Checked,
  ): BridgeCall {
    const { id, signal, principal, metadata, audience, run } = call
    const outer = ownChain(call, `The bridge of the tool "${tool.name}"`)
    // Without a chain, there is no telling the host's `'infra'` from the one that the tool declares.
    const role = outer ? outer.site.role : call.role === tool.role ? undefined : call.role
    const inner = new BridgeCall(
      setup,
      { id, signal, principal, metadata, role, audience, run },
      outer?.site.conversation,
    )
    inner.outer = outer
    inner.checked = checked
    inner.outputs = outer?.outputs
    return inner
  }

  get context(): MiddlewareContext {
    const { metadata, signal, principal } = this
    this.ownContext ??= this.outer?.site.context ?? {
      messages: [],
      tools: [...this.tools.values()],
      request: { messages: [] },
      metadata,
      signal,
      principal,
      ...{ [PLAN]: this.plan },
    }
    return this.ownContext
  }

  find(name: string): Tool | undefined {
    return this.tools.get(name)
  }

  offered(): readonly Tool[] {
    return [...this.tools.values()]
  }

  toolsetFor(name: string): string | undefined {
    for (const tool of this.tools.values()) {
      const toolset = (tool as FamilyTool)[FAMILY]?.name
      if (toolset !== undefined && name.startsWith(`${toolset}_`)) return toolset
    }
    return undefined
  }

  describeCall(id: string): PausedCall {
    return { toolCall: { id, name: this.name, arguments: this.args ?? {} } }
  }

  /** `problem` says why the arguments are already known to be invalid. It may throw. */
  call(name: string, args: Args, problem?: string): Promise<unknown> {
    this.signal?.throwIfAborted()
    return this.trail === undefined ? this.join(name, args, problem) : this.follow(name, args, problem)
  }

  /** An error is a result too: its text may be a stranger's. */
  private async follow(name: string, args: Args, problem: string | undefined): Promise<unknown> {
    const conversation = this.conversation as Conversation
    await conversation.seen()
    let isPaused = false
    try {
      return await this.join(name, args, problem)
    } catch (error) {
      isPaused = error instanceof ToolPausedError
      throw error
    } finally {
      if (!isPaused) await conversation.take(this.trail)
    }
  }

  private join(name: string, args: Args, problem: string | undefined): Promise<unknown> {
    return this.rejoins && isRecord(args)
      ? rejoining(this, { id: '', name, arguments: args }, () => this.begin(name, args, problem))
      : this.begin(name, args, problem)
  }

  private begin(name: string, args: Args, problem: string | undefined): Promise<unknown> {
    // What was approved is the stored call, whatever the caller says now.
    if (this.resume?.length) return this.resumeWith(this.resume)
    if (this.review?.resumed) return this.sendStored(this.review)
    return isRecord(args)
      ? this.send(name, args, problem)
      : this.send(name, {}, `they must be an object, not ${kindOf(args)}`)
  }

  private async resumeWith(decisions: readonly Resume[]): Promise<unknown> {
    this.review = await resumeCall(this, decisions)
    return this.sendStored(this.review)
  }

  private sendStored({ start, asked }: Review): Promise<unknown> {
    if (start === undefined) throw new ToolPausedError((asked as Waiting).interrupt)
    return this.send(start.name, start.arguments)
  }

  private send(name: string, args: Args, problem?: string): Promise<unknown> {
    const { signal } = this
    this.name = name
    this.args = args
    if (this.plan.order.surroundsTools) return this.runWithHooks(name, args, problem)
    const chain = new ToolChain(this, this.id)
    let outcome = Promise.resolve(chain.run(name, args, problem, this.outer?.role))
    if (this.mayPause) outcome = this.unlessPaused(outcome, chain)
    return signal === undefined ? outcome : untilAborted(outcome, signal)
  }

  private async runWithHooks(name: string, args: Args, invalidArguments: string | undefined): Promise<unknown> {
    const toolCall = { id: this.id, name, arguments: copy(args), ...(invalidArguments && { invalidArguments }) }
    const task = await new ToolCallTask(this, toolCall).run(this.signal)
    this.heedPause(task)
    const { result, error, parts } = task.toolResult ?? {}
    if (error === undefined) return parts === undefined ? result : new ToolOutput(result, parts)
    const { cause } = task
    if (error === messageOf(cause)) throw cause
    // `onToolResult` has made or reworded the error.
    throw new ToolError(cause instanceof ToolError ? cause.kind : 'invalid-result', error, { cause })
  }

  private async unlessPaused(outcome: Promise<unknown>, chain: ToolChain): Promise<unknown> {
    try {
      return await outcome
    } finally {
      this.heedPause(chain)
    }
  }

  private heedPause({ paused }: Pick<ToolChain, 'paused'>): void {
    if (paused === undefined) return
    if (this.outer !== undefined) this.outer.paused = paused
    throw paused
  }
}

/** Rejects at the abort, even if the tool pays it no heed. */
export function untilAborted<T>(outcome: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const target = {
      abort(reason: unknown) {
        unwatch(signal, target)
        reject(reason)
      },
    }
    watch(signal, target)
    outcome.then((value) => {
      unwatch(signal, target)
      resolve(value)
    }, target.abort)
  })
}
