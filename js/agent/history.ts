/** Keeps a history in the form that providers accept: each tool call is followed by exactly one result. */

import { copy, isPlain, MAX_DEPTH } from '../data.js'
import { argumentsProblem } from '../pipeline/shapes.js'
import { toolMessage } from '../tools/tool-message.js'
import type { CompletionRequest, CompletionResponse, Message, ToolCall, ToolResult } from '../types.js'

/** The levels that a history and a stored record put round a call's arguments. */
const WRAPPING = 8

export function cancelledResult(toolCallId: string): ToolResult {
  return {
    toolCallId,
    result: null,
    error: 'The call was cancelled before it gave a result. It may or may not have taken effect',
  }
}

/** The calls of a reply, each with an id of its own and with arguments that are an object. */
export function toolCallsOf(reply: CompletionResponse): ToolCall[] {
  const calls: ToolCall[] = []
  const ids = new Set<string>()
  for (const call of reply.toolCalls ?? []) {
    let id = call.id || `call_${calls.length}`
    while (ids.has(id)) id += `_${calls.length}`
    ids.add(id)
    const twin: ToolCall = { ...call, id, arguments: {} }
    if (call.providerData !== undefined) twin.providerData = copy(call.providerData)
    let problem = argumentsProblem(call)
    try {
      if (problem === undefined) twin.arguments = wellFormed(copy(call.arguments ?? {}, WRAPPING))
    } catch {
      problem = 'they are nested too deeply'
    }
    if (problem !== undefined) twin.invalidArguments = problem
    calls.push(twin)
  }
  return calls
}

function hasHalves(value: unknown, depth: number): boolean {
  if (typeof value === 'string') return !value.isWellFormed()
  if (typeof value !== 'object' || value === null || depth > MAX_DEPTH) return false
  if (Array.isArray(value)) return value.some((item) => hasHalves(item, depth + 1))
  if (isPlain(value)) for (const key in value) if (!key.isWellFormed() || hasHalves(value[key], depth + 1)) return true
  return false
}

/** `value` with U+FFFD for each half of a surrogate pair in it. It is the same object if it has none. */
function wellFormed<T>(value: T): T {
  if (!hasHalves(value, 0)) return value
  if (typeof value === 'string') return value.toWellFormed() as T
  if (Array.isArray(value)) return value.map(wellFormed) as T
  return Object.fromEntries(Object.entries(value as object).map(wellFormed)) as T
}

export function assistantMessage({ content, parts }: CompletionResponse, toolCalls: ToolCall[]): Message {
  const message: Message = { role: 'assistant', content }
  if (toolCalls.length > 0) message.toolCalls = toolCalls
  if (parts?.length) message.parts = copy(parts)
  return message
}

function isPaired(messages: readonly Message[]): boolean {
  for (let at = 0; at < messages.length; at++) {
    const { role, toolCalls } = messages[at] as Message
    if (role === 'tool') return false
    if (toolCalls === undefined) continue
    for (const { id } of toolCalls) if (messages[++at]?.toolCallId !== id) return false
  }
  return true
}

/** Gives a call without a result a cancelled one, moves results next to their calls, and drops those without a call. */
export function pairToolCalls(messages: Message[], missing = cancelledResult): Message[] {
  if (isPaired(messages)) return messages
  const paired: Message[] = []
  /** Where the results that are still missing belong. */
  const open = new Map<string | undefined, number>()
  for (const message of messages) {
    if (message.role !== 'tool') {
      paired.push(message)
      for (const { id } of message.toolCalls ?? []) open.set(id, paired.push(toolMessage(missing(id))) - 1)
      continue
    }
    const place = open.get(message.toolCallId)
    if (place !== undefined) paired[place] = message
    open.delete(message.toolCallId)
  }
  return paired
}

/** Flat arguments, which most are, take no call and no closure. */
function argumentsHaveHalves({ toolCalls }: Message): boolean {
  if (toolCalls === undefined) return false
  for (const { arguments: args } of toolCalls) {
    for (const key in args) {
      if (!key.isWellFormed()) return true
      const value = args[key]
      if (typeof value === 'string' ? !value.isWellFormed() : typeof value === 'object' && hasHalves(value, 1))
        return true
    }
  }
  return false
}

function withoutHalves(message: Message): Message {
  const toolCalls = message.toolCalls?.map((call) => ({ ...call, arguments: wellFormed(copy(call.arguments)) }))
  return { ...message, content: message.content.toWellFormed(), ...(toolCalls && { toolCalls }) }
}

const needsMending = (message: Message): boolean => !message.content.isWellFormed() || argumentsHaveHalves(message)

/** What an agent sends, whatever hooks did to it: paired calls, and no half of an emoji. */
export function mendRequest(request: CompletionRequest, isFlawed: MessageTest = needsMending): CompletionRequest {
  let messages = pairToolCalls(request.messages)
  if (messages.some(isFlawed)) messages = messages.map((each, at) => (isFlawed(each, at) ? withoutHalves(each) : each))
  return messages === request.messages ? request : { ...request, messages }
}

type MessageTest = (message: Message, at: number) => boolean

/** `mendRequest` for the requests of one run. From the second on, what it has found sound is not read again. */
export function requestMender(): (request: CompletionRequest) => CompletionRequest {
  const sound: Message[] = []
  const soundContents: string[] = []
  const isFlawed: MessageTest = (message, at) => {
    if (
      message.content !== soundContents[at]
        ? needsMending(message)
        : message !== sound[at] && argumentsHaveHalves(message)
    )
      return true
    sound[at] = message
    soundContents[at] = message.content
    return false
  }
  let requests = 0
  return (request) => mendRequest(request, requests++ === 0 ? needsMending : isFlawed)
}
