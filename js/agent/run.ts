/** One run of an agent: model call, tool calls, and again until the model answers. */

import { copy } from '../data.js'
import { ModelCall, type Setting } from '../driver/model-call.js'
import { MaxIterationsError } from '../errors.js'
import { Draft } from '../pipeline/draft.js'
import type { MiddlewareList, Plan } from '../pipeline/plan.js'
import type { Sink } from '../stream/channel.js'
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
  Provider,
  StreamChunk,
  ToolCall,
  ToolResult,
  Usage,
} from '../types.js'
import { carriedBy, carrying } from './carried.js'
import { assistantMessage, cancelledResult, pairToolCalls, requestMender, toolCallsOf } from './history.js'
import { type MemoryOptions, Window } from './memory.js'
import { markPaused } from './paused.js'
import { resume } from './resume.js'
import { Turn } from './turn.js'
import { sumUsage } from './usage.js'

export type { Artifact }

export interface RunOptions extends CallOptions {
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
}

export interface AgentResult {
  id: string
  content: string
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

export type AgentEvent =
  | { type: 'content'; data: string }
  | { type: 'tool_call'; data: ToolCall }
  | { type: 'tool_result'; data: ToolResult }
  | { type: 'done'; data: AgentResult }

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
  readonly options: RunOptions & { metadata: Record<string, unknown> }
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
  private readonly unpaired: Message[] | undefined
  /** Whether the history has messages that the caller could edit while a model call waits. */
  private readonly isBorrowed: boolean
  private readonly events: Sink<AgentEvent> | undefined
  private toolResults: ToolResult[] | undefined
  private usage: Usage | undefined
  private isResumed = false
  private usageBeforePause: Usage | undefined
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
    this.messages = pairToolCalls(messages)
    this.unpaired = this.messages !== messages || options.resume?.length ? messages : undefined
    this.events = events
    this.window = setup.memory && setup.memory.strategy !== 'summarize' ? new Window(setup.memory) : undefined
  }

  async execute(): Promise<AgentResult> {
    const { setup, options, events, messages } = this
    try {
      const resumed = this.unpaired && (await resume(this, this.unpaired))
      if (resumed !== undefined) {
        this.takeOver(resumed.at)
        await options.onStep?.(messages.slice(), this.artifacts.slice())
        if (resumed.turn.failure !== undefined) throw resumed.turn.failure.error
        if (this.waiting?.size) return this.result(resumed.reply)
      }
      while (this.steps++ < setup.maxIterations) {
        const setting = this.setting(messages)
        const call = events ? ModelCall.streamed(setting, contentOf(events)) : new ModelCall(setting)
        const reply = await (events ? call.runStreamed(options.signal) : call.run(options.signal))
        if (reply.usage !== undefined) this.addUsage(reply.cached ? undefined : reply.usage)
        const toolCalls = toolCallsOf(reply)
        const at = messages.push(assistantMessage(reply, toolCalls)) - 1
        const turn = toolCalls.length > 0 ? new Turn(this, call, at) : undefined
        // What the model says may repeat what it has read, and outlasts it in a history that is cut.
        const seen = hasWatchers() ? (turn ?? new Turn(this, call, at)).conversation?.sources : undefined
        if (seen?.size) markWith(messages[at] as Message, [...seen])
        if (turn !== undefined) await this.runTools(turn, toolCalls)
        if (this.waiting?.size) {
          markPaused(this, at, reply.id)
          this.handOver(at)
        }
        if (options.onStep !== undefined) await options.onStep(messages.slice(), this.artifacts.slice())
        if (turn?.failure !== undefined) throw turn.failure.error
        if (turn === undefined ? !isUnfinished(reply) : this.waiting?.size) return this.result(reply)
      }
      throw new MaxIterationsError(setup.maxIterations, messages)
    } finally {
      this.isOver = true
    }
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
    const carried = this.waiting?.size ? { usage: this.totalUsage, artifacts: this.artifacts } : undefined
    this.messages[at] = carrying(this.messages[at] as Message, carried)
  }

  private get totalUsage(): Usage | undefined {
    return (this.usage ?? this.usageBeforePause) && sumUsage(this.usageBeforePause, this.usage)
  }

  /** Gives `onStep` the history as it would be if the turn under way ended with these results. */
  saveUnfinished(results: ToolResult[], artifacts: Artifact[], turn: Turn): unknown {
    const messages = this.messages.slice(0, this.resultsAt).concat(results.map((result) => messageFor(result, turn)))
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
    const { events } = this
    if (events !== undefined && turn.resumed === undefined) {
      for (const toolCall of toolCalls) events.send({ type: 'tool_call', data: copy(toolCall) })
    }
    this.resultsAt = this.messages.length
    const running = turn.start(toolCalls, this.setup.toolConcurrency)
    for (let at = 0; at < toolCalls.length; at++) {
      const task = await running[at]
      const { id } = toolCalls[at] as ToolCall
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
    this.messages.push(messageFor(result, turn))
    this.waiting?.delete(result.toolCallId)
    this.toolResults ??= []
    this.toolResults.push(result)
    if (isEvent) this.events?.send({ type: 'tool_result', data: result })
  }

  private result({ id, content, finishReason }: CompletionResponse): AgentResult {
    const { messages, waiting, artifacts, toolResults, usage, totalUsage } = this
    const interrupts = waiting ? [...waiting.values()].flatMap((each) => (each.isAnswered ? [] : each.interrupt)) : []
    const result: AgentResult = { id, content, messages, finishReason, interrupts, artifacts }
    if (interrupts.length > 0) result.finishReason = 'interrupted'
    if (toolResults !== undefined) result.toolResults = toolResults
    if (usage !== undefined) result.usage = usage
    if (this.isResumed && totalUsage !== undefined) result.totalUsage = totalUsage
    return result
  }
}

function messageFor(result: ToolResult, turn: Turn | undefined): Message {
  const message = toolMessage(result)
  const note = turn?.resumed?.get(result.toolCallId)?.note
  if (note !== undefined) message.content = `${note}\n\n${message.content}`
  const sources = turn?.sources?.get(result.toolCallId)
  if (sources !== undefined) markWith(message, sources)
  return message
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
