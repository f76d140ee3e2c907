/**
 * Writes all of a request that can change its reply as one text, for the engine to digest.
 *
 * A conversation mostly repeats the one before it, so long stretches are replaced by their digests, which are
 * remembered. A remembered stretch is compared with the request field by field on each use, so it can never be stale.
 */

import { randomUUID } from 'node:crypto'
import { isPlain, MAX_DEPTH, sameItems } from '../data.js'
import { native } from '../native.js'
import { describeSchema, isStandardSchema } from '../tools/schema.js'
import type { Tool } from '../tools/tool.js'
import type { CompletionRequest, Message, Provider } from '../types.js'

/** A stretch ends at this many characters, at which BLAKE3 hashes at full width. */
const STRETCH_LENGTH = 16_384
/** Values that share parts can be far larger written out than in memory. */
const MAX_TOKENS = 10_000_000

/** A token that no text can be mistaken for. */
class Mark {
  readonly sign: string
  constructor(sign: string) {
    this.sign = sign
  }
}

type Token = string | number | Mark

const mark = (sign: string): Mark => new Mark(sign)
const [LIST, FIELDS, END, NULL] = [mark('['), mark('{'), mark('}'), mark('~')]
const [TRUE, FALSE, BYTES, OTHER] = [mark('+'), mark('!'), mark('#'), mark('@')]
const ROLES: Record<string, Mark | undefined> = {
  system: mark('S'),
  user: mark('U'),
  assistant: mark('A'),
  tool: mark('T'),
}

const STRETCHES = new WeakMap<object, { tokens: Token[]; digest: string }>()
const IDENTITIES = new WeakMap<object, string>()
const SCHEMA_DIGESTS = new WeakMap<object, string>()

/** Thrown for a value whose meaning cannot be read from its fields. */
const UNKEYABLE = Symbol('unkeyable')

function encode(tokens: Token[]): string {
  let text = ''
  for (const token of tokens) {
    text +=
      typeof token === 'string' ? `${token.length}:${token}` : typeof token === 'number' ? `=${token};` : token.sign
  }
  return text
}

class Writer {
  text = ''
  private tokens: Token[] = []
  private length = 0
  private count = 0

  string(value: string): void {
    this.tokens.push(value)
    this.length += value.length + 4
  }

  value(value: unknown, depth: number): void {
    if (typeof value === 'string') this.string(value)
    else if (typeof value === 'number') this.tokens.push(value)
    else if (typeof value === 'boolean') this.tokens.push(value ? TRUE : FALSE)
    else if (value === null || value === undefined) this.tokens.push(NULL)
    else if (typeof value === 'bigint') this.tokens.push(OTHER, 'bigint', String(value))
    else if (typeof value === 'object' && depth < MAX_DEPTH) this.object(value, depth + 1)
    else throw UNKEYABLE
    if (++this.count > MAX_TOKENS) throw UNKEYABLE
  }

  private object(value: object, depth: number): void {
    if (Array.isArray(value)) {
      this.tokens.push(LIST)
      for (const item of value) this.value(item, depth)
      this.tokens.push(END)
    } else if (isPlain(value)) {
      // The order of nested keys is kept, because a model reads schemas and arguments in that order.
      this.fields(value, Object.keys(value), depth)
    } else if (value instanceof Uint8Array || value instanceof ArrayBuffer) {
      this.tokens.push(BYTES, native.digestBytes(value instanceof Uint8Array ? value : new Uint8Array(value)))
    } else if (value instanceof Date || value instanceof URL) {
      this.tokens.push(OTHER, value.constructor.name, String(value.toJSON()))
    } else {
      throw UNKEYABLE
    }
  }

  fields(source: object, keys: string[], depth: number): void {
    this.tokens.push(FIELDS)
    for (const key of keys) {
      const field = (source as Record<string, unknown>)[key]
      if (field === undefined) continue
      this.string(key)
      this.value(field, depth)
    }
    this.tokens.push(END)
  }

  message(message: Message): void {
    this.tokens.push(ROLES[message.role] ?? OTHER)
    let others: string[] | undefined
    for (const key in message) {
      if (key === 'content' || key === 'id' || key === 'timestamp' || key === 'metadata') continue
      if (key === 'role' && ROLES[message.role] instanceof Mark) continue
      if (message[key as keyof Message] !== undefined) others = [...(others ?? []), key]
    }
    this.value(message.content, 0)
    if (others !== undefined) this.fields(message, others.sort(), 0)
  }

  tool(tool: Tool): void {
    const { parameters } = tool
    const isSent = (key: string): boolean => key !== 'parameters' && typeof tool[key as keyof Tool] !== 'function'
    this.fields(tool, [...new Set(['name', 'description', ...Object.keys(tool)])].filter(isSent).sort(), 0)
    this.value(isStandardSchema(parameters) ? schemaDigest(parameters) : parameters, 0)
  }

  /** Ends the stretch if it is long enough. It is remembered for as long as `anchor` lives. */
  mayEndStretch(anchor: object): void {
    if (this.length < STRETCH_LENGTH) return
    let stretch = STRETCHES.get(anchor)
    if (stretch === undefined || !sameItems(stretch.tokens, this.tokens)) {
      stretch = { tokens: this.tokens, digest: native.digestText(encode(this.tokens)) }
      STRETCHES.set(anchor, stretch)
    }
    this.text += stretch.digest
    this.tokens = []
    this.length = 0
  }

  finish(): string {
    return `${this.text}|${encode(this.tokens)}`
  }
}

function identityOf(object: object): string {
  let identity = IDENTITIES.get(object)
  if (identity === undefined) {
    identity = `object:${randomUUID()}`
    IDENTITIES.set(object, identity)
  }
  return identity
}

function schemaDigest(schema: object): string {
  let digest = SCHEMA_DIGESTS.get(schema)
  if (digest === undefined) {
    const described = describeSchema(schema)
    digest = described instanceof Error ? identityOf(schema) : native.digestText(JSON.stringify(described))
    SCHEMA_DIGESTS.set(schema, digest)
  }
  return digest
}

/** What tells one provider from another, in cache keys and circuit breakers. */
export function providerIdentity(provider: Provider): string {
  return IDENTITIES.get(provider) ?? (provider.id ? `id:${provider.id}` : identityOf(provider))
}

/** Keeps a pipeline's provider apart from the one that it wraps, whose `id` it shows. */
export function distinguish(wrapper: Provider, wrapped: Provider, hasUserCode: boolean): void {
  if (hasUserCode) identityOf(wrapper)
  else IDENTITIES.set(wrapper, `wrapped:${providerIdentity(wrapped)}`)
}

/**
 * `originals` are the caller's own messages, of which the request may hold copies. They only anchor the remembered
 * stretches, so a poor match costs time and nothing else. Gives nothing if the request cannot be keyed.
 */
export function fingerprint(request: CompletionRequest, originals: readonly Message[]): string | undefined {
  const writer = new Writer()
  try {
    for (const tool of request.tools ?? []) {
      writer.tool(tool)
      writer.mayEndStretch(tool)
    }
    const { messages, providerOptions } = request
    const offset = Math.max(0, messages.length - originals.length)
    for (let at = 0; at < messages.length; at++) {
      const message = messages[at] as Message
      writer.message(message)
      writer.mayEndStretch(originals[at - offset] ?? message)
    }
    const isSetting = (key: string): boolean => !['messages', 'tools', 'stream', 'providerOptions'].includes(key)
    writer.fields(request, Object.keys(request).filter(isSetting).sort(), 0)
    if (providerOptions && isPlain(providerOptions))
      writer.fields(providerOptions, Object.keys(providerOptions).sort(), 0)
    else writer.value(providerOptions ?? {}, 0)
    return writer.finish()
  } catch (thrown) {
    if (thrown === UNKEYABLE) return undefined
    throw thrown
  }
}
