/** Reads the vendors' JSON, and names the field that is wrong. */

import {
  type CompletionResponse,
  type HooklineError,
  invalidReply,
  invalidRequest,
  isRecord,
  kindOf,
  type Usage,
} from '../../internal.js'
import type { Body } from '../kit/index.js'
import type { Endpoint, Fields } from './protocol.js'

export class FieldReader {
  private readonly refuse: (problem: string) => HooklineError

  constructor(refuse: (problem: string) => HooklineError) {
    this.refuse = refuse
  }

  wrong(path: string, expected: string, value: unknown): HooklineError {
    return this.refuse(`\`${path}\` must be ${expected}, not ${kindOf(value)}`)
  }

  record(value: unknown, path: string): Fields {
    if (isRecord(value)) return value
    throw this.wrong(path, 'an object', value)
  }

  records(value: unknown, path: string): Fields[] {
    if (!Array.isArray(value)) throw this.wrong(path, 'an array', value)
    const at = value.findIndex((item) => !isRecord(item))
    if (at >= 0) throw this.wrong(`${path}[${at}]`, 'an object', value[at])
    return value
  }

  string(value: unknown, path: string): string {
    if (typeof value === 'string') return value
    throw this.wrong(path, 'a string', value)
  }

  /** An absent count is 0. */
  count(value: unknown, path: string): number {
    if (value == null) return 0
    if (Number.isSafeInteger(value) && (value as number) >= 0) return value as number
    throw this.wrong(path, 'a count', value)
  }
}

export const inRequest = new FieldReader(invalidRequest)

export const inReply = (endpoint: Endpoint): FieldReader =>
  new FieldReader((problem) => invalidReply(endpoint, problem))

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
  if (!isRecord(value) || typeof value.toJSON === 'function') return value
  return Object.fromEntries(Object.entries(value).map(([key, field]) => [key.toWellFormed(), wellFormed(field)])) as T
}
