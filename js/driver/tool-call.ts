/** A whole tool call: the hooks before and after, and the chain between them. */

import type { Entry } from '../binding.js'
import { isPromiseLike } from '../data.js'
import { messageOf } from '../errors.js'
import { native } from '../native.js'
import { runHooks } from '../pipeline/hooks.js'
import type { MiddlewareContext } from '../pipeline/middleware.js'
import { argumentsProblem } from '../pipeline/shapes.js'
import { ToolChain, type ToolPausedError, type ToolSite } from '../tools/chain.js'
import { type Role, ToolOutput } from '../tools/tool.js'
import type { ToolCall, ToolResult } from '../types.js'
import type { Later } from '../wire.js'
import { Call } from './call.js'

export class ToolCallTask extends Call<ToolCallTask> {
  toolCall: ToolCall
  /** Set unless the call is paused. */
  toolResult: ToolResult | undefined
  /** What the tool or a layer threw, of which `toolResult.error` is the text. */
  cause: unknown
  private readonly site: ToolSite
  private readonly id: string
  private readonly role: Role | undefined
  private readonly calledAs: string
  private chain: ToolChain | undefined

  /** Without a `role`, the call has the one that its tool declares, unless a hook renames it. */
  constructor(site: ToolSite, toolCall: ToolCall, role?: Role, entry: Entry = native.Entry.Tool) {
    super(site.plan, entry)
    this.site = site
    this.toolCall = toolCall
    this.id = toolCall.id
    this.role = role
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
    const declared = toolCall.name === this.calledAs ? site.find(toolCall.name)?.role : undefined
    this.chain = new ToolChain(site, this.id, this.role ?? declared ?? 'tool', this)
    let outcome: unknown
    try {
      outcome = this.chain.run(toolCall.name, toolCall.arguments ?? {}, argumentsProblem(toolCall))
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
