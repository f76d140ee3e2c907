/** The tool calls of one reply. They run concurrently, and their results keep call order. */

import { copy } from '../data.js'
import type { ModelCall } from '../driver/model-call.js'
import { ToolCallTask } from '../driver/tool-call.js'
import type { MiddlewareContext } from '../pipeline/middleware.js'
import type { Plan } from '../pipeline/plan.js'
import type { ToolSite } from '../tools/chain.js'
import type { Tool } from '../tools/tool.js'
import type { ToolCall } from '../types.js'
import type { Run } from './run.js'

export class Turn implements ToolSite {
  readonly run: Run
  readonly plan: Plan
  readonly signal: AbortSignal | undefined
  readonly principal: string | undefined
  readonly metadata: Record<string, unknown>
  /** The first throw of a hook, or the abort. Calls that have not started by then never do. */
  failure: { error: unknown } | undefined
  private readonly modelCall: ModelCall

  constructor(run: Run, modelCall: ModelCall) {
    this.run = run
    this.plan = run.setup.plan
    this.signal = run.options.signal
    this.principal = modelCall.principal
    this.metadata = run.options.metadata
    this.modelCall = modelCall
  }

  get context(): MiddlewareContext {
    return this.modelCall.context
  }

  find(name: string): Tool | undefined {
    return this.modelCall.request.tools?.find((tool) => tool.name === name)
  }

  withholds(name: string): boolean {
    return this.run.setup.tools.some((tool) => tool.name === name)
  }

  /** Starts the calls, at most `concurrency` at a time. A promise gives nothing if its call did not end well. */
  start(toolCalls: ToolCall[], concurrency: number): Promise<ToolCallTask | undefined>[] {
    if (toolCalls.length <= concurrency) return toolCalls.map((toolCall) => this.call(toolCall))
    const waiting: (() => void)[] = []
    let started = 0
    return toolCalls.map(async (toolCall, at) => {
      if (at >= concurrency) await new Promise<void>((resolve) => waiting.push(resolve))
      const task = await this.call(toolCall)
      waiting[started++]?.()
      return task
    })
  }

  private call(toolCall: ToolCall): Promise<ToolCallTask | undefined> {
    if (this.failure !== undefined) return Promise.resolve(undefined)
    return new ToolCallTask(this, copy(toolCall)).run(this.signal).catch((error: unknown) => {
      this.failure ??= { error }
      return undefined
    })
  }
}
