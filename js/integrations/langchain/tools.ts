/** LangChain's tool calls through the pipeline, with the graph's `interrupt` as the way to pause. */

import { AIMessage, type ToolCall, ToolMessage } from '@langchain/core/messages'
import type { Runnable } from '@langchain/core/runnables'
import { type AgentMiddleware, MiddlewareError, ToolInvocationError } from 'langchain'
import {
  type Adapter,
  Blocks,
  Data,
  type FrameworkTool,
  type PersonsAnswer,
  type ToolEnd,
  type ToolRequest,
  Tools,
} from '../../adapter/index.js'
import { ConfigurationError, type Interrupt, type Schema, ToolOutput } from '../../index.js'
import { BLOCKS, blocksOf, writeFields } from './blocks.js'
import { HeldRuns } from './held-runs.js'
import { WHERE } from './model.js'
import { readMessages } from './request.js'

type Hook = NonNullable<AgentMiddleware['wrapToolCall']>

/** An interrupt, or a command for the parent graph. */
const isControl = (error: unknown): boolean => Data.isRecord(error) && error.is_bubble_up === true

/** A tool's error message, on its way through hooks that expect a throw. */
class Failure extends Error {
  readonly answer: ToolMessage

  constructor(answer: ToolMessage) {
    super(answer.text)
    this.answer = answer
  }
}

/**
 * A tool's throw, for earlier middleware to catch. With any `wrapToolCall` the agent ends at a throw, unless its root
 * cause is a `ToolInvocationError`. It then tells the model that error's message, here the one it would give without us.
 */
function recoverable(error: unknown, toolCall: ToolCall): unknown {
  if (ToolInvocationError.isInstance(error)) return error
  const told = new ToolInvocationError(error, toolCall)
  told.message = `${error}\n Please fix your mistakes.`
  const name = told.toolError.name
  return Object.assign(MiddlewareError.wrap(told, 'hookline'), { name, message: Data.messageOf(error) })
}

/**
 * Only an answer with the approval's own id counts. The node runs again when the graph resumes, and opens a new
 * approval if the old one has expired or is another principal's, which an old answer must not settle.
 */
function ask(runtime: Parameters<Hook>[0]['runtime'], interrupt: Interrupt): PersonsAnswer {
  if (runtime.interrupt === undefined)
    throw new ConfigurationError(`${WHERE}: toolApproval needs a graph that can pause`)
  let answer: unknown = runtime.interrupt(interrupt)
  // Each earlier resume's value comes back once, and then the graph pauses. None of them answers for staff.
  while (interrupt.approver === 'staff') runtime.interrupt(interrupt)
  while (!Data.isRecord(answer) || answer.id !== interrupt.id || typeof answer.approved !== 'boolean') {
    answer = runtime.interrupt({ ...interrupt, problem: 'Resume with { id, approved }, and the id that is given here' })
  }
  return answer as PersonsAnswer
}

/** The agent gives a tool the graph's signal, which a timeout does not fire. */
function withSignal<T extends object>(tool: T, signal: AbortSignal): T {
  const invoke = (input: unknown, config: object) => (tool as Runnable).invoke(input, { ...config, signal })
  return Object.create(tool, { invoke: { value: invoke } })
}

const TURNS = new Map<string, WeakRef<object>>()
const ENDED_TURNS = new FinalizationRegistry<string>((name) => TURNS.get(name)?.deref() ?? TURNS.delete(name))

/** One object for the calls of a turn, which each get their own copy of the state from a checkpoint. */
function turnNamed(name: string): object {
  let turn = TURNS.get(name)?.deref()
  if (turn === undefined) {
    turn = {}
    TURNS.set(name, new WeakRef(turn))
    ENDED_TURNS.register(turn, name)
  }
  return turn
}

type Answer = Awaited<ReturnType<Hook>>

export async function runTool(adapter: Adapter, ...call: Parameters<Hook>): Promise<Answer> {
  if (!adapter.changesToolResults) return answerCall(adapter, undefined, ...call)
  const runs = new HeldRuns()
  const output = await answerCall(adapter, runs, ...call).catch(async (error: unknown) => {
    await runs.release({ error })
    throw error
  })
  await runs.release({ output })
  return output
}

async function answerCall(
  adapter: Adapter,
  runs: HeldRuns | undefined,
  ...[native, handler]: Parameters<Hook>
): Promise<Answer> {
  const { toolCall, runtime, state } = native
  const { id = '', name } = toolCall
  let latest: { answer: ToolMessage; content: string; parts: ToolOutput['parts'] | undefined } | undefined
  const find = (wanted: string): FrameworkTool => {
    // Without a tool, the handler looks the name up, and answers with an error if there is none.
    const tool = wanted === name ? native.tool : undefined
    return {
      description: (tool as { description?: string } | undefined)?.description,
      check: adapter.checkAhead((tool as { schema?: Schema } | undefined)?.schema),
      schema: () => (tool as { schema?: Schema } | undefined)?.schema,
      async run(args, call) {
        const held = tool && runs ? runs.hold(tool) : tool
        const timed = held && adapter.cancelsTools ? withSignal(held, call.signal) : held
        const answer = await handler({ ...native, tool: timed, toolCall: { ...toolCall, name: wanted, args } })
        if (!ToolMessage.isInstance(answer)) return answer
        if (answer.status === 'error') throw new Failure(answer)
        if (answer.artifact !== undefined) Tools.keepFromCache(call)
        const { content, parts } = Blocks.read(BLOCKS, blocksOf(answer), '\n')
        latest = { answer, content, parts }
        return parts ? new ToolOutput(content, structuredClone(parts)) : content
      },
    }
  }
  const { thread_id: thread, checkpoint_ns: task } = runtime.configurable ?? {}
  const reply = state.messages.findLast(AIMessage.isInstance)
  const request: ToolRequest = {
    toolCall: { id, name, arguments: toolCall.args },
    options: adapter.callOptions(runtime.context, runtime.signal),
    find,
    messages: () => readMessages(state.messages),
    turn: thread === undefined ? reply : turnNamed(JSON.stringify([thread, reply?.id, state.messages.length])),
    position: reply?.tool_calls?.findIndex((each) => each.id === toolCall.id) ?? -1,
    conversation: thread === undefined ? undefined : `langchain ${thread}`,
    thread: String(thread ?? ''),
    isControl,
    ask: (interrupt) => ask(runtime, interrupt),
  }
  // The graph runs this node again from its start when it resumes, as the same task, whose id ends the namespace.
  // It is not awaited here, where a slow store could put the turn's calls out of order.
  const resuming = adapter.asksApproval
    ? adapter.pauses
        .at(request, JSON.stringify([thread, task]), JSON.stringify([thread, reply?.id]))
        .then((pause) => ({ pause }))
    : undefined
  const end = (await adapter.callTool(request, resuming)) as Exclude<ToolEnd, { kind: 'paused' }>
  if (end.kind === 'result') {
    const { result, parts } = end
    if (Data.isRecord(result) && result.lg_name === 'Command') return result as never
    if (latest?.content === result && Data.equals(parts, latest?.parts)) return latest?.answer as ToolMessage
    return new ToolMessage({
      content: '',
      name,
      ...writeFields({ content: Data.textOf(result), parts }, latest?.answer, '\n'),
      tool_call_id: id,
    })
  }
  if (end.error instanceof Failure) return end.error.answer
  if (end.kind === 'threw') {
    await runs?.release(end)
    throw recoverable(end.error, toolCall)
  }
  return new ToolMessage({ content: end.message, name, tool_call_id: id, status: 'error' })
}
