/** The tool calls of one reply. They run concurrently, and their results keep call order. */

import { copy } from '../data.js'
import type { ModelCall } from '../driver/model-call.js'
import { native } from '../native.js'
import type { MiddlewareContext } from '../pipeline/middleware.js'
import type { Plan } from '../pipeline/plan.js'
import { isRefused } from '../pipeline/routes.js'
import { whoAsks } from '../tool-call/approval/ahead.js'
import { approversOf } from '../tool-call/approval/approvers.js'
import { type PausedCall, Review } from '../tool-call/approval/review.js'
import { digestOf } from '../tool-call/approval/stored-call.js'
import { type Artifact, takeArtifacts } from '../tool-call/artifacts.js'
import { Conversation, inheritedWatchers } from '../tool-call/provenance/conversation.js'
import { markWith, read } from '../tool-call/provenance/history.js'
import { hasWatchers, watchersOf } from '../tool-call/provenance/watchers.js'
import type { Interrupt, Resume, ToolSite } from '../tool-call/site.js'
import { ToolCallTask } from '../tool-call/task.js'
import type { Tool } from '../tools/tool.js'
import { toolMessage } from '../tools/tool-message.js'
import type { Message, Metadata, ToolCall, ToolResult } from '../types.js'
import type { TurnJournal } from './checkpoint.js'
import { markDelegated } from './delegated-mark.js'
import { cancelledResult } from './history.js'
import { inOrder } from './in-order.js'
import type { Run } from './run.js'

/** The model call whose reply made the calls. */
export type Offer = Pick<ModelCall, 'context' | 'request' | 'asker'>

export class Turn implements ToolSite {
  readonly run: Run
  plan: Plan
  readonly signal: AbortSignal | undefined
  readonly principal: string | undefined
  readonly metadata: Metadata
  /** The first throw of a hook, or the abort. Calls that have not started by then never do. */
  failure: { error: unknown } | undefined
  /** The calls that an earlier run paused, by id. */
  resumed: Map<string, Review> | undefined
  /** The calls that have not started because they wait behind a paused one, by id. */
  held: Set<string> | undefined
  /** Names the turn across its pauses, once one of them may hold other calls. */
  name: string | undefined
  readonly conversation: Conversation | undefined
  /** The untrusted sources of each result, by id. */
  sources: Map<string, string[]> | undefined
  /** Set if the run has a checkpoint. A resumed turn has none, because the approvals' ledger has its outcomes. */
  journal: TurnJournal | undefined
  /** The tasks whose sub-agents have paused in this turn, and those that it goes on with, by call id. */
  delegated: Map<string, { taskId: string; interrupts: Interrupt[] }> | undefined
  continued: Map<string, { taskId: string; decisions: Resume[] }> | undefined
  private readonly offer: Offer
  private toolCalls: ToolCall[] = []
  /** Whether a call may have to wait for an earlier one. */
  private isOrdered = false
  private digests: string[] | undefined
  /** The calls that have ended or paused, by id. It is kept only for `onStep`. */
  private ended: Map<string, ToolCallTask> | undefined
  private saving: Promise<void> | undefined
  private savedCalls = 0

  /** `at` is the place of its assistant message. */
  constructor(run: Run, offer: Offer, at: number) {
    this.run = run
    this.plan = run.setup.plan
    this.signal = run.options.signal
    this.principal = offer.asker
    this.metadata = run.options.metadata
    this.offer = offer
    if (hasWatchers()) this.conversation = this.conversationUpTo(at)
  }

  /** It reads the run's own history, which neither `memory` nor a hook has trimmed. */
  private conversationUpTo(at: number): Conversation | undefined {
    const { run, plan, metadata } = this
    const tools = [...(this.offer.request.tools ?? []), ...run.setup.tools]
    const watchers = watchersOf(plan, tools)
    // Only a sub-agent's `metadata` belongs to one run.
    const owner = inheritedWatchers(metadata).length > 0 ? metadata : undefined
    if (watchers.length === 0 && owner === undefined) return undefined
    const place = {
      principal: this.principal,
      context: this.context,
      find: (name: string) => tools.find((tool) => tool.name === name),
    }
    return new Conversation(place, { watchers, owner, readings: [read(run.messages.slice(0, at + 1))] })
  }

  get context(): MiddlewareContext {
    return this.offer.context
  }

  /** A tool that access rules have kept from the model is found, so that a call of it meets them. */
  find(name: string): Tool | undefined {
    const isIt = (tool: Tool): boolean => tool.name === name
    return (
      this.offer.request.tools?.find(isIt) ??
      this.run.setup.tools.find((tool) => isIt(tool) && isRefused(this.plan, tool))
    )
  }

  offered(): readonly Tool[] {
    return this.offer.request.tools ?? []
  }

  withholds(name: string): boolean {
    return this.run.setup.tools.some((tool) => tool.name === name)
  }

  counters(): Record<string, number> {
    this.run.counts ??= {}
    return this.run.counts
  }

  describeCall(id: string): PausedCall {
    const at = this.toolCalls.findIndex((toolCall) => toolCall.id === id)
    const call = { toolCall: this.toolCalls[at] as ToolCall, steps: this.run.steps }
    if (!this.isOrdered) return call
    this.name ??= native.pauseOf()
    this.digests ??= this.toolCalls.map((each) => digestOf(this.resumed?.get(each.id)?.call?.toolCall ?? each))
    return { ...call, turn: this.name, later: this.digests.slice(at + 1) }
  }

  /** Starts the calls, at most `concurrency` at a time. A promise gives nothing if its call did not end well. */
  start(toolCalls: ToolCall[], concurrency: number): Promise<ToolCallTask | undefined>[] {
    this.toolCalls = toolCalls
    const sequences = toolCalls.length > 1 ? this.sequences() : undefined
    this.isOrdered = toolCalls.length > concurrency || sequences !== undefined
    if (!this.isOrdered) return toolCalls.map((toolCall) => this.call(toolCall))
    return inOrder(toolCalls, concurrency, sequences, async (toolCall, isBehind) => {
      const task = await (isBehind ? this.hold(toolCall) : this.call(toolCall))
      return { value: task, waits: task?.paused !== undefined || this.held?.has(toolCall.id) === true }
    })
  }

  /** The `sequence` of each call's tool, if approval could put two that share one out of order. */
  private sequences(): (string | undefined)[] | undefined {
    const tools = this.toolCalls.map(({ name }) => this.find(name))
    const sequences = tools.map((tool) => tool?.sequence)
    const named = sequences.filter((sequence) => sequence !== undefined)
    return new Set(named).size < named.length && approversOf(this.plan, tools).length > 0 ? sequences : undefined
  }

  /** For a call behind a paused one. Nothing runs, but a person is asked now if the call will need them. */
  private async hold(toolCall: ToolCall): Promise<ToolCallTask | undefined> {
    if (this.journal?.earlier.has(toolCall.id)) return undefined
    const review = this.resumed?.get(toolCall.id)
    try {
      const isNew = this.failure === undefined && review?.asked === undefined
      const announced = isNew ? await whoAsks(this, toolCall) : undefined
      if (announced) return await this.call(toolCall, Object.assign(review ?? new Review(), { announced }))
    } catch (error) {
      this.failure ??= { error }
    }
    return this.leaveWaiting(toolCall)
  }

  private leaveWaiting({ id }: ToolCall): undefined {
    this.held ??= new Set()
    this.held.add(id)
  }

  private call(toolCall: ToolCall, review = this.resumed?.get(toolCall.id)): Promise<ToolCallTask | undefined> {
    if (this.failure !== undefined || this.journal?.earlier.has(toolCall.id)) return Promise.resolve(undefined)
    if (review?.asked !== undefined && review.start === undefined) return Promise.resolve(this.leaveWaiting(toolCall))
    const task = new ToolCallTask(this, copy(toolCall), review)
    const fail = (error: unknown): undefined => {
      this.failure ??= { error }
    }
    const ended = this.journal ? this.record(this.journal, toolCall.id, task) : this.perform(toolCall.id, task)
    return ended.then(() => {
      if (task.failure !== undefined) return fail(task.failure.error)
      // The ledger has the outcome of each resumed call as it ends.
      const savesEach = this.toolCalls.length > 1 && this.run.options.onStep !== undefined && this.resumed === undefined
      return savesEach ? this.save(toolCall.id, task) : task
    }, fail)
  }

  private perform(id: string, task: ToolCallTask): Promise<unknown> {
    return this.conversation ? this.follow(this.conversation, id, task) : task.run(this.signal)
  }

  private async record(journal: TurnJournal, id: string, task: ToolCallTask): Promise<void> {
    await journal.starting(id)
    await this.perform(id, task)
    if (task.failure !== undefined) return
    const result = task.paused === undefined ? task.toolResult : undefined
    await journal.ended(id, result && this.messageFor({ ...result, toolCallId: id }), task)
  }

  messageFor(result: ToolResult): Message {
    const message = toolMessage(result)
    const note = this.resumed?.get(result.toolCallId)?.note
    if (note !== undefined) message.content = `${note}\n\n${message.content}`
    const sources = this.sources?.get(result.toolCallId)
    if (sources !== undefined) markWith(message, sources)
    const task = this.delegated?.get(result.toolCallId)
    if (task !== undefined) {
      const pauses = task.interrupts.map(({ id }) => native.pauseOf(id))
      const { steps, counts } = this.run
      markDelegated(message, { taskId: task.taskId, pauses, steps, counts: { ...counts } })
    }
    return message
  }

  private async follow(conversation: Conversation, id: string, task: ToolCallTask): Promise<void> {
    await conversation.seen()
    await task.run(this.signal)
    if (task.paused !== undefined) return
    const sources = await conversation.take(task.trail)
    if (sources.length === 0 && !task.trail?.isTraced) return
    this.sources ??= new Map()
    this.sources.set(id, sources)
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
      await this.run.saveUnfinished(results, artifacts, this)
    }
    this.saving = (this.saving ?? Promise.resolve()).then(saveLatest).catch((error: unknown) => {
      this.failure ??= { error }
    })
    await this.saving
    return task
  }
}
