/** Prompt-cache marks: those that a caller has set in a vendor's own spelling, and the room that they leave for ours. */

import { isRecord } from '../data.js'
import type { CompletionRequest, Message, Tool } from '../types.js'

export type CacheMark = NonNullable<Message['cacheMark']>

/** The marks that one request may have, for every vendor that takes any. */
export const MAX_MARKS = 4

const FIELDS = new Set([
  'cacheControl',
  'cache_control',
  'cachePoint',
  'promptCacheBreakpoint',
  'prompt_cache_breakpoint',
])

function marksIn(fields: unknown, depth: number, found: CacheMark[] = []): CacheMark[] {
  if (typeof fields !== 'object' || fields === null || depth === 0 || ArrayBuffer.isView(fields)) return found
  for (const key in fields) {
    const value = (fields as Record<string, unknown>)[key]
    if (!FIELDS.has(key)) marksIn(value, depth - 1, found)
    else if (isRecord(value)) found.push(value.ttl === '1h' || value.ttl === '5m' ? { ttl: value.ttl } : {})
  }
  return found
}

/** The prompt-cache mark among a message's or a block's own fields, in any vendor's spelling. */
export const cacheMarkIn = (fields: unknown, depth = 3): Message['cacheMark'] => marksIn(fields, depth).at(-1)

/** An adapter keeps what hookline has no field for in `native`, a few levels down. */
const NATIVE_DEPTH = 6

const NONE: readonly CacheMark[] = []

function marksOn(item: Partial<Message> & { native?: unknown }): readonly CacheMark[] {
  if (item.native === undefined && item.parts === undefined && item.cacheMark === undefined) return NONE
  const found = marksIn(item.native, NATIVE_DEPTH)
  for (const part of item.parts ?? []) if (part.type === 'opaque') marksIn(part.data, 2, found)
  return found.length === 0 && item.cacheMark ? [item.cacheMark] : found
}

/** Marks the messages at the first of `places`, as many as there is room for beside the caller's own marks. */
export function withCacheMarks(
  messages: Message[],
  places: readonly number[],
  { tools = [], providerOptions, native }: CompletionRequest & { native?: unknown },
): Message[] {
  const own = messages.map(marksOn)
  // A mark among the settings stands for one after the last message.
  if (own.at(-1)?.length === 0) own[own.length - 1] = marksIn([providerOptions, native], NATIVE_DEPTH)
  const taken = (count: number, marks: readonly CacheMark[]): number => count + marks.length
  const room =
    MAX_MARKS -
    own.reduce(taken, 0) -
    tools.map(({ native }: Tool & { native?: unknown }) => marksOn({ native })).reduce(taken, 0)
  // A mark for five minutes may not come before one for an hour.
  const lastLong = own.findLastIndex((marks) => marks.some(({ ttl }) => ttl === '1h'))
  const marked = messages.slice()
  for (const at of places.filter((place) => own[place]?.length === 0).slice(0, Math.max(room, 0))) {
    marked[at] = { ...(messages[at] as Message), cacheMark: at < lastLong ? { ttl: '1h' } : {} }
  }
  return marked
}
