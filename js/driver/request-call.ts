/** The effects on a request and its reply, whoever ends up calling the provider. */

import { native } from '../native.js'
import type { Draft } from '../pipeline/draft.js'
import { runHooks } from '../pipeline/hooks.js'
import type { MiddlewareContext } from '../pipeline/middleware.js'
import { runOnSettled } from '../pipeline/record.js'
import { argumentsProblem, invalidReply, responseProblem } from '../pipeline/shapes.js'
import type * as protocol from '../protocol.js'
import type {
  CompletionRequest,
  CompletionResponse,
  Message,
  Metadata,
  Provider,
  StreamChunk,
  Tool,
  Usage,
} from '../types.js'
import { usageOf } from '../usage.js'
import type { Later } from '../wire.js'
import { Call } from './call.js'
import { measureInputs } from './embedding-request.js'
import type { Placeholders, Redaction } from './placeholders.js'
import { factsOf, textOrNothing } from './provider.js'
import { requestIdOf } from './request-id.js'
import { measure, textOf } from './request-size.js'

/** A call whose request hooks and built-ins work on. */
export interface Rewritable extends RequestCall<unknown> {
  fingerprint(): string | undefined
  /** The texts that `redact` would read. */
  texts(): string[]
  redact(placeholders: Placeholders, redaction: Redaction): void
  /** An object that lives as long as the caller's conversation. */
  readonly anchor: object | undefined
  /** Gives the request other messages. Its hooks still see their own. */
  replaceMessages(messages: Message[]): void
  /** Does that to each list of messages that may be sent. */
  rewriteMessages(rewrite: (messages: Message[]) => Message[]): void
  /** The guardrails have passed these. */
  noteChecked?(messages: Message[]): void
  /** Offers the model other tools. Those that it had can still be called. */
  replaceTools(tools: Tool[]): void
  /** Sees each chunk's tool calls on their way out, ahead of redaction. */
  screen?: ((delta: StreamChunk['delta']) => StreamChunk['delta']) | undefined
  /** Tells the run that the call belongs to of tokens that a built-in has used for it. */
  addUsage?(usage: Usage): void
}

export abstract class RequestCall<T> extends Call<T> implements protocol.RequestEffects {
  reply!: CompletionResponse
  /** The provider of the latest attempt, or else the call's own. */
  abstract provider: Provider
  placeholders: Placeholders | undefined
  private hooksRun = 0

  abstract override get context(): MiddlewareContext
  abstract override set context(context: MiddlewareContext)
  abstract get metadata(): Metadata | undefined
  /** The request as it would be sent. */
  abstract get request(): CompletionRequest
  abstract providerAt(id: number): Provider

  runBeforeRequest(until: number): Later<void> {
    const all = this.plan.beforeRequest
    const steps = until - this.hooksRun === all.length ? all : all.slice(this.hooksRun, until)
    this.hooksRun = until
    return this.whenDone(runHooks('beforeRequest', steps, this.context, undefined, this), this.takeContext)
  }

  runAfterResponse(): Later<void> {
    const passed = runHooks('afterResponse', this.plan.afterResponse, this.reply, this.context, this)
    return this.whenDone(passed, this.replace)
  }

  getAnsweredModel(): string | undefined {
    const { model } = this.reply
    return textOrNothing(model)
  }

  /** Objects that outlive the call, one for each message. */
  protected get anchors(): readonly object[] | undefined {
    return undefined
  }

  measureRequest(): protocol.RequestSize {
    return this.plan.order.embeds ? measureInputs(this.request) : measure(this.request, this.anchors)
  }

  describeProvider(id: number): protocol.Provider {
    const facts = factsOf(this.providerAt(id))
    return this.plan.order.embeds ? { ...facts, embeds: true } : facts
  }

  describeEnd(failure: { error: unknown } | undefined): protocol.Ending {
    const reply: CompletionResponse | undefined = failure ? undefined : this.reply
    return {
      provider: String(this.provider.name),
      model: textOrNothing(reply?.model ?? this.provider.model),
      requestId: failure ? requestIdOf(failure.error) : textOrNothing(reply?.requestId),
      interrupted: false,
    }
  }

  runOnSettled(record: protocol.CallRecord, given: { error: unknown } | undefined): void {
    const { principal, metadata = {} } = this
    runOnSettled(this.plan, record, { principal, metadata, ...this.failureOf(given) }, this.ownDraft())
  }

  protected ownDraft(): Draft | undefined {
    return undefined
  }

  protected override startsAborted(): boolean {
    return this.parent === undefined && this.plan.order.keepsRecord
  }

  protected failureOf(failure: { error: unknown } | undefined): { error: unknown } | undefined {
    return failure
  }

  summarize(isEnd: boolean, content: boolean): object {
    if (isEnd) return { content: this.reply.content.toWellFormed() }
    const { messages, tools } = this.request
    return {
      provider: String(this.provider.name).toWellFormed(),
      messages: messages.length,
      tools: tools?.length ?? 0,
      content: content ? messages.at(-1)?.content.toWellFormed() : undefined,
    }
  }

  /** Checks a reply, keeps it, and reduces it to what the engine needs. */
  takeReply(reply: CompletionResponse): protocol.Reply {
    const problem = responseProblem(reply)
    if (problem !== undefined) throw invalidReply(this.provider, problem)
    this.reply = reply
    const { content, finishReason, cached = false, toolCalls } = reply
    const { readsUsage, decidesModel, embeds } = this.plan.order
    const usage = decidesModel ? usageOf(reply.usage) : undefined
    const isUncounted = readsUsage && !embeds && !cached && !usage?.completionTokens
    return {
      finish: finishReason,
      usage: usage && {
        promptTokens: usage.promptTokens,
        completionTokens: usage.completionTokens,
        cacheReadTokens: usage.cacheReadTokens ?? 0,
        cacheWriteTokens: usage.cacheWriteTokens ?? 0,
        cacheWriteHourTokens: usage.cacheWriteHourTokens ?? 0,
        reasoningTokens: usage.reasoningTokens ?? 0,
        estimated: usage.estimated ?? false,
      },
      generatedTokens: isUncounted ? native.estimateTokens(textOf(reply)) : 0,
      cached,
      garbled: toolCalls?.some(argumentsProblem) ?? false,
      empty: content === '' && !toolCalls?.length,
    }
  }

  replace(reply: CompletionResponse): void {
    this.reply = reply
  }

  private takeContext(context: MiddlewareContext): void {
    this.context = context
  }
}
