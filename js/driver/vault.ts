/** Applies the engine's redaction to the user's objects, and undoes it in a reply. */

import { isPlain, MAX_DEPTH } from '../data.js'
import { invalidRequest } from '../pipeline/shapes.js'
import type { Message, StreamChunk, ToolCall } from '../types.js'

type Scan = (principal: string, texts: string) => { spans: Uint32Array; placeholders: string } | null
type Rewrite = (text: string) => string

const PLACEHOLDER = /\[[A-Z0-9_]{1,64}_[a-z]{8,32}\]/g
/** What could still become a placeholder, at the end of a text. */
const UNFINISHED = /\[[A-Z0-9_]{0,65}[a-z]{0,32}$/
const LONGEST_PLACEHOLDER = 100

/** Rewrites the strings of a JSON value, keys too, and shares whatever stays the same. */
function rewriteValue<T>(value: T, rewrite: Rewrite, depth = 0): T {
  if (typeof value === 'string') return rewrite(value) as T
  if (typeof value !== 'object' || value === null || !(Array.isArray(value) || isPlain(value))) return value
  if (depth > MAX_DEPTH) throw invalidRequest(`a tool call's arguments are more than ${MAX_DEPTH} levels deep`)
  const isList = Array.isArray(value)
  const before = Object.entries(value)
  const after = before.map(([key, field]) => [isList ? key : rewrite(key), rewriteValue(field, rewrite, depth + 1)])
  if (after.every(([key, field], at) => key === before[at]?.[0] && field === before[at]?.[1])) return value
  return (isList ? after.map(([, field]) => field) : Object.fromEntries(after)) as T
}

/** Rewrites the text and tool arguments of a message, reply or delta. Parts may be signed, so they stay. */
function rewriteBody<T extends { content?: string; toolCalls?: ToolCall[] }>(body: T, rewrite: Rewrite): T {
  const content = body.content && rewrite(body.content)
  const toolCalls = body.toolCalls?.map((call) => {
    const args = rewriteValue(call.arguments, rewrite)
    return args === call.arguments ? call : { ...call, arguments: args }
  })
  const callsChanged = toolCalls?.some((call, at) => call !== body.toolCalls?.[at])
  if (content === body.content && !callsChanged) return body
  return { ...body, ...(content !== body.content && { content }), ...(callsChanged && { toolCalls }) }
}

/** The values behind the placeholders of one call. */
export class Vault {
  private readonly values = new Map<string, string>()
  /** The end of the streamed text, if it may be the start of a placeholder. */
  private pending = ''

  /** Redacts with one crossing: the first pass gathers the texts, and the second splices the findings in. */
  redact(messages: Message[], scan: Scan, principal: string, keep: boolean): Message[] {
    const texts: string[] = []
    const gather = (text: string): string => {
      texts.push(text)
      return text
    }
    for (const message of messages) rewriteBody(message, gather)
    const findings = scan(principal, texts.join('\0'))
    if (findings === null) return messages
    const { spans } = findings
    const placeholders = findings.placeholders.split(' ')
    let found = 0
    let start = 0
    const splice = (text: string): string => {
      let redacted = ''
      let from = 0
      for (; (spans[found * 2] ?? Infinity) < start + text.length; found++) {
        const placeholder = placeholders[found] as string
        const begin = (spans[found * 2] as number) - start
        redacted += text.slice(from, begin) + placeholder
        from = (spans[found * 2 + 1] as number) - start
        if (keep) this.values.set(placeholder, text.slice(begin, from))
      }
      start += text.length + 1
      return from === 0 ? text : redacted + text.slice(from)
    }
    return messages.map((message) => rewriteBody(message, splice))
  }

  restore<T extends { content?: string; toolCalls?: ToolCall[] }>(body: T): T {
    return this.values.size === 0 ? body : rewriteBody(body, this.restoreText)
  }

  restoreChunk(chunk: StreamChunk): StreamChunk {
    if (this.values.size === 0) return chunk
    let content = this.pending + (chunk.delta.content ?? '')
    this.pending = chunk.finishReason ? '' : (UNFINISHED.exec(content.slice(-LONGEST_PLACEHOLDER))?.[0] ?? '')
    content = content.slice(0, content.length - this.pending.length)
    const delta = this.restore(content === (chunk.delta.content ?? '') ? chunk.delta : { ...chunk.delta, content })
    return delta === chunk.delta ? chunk : { ...chunk, delta }
  }

  private readonly restoreText = (text: string): string =>
    text.replace(PLACEHOLDER, (placeholder) => this.values.get(placeholder) ?? placeholder)
}
