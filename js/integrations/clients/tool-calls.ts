/** A tool call, from whatever a model wrote for its arguments. */

import { randomUUID } from 'node:crypto'
import { copy, isRecord, kindOf, MAX_DEPTH, type ToolCall } from '../../internal.js'
import { wellFormed } from './fields.js'

export const CUT_OFF = 'the reply reached its token limit before they were complete'

type Arguments = Pick<ToolCall, 'arguments' | 'invalidArguments'>

const invalid = (invalidArguments: string): Arguments => ({ arguments: {}, invalidArguments })

/** Takes JSON text or what it was parsed to. No text at all is how many servers write "no arguments". */
function readArguments(given: unknown): Arguments {
  let value = given
  try {
    if (typeof given === 'string') value = given.trim() === '' ? {} : JSON.parse(given)
  } catch {
    return invalid('they are not valid JSON')
  }
  if (value === undefined) return { arguments: {} }
  if (!isRecord(value)) return invalid(`they must be a JSON object, not ${kindOf(value)}`)
  try {
    // A request is a few levels round them, and has to fit under the limit too.
    return { arguments: copy(value, MAX_DEPTH / 2) }
  } catch {
    return invalid(`they are more than ${MAX_DEPTH / 2} levels deep`)
  }
}

export const newId = (prefix: string): string => `${prefix}_${randomUUID().replaceAll('-', '')}`

/** A call without an id gets one. */
export function readCall(id: string, name: string, given: unknown): ToolCall {
  return { id: id || newId('call'), name, ...readArguments(given) }
}

/** What `showUnreadable` puts in place of arguments. */
const UNREADABLE = '{'

/** For the caller of a wrapped client, who would take `{}` for the model's arguments and run the tool. */
export function showUnreadable<T extends { toolCalls?: ToolCall[] }>(body: T): T {
  const show = (call: ToolCall): ToolCall =>
    call.invalidArguments === undefined ? call : { ...call, arguments: UNREADABLE as never }
  return body.toolCalls === undefined ? body : { ...body, toolCalls: body.toolCalls.map(show) }
}

/** Servers parse this text in turn, and refuse half of an emoji in it. */
export function argumentsText({ arguments: args = {} }: ToolCall): string {
  return (args as unknown) === UNREADABLE ? UNREADABLE : JSON.stringify(wellFormed(copy(args)))
}
