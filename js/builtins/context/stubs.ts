/** The short forms of a message: cut to its start and end, or a stub. Each says how to get the rest back. */

import { isPlain, MAX_DEPTH } from '../../data.js'
import { textOf } from '../../driver/request-size.js'
import { native } from '../../native.js'
import { REFUSED } from '../../pipeline/shapes.js'
import type { Message, Part, ToolCall } from '../../types.js'

/** The fields that a short form replaces. */
export type Body = Pick<Message, 'content' | 'toolCalls' | 'parts'>

/** A message's place in the request, by which `recall` finds it. There is none where that tool is not offered. */
export type Ref = number | undefined

export const RECALL = 'recall'

/** A stub for a text up to this long would save next to nothing. */
const SHORT_LENGTH = 240
const STUB_HEAD_TOKENS = 20
/** For a message's frame and its notes. */
export const NOTE_TOKENS = 60
/** No token has more characters, by the engine's estimate. */
const CHARACTERS_PER_TOKEN = 7

const NOTE = /\[\d+ (?:characters|items) left out(?:: recall ref \d+(?:, offset \d+)?| to save space)\]/g

/** It does not spell a note out, or a model could take the refusal for a source of it. */
const REASON =
  'they hold a note that stands for text which was left out of this conversation, so the tool did not run. ' +
  'Write the whole text, after reading it again if you need to'

function note(count: number, unit: string, ref: Ref, offset?: number): string {
  const way = ref === undefined ? ' to save space' : `: recall ref ${ref}${offset ? `, offset ${offset}` : ''}`
  return `[${count} ${unit} left out${way}]`
}

export const isMedia = ({ type }: Part): boolean => type === 'image' || type === 'file'

/** As much from `offset` on as fits in `tokens`. */
export function head(text: string, tokens: number, offset = 0): string {
  const start = text.slice(offset, offset + Math.max(tokens, 0) * CHARACTERS_PER_TOKEN)
  return start.slice(0, native.headLength(start, tokens))
}

/** The start and the end of a text, in about that many tokens. */
export function excerpt(text: string, tokens: number, ref: Ref): string {
  const half = Math.max(Math.floor((tokens - NOTE_TOKENS) / 2), 1)
  const start = head(text, half)
  const ending = text.slice(Math.max(start.length, text.length - half * CHARACTERS_PER_TOKEN))
  const end = ending.slice(ending.length - native.tailLength(ending, half))
  const missing = text.length - start.length - end.length
  return missing === 0 ? text : `${start}\n${note(missing, 'characters', ref, start.length)}\n${end}`
}

function stubText(text: string, ref: Ref): string {
  if (text.length <= SHORT_LENGTH) return text
  const start = head(text, STUB_HEAD_TOKENS)
  return `${start} ${note(text.length - start.length, 'characters', ref)}`
}

/** Arguments keep their keys and short values. A long list keeps its first item. */
function stubValue(value: unknown, ref: Ref, depth = 0): unknown {
  if (typeof value === 'string') return stubText(value, ref)
  if (typeof value !== 'object' || value === null || depth > MAX_DEPTH) return value
  const stub = (each: unknown): unknown => stubValue(each, ref, depth + 1)
  if (Array.isArray(value)) {
    const items = value.slice(0, SHORT_LENGTH).map(stub)
    const isShort = items.length < 2 || JSON.stringify(items).length <= 2 * SHORT_LENGTH
    return isShort && items.length === value.length ? items : [items[0], note(value.length - 1, 'items', ref)]
  }
  return isPlain(value) ? Object.fromEntries(Object.entries(value).map(([key, each]) => [key, stub(each)])) : value
}

const stubCalls = (calls: ToolCall[], ref: Ref): ToolCall[] =>
  calls.map((call) => ({ ...call, arguments: stubValue(call.arguments, ref) as ToolCall['arguments'] }))

export function withoutMedia({ content, parts = [] }: Body, ref: Ref): Body {
  const count = parts.filter(isMedia).length
  if (count === 0) return { content }
  return { content: `${content}\n${note(count, 'attachments', ref)}`, parts: parts.filter((part) => !isMedia(part)) }
}

/** Nothing, for a message that has no shorter form. */
export function stubOf({ role, content, toolCalls, parts }: Message, ref: Ref): Body | undefined {
  if (role !== 'tool') return toolCalls?.length ? { content, toolCalls: stubCalls(toolCalls, ref) } : undefined
  if (content.length <= SHORT_LENGTH && !parts?.some(isMedia)) return undefined
  return withoutMedia({ content: stubText(content, ref), parts }, ref)
}

export function cutOf({ content, toolCalls }: Message, tokens: number, ref: Ref): Body {
  if (!toolCalls?.length) return { content: excerpt(content, tokens, ref) }
  const calls = { content: '', toolCalls: stubCalls(toolCalls, ref) }
  return { ...calls, content: excerpt(content, tokens - native.estimateTokens(textOf(calls)), ref) }
}

function notesIn(value: unknown, depth = 0): string[] {
  if (typeof value === 'string') return value.match(NOTE) ?? []
  if (typeof value !== 'object' || value === null || depth > MAX_DEPTH) return []
  return Object.values(value).flatMap((each) => notesIn(each, depth + 1))
}

/** A tool would take a note for the text, and write it to a file. One that a file or the user has quoted is text. */
export function refusingCopies<T extends { toolCalls?: ToolCall[] }>(reply: T, conversation: readonly Message[]): T {
  const isQuoted = (text: string): boolean =>
    conversation.some(({ role, content }) => role !== 'assistant' && content.includes(text))
  const isCopy = (call: ToolCall): boolean => call.name !== RECALL && !notesIn(call.arguments).every(isQuoted)
  if (!reply.toolCalls?.some(isCopy)) return reply
  const refuse = (call: ToolCall): ToolCall => ({ ...call, arguments: { [REFUSED]: REASON }, invalidArguments: REASON })
  return { ...reply, toolCalls: reply.toolCalls.map((call) => (isCopy(call) ? refuse(call) : call)) }
}
