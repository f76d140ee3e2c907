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

type MessageTest = (message: Message, at: number, toolCalls?: readonly ToolCall[]) => boolean

/** In the same pass, it finds out whether any message `isFlawed`: reading a message costs more than either test. */
function isPaired(messages: readonly Message[], isFlawed?: MessageTest): boolean {
  for (let at = 0; at < messages.length; at++) {
    const message = messages[at] as Message
    const { role, toolCalls } = message
    if (role === 'tool' || isFlawed?.(message, at, toolCalls)) return false
    if (toolCalls === undefined) continue
    for (const { id } of toolCalls) {
      const result = messages[++at]
      if (result?.toolCallId !== id || isFlawed?.(result, at, result.toolCalls)) return false
    }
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
function argumentsHaveHalves(toolCalls: readonly ToolCall[]): boolean {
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

const needsMending: MessageTest = ({ content }, _at, toolCalls) =>
  !content.isWellFormed() || (toolCalls !== undefined && argumentsHaveHalves(toolCalls))

/** What an agent sends, whatever hooks did to it: paired calls, and no half of an emoji. */
export function mendRequest(request: CompletionRequest, isFlawed = needsMending): CompletionRequest {
  if (isPaired(request.messages, isFlawed)) return request
  const mend = (message: Message, at: number): Message =>
    isFlawed(message, at, message.toolCalls) ? withoutHalves(message) : message
  return { ...request, messages: pairToolCalls(request.messages).map(mend) }
}

/** Most runs end by then, and remembering would only cost them time. */
const FIRST_REMEMBERED = 3

/** `mendRequest` for the requests of one run. In a long one, what it has found sound is not read again. */
export function requestMender(): (request: CompletionRequest) => CompletionRequest {
  const soundContents: string[] = []
  const soundCalls: (readonly ToolCall[] | undefined)[] = []
  const isFlawed: MessageTest = ({ content }, at, toolCalls) => {
    if (content !== soundContents[at] && !content.isWellFormed()) return true
    if (toolCalls !== undefined && toolCalls !== soundCalls[at] && argumentsHaveHalves(toolCalls)) return true
    soundContents[at] = content
    soundCalls[at] = toolCalls
    return false
  }
  let requests = 0
  return (request) => mendRequest(request, ++requests < FIRST_REMEMBERED ? needsMending : isFlawed)
}
