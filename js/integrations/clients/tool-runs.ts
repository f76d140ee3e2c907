/** Runs the tool calls of a reply for the caller's own loop, since a client has no loop for middleware to hook into. */

import {
  aListOf,
  aName,
  anObject,
  aSignal,
  asksApproval,
  type CallOptions,
  type CompletionResponse,
  checkOptions,
  type Decision,
  type Interrupt,
  isRecord,
  type Message,
  needsApproval,
  rule,
  runToolCall,
  type ToolCall,
  type ToolResult,
  toolMessage,
} from '../../internal.js'
import { callOptions, restOf, Site } from '../kit/index.js'
import type { Wrapping } from './wrapped-call.js'

export interface ToolRunOptions extends CallOptions {
  /** People's answers to the `interrupts` of an earlier run of the same reply. */
  resume?: Decision[]
}

export interface ToolRun<Item> {
  /** The results, to be sent after the reply. There are none until every call has one. */
  messages: Item[]
  /** The calls that wait for approval. */
  interrupts: Interrupt[]
}

const aDecision = rule(
  'an object with the `id` of an interrupt',
  (item) => isRecord(item) && typeof item.id === 'string',
)

type End = Awaited<ReturnType<typeof runToolCall>>

class WrappedSite extends Site {
  private readonly wrapping: Wrapping

  /** The calls of one turn share their `options`, and so a limit on delegations. */
  constructor(wrapping: Wrapping, toolCall: ToolCall, options: CallOptions) {
    super({ plan: wrapping.plan, toolCall, options, scope: options, find: () => undefined })
    this.wrapping = wrapping
  }

  override find(name: string) {
    return this.wrapping.tools.find((tool) => tool.name === name)
  }
}

function messageOf({ toolResult, note }: End, { id }: ToolCall): Message {
  const message = toolMessage({ ...(toolResult as ToolResult), toolCallId: id })
  return note ? { ...message, content: `${message.content}\n\n${note}` } : message
}

/**
 * Calls that need approval go first, and the others run only once none waits. An approved call's result is in the
 * store, so however often a turn is resumed on the way, each of its calls runs once.
 */
export async function runToolCalls(
  wrapping: Wrapping,
  { id: turn, toolCalls = [] }: CompletionResponse,
  given: ToolRunOptions = {},
): Promise<ToolRun<Message>> {
  const where = 'runToolCalls'
  checkOptions(where, given, { signal: aSignal, principal: aName, metadata: anObject, resume: aListOf(aDecision) })
  const { resume } = given
  const options = callOptions(where, { ...wrapping.caller, ...restOf(given) }, given.signal)
  options.metadata ??= {}
  const runs = toolCalls.map((call) => ({
    call,
    site: new WrappedSite(wrapping, call, options),
    end: undefined as End | undefined,
  }))
  const interruptsOf = (): Interrupt[] => runs.flatMap(({ end }) => end?.interrupt ?? [])

  const settleGated = async (run: (typeof runs)[number]): Promise<void> => {
    const { site, call } = run
    if (!(await needsApproval(site, call, { turn, fresh: resume === undefined }))) return
    run.end = await runToolCall(site, call, { turn })
    const verdict = resume?.find(({ id }) => id === run.end?.interrupt?.id)
    if (verdict !== undefined) run.end = await runToolCall(site, call, { turn, verdict })
  }
  const settleFree = async (run: (typeof runs)[number]): Promise<void> => {
    run.end ??= await runToolCall(run.site, run.call, { turn, fresh: true })
  }
  if (asksApproval(wrapping.plan)) await Promise.all(runs.map(settleGated))
  if (interruptsOf().length === 0) await Promise.all(runs.map(settleFree))
  const interrupts = interruptsOf()
  return { messages: interrupts.length > 0 ? [] : runs.map(({ end, call }) => messageOf(end as End, call)), interrupts }
}
