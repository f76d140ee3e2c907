/** A whole tool call: the hooks before and after, and the chain between them. */

import type { Entry } from '../binding.js'
import { isPromiseLike } from '../data.js'
import { Call } from '../driver/call.js'
import { messageOf } from '../errors.js'
import { native } from '../native.js'
import { runHooks } from '../pipeline/hooks.js'
import type { MiddlewareContext } from '../pipeline/middleware.js'
import { argumentsProblem } from '../pipeline/shapes.js'
import type { ToolEffects } from '../protocol.js'
import { ToolOutput } from '../tools/tool.js'
import type { ToolCall, ToolResult } from '../types.js'
import type { Later } from '../wire.js'
import type { Review } from './approval/review.js'
import type { Artifact } from './artifacts.js'
import { ToolChain } from './chain.js'
import type { Trail } from './provenance/conversation.js'
import type { ToolPausedError, ToolSite } from './site.js'

export class ToolCallTask extends Call<ToolCallTask> implements ToolEffects {
  toolCall: ToolCall
  /** Set unless the call is paused. */
  toolResult: ToolResult | undefined
  /** What the tool or a layer threw, of which `toolResult.error` is the text. */
  cause: unknown
  readonly site: ToolSite
  private readonly id: string
  private readonly givenReview: Review | undefined
  private readonly calledAs: string
  private chain: ToolChain | undefined

  constructor(site: ToolSite, toolCall: ToolCall, review?: Review, entry: Entry = native.Entry.Tool) {
    super(site.plan, entry)
    this.site = site
    this.toolCall = toolCall
    this.id = toolCall.id
    this.givenReview = review
    this.calledAs = toolCall.name
  }

  get context(): MiddlewareContext {
    return this.site.context
  }

  get principal(): string | undefined {
    return this.site.principal
  }

  get paused(): ToolPausedError | undefined {
    return this.chain?.paused
  }

  get review(): Review | undefined {
    return this.chain?.whole.review
  }

  /** Set if the call's error is that approval could not do its work. */
  get failure(): { error: unknown } | undefined {
    return this.toolResult?.error === undefined ? undefined : this.review?.failure
  }

  get trail(): Trail | undefined {
    return this.chain?.whole.trail
  }

  get artifacts(): Artifact[] | undefined {
    return this.chain?.whole.artifacts
  }

  runOnToolCall(): Later<void> {
    const passed = runHooks('onToolCall', this.plan.onToolCall, this.toolCall, this.context, this)
    return this.whenDone(passed, this.takeCall)
  }

  runOnToolResult(): Later<void> {
    const passed = runHooks('onToolResult', this.plan.onToolResult, this.toolResult, this.context, this)
    return this.whenDone(passed, this.takeResult)
  }

  protected result(): this {
    return this
  }

  summarize(isEnd: boolean, content: boolean): object {
    const { toolCall, toolResult } = this
    const shown = isEnd ? (toolResult?.error ?? toolResult?.result) : toolCall.arguments
    return {
      tool: toolCall.name.toWellFormed() || undefined,
      toolCallId: this.id.toWellFormed(),
      failed: toolResult?.error !== undefined,
      content: content ? (typeof shown === 'string' ? shown.toWellFormed() : JSON.stringify(shown)) : undefined,
    }
  }

  runLayers(): Later<boolean> {
    const { site, toolCall } = this
    const earlierRole = toolCall.name === this.calledAs ? site.outer?.role : 'tool'
    this.chain = new ToolChain(site, this.id, this)
    if (toolCall.name !== this.calledAs) this.chain.earlierNames = [this.calledAs]
    if (this.givenReview !== undefined) this.chain.whole.review = this.givenReview
    let outcome: unknown
    try {
      outcome = this.chain.run(toolCall.name, toolCall.arguments ?? {}, argumentsProblem(toolCall), earlierRole)
    } catch (error) {
      return this.takeError(error)
    }
    return this.whenDone(isPromiseLike(outcome) ? Promise.resolve(outcome) : outcome, this.takeValue, this.takeError)
  }

  private takeCall(toolCall: ToolCall): undefined {
    this.toolCall = toolCall
  }

  private takeResult(toolResult: ToolResult | undefined): undefined {
    this.toolResult = toolResult
  }

  private takeValue(value: unknown): boolean {
    if (this.paused !== undefined) return true
    const toolCallId = this.id
    this.toolResult =
      value instanceof ToolOutput
        ? { toolCallId, result: value.result, parts: value.parts }
        : { toolCallId, result: value }
    return false
  }

  private takeError(error: unknown): boolean {
    if (this.paused !== undefined) return true
    this.cause = error
    this.toolResult = { toolCallId: this.id, result: null, error: messageOf(error) }
    throw error
  }
}
