/** Runs the tool calls of a reply for the caller's own loop, since a client has no loop for middleware to hook into. */

import { Check, Data } from '../../adapter/index.js'
import type { CallOptions, CompletionResponse, Interrupt, Message, Resume } from '../../index.js'
import type { Wrapping } from './wrapped-call.js'

export interface ToolRunOptions extends CallOptions {
  /** People's answers to the `interrupts` of an earlier run of the same reply. Where staff decide, those interrupts. */
  resume?: Resume[]
  /** Any object. The replies that are given the same one count as one run. Default: each reply is its own. */
  run?: object
}

export interface ToolRun<Item> {
  /** The results, to be sent after the reply. There are none until every call has one. */
  messages: Item[]
  /** The calls that wait for approval. */
  interrupts: Interrupt[]
}

const aDecision = Check.rule(
  'an object with the `id` of an interrupt',
  (item) => Data.isRecord(item) && typeof item.id === 'string',
)

/** Nothing runs while a call waits for approval. However often a turn is resumed, each of its calls runs once. */
export async function runToolCalls(
  wrapping: Wrapping,
  { id: replyId, toolCalls = [] }: CompletionResponse,
  given: ToolRunOptions = {},
): Promise<ToolRun<Message>> {
  const where = 'runToolCalls'
  Check.options(where, given, {
    signal: Check.aSignal,
    principal: Check.aName,
    metadata: Check.anObject,
    resume: Check.aListOf(aDecision),
    run: Check.anObject,
  })
  const { resume, run } = given
  const options = wrapping.adapter.callOptions({ ...wrapping.caller, ...Data.restOf(given) }, given.signal)
  return wrapping.adapter.callTools({ tools: wrapping.tools, replyId, toolCalls, options, run, resume })
}
