/** Between a tool call and the JSON text that a model writes for its arguments. */

import { randomUUID } from 'node:crypto'
import { copy, isRecord, kindOf, MAX_DEPTH, type ToolCall } from '../../internal.js'
import { nonEmpty, wellFormed } from './fields.js'
import type { Endpoint, Fields } from './protocol.js'

export const CUT_OFF = 'the reply reached its token limit before they were complete'

type Arguments = Pick<ToolCall, 'arguments' | 'invalidArguments'>

/** What a call keeps for the endpoint that made it. */
interface Kept {
  /** The arguments as they were written, where writing them again would give other text. */
  json?: string
  /** The call's other fields, such as Gemini's thought signature. */
  rest?: Fields
}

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
    // A message is a few levels round them, and has to fit under the limit too.
    return { arguments: copy(value, MAX_DEPTH / 2) }
  } catch {
    return invalid(`they are more than ${MAX_DEPTH / 2} levels deep`)
  }
}

export const newCallId = (): string => `call_${randomUUID().replaceAll('-', '')}`

export function readCall(endpoint: Endpoint, id: string, name: string, given: unknown, rest: Fields = {}): ToolCall {
  const call: ToolCall = { id: id || newCallId(), name, ...readArguments(given) }
  const kept: Kept = {}
  if (nonEmpty(rest)) kept.rest = rest
  if (endpoint.exact && typeof given === 'string' && given !== JSON.stringify(call.arguments)) kept.json = given
  if (kept.rest !== undefined || kept.json !== undefined) call.providerData = { [endpoint.tag]: kept }
  return call
}

const keptOf = (endpoint: Endpoint, call: ToolCall): Kept => (call.providerData?.[endpoint.tag] as Kept) ?? {}

export const restOf = (endpoint: Endpoint, call: ToolCall): Fields | undefined => keptOf(endpoint, call).rest

export function argumentsText(endpoint: Endpoint, call: ToolCall): string {
  if (!endpoint.exact) return JSON.stringify(wellFormed(copy(call.arguments ?? {})))
  const text = JSON.stringify(call.arguments ?? {})
  const { json } = keptOf(endpoint, call)
  return json !== undefined && JSON.stringify(readArguments(json).arguments) === text ? json : text
}
