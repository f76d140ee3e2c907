/** The tool calls of one reply. They run concurrently, and their results keep call order. */

import { copy } from '../data.js'
import type { ModelCall } from '../driver/model-call.js'
import { ToolCallTask } from '../driver/tool-call.js'
import type { MiddlewareContext } from '../pipeline/middleware.js'
import type { Plan } from '../pipeline/plan.js'
import { type ApprovalSite, type Origin, type Passage, passageOf } from '../toolkit/approval/passage.js'
import type { Tool } from '../tools/tool.js'
import type { ToolCall } from '../types.js'
import type { Run } from './run.js'

/** The model call whose reply made the calls. */
export type Offer = Pick<ModelCall, 'context' | 'request' | 'principal'>

export class Turn implements ApprovalSite {
  readonly run: Run
  readonly plan: Plan
  readonly signal: AbortSignal | undefined
  readonly principal: string | undefined
  readonly metadata: Record<string, unknown>
  /** The first throw of a hook, or the abort. Calls that have not started by then never do. */
  failure: { error: unknown } | undefined
  /** The calls that an earlier run paused, by id. */
  resumed: Map<string, Passage> | undefined
  private readonly offer: Offer
  private toolCalls: ToolCall[] = []

  constructor(run: Run, offer: Offer) {
    this.run = run
    this.plan = run.setup.plan
    this.signal = run.options.signal
    this.principal = offer.principal
    this.metadata = run.options.metadata
    this.offer = offer
  }

  get context(): MiddlewareContext {
    return this.offer.context
  }

  find(name: string): Tool | undefined {
    return this.offer.request.tools?.find((tool) => tool.name === name)
  }

  withholds(name: string): boolean {
    return this.run.setup.tools.some((tool) => tool.name === name)
  }

  originOf(id: string): Origin {
    return { toolCall: this.toolCalls.find((toolCall) => toolCall.id === id) as ToolCall, steps: this.run.steps }
  }

  /** Starts the calls, at most `concurrency` at a time. A promise gives nothing if its call did not end well. */
  start(toolCalls: ToolCall[], concurrency: number): Promise<ToolCallTask | undefined>[] {
    this.toolCalls = toolCalls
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
    const task = new ToolCallTask(this, copy(toolCall))
    this.resumed?.get(toolCall.id)?.accompany(task)
    const fail = (error: unknown): undefined => {
      this.failure ??= { error }
    }
    return task.run(this.signal).then(() => {
      const failure = task.toolResult?.error === undefined ? undefined : passageOf(task)?.failure
      return failure === undefined ? task : fail(failure.error)
    }, fail)
  }
}
