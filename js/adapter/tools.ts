/** One call of a framework's tool, through the pipeline. */

import { AsyncLocalStorage } from 'node:async_hooks'
import { ConfigurationError, HooklineError, messageOf } from '../errors.js'
import { Draft } from '../pipeline/draft.js'
import type { MiddlewareContext } from '../pipeline/middleware.js'
import type { Plan } from '../pipeline/plan.js'
import { OutsideCall, type PersonsAnswer, type Resuming } from '../tool-call/approval/outside-loop.js'
import { runTurn } from '../tool-call/approval/outside-turn.js'
import { chainOf } from '../tool-call/call-info.js'
import type { Conversation } from '../tool-call/provenance/conversation.js'
import { hasWatchers } from '../tool-call/provenance/watchers.js'
import { type Interrupt, type Resume, ToolPausedError, type ToolSite } from '../tool-call/site.js'
import { type StandIn, validate } from '../tools/schema.js'
import { ToolOutput } from '../tools/tool.js'
import { toolMessage } from '../tools/tool-message.js'
import type {
  CallOptions,
  MaybePromise,
  Message,
  Metadata,
  Part,
  Schema,
  Tool,
  ToolCall,
  ToolCallInfo,
  ToolResult,
} from '../types.js'
import { textOf } from './blocks.js'
import { conversationAt } from './provenance.js'
import { holdBack, type Place } from './sequences.js'

type Args = Record<string, unknown>

/** A tool that the framework runs. */
export interface FrameworkTool {
  /** What the model is told of it. `toolCache` tells tools of one name apart by it. */
  description?: string | undefined
  /** Gives the arguments to run with, or throws why there are none. */
  check?(args: Args): MaybePromise<Args>
  /** Its arguments' schema, against which an edit by staff is checked when they make it. */
  schema?(): MaybePromise<Schema | undefined>
  run(args: Args, call: ToolCallInfo): unknown
}

export interface ToolRequest {
  toolCall: ToolCall
  options: CallOptions
  /** The framework's tool of that name. One that the middleware brings runs directly if this does not find it. */
  find(name: string): FrameworkTool | undefined
  /** The conversation so far, for hooks that ask. */
  messages?(): Message[]
  /** The same object for the calls of one turn or run, and for no other run. Delegations are counted by it. */
  scope?: object
  /** The same object for the calls of one run. Without it, they are counted from `turn` and the conversation. */
  run?: object | undefined
  /** The same object for the calls of one reply. */
  turn?: object | undefined
  /** Orders the calls of a turn, where the framework may bring them in another order than the model's. */
  position?: number | undefined
  /** The framework's own name for the conversation, under which `afterUntrusted` keeps what its history may lose. */
  conversation?: string | undefined
  /** As in the `Exchange` of the model call that asked for it. */
  thread?: string | undefined
  /** Set if the model asked for the call in an earlier run, which paused. */
  isResumed?: boolean
  /** Whether a throw is the framework's way to pause or steer, which no hook may take for a failure. */
  isControl?(error: unknown): boolean
  /** For a framework that answers a denied call itself: whether it has done so for this one by now. */
  isRejected?(): boolean
  /** For a framework that pauses by a throw, and has the answer in its place when it runs the step again. */
  ask?(interrupt: Interrupt): PersonsAnswer
}

export type ToolEnd =
  | { kind: 'paused'; interrupt: Interrupt }
  /** If it `isReshaped`, it is for the model to read, and no longer what the tool's own code expects. */
  | { kind: 'result'; result: unknown; parts: Part[] | undefined; isReshaped?: boolean }
  /** The framework's tool threw, and no hook has changed that. */
  | { kind: 'threw'; error: unknown }
  /** Any other error for the model to read. `error` is what was thrown, if `message` is still its text. */
  | { kind: 'failed'; message: string; error: unknown }

interface OwnCall {
  call: ToolCallInfo
  parts?: Part[]
}

const OWN_CALLS = new AsyncLocalStorage<OwnCall>()

/** The body of the framework's tool for one that the middleware brings, so that the framework's own middleware sees it. */
export async function executeOwn(tool: Tool, args: unknown): Promise<unknown> {
  const slot = OWN_CALLS.getStore()
  if (slot === undefined)
    throw new HooklineError('INVALID_OPTION', `Tool "${tool.name}" runs only through its middleware`)
  const value = await tool.execute(args as Args, slot.call)
  if (!(value instanceof ToolOutput)) return value
  slot.parts = value.parts
  return value.result
}

export function checkAhead({ layers, order }: Plan, schema: Schema | undefined): FrameworkTool['check'] {
  if (schema === undefined || (layers.length === 0 && !order.governsTools)) return undefined
  return async (args) => {
    let problem: string | undefined
    try {
      ;({ problem } = await validate(schema, args))
    } catch (error) {
      // A schema that hookline cannot compile is left to the framework.
      if (!(error instanceof ConfigurationError)) throw error
    }
    if (problem !== undefined) throw new Error(problem)
    return args
  }
}

/** A request with the principal and the metadata that it has to run with. */
export type Settled<Request> = Request & {
  /** Whether a caller gave that metadata, as opposed to hooks alone. */
  hasMetadata?: boolean | undefined
}

export class Site implements ToolSite {
  readonly plan: Plan
  readonly signal: AbortSignal | undefined
  readonly principal: string | undefined
  readonly metadata: Metadata
  readonly hasMetadata: boolean | undefined
  readonly scope: object | undefined
  readonly run: object | undefined
  readonly turn: object | undefined
  /** What the framework's tools have thrown. */
  readonly thrown = new Set<unknown>()
  isReshaped = false
  private readonly request: ToolRequest
  private readonly tools = new Map<string, Tool | undefined>()
  private opened: MiddlewareContext | undefined
  private followed: { conversation: Conversation | undefined } | undefined

  constructor(plan: Plan, request: Settled<ToolRequest>) {
    const { signal, principal, metadata = {} } = request.options
    this.request = request
    this.plan = plan
    this.signal = signal
    this.principal = principal
    this.metadata = metadata
    this.hasMetadata = request.hasMetadata
    this.scope = request.scope
    this.run = request.run
    this.turn = request.turn
  }

  get context(): MiddlewareContext {
    const { plan, signal, principal, metadata } = this
    this.opened ??= new Draft(
      plan,
      { messages: this.request.messages?.() ?? [] },
      { signal, principal, metadata },
    ).open()
    return this.opened
  }

  get conversation(): Conversation | undefined {
    if (!hasWatchers()) return undefined
    this.followed ??= { conversation: this.follow() }
    return this.followed.conversation
  }

  noteReshaped(): void {
    this.isReshaped = true
  }

  protected follow(): Conversation | undefined {
    const { toolCall, messages, conversation } = this.request
    return conversationAt(this, { tools: this.plan.tools, toolCalls: [toolCall], messages, conversation })
  }

  find(name: string): Tool | undefined {
    if (!this.tools.has(name)) {
      const own = this.plan.tools.find((tool) => tool.name === name)
      const theirs = this.request.find(name)
      this.tools.set(name, theirs === undefined ? own : this.asTool(name, theirs, own))
    }
    return this.tools.get(name)
  }

  private asTool(name: string, tool: FrameworkTool, own: Tool | undefined): Tool {
    const check = async (args: unknown) => {
      try {
        return { value: (await tool.check?.(args as Args)) ?? args }
      } catch (error) {
        return { issues: [{ message: messageOf(error) }] }
      }
    }
    const execute = async (args: Args, call: ToolCallInfo): Promise<unknown> => {
      try {
        if (own === undefined) return await tool.run(args, call)
        const slot: OwnCall = { call }
        const result = await OWN_CALLS.run(slot, () => tool.run(args, call))
        return slot.parts ? new ToolOutput(result, slot.parts) : result
      } catch (error) {
        const isControl = this.request.isControl?.(error)
        if (own === undefined || isControl) this.thrown.add(error)
        const chain = isControl ? chainOf(call) : undefined
        if (chain) chain.paused = new ToolPausedError({ id: '', toolCall: this.request.toolCall })
        throw error
      }
    }
    if (own !== undefined) return { ...own, execute }
    const parameters: StandIn = {
      '~standard': { vendor: 'hookline', validate: check },
      original: () => tool.schema?.(),
    }
    return { name, description: tool.description ?? '', parameters, execute }
  }
}

export async function callTool(
  plan: Plan,
  request: Settled<ToolRequest>,
  resuming: Resuming | undefined,
  place: Place | undefined,
): Promise<ToolEnd> {
  const site = new Site(plan, request)
  const call = new OutsideCall(site, request.toolCall)
  const held = place && (await holdBack(call, place, resuming))
  const { interrupt, toolResult, cause, note } = held ?? (await call.run(resuming))
  for (const error of site.thrown) if (request.isControl?.(error)) throw error
  if (interrupt !== undefined || toolResult === undefined) return { kind: 'paused', interrupt: interrupt as Interrupt }
  const { result, parts, error: message } = toolResult
  if (message === undefined) {
    const isReshaped = site.isReshaped || (Boolean(note) && typeof result !== 'string')
    return { kind: 'result', result: note ? `${textOf(result)}\n\n${note}` : result, parts, isReshaped }
  }
  const error = message === messageOf(cause) ? cause : undefined
  return error !== undefined && site.thrown.has(error) ? { kind: 'threw', error } : { kind: 'failed', message, error }
}

/** The calls of one reply, for a loop that the user writes. */
export interface TurnRequest {
  /** hookline's own tools, which run directly. */
  tools: readonly Tool[]
  replyId: string
  toolCalls: readonly ToolCall[]
  options: CallOptions
  run?: object | undefined
  resume?: readonly Resume[] | undefined
}

export interface TurnEnd {
  messages: Message[]
  interrupts: Interrupt[]
}

class TurnSite extends Site {
  private readonly own: readonly Tool[]
  private readonly toolCalls: readonly ToolCall[]

  constructor(plan: Plan, { tools, toolCalls, options, run, hasMetadata }: Settled<TurnRequest>) {
    const toolCall = { id: '', name: '', arguments: {} }
    super(plan, { toolCall, options, hasMetadata, scope: options, run, find: () => undefined })
    this.own = tools
    this.toolCalls = toolCalls
  }

  protected override follow(): Conversation | undefined {
    return conversationAt(this, { tools: this.own, toolCalls: this.toolCalls })
  }

  override find(name: string): Tool | undefined {
    return this.own.find((tool) => tool.name === name)
  }
}

export async function callTools(plan: Plan, request: Settled<TurnRequest>): Promise<TurnEnd> {
  const { replyId, toolCalls, resume } = request
  const ends = await runTurn(new TurnSite(plan, request), replyId, toolCalls, resume)
  const interrupts = ends.flatMap(({ interrupt }) => interrupt ?? [])
  if (interrupts.length > 0) return { messages: [], interrupts }
  const messages = ends.map(({ toolResult, note }, at) => {
    const message = toolMessage({ ...(toolResult as ToolResult), toolCallId: (toolCalls[at] as ToolCall).id })
    return note ? { ...message, content: `${message.content}\n\n${note}` } : message
  })
  return { messages, interrupts }
}
