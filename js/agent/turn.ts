/** The tool calls of one reply. They run concurrently, and their results keep call order. */

import { copy } from '../data.js'
import type { ModelCall } from '../driver/model-call.js'
import { ToolCallTask } from '../driver/tool-call.js'
import type { MiddlewareContext } from '../pipeline/middleware.js'
import type { Plan } from '../pipeline/plan.js'
import { type ApprovalSite, type Origin, type Passage, passageOf } from '../toolkit/approval/passage.js'
import type { Tool } from '../tools/tool.js'
import type { ToolCall, ToolResult } from '../types.js'
import { type Artifact, takeArtifacts } from './artifacts.js'
import { cancelledResult } from './history.js'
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
  /** The calls that have ended or paused, by id. It is kept only for `onStep`. */
  private ended: Map<string, ToolCallTask> | undefined
  private saving: Promise<void> | undefined
  private savedCalls = 0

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
      if (failure !== undefined) return fail(failure.error)
      // The ledger has the outcome of each resumed call as it ends.
      const savesEach = this.toolCalls.length > 1 && this.run.options.onStep !== undefined && this.resumed === undefined
      return savesEach ? this.save(toolCall.id, task) : task
    }, fail)
  }

  /** Has a call that has ended saved before it gives up its slot. One save is under way at a time. */
  private async save(toolCallId: string, task: ToolCallTask): Promise<ToolCallTask> {
    this.ended ??= new Map()
    const { ended } = this
    ended.set(toolCallId, task)
    if (task.paused !== undefined) return task
    const saveLatest = async (): Promise<void> => {
      // The end of the step saves the last call.
      if (ended.size === this.savedCalls || ended.size === this.toolCalls.length || this.failure !== undefined) return
      this.savedCalls = ended.size
      const artifacts: Artifact[] = []
      const results = this.toolCalls.map(({ id }): ToolResult => {
        const each = ended.get(id)
        if (each?.toolResult === undefined || each.paused !== undefined) return cancelledResult(id)
        takeArtifacts(each, artifacts)
        return { ...each.toolResult, toolCallId: id }
      })
      await this.run.saveUnfinished(results, artifacts)
    }
    this.saving = (this.saving ?? Promise.resolve()).then(saveLatest).catch((error: unknown) => {
      this.failure ??= { error }
    })
    await this.saving
    return task
  }
}
