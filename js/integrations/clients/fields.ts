/** Reads the vendors' JSON, and names the field that is wrong. */

import { type Body, Check, Data } from '../../adapter/index.js'
import type { CompletionResponse, HooklineError, Usage } from '../../index.js'
import type { Endpoint, Fields } from './protocol.js'

const COUNTS = [
  'prompt_tokens',
  'completion_tokens',
  'total_tokens',
  'input_tokens',
  'output_tokens',
  'cache_read_input_tokens',
  'cache_creation_input_tokens',
]

export class FieldReader {
  private readonly refuse: (problem: string) => HooklineError

  constructor(refuse: (problem: string) => HooklineError) {
    this.refuse = refuse
  }

  wrong(path: string, expected: string, value: unknown): HooklineError {
    return this.refuse(`\`${path}\` must be ${expected}, not ${Check.kindOf(value)}`)
  }

  record(value: unknown, path: string): Fields {
    if (Data.isRecord(value)) return value
    throw this.wrong(path, 'an object', value)
  }

  records(value: unknown, path: string): Fields[] {
    if (!Array.isArray(value)) throw this.wrong(path, 'an array', value)
    const at = value.findIndex((item) => !Data.isRecord(item))
    if (at >= 0) throw this.wrong(`${path}[${at}]`, 'an object', value[at])
    return value
  }

  string(value: unknown, path: string): string {
    if (typeof value === 'string') return value
    throw this.wrong(path, 'a string', value)
  }

  /** A reply's `usage`, whose main counts must be counts if they are there. */
  usage(value: unknown): Fields {
    const usage = this.record(value ?? {}, 'usage')
    const key = COUNTS.find(
      (each) => usage[each] != null && !(Number.isSafeInteger(usage[each]) && (usage[each] as number) >= 0),
    )
    if (key !== undefined) throw this.wrong(`usage.${key}`, 'a count', usage[key])
    return usage
  }
}

export const inRequest = new FieldReader(Check.invalidRequest)

export const inReply = (endpoint: Endpoint): FieldReader =>
  new FieldReader((problem) => Check.invalidReply(endpoint, problem))

/** Adds to `reply` those of its optional fields that it has. */
export function completed(
  reply: CompletionResponse,
  { toolCalls, parts }: Body,
  model: unknown,
  usage?: Usage,
): CompletionResponse {
  if (typeof model === 'string' && model !== '') reply.model = model
  if (toolCalls !== undefined) reply.toolCalls = toolCalls
  if (parts !== undefined) reply.parts = parts
  if (usage !== undefined) reply.usage = usage
  return reply
}

/** The fields that have a value. */
export function present<T extends object>(fields: T): T {
  const kept = { ...fields }
  for (const key in kept) if (kept[key] == null) delete kept[key]
  return kept
}

/** The value without half of an emoji in any of its strings, which the vendors refuse. It must be JSON data. */
export function wellFormed<T>(value: T): T {
  if (typeof value === 'string') return value.toWellFormed() as T
  if (Array.isArray(value)) return value.map(wellFormed) as T
  if (!Data.isRecord(value) || typeof value.toJSON === 'function') return value
  return Object.fromEntries(Object.entries(value).map(([key, field]) => [key.toWellFormed(), wellFormed(field)])) as T
}
