/** One run of an agent: model call, tool calls, and again until the model answers. */

import { copy } from '../data.js'
import { ModelCall, type Setting } from '../driver/model-call.js'
import { MaxIterationsError } from '../errors.js'
import { Draft } from '../pipeline/draft.js'
import type { Plan } from '../pipeline/plan.js'
import type { Sink } from '../stream/channel.js'
import type { Interrupt } from '../tools/chain.js'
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
import { assistantMessage, cancelledResult, mendRequest, pairToolCalls, toolCallsOf, toolMessage } from './history.js'
import { type MemoryOptions, trim } from './memory.js'
import { Turn } from './turn.js'

export interface RunOptions extends CallOptions {
  /**
   * Gets the history each time that a run could go on from it: after each step, and when an abort or a hook ends a
   * step early. Calls that were cut short then have a "cancelled" result.
   */
  onStep?(messages: Message[]): unknown
}

export interface Artifact {
  name: string
  content: string
  metadata?: Record<string, unknown>
}

export interface AgentResult {
  id: string
  content: string
  /** The whole history, without the system prompt. It is plain JSON, and can be the input of another run. */
  messages: Message[]
  toolResults?: ToolResult[]
  /** The sum over the run. Cache hits add nothing. */
  usage?: Usage
  finishReason: FinishReason | 'interrupted'
  /** The tool calls that wait for approval. */
  interrupts: Interrupt[]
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
  private readonly events: Sink<AgentEvent> | undefined
  private readonly interrupts: Interrupt[] = []
  private toolResults: ToolResult[] | undefined
  private usage: Usage | undefined

  constructor(setup: Setup, messages: Message[], options: RunOptions, events?: Sink<AgentEvent>) {
    this.setup = setup
    this.options = { ...options, metadata: options.metadata ?? {} }
    this.messages = pairToolCalls(messages)
    this.events = events
  }

  async execute(): Promise<AgentResult> {
    const { setup, options, events, messages } = this
    for (let iteration = 0; iteration < setup.maxIterations; iteration++) {
      const setting = this.setting()
      const call = events ? ModelCall.streamed(setting, contentOf(events)) : new ModelCall(setting)
      const reply = await (events ? call.runStreamed(options.signal) : call.run(options.signal))
      if (reply.usage !== undefined) this.addUsage(reply.cached ? undefined : reply.usage)
      const toolCalls = toolCallsOf(reply)
      messages.push(assistantMessage(reply, toolCalls))
      const turn = toolCalls.length > 0 ? new Turn(this, call) : undefined
      if (turn !== undefined) await this.runTools(turn, toolCalls)
      if (options.onStep !== undefined) await options.onStep(messages.slice())
      if (turn?.failure !== undefined) throw turn.failure.error
      if (turn === undefined || this.interrupts.length > 0) return this.result(reply)
    }
    throw new MaxIterationsError(setup.maxIterations, messages)
  }

  addUsage(usage: Usage | undefined): void {
    this.usage ??= { promptTokens: 0, completionTokens: 0, totalTokens: 0 }
    if (usage === undefined) return
    this.usage.promptTokens += usage.promptTokens
    this.usage.completionTokens += usage.completionTokens
    this.usage.totalTokens += usage.totalTokens ?? usage.promptTokens + usage.completionTokens
  }

  private setting(): Setting {
    const { plan, provider, system, memory, tools, settings } = this.setup
    const first = this.messages[0]
    const hasPrompt = system === undefined || (first?.role === 'system' && first.content === system.content)
    const all = hasPrompt ? this.messages.slice() : [system, ...this.messages]
    const request: CompletionRequest = { ...settings, messages: memory ? trim(all, memory) : all }
    if (tools.length > 0) request.tools = tools
    if (this.events !== undefined) request.stream = true
    return { plan, provider, draft: new Draft(plan, request, this.options), mend: mendRequest }
  }

  /** However this ends, each call has one result in the history or is among the interrupts. */
  private async runTools(turn: Turn, toolCalls: ToolCall[]): Promise<void> {
    const { events } = this
    if (events !== undefined) for (const toolCall of toolCalls) events.send({ type: 'tool_call', data: copy(toolCall) })
    const running = turn.start(toolCalls, this.setup.toolConcurrency)
    for (let at = 0; at < toolCalls.length; at++) {
      const task = await running[at]
      if (task?.paused !== undefined) {
        this.interrupts.push(task.paused.interrupt)
        continue
      }
      const { id } = toolCalls[at] as ToolCall
      const given = task?.toolResult ?? cancelledResult(id)
      const result = given.toolCallId === id ? given : { ...given, toolCallId: id }
      this.messages.push(toolMessage(result))
      this.toolResults ??= []
      this.toolResults.push(result)
      if (task !== undefined) events?.send({ type: 'tool_result', data: result })
    }
  }

  private result({ id, content, finishReason }: CompletionResponse): AgentResult {
    const { messages, interrupts, artifacts, toolResults, usage } = this
    const result: AgentResult = { id, content, messages, finishReason, interrupts, artifacts }
    if (interrupts.length > 0) result.finishReason = 'interrupted'
    if (toolResults !== undefined) result.toolResults = toolResults
    if (usage !== undefined) result.usage = usage
    return result
  }
}

/** Sends the text of chunks as events. */
function contentOf(events: Sink<AgentEvent>): Sink<StreamChunk> {
  return {
    send: ({ delta }) => delta.content && events.send({ type: 'content', data: delta.content }),
    isHungry: (nudge) => events.isHungry(nudge),
  }
}
