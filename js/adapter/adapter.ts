/** A list of middleware, made ready for a framework's model calls and tool calls. */

import { redactAlone } from '../builtins/redaction.js'
import { checkCallOptions } from '../compose/wrap.js'
import { isRecord } from '../data.js'
import type { EmbeddingInput, Vector } from '../driver/embedding-request.js'
import { ConfigurationError } from '../errors.js'
import { aName, aProvider, checkOptions, checkValue, type Rule, required } from '../options.js'
import { currentMetadata } from '../pipeline/metadata.js'
import { type MiddlewareList, Plan } from '../pipeline/plan.js'
import { currentPrincipal } from '../pipeline/principal.js'
import { asksApproval } from '../tool-call/approval/approvers.js'
import type { Resuming } from '../tool-call/approval/outside-loop.js'
import { WATCHES } from '../tool-call/chain.js'
import type { Schema } from '../tools/schema.js'
import type { Tool } from '../tools/tool.js'
import type { CallOptions, MaybePromise, Metadata, Provider } from '../types.js'
import { Askers, promptOf } from './askers.js'
import { type Embed, type Embedded, type EmbeddingExchange, embed } from './embeddings.js'
import { complete, type Exchange, type Hear, type Send } from './exchange.js'
import { standInMetadata } from './metadata.js'
import { Pauses } from './pauses.js'
import { takePlace } from './sequences.js'
import { type EventWriter, pump, type Readings, stream } from './stream.js'
import {
  callTool,
  callTools,
  checkAhead,
  type FrameworkTool,
  type ToolEnd,
  type ToolRequest,
  type TurnEnd,
  type TurnRequest,
} from './tools.js'

export interface AdapterOptions {
  /**
   * Names the model's endpoint and configuration, in place of what the adapter can read of them. Models with the same
   * `id` and model name share cache entries and a circuit breaker, across processes too.
   */
  id?: string
}

const ANSWERERS = new WeakMap<AdapterOptions, Provider>()

/** Tracing marks its hook as well as itself: it does without the tools, where `telemetry` would miss their calls. */
const isBystander = ({ hook }: Plan['layers'][number]): boolean => WATCHES in hook

/**
 * Runs a framework's calls through a list of middleware. Make one for each list, and translate the rest.
 *
 * @example
 * const adapter = new Adapter('withMiddleware', middleware)
 * const reply = await adapter.complete({ codec, target, request, options }, (request, signal) => send(request, signal))
 */
export class Adapter {
  /** Of the function that the user called, for error messages. */
  readonly name: string
  /** The tools that the middleware bring. Offer them, with `Tools.execute` as their body. */
  readonly tools: readonly Tool[]
  /** Approval, for a framework that asks in its own way. */
  readonly pauses: Pauses
  /** Whether the list counts or repeats attempts, so that a client beneath it must make one request for each. */
  readonly ownsAttempts: boolean
  /** Whether the list retries, so that a framework round it should not. */
  readonly retries: boolean
  /** Whether a cache will read the request's `native`. */
  readonly caches: boolean
  /** Whether a built-in takes part in model calls, so that a stream should be asked for its usage. */
  readonly needsUsage: boolean
  readonly redacts: boolean
  /** Whether tool calls must go through `callTool` at all. */
  readonly seesTools: boolean
  /** Whether a tool that ran outside `callTool` would escape a policy. */
  readonly actsOnTools: boolean
  /** Whether a tool's result can change, so that none may go out ahead of the hooks. */
  readonly changesToolResults: boolean
  /** Whether a tool can be stopped by a signal other than the caller's. */
  readonly cancelsTools: boolean
  readonly asksApproval: boolean
  readonly #plan: Plan
  readonly #askers: Askers
  readonly #answerer: Provider | undefined
  #embeddingPlan: Plan | undefined

  /** The options for an adapter whose model calls go to `provider`, and never to the framework's model. */
  static answeredBy(name: string, provider: Provider): AdapterOptions {
    checkValue(name, 'provider', provider, required(aProvider))
    const options = {}
    ANSWERERS.set(options, provider)
    return options
  }

  /** `rules` are for the options that your function has besides `id`. */
  constructor(name: string, middleware: MiddlewareList, options: AdapterOptions = {}, rules?: Record<string, Rule>) {
    checkOptions(name, options, { id: aName, ...rules })
    const plan = new Plan(name, middleware)
    // One adapter can go round any number of models.
    plan.noteUse()
    plan.noteUse()
    const { order, layers, onToolCall, onToolResult } = plan
    this.#plan = plan
    this.#answerer = ANSWERERS.get(options)
    this.name = name
    this.tools = plan.tools
    this.ownsAttempts = order.ownsAttempts
    this.retries = order.retries
    this.caches = order.sharesAttempts
    this.needsUsage = order.decidesModel
    this.redacts = order.redacts
    this.actsOnTools =
      onToolCall.length + onToolResult.length > 0 ||
      order.governsTools ||
      order.screensTools ||
      !layers.every(isBystander)
    this.seesTools = layers.length > 0 || order.surroundsTools || order.checksToolResults || this.actsOnTools
    this.changesToolResults = layers.length + onToolResult.length > 0 || order.checksToolResults
    this.cancelsTools = order.cancelsTools
    this.asksApproval = asksApproval(plan)
    this.#askers = new Askers(plan, this.actsOnTools || plan.tools.length > 0)
    this.pauses = new Pauses(plan, this.#askers)
  }

  /** `carrier` is the framework's own place for a caller's data, which may hold `principal` and `metadata`. */
  callOptions(carrier: unknown, signal?: AbortSignal | null): CallOptions {
    const given: CallOptions = isRecord(carrier) ? carrier : {}
    const options = {
      signal: signal ?? undefined,
      principal: given.principal ?? currentPrincipal(),
      metadata: isRecord(given.metadata) ? given.metadata : currentMetadata(),
    }
    checkCallOptions(this.name, options)
    return options
  }

  /** The `metadata` for a run whose caller gave none, where the framework lets you tell one run from another. */
  newMetadata(): Metadata {
    return standInMetadata()
  }

  /** Runs one model call. `send` makes one attempt. */
  complete<Reply>(exchange: Exchange<Reply>, send: Send<PromiseLike<Reply>>): Promise<Reply> {
    return complete(this.#plan, this.#routed(exchange), send, this.#hearing(exchange))
  }

  /**
   * Runs one streamed model call. It starts at the first pull, and stops the model when the consumer leaves. `open` makes
   * one attempt, and `writer` makes the writer, which sends through `emit`. Neither may close over the iterator, or a
   * consumer who drops it is not noticed.
   */
  stream<Reply, Event, Out = Event>(
    exchange: Exchange<Reply>,
    open: Send<Readings<Reply, Event>>,
    writer: (emit: (event: Out) => void) => EventWriter<Reply, Event>,
  ): AsyncIterableIterator<Out> {
    return stream(this.#plan, this.#routed(exchange), open, writer, this.#hearing(exchange))
  }

  /** Like `stream`, for a framework that takes events through a callback. It gives the reply. */
  pump<Reply, Event>(
    exchange: Exchange<Reply>,
    open: Send<Readings<Reply, Event>>,
    writer: EventWriter<Reply, Event>,
  ): Promise<Reply> {
    return pump(this.#plan, this.#routed(exchange), open, writer, this.#hearing(exchange))
  }

  #routed<Reply>(exchange: Exchange<Reply>): Exchange<Reply> {
    return this.#answerer === undefined ? exchange : { ...exchange, answerer: this.#answerer }
  }

  #hearing({ options, request, thread, threadIsReply, hasOwnCarrier, adapterOf }: Exchange<unknown>): Hear {
    const [ambient, given] = [currentPrincipal(), options.principal]
    const metadata = { ambient: currentMetadata(), given: options.metadata, before: { ...options.metadata } }
    return ({ principal: afterHooks, asker: principal, metadata: metadataAfterHooks }, toolCalls, replyId) => {
      const asker = {
        ambient,
        given,
        afterHooks,
        principal,
        metadata: { ...metadata, afterHooks: metadataAfterHooks },
        hasOwnCarrier: hasOwnCarrier === true,
        thread: threadIsReply ? replyId : thread,
        prompt: promptOf(request.messages),
      }
      // A tool that this call cannot reach must not take it for an anonymous one.
      this.#askers.noteNamers(asker)
      for (const toolCall of toolCalls) {
        const runner = adapterOf ? adapterOf(toolCall.name) : this
        if (runner !== undefined && #askers in runner && (runner.seesTools || runner.tools.length > 0 || threadIsReply))
          runner.#askers.note(asker, toolCall)
      }
    }
  }

  /** Runs one embedding call. `send` makes one attempt, with the inputs that no cache has. */
  embed<Input extends EmbeddingInput, Settings, V extends Vector, Reply = undefined>(
    exchange: EmbeddingExchange<Input, Settings>,
    send: Embed<Input, Settings, V, Reply>,
  ): Promise<Embedded<V, Reply>> {
    return embed(this.#embeddings, exchange, send)
  }

  /** Like `ownsAttempts`, for embedding calls, to which a fallback does not apply. */
  get ownsEmbeddingAttempts(): boolean {
    return this.#embeddings.order.ownsAttempts
  }

  get #embeddings(): Plan {
    this.#embeddingPlan ??= new Plan(this.name, this.#plan.list, true)
    return this.#embeddingPlan
  }

  /** Redacts data that leaves outside a model call, such as a search query. Nothing is restored. */
  redact<T>(principal: string | undefined, data: T): Promise<T> {
    return redactAlone(this.#plan, principal, data)
  }

  /** Rejects if a hook other than `handle` throws, if the call is aborted, or with the framework's own control flow. */
  async callTool(request: ToolRequest, given?: MaybePromise<Resuming | undefined>): Promise<ToolEnd> {
    const place = takePlace(this.#plan, request, false)
    try {
      const resuming = await given
      const settled = await this.#askers.settle(request)
      this.#askers.forget(request)
      let end = await callTool(this.#plan, settled, resuming, place)
      while (end.kind === 'paused' && request.ask !== undefined)
        end = await callTool(this.#plan, settled, { ...resuming, answer: request.ask(end.interrupt) }, place)
      place?.leave(end.kind === 'paused')
      return end
    } catch (error) {
      place?.leave(request.isControl?.(error) === true)
      throw error
    }
  }

  /** Runs all the calls of one reply. It gives a result for each, or else the calls that wait for approval. */
  async callTools(request: TurnRequest): Promise<TurnEnd> {
    const { options, replyId: thread, resume = [] } = request
    const [first, ...others] = request.toolCalls.map(
      (toolCall): ToolRequest => ({ toolCall, options, thread, isResumed: resume.length > 0, find: () => undefined }),
    )
    const settling = first && this.#askers.settle(first)
    for (const other of others) this.#askers.discard(other)
    const settled = await settling
    return callTools(this.#plan, {
      ...request,
      options: settled?.options ?? options,
      hasMetadata: settled?.hasMetadata,
    })
  }

  /** A `check` for a framework that validates only as it runs a tool, by when layers and approvers have seen the call. */
  checkAhead(schema: Schema | undefined): FrameworkTool['check'] {
    return checkAhead(this.#plan, schema)
  }

  /** For frameworks in which the model and the tools are wrapped apart, so that a tool could slip past its policies. */
  checkToolsAreWrapped<T extends { name: string }>(
    wrapper: string,
    tools: readonly T[],
    isWrapped: (tool: T) => boolean,
  ): void {
    const plan = this.#plan
    if (tools.length === 0 && plan.tools.length > 0) {
      const bringers = plan.list.flatMap((item, at) => (item.tools?.length ? at : []))
      plan.warn(
        bringers,
        'HOOKLINE_TOOLS_NOT_OFFERED',
        `brings tools, but this call has none. Get them from ${wrapper}`,
      )
    }
    const bare = this.actsOnTools || plan.tools.length > 0 ? tools.find((tool) => !isWrapped(tool)) : undefined
    if (bare === undefined) return
    throw new ConfigurationError(
      `The middleware acts on tool calls or brings tools, but tool "${bare.name}" would run without it. Pass the tools through ${wrapper}`,
    )
  }

  /** Refuses a tool of the framework's that has the name of one that the middleware brings. */
  checkToolNames(names: readonly string[]): void {
    const twice = this.tools.find(({ name }) => names.includes(name))
    if (twice !== undefined) throw new ConfigurationError(`${this.name}: two tools are named "${twice.name}"`)
  }
}
