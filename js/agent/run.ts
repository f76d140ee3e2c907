/** One run of an agent: model call, tool calls, and again until the model answers. */

import { copy } from '../data.js'
import { ModelCall, type Setting } from '../driver/model-call.js'
import { MaxIterationsError } from '../errors.js'
import { Draft } from '../pipeline/draft.js'
import type { Plan } from '../pipeline/plan.js'
import type { Sink } from '../stream/channel.js'
import { passageOf, type Waiting } from '../toolkit/approval/passage.js'
import type { Decision, Interrupt } from '../tools/chain.js'
import type { Tool } from '../tools/tool.js'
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
import { type Artifact, takeArtifacts } from './artifacts.js'
import { assistantMessage, cancelledResult, mendRequest, pairToolCalls, toolCallsOf, toolMessage } from './history.js'
import { type MemoryOptions, trim } from './memory.js'
import { markPaused } from './paused.js'
import { resume } from './resume.js'
import { Turn } from './turn.js'

export type { Artifact }

export interface RunOptions extends CallOptions {
  /** People's answers to the interrupts of the run whose `messages` are the input. */
  resume?: readonly Decision[]
  /**
   * Gets the history each time that a run could go on from it: after each step, and when an abort or a hook ends a
   * step early. Calls that were cut short then have a "cancelled" result.
   */
  onStep?(messages: Message[], artifacts: Artifact[]): unknown
  /** Gets the tokens of each model call, those of sub-agents too. Unlike `usage`, it also tells of a run that fails. */
  onUsage?(usage: Usage): void
}

export interface AgentResult {
  id: string
  content: string
  /** The whole history, without the system prompt. It is plain JSON, and can be the input of another run. */
  messages: Message[]
  toolResults?: ToolResult[]
  /** The sum over the run and its sub-agents. Cache hits add nothing. */
  usage?: Usage
  finishReason: FinishReason | 'interrupted'
  /** The tool calls that wait for approval. */
  interrupts: Interrupt[]
  /** What tools and sub-agents produced during this run. */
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
  private readonly events: Sink<AgentEvent> | undefined
  private toolResults: ToolResult[] | undefined
  private usage: Usage | undefined

  constructor(setup: Setup, messages: Message[], options: RunOptions, events?: Sink<AgentEvent>) {
    this.setup = setup
    this.options = { ...options, metadata: options.metadata ?? {} }
    this.messages = pairToolCalls(messages)
    this.unpaired = this.messages !== messages || options.resume?.length ? messages : undefined
    this.events = events
  }

  async execute(): Promise<AgentResult> {
    const { setup, options, events, messages } = this
    try {
      const resumed = this.unpaired && (await resume(this, this.unpaired))
      if (resumed !== undefined) {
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
        const turn = toolCalls.length > 0 ? new Turn(this, call) : undefined
        if (turn !== undefined) await this.runTools(turn, toolCalls)
        if (this.waiting?.size) markPaused(this, at, reply.id)
        if (options.onStep !== undefined) await options.onStep(messages.slice(), this.artifacts.slice())
        if (turn?.failure !== undefined) throw turn.failure.error
        if (turn === undefined || this.waiting?.size) return this.result(reply)
      }
      throw new MaxIterationsError(setup.maxIterations, messages)
    } finally {
      this.isOver = true
    }
  }

  addUsage(usage: Usage | undefined): void {
    this.usage = sumUsage(this.usage, usage)
    if (usage !== undefined) this.options.onUsage?.(sumUsage(undefined, usage))
  }

  setting(messages: Message[]): Setting {
    const { plan, provider, system, memory, tools, settings } = this.setup
    const first = messages[0]
    const hasPrompt = system === undefined || (first?.role === 'system' && first.content === system.content)
    const all = hasPrompt ? messages.slice() : [system, ...messages]
    const request: CompletionRequest = { ...settings, messages: memory ? trim(all, memory) : all }
    if (tools.length > 0) request.tools = tools
    if (this.events !== undefined) request.stream = true
    return { plan, provider, draft: new Draft(plan, request, this.options), mend: mendRequest }
  }

  /** However this ends, each call has one result in the history or is waiting. */
  async runTools(turn: Turn, toolCalls: ToolCall[]): Promise<void> {
    const { events } = this
    if (events !== undefined && turn.resumed === undefined) {
      for (const toolCall of toolCalls) events.send({ type: 'tool_call', data: copy(toolCall) })
    }
    const running = turn.start(toolCalls, this.setup.toolConcurrency)
    for (let at = 0; at < toolCalls.length; at++) {
      const task = await running[at]
      const { id } = toolCalls[at] as ToolCall
      if (task?.paused !== undefined) {
        this.waiting ??= new Map()
        this.waiting.set(id, passageOf(task)?.waiting as Waiting)
        continue
      }
      // Only the ledger knows how far a resumed call got, so one that was cut short stays as it was.
      if (task === undefined && turn.resumed !== undefined) continue
      const given = task?.toolResult ?? cancelledResult(id)
      const result = given.toolCallId === id ? given : { ...given, toolCallId: id }
      this.addResult(result, turn.resumed?.get(id)?.note, task !== undefined)
      if (task !== undefined) takeArtifacts(task, this.artifacts)
    }
  }

  /** `note` goes to the model ahead of the result. */
  addResult(result: ToolResult, note: string | undefined, isEvent: boolean): void {
    const message = toolMessage(result)
    if (note !== undefined) message.content = `${note}\n\n${message.content}`
    this.messages.push(message)
    this.waiting?.delete(result.toolCallId)
    this.toolResults ??= []
    this.toolResults.push(result)
    if (isEvent) this.events?.send({ type: 'tool_result', data: result })
  }

  private result({ id, content, finishReason }: CompletionResponse): AgentResult {
    const { messages, waiting, artifacts, toolResults, usage } = this
    const interrupts = waiting ? Array.from(waiting.values(), ({ interrupt }) => interrupt) : []
    const result: AgentResult = { id, content, messages, finishReason, interrupts, artifacts }
    if (interrupts.length > 0) result.finishReason = 'interrupted'
    if (toolResults !== undefined) result.toolResults = toolResults
    if (usage !== undefined) result.usage = usage
    return result
  }
}

export function sumUsage(sum: Usage | undefined, more: Usage | undefined): Usage {
  const { promptTokens = 0, completionTokens = 0, totalTokens = promptTokens + completionTokens } = more ?? {}
  return {
    promptTokens: promptTokens + (sum?.promptTokens ?? 0),
    completionTokens: completionTokens + (sum?.completionTokens ?? 0),
    totalTokens: totalTokens + (sum?.totalTokens ?? 0),
  }
}

/** Sends the text of chunks as events. */
function contentOf(events: Sink<AgentEvent>): Sink<StreamChunk> {
  return {
    send: ({ delta }) => delta.content && events.send({ type: 'content', data: delta.content }),
    isHungry: (nudge) => events.isHungry(nudge),
  }
}
