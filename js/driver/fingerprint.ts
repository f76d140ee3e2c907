/**
 * Writes all of a request that can change its reply as one text, for the engine to digest.
 *
 * A conversation mostly repeats the one before it, so long stretches are replaced by their digests, which are
 * remembered. A remembered stretch is compared with the request field by field on each use, so it can never be stale.
 */

import { isPlain, MAX_DEPTH, sameItems } from '../data.js'
import { native } from '../native.js'
import { describeSchema, isStandardSchema } from '../tools/schema.js'
import type { Tool } from '../tools/tool.js'
import type { CompletionRequest, Message } from '../types.js'
import { identityOf } from './provider.js'
import { memoForTools } from './tool-memo.js'

/** A stretch ends at this many characters, so that most just fit the 16 KiB that BLAKE3 hashes at once. */
const STRETCH_LENGTH = 15_000
/** A longer text, such as an image, crosses in slices that stay in the processor's cache. */
const SLICE_LENGTH = 32_768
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
const [SYSTEM, USER, ASSISTANT, TOOL] = [mark('S'), mark('U'), mark('A'), mark('T')]
const [DEFINITION, SETTINGS, OPTIONS] = [mark('D'), mark('$'), mark('O')]

const STRETCHES = new WeakMap<object, { tokens: Token[]; digest: string }>()
const SCHEMA_DIGESTS = new WeakMap<object, string>()

/** Thrown for a value whose meaning cannot be read from its fields. */
const UNKEYABLE = Symbol('unkeyable')

function encodeToken(token: Token): string {
  if (typeof token !== 'string') return typeof token === 'number' ? `=${token};` : token.sign
  return token.length > SLICE_LENGTH ? digestSlices(token) : `${token.length}:${token}`
}

function encode(tokens: Token[]): string {
  let text = ''
  for (const token of tokens) text += encodeToken(token)
  return text
}

function digestSlices(long: string): string {
  let text = '('
  for (let at = 0; at < long.length; at += SLICE_LENGTH) text += native.digestText(long.slice(at, at + SLICE_LENGTH))
  return `${text})`
}

/** The keys of `source` that `isWanted` and hold something, sorted. Most objects have none. */
function sortedKeys(source: object, isWanted: (key: string) => boolean): string[] | undefined {
  let keys: string[] | undefined
  for (const key in source) {
    if (!isWanted(key) || (source as Record<string, unknown>)[key] === undefined) continue
    keys ??= []
    keys.push(key)
  }
  return keys?.sort()
}

const isAny = (): boolean => true
const isMessageExtra = (key: string): boolean =>
  key !== 'role' && key !== 'content' && key !== 'id' && key !== 'timestamp' && key !== 'metadata'
const isToolExtra = (key: string): boolean =>
  key !== 'name' &&
  key !== 'description' &&
  key !== 'parameters' &&
  key !== 'execute' &&
  key !== 'role' &&
  key !== 'readOnly' &&
  key !== 'untrusted' &&
  key !== 'sequence' &&
  key !== 'external'
const isSetting = (key: string): boolean =>
  key !== 'messages' && key !== 'tools' && key !== 'stream' && key !== 'providerOptions'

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
      this.tokens.push(FIELDS)
      for (const key in value) this.field(key, value[key], depth)
      this.tokens.push(END)
    } else if (value instanceof Uint8Array || value instanceof ArrayBuffer) {
      this.tokens.push(BYTES, native.digestBytes(value instanceof Uint8Array ? value : new Uint8Array(value)))
    } else if (value instanceof Date || value instanceof URL) {
      this.tokens.push(OTHER, value.constructor.name, String(value.toJSON()))
    } else {
      throw UNKEYABLE
    }
  }

  private field(key: string, value: unknown, depth: number): void {
    if (value === undefined) return
    this.string(key)
    this.value(value, depth)
  }

  /** Writes the fields named by `keys`, if there are any, under `heading`. */
  fields(heading: Mark, source: object, keys: string[] | undefined): void {
    if (keys === undefined) return
    this.tokens.push(heading)
    for (const key of keys) this.field(key, (source as Record<string, unknown>)[key], 0)
    this.tokens.push(END)
  }

  message(message: Message): void {
    const { role } = message
    this.tokens.push(role === 'user' ? USER : role === 'assistant' ? ASSISTANT : role === 'tool' ? TOOL : SYSTEM)
    this.string(message.content)
    this.fields(FIELDS, message, sortedKeys(message, isMessageExtra))
  }

  tool(tool: Tool): void {
    const { name, description, parameters } = tool
    this.tokens.push(DEFINITION)
    this.value(name, 0)
    this.value(description, 0)
    this.value(isStandardSchema(parameters) ? schemaDigest(parameters) : parameters, 0)
    const extras = sortedKeys(tool, isToolExtra)?.filter((key) => typeof tool[key as keyof Tool] !== 'function')
    this.fields(FIELDS, tool, extras)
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

  /** A writer that goes on from here. What this one holds is encoded once, for all of them. */
  fork(): Writer {
    if (this.tokens.length > 1) this.tokens = [mark(this.tokens.map(encodeToken).join(''))]
    const fork = new Writer()
    fork.text = this.text
    fork.tokens = this.tokens.slice()
    fork.length = this.length
    return fork
  }

  finish(): string {
    return `${this.text}|${encode(this.tokens)}`
  }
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

const afterTools = memoForTools((tools) => {
  const writer = new Writer()
  for (const tool of tools) {
    writer.tool(tool)
    writer.mayEndStretch(tool)
  }
  return writer
})

/**
 * `originals` are the caller's own messages, of which the request may hold copies. They only anchor the remembered
 * stretches, so a poor match costs time and nothing else. Gives nothing if the request cannot be keyed.
 */
export function fingerprint(request: CompletionRequest, originals: readonly object[]): string | undefined {
  try {
    const { messages, tools, providerOptions } = request
    const writer = tools?.length ? afterTools(tools).fork() : new Writer()
    const offset = Math.max(0, messages.length - originals.length)
    for (let at = 0; at < messages.length; at++) {
      const message = messages[at] as Message
      writer.message(message)
      writer.mayEndStretch(originals[at - offset] ?? message)
    }
    writer.fields(SETTINGS, request, sortedKeys(request, isSetting))
    if (providerOptions && !isPlain(providerOptions)) return undefined
    if (providerOptions) writer.fields(OPTIONS, providerOptions, sortedKeys(providerOptions, isAny))
    return writer.finish()
  } catch (thrown) {
    if (thrown === UNKEYABLE) return undefined
    throw thrown
  }
}
