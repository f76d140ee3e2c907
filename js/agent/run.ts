/** One run of an agent: model call, tool calls, and again until the model answers. */

import { copy } from '../data.js'
import { ModelCall, type Setting } from '../driver/model-call.js'
import { InvalidOutputError, MaxIterationsError } from '../errors.js'
import { native } from '../native.js'
import { Draft } from '../pipeline/draft.js'
import type { MiddlewareList, Plan } from '../pipeline/plan.js'
import type { Sink } from '../stream/channel.js'
import { checkDecisions } from '../tool-call/approval/decisions.js'
import type { Waiting } from '../tool-call/approval/review.js'
import { type Artifact, mergeArtifacts, takeArtifacts } from '../tool-call/artifacts.js'
import { markWith } from '../tool-call/provenance/history.js'
import { hasWatchers } from '../tool-call/provenance/watchers.js'
import type { Interrupt, Resume } from '../tool-call/site.js'
import type { Tool } from '../tools/tool.js'
import { toolMessage } from '../tools/tool-message.js'
import type {
  CallOptions,
  CompletionRequest,
  CompletionResponse,
  FinishReason,
  Message,
  Metadata,
  Provider,
  Schema,
  StreamChunk,
  ToolCall,
  ToolChoice,
  ToolResult,
  Usage,
} from '../types.js'
import { carriedBy, carrying } from './carried.js'
import {
  Checkpoint,
  type CheckpointOptions,
  type RunState,
  type SavedRun,
  TurnJournal,
  unknownResult,
} from './checkpoint.js'
import { resumeDelegated } from './delegated.js'
import { hasDelegated } from './delegated-mark.js'
import { assistantMessage, cancelledResult, pairToolCalls, requestMender, toolCallsOf } from './history.js'
import { type MemoryOptions, Window } from './memory.js'
import { TypedOutput } from './output.js'
import { markPaused } from './paused.js'
import { restore } from './restore.js'
import { resume } from './resume.js'
import { Turn } from './turn.js'
import { sumUsage } from './usage.js'

export type { Artifact }

export interface RunOptions<S extends Schema = Schema> extends CallOptions {
  /** People's answers to the interrupts of the run whose `messages` are the input. */
  resume?: readonly Resume[]
  /**
   * Gets the history each time that a run could go on from it: after each step, when a call ends ahead of others in
   * its step, and when an abort or a hook ends a step early. Calls that have not ended have a "cancelled" result.
   */
  onStep?(messages: Message[], artifacts: Artifact[]): unknown
  /** Gets the tokens of each model call, those of sub-agents too. Unlike `usage`, it also tells of a run that fails. */
  onUsage?(usage: Usage): void
  /** Follows the agent's own middleware in this run. What the agent has already is not added again. */
  middleware?: MiddlewareList
  /**
   * A schema for the answer, whose value is then `result.output`. A model whose answer does not fit is asked once more.
   *
   * @example
   * const { output } = await agent.run('Where is the Louvre?', { output: z.object({ city: z.string() }) })
   */
  output?: S
  /** `'required'` and a name hold for the first model call, so that the run can end. `'none'` holds for all. */
  toolChoice?: ToolChoice
  /**
   * Saves the run as it goes. After a kill or a failure, the same call goes on from the last finished tool.
   *
   * @example
   * await agent.run('Migrate the invoices.', { checkpoint: { store: sqliteStore('runs.db'), id: job.id } })
   */
  checkpoint?: CheckpointOptions
}

export interface AgentResult<Value = unknown> {
  id: string
  content: string
  /** The answer as the run's `output` schema gives it. A run that is interrupted has none yet. */
  output?: Value
  /** The whole history, without the system prompt. It is plain JSON, and can be the input of another run. */
  messages: Message[]
  toolResults?: ToolResult[]
  /** The sum over the run and its sub-agents, since any pause. Cache hits add nothing. */
  usage?: Usage
  /** On a run that was resumed: `usage`, with what the run had used before its pauses. */
  totalUsage?: Usage
  finishReason: FinishReason | 'interrupted'
  /** The tool calls that wait for approval. */
  interrupts: Interrupt[]
  /** What tools and sub-agents produced during this run, before its pauses too. */
  artifacts: Artifact[]
}

type ProgressEvent =
  | { type: 'content'; data: string }
  | { type: 'tool_call'; data: ToolCall }
  | { type: 'tool_result'; data: ToolResult }
  | { type: 'sub_agent'; data: SubAgentEvent }

export type AgentEvent<Value = unknown> = ProgressEvent | { type: 'done'; data: AgentResult<Value> }

/** What a sub-agent has said or done. Its text comes a reply at a time. */
export interface SubAgentEvent {
  agent: string
  /** The call that delegated to it. */
  toolCallId: string
  event: ProgressEvent
}

/** Who hears of a sub-agent's progress, by its run's `metadata`. The first run with that `metadata` takes it. */
export const LISTENERS = new WeakMap<object, (event: ProgressEvent) => void>()

/** Among a run's counts, once the model has been asked to repair its answer. */
const REPAIRED = 'output repaired'

/** An agent as it was when a run began. */
export interface Setup {
  plan: Plan
  provider: Provider
  tools: Tool[]
  system: Message | undefined
  maxIterations: number
  toolConcurrency: number
  memory: MemoryOptions | undefined
  settings: Pick<CompletionRequest, 'temperature' | 'maxTokens' | 'providerOptions'>
}

export class Run {
  readonly setup: Setup
  readonly options: RunOptions & { metadata: Metadata }
  readonly messages: Message[]
  readonly artifacts: Artifact[] = []
  /** The model calls so far, with those before a pause. */
  steps = 0
  /** What middleware count per run. It outlasts a pause. */
  counts: Record<string, number> | undefined
  /** The calls of the latest turn that have no result yet, by id. */
  waiting: Map<string, Waiting> | undefined
  /** Whether it has given its result or its error. */
  isOver = false
  /** The input, if it may hold a paused turn. */
  unpaired: Message[] | undefined
  /** The items of `resume`, without those that the checkpoint shows to have been acted on. */
  decisions: readonly Resume[]
  resumedPauses: string[] | undefined
  checkpoint: Checkpoint | undefined
  /** Whether it goes on from a pause or a checkpoint. */
  isResumed = false
  usageBeforePause: Usage | undefined
  /** Those of the sub-agents that have paused it. */
  private delegatedInterrupts: Interrupt[] | undefined
  private readonly output: TypedOutput | undefined
  private typed: { output: unknown } | undefined
  private readonly listener: ((event: ProgressEvent) => void) | undefined
  /** Whether the history has messages that the caller could edit while a model call waits. */
  private readonly isBorrowed: boolean
  private readonly events: Sink<AgentEvent> | undefined
  private toolResults: ToolResult[] | undefined
  private usage: Usage | undefined
  private readonly mend = requestMender()
  private readonly onUsage = (usage: Usage): void => this.addUsage(usage)
  private readonly window: Window | undefined
  /** Where the results of the latest turn begin in `messages`. */
  private resultsAt = 0

  constructor(setup: Setup, input: string | Message[], options: RunOptions, events?: Sink<AgentEvent>) {
    const messages: Message[] = typeof input === 'string' ? [{ role: 'user', content: input }] : input
    this.isBorrowed = typeof input !== 'string' && setup.plan.order.decidesModel
    this.setup = setup
    this.options = { ...options, metadata: options.metadata ?? {} }
    this.decisions = options.resume ?? []
    if (options.resume !== undefined) checkDecisions(options.resume)
    if (options.checkpoint !== undefined) Checkpoint.check(options.checkpoint)
    this.output = options.output && new TypedOutput(options.output)
    this.listener = options.metadata && LISTENERS.get(options.metadata)
    if (this.listener !== undefined) LISTENERS.delete(this.options.metadata)
    this.messages = this.pair(messages)
    this.events = events
    this.window = setup.memory && setup.memory.strategy !== 'summarize' ? new Window(setup.memory) : undefined
  }

  async execute(): Promise<AgentResult> {
    const { setup, options, events, messages } = this
    try {
      const last = options.checkpoint && (await restore(this, options.checkpoint))
      if (last !== undefined) return this.result(last)
      const continued = hasDelegated(messages) ? await resumeDelegated(this) : undefined
      const resumed = (this.unpaired && (await resume(this, this.unpaired))) ?? continued
      if (resumed !== undefined) {
        this.takeOver(resumed.at)
        this.resumedPauses = options.resume?.map(({ id }) => native.pauseOf(id))
        await this.saveStep(undefined)
        if (resumed.turn.failure !== undefined) throw resumed.turn.failure.error
        if (this.isPaused) return this.result(resumed.reply)
      }
      while (this.steps++ < setup.maxIterations + (this.counts?.[REPAIRED] ? 1 : 0)) {
        const setting = this.setting(messages)
        const call = events ? ModelCall.streamed(setting, contentOf(events)) : new ModelCall(setting)
        const reply = await (events ? call.runStreamed(options.signal) : call.run(options.signal))
        if (reply.usage !== undefined) this.addUsage(reply.cached ? undefined : reply.usage)
        if (reply.content) this.listener?.({ type: 'content', data: reply.content })
        const toolCalls = toolCallsOf(reply)
        const at = messages.push(assistantMessage(reply, toolCalls)) - 1
        const turn = toolCalls.length > 0 ? new Turn(this, call, at) : undefined
        // What the model says may repeat what it has read, and outlasts it in a history that is cut.
        const seen = hasWatchers() ? (turn ?? new Turn(this, call, at)).conversation?.sources : undefined
        if (seen?.size) markWith(messages[at] as Message, [...seen])
        if (turn !== undefined) await this.runTurn(turn, at, reply.id)
        const isAnswer = turn === undefined && !isUnfinished(reply) && (!this.output || (await this.takeOutput(reply)))
        if (this.checkpoint || options.onStep) await this.saveStep(turn, isAnswer ? reply : undefined)
        if (turn?.failure !== undefined) throw turn.failure.error
        if (isAnswer || this.isPaused) return this.result(reply)
      }
      throw new MaxIterationsError(setup.maxIterations, messages)
    } finally {
      this.isOver = true
      this.checkpoint?.release()
    }
  }

  /** Gives `messages` with a result for each call, and notes whether they may hold a paused turn. */
  pair(messages: Message[]): Message[] {
    const paired = pairToolCalls(messages)
    this.unpaired = paired !== messages || this.decisions.length > 0 ? messages : undefined
    return paired
  }

  /** `at` is the place of the turn's message, and `from` the run as it was cut off in that turn. */
  async runTurn(turn: Turn, at: number, replyId: string, from?: SavedRun): Promise<void> {
    if (this.checkpoint) turn.journal = new TurnJournal(this.checkpoint, () => this.snapshot(), at, from)
    await this.runTools(turn, this.messages[at]?.toolCalls ?? [])
    if (!this.isPaused) return
    markPaused(this, at, replyId)
    this.handOver(at)
  }

  get isPaused(): boolean {
    return Boolean(this.waiting?.size) || this.delegatedInterrupts !== undefined
  }

  private snapshot(answer?: CompletionResponse): SavedRun {
    const { steps, counts, totalUsage: usage, resumedPauses: resumed } = this
    const state: RunState = { steps, counts, usage, resumed }
    if (answer !== undefined) state.answer = { id: answer.id, finishReason: answer.finishReason }
    return { messages: this.messages.slice(), artifacts: this.artifacts.slice(), state }
  }

  async saveStep(turn: Turn | undefined, answer?: CompletionResponse): Promise<void> {
    // The journal of a turn that has failed says more than the history: which of its calls never started.
    if (turn?.failure === undefined) await this.checkpoint?.save(() => this.snapshot(answer), this.isPaused)
    await this.options.onStep?.(this.messages.slice(), this.artifacts.slice())
  }

  /** Tells whether the answer fits any `output`. If not, the model is asked once to repair it. */
  async takeOutput({ content, finishReason }: CompletionResponse, mayRepair = true): Promise<boolean> {
    if (this.output === undefined) return true
    const read = await this.output.read(content)
    if (read.problem === undefined) {
      this.typed = { output: read.value }
      return true
    }
    const isCutShort = finishReason === 'length' || finishReason === 'content_filter'
    if (isCutShort || !mayRepair || this.counts?.[REPAIRED]) {
      const why = isCutShort ? `it was cut short (${finishReason})` : read.problem
      throw new InvalidOutputError(why, read.issues, this.messages)
    }
    this.counts = { ...this.counts, [REPAIRED]: 1 }
    this.messages.push(this.output.repair(read.problem))
    return false
  }

  /** Whether anyone takes this run's events. */
  get isHeard(): boolean {
    return this.events !== undefined || this.listener !== undefined
  }

  tell(event: ProgressEvent): void {
    if (this.isOver) return
    this.events?.send(event)
    this.listener?.(event)
  }

  /** Takes what the resumed turn's message carries. If the turn is still paused, the message goes on carrying it. */
  private takeOver(at: number): void {
    const earlier = carriedBy(this.messages[at] as Message)
    this.isResumed = true
    this.usageBeforePause = earlier?.usage
    this.artifacts.splice(0, Infinity, ...mergeArtifacts(earlier?.artifacts ?? [], this.artifacts))
    this.handOver(at)
  }

  private handOver(at: number): void {
    const carried = this.isPaused ? { usage: this.totalUsage, artifacts: this.artifacts } : undefined
    this.messages[at] = carrying(this.messages[at] as Message, carried)
  }

  private get totalUsage(): Usage | undefined {
    return (this.usage ?? this.usageBeforePause) && sumUsage(this.usageBeforePause, this.usage)
  }

  /** Gives `onStep` the history as it would be if the turn under way ended with these results. */
  saveUnfinished(results: ToolResult[], artifacts: Artifact[], turn: Turn): unknown {
    const messages = this.messages.slice(0, this.resultsAt).concat(results.map((result) => turn.messageFor(result)))
    return this.options.onStep?.(messages, mergeArtifacts(this.artifacts, artifacts))
  }

  addUsage(usage: Usage | undefined): void {
    this.usage = sumUsage(this.usage, usage)
    if (usage !== undefined) this.options.onUsage?.(sumUsage(undefined, usage))
  }

  setting(messages: Message[]): Setting {
    const { plan, provider, system, tools, settings } = this.setup
    const first = messages[0]
    const hasPrompt = system === undefined || (first?.role === 'system' && first.content === system.content)
    const all = hasPrompt ? messages.slice() : [system, ...messages]
    const request: CompletionRequest = { ...settings, messages: this.window?.trim(all) ?? all }
    if (tools.length > 0) request.tools = tools
    if (this.events !== undefined) request.stream = true
    if (this.output !== undefined) request.responseFormat = this.output.format
    const { toolChoice } = this.options
    const isFirst = this.steps === 1 && !this.isResumed
    if (toolChoice === 'none' || (toolChoice !== undefined && isFirst)) request.toolChoice = toolChoice
    return {
      plan,
      provider,
      draft: new Draft(plan, request, this.options),
      mend: this.mend,
      onUsage: this.onUsage,
      isBorrowed: this.isBorrowed,
    }
  }

  /** However this ends, each call has one result in the history or is waiting. */
  async runTools(turn: Turn, toolCalls: ToolCall[]): Promise<void> {
    const { journal } = turn
    if (this.isHeard && turn.resumed === undefined) {
      for (const each of toolCalls)
        if (!journal?.earlier.has(each.id)) this.tell({ type: 'tool_call', data: copy(each) })
    }
    this.resultsAt = this.messages.length
    const running = turn.start(toolCalls, this.setup.toolConcurrency)
    for (let at = 0; at < toolCalls.length; at++) {
      const task = await running[at]
      const { id } = toolCalls[at] as ToolCall
      if (journal?.earlier.has(id)) {
        const result = journal.results.get(id)
        if (result === undefined) this.addResult(unknownResult(id), turn, true)
        else this.messages.push(result)
        continue
      }
      if (task?.paused !== undefined) {
        this.waiting ??= new Map()
        this.waiting.set(id, task.review?.waiting as Waiting)
        continue
      }
      // Only the ledger knows how far a resumed call got, so one that was cut short stays as it was.
      if (task === undefined && (turn.resumed !== undefined || turn.held?.has(id))) continue
      const given = task?.toolResult ?? cancelledResult(id)
      const result = given.toolCallId === id ? given : { ...given, toolCallId: id }
      this.addResult(result, turn, task !== undefined)
      if (task !== undefined) takeArtifacts(task, this.artifacts)
    }
  }

  addResult(result: ToolResult, turn: Turn | undefined, isEvent: boolean): void {
    this.messages.push(turn?.journal?.results.get(result.toolCallId) ?? turn?.messageFor(result) ?? toolMessage(result))
    this.waiting?.delete(result.toolCallId)
    const paused = turn?.delegated?.get(result.toolCallId)
    if (paused !== undefined) {
      this.delegatedInterrupts = [...(this.delegatedInterrupts ?? []), ...paused.interrupts]
      return
    }
    this.toolResults ??= []
    this.toolResults.push(result)
    if (isEvent && this.isHeard) this.tell({ type: 'tool_result', data: result })
  }

  private result({ id, content, finishReason }: CompletionResponse): AgentResult {
    const { messages, waiting, artifacts, toolResults, usage, totalUsage } = this
    const interrupts = waiting ? [...waiting.values()].flatMap((each) => (each.isAnswered ? [] : each.interrupt)) : []
    if (this.delegatedInterrupts !== undefined) interrupts.push(...this.delegatedInterrupts)
    const result: AgentResult = { id, content, messages, finishReason, interrupts, artifacts }
    if (interrupts.length > 0) result.finishReason = 'interrupted'
    if (this.typed !== undefined) result.output = this.typed.output
    if (toolResults !== undefined) result.toolResults = toolResults
    if (usage !== undefined) result.usage = usage
    if (this.isResumed && totalUsage !== undefined) result.totalUsage = totalUsage
    return result
  }
}

/** A provider that runs tools of its own can break off while they are at work, and goes on when it gets the reply back. */
const isUnfinished = ({ finishReason, parts }: CompletionResponse): boolean =>
  finishReason === 'tool_calls' && parts?.some(({ type }) => type === 'opaque') === true

/** Sends the text of chunks as events. */
function contentOf(events: Sink<AgentEvent>): Sink<StreamChunk> {
  return {
    send: ({ delta }) => delta.content && events.send({ type: 'content', data: delta.content }),
    isHungry: (nudge) => events.isHungry(nudge),
  }
}
