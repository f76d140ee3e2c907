/** Applies the engine's redaction to the user's objects, and undoes it in a reply. */

import type { NativePlaceholders, NativeRedaction } from '../binding.js'
import { HooklineError } from '../errors.js'
import { native } from '../native.js'
import { REFUSED } from '../pipeline/shapes.js'
import type { CompletionRequest, Message, Part, StreamChunk, ToolCall } from '../types.js'
import { CleanMessages } from './clean-messages.js'
import { REDACT, type RedactedRequest } from './outgoing.js'
import type { OwnDetectors } from './own-detectors.js'
import { isSigned, mapList, type Rewrite, rewriteData, rewriteNative, rewriteRequest, withFields } from './texts.js'

/** The engine's half of a redaction middleware. */
export interface Redaction {
  engine: NativeRedaction
  restores: boolean
  detectors: OwnDetectors | undefined
  /** Finds what may be a placeholder. */
  candidate: RegExp
  /** Finds the end of a text, as far back as it may yet become a placeholder. */
  unfinished: RegExp
  /** By an object that lives as long as the conversation. */
  conversations: WeakMap<object, CleanMessages>
}

/** Goes through the texts of a value, in the same order each time. */
export type Walk<T> = (value: T, rewrite: Rewrite) => T

type Body = { content?: string; toolCalls?: ToolCall[]; parts?: Part[] }

/** With its longest label and id, URL-encoded twice. */
const LONGEST_PLACEHOLDER = 108

/** Up to this many messages, noting which are clean costs more than it saves. */
const SHORT_CONVERSATION = 16

/** It does not spell the placeholder out, or a model would take the refusal for a source of it. */
const REASON =
  'they hold a placeholder for a hidden value that is not available, so the tool did not run. ' +
  'Use only placeholders from the latest messages, or ask for the value again'

/** The model calls that are under way. */
const OPEN = new Set<Placeholders>()

export function textsOf<T>(value: T, walk: Walk<T>): string[] {
  const texts: string[] = []
  walk(value, (text) => {
    texts.push(text)
    return text
  })
  return texts
}

/** A place in the texts, as the engine writes it into its edits. Past the last edit there is none. */
function placeAt(edits: string, at: number): number {
  if (at >= edits.length || edits.charCodeAt(at) === 0) return Infinity
  let place = 0
  for (let digit = at; digit < at + 5; digit++) place = place * 64 + edits.charCodeAt(digit) - 48
  return place
}

/**
 * Edits a value with one crossing: the first walk gathers its texts, and the second splices the edits in.
 * `onUnknown` is told of each placeholder that has no value.
 */
function edit<T>(value: T, walk: Walk<T>, cross: (texts: string) => string | null, onUnknown?: Rewrite): T {
  const texts = textsOf(value, walk)
  const edits = texts.length === 0 ? null : cross(texts.join('\0'))
  if (edits === null) return value
  let next = 0
  let place = placeAt(edits, 0)
  let start = 0
  return walk(value, (text) => {
    let edited = ''
    let from = 0
    for (; place < start + text.length; place = placeAt(edits, next)) {
      edited += text.slice(from, place - start)
      from = placeAt(edits, next + 5) - start
      const end = edits.indexOf('\0', next + 10)
      edited += edits.slice(next + 10, end) || (onUnknown ?? String)(text.slice(place - start, from))
      next = end + 1
    }
    start += text.length + 1
    return from === 0 ? text : edited + text.slice(from)
  })
}

const walkText: Walk<string> = (text, rewrite) => rewrite(text)

/** The placeholders of one call. Only the engine reads their values. */
export class Placeholders {
  private unpacked: NativePlaceholders | undefined
  /** The first edits that the engine gave, which end with their values, and whose they are. */
  private first: { edits: string; redaction: Redaction; principal: string } | undefined
  /** What the user's own detectors have found. */
  private given: Map<Redaction, string> | undefined
  private readonly redactions: Redaction[] = []
  private principal = ''
  private hasValues = false
  /** The request's messages, as they were sent. */
  messages: readonly Message[] = []
  /** The end of the streamed text, if it may be the start of a placeholder. */
  private pending = ''
  /** The streamed text that has gone out since the engine last saw some. */
  private passed = ''

  /** Those of a request that had nothing to hide from `redaction`. */
  static none(redaction: Redaction): Placeholders {
    const placeholders = new Placeholders()
    placeholders.redact('', walkText, redaction)
    return placeholders
  }

  /** Most calls never need this object, and making and collecting one costs more than redacting a short request. */
  private get engine(): NativePlaceholders {
    if (this.unpacked !== undefined) return this.unpacked
    const { first } = this
    const engine = new native.NativePlaceholders()
    for (const each of this.redactions) {
      const packed = each === first?.redaction ? first.edits.slice(first.edits.indexOf('\0\0') + 2) : ''
      engine.unpack(each.engine, first?.principal ?? this.principal, packed)
    }
    this.unpacked = engine
    return engine
  }

  /** Takes the values that `redaction`'s own detectors have found, to look for in all that it redacts from now on. */
  expect(redaction: Redaction, values: string): void {
    this.given ??= new Map()
    this.given.set(redaction, values)
  }

  redact<T>(value: T, walk: Walk<T>, redaction: Redaction, principal = ''): T {
    if (!this.redactions.includes(redaction)) this.redactions.push(redaction)
    this.principal = principal
    const redacted = edit(value, walk, (texts) => {
      const given = this.given?.get(redaction)
      if (this.hasValues || this.unpacked) return this.engine.redact(redaction.engine, principal, texts, given)
      const edits = redaction.engine.redactFirst(principal, texts, given)
      if (edits !== null) this.first = { edits, redaction, principal }
      return edits
    })
    this.hasValues ||= redacted !== value
    return redacted
  }

  /** Redacts more of the call's data, in a vendor's or a framework's shape. */
  readonly redactNative = <T>(value: T): T =>
    this.redactions.reduce((each, redaction) => this.redact(each, rewriteNative, redaction, this.principal), value)

  /** Redacts a model call's request. Until `close`, a call that this one leads to passes its placeholders on. */
  open(
    request: CompletionRequest,
    redaction: Redaction,
    principal: string | undefined,
    anchors: readonly object[],
  ): RedactedRequest {
    // The first message is often a system prompt that many conversations share.
    const anchor = anchors.length > SHORT_CONVERSATION ? anchors[1] : undefined
    const redacted = anchor
      ? this.redactNew(request, redaction, principal, anchor)
      : this.redact(request, rewriteRequest, redaction, principal)
    this.messages = redacted.messages
    if (this.hasValues) OPEN.add(this)
    return { ...redacted, [REDACT]: this.redactNative }
  }

  close(): void {
    OPEN.delete(this)
  }

  restore<T extends Body>(body: T): T {
    const content = this.hasValues && body.content ? this.restoreIn(body.content, walkText) : body.content
    return this.restoreBeside(body, content)
  }

  restoreChunk(chunk: StreamChunk): StreamChunk {
    if (!this.redactions.some(({ restores }) => restores)) return chunk
    const { delta, finishReason } = chunk
    const text = this.hasValues && this.nextText(delta.content ?? '', Boolean(finishReason || delta.toolCalls?.length))
    const restored = this.restoreBeside(delta, text === false || text === (delta.content ?? '') ? delta.content : text)
    return restored === delta ? chunk : { ...chunk, delta: restored }
  }

  private redactNew(
    request: CompletionRequest,
    redaction: Redaction,
    principal: string | undefined,
    anchor: object,
  ): CompletionRequest {
    const clean = redaction.conversations.get(anchor) ?? new CleanMessages()
    redaction.conversations.set(anchor, clean)
    const messages = request.messages.slice()
    const redactAt = (places: number[], rest: Partial<CompletionRequest>): CompletionRequest => {
      const given = places.map((at) => messages[at] as Message)
      const redacted = this.redact({ ...rest, messages: given }, rewriteRequest, redaction, principal)
      places.forEach((at, index) => {
        messages[at] = redacted.messages[index] as Message
        clean.note(messages[at], at, messages[at] === given[index])
      })
      return redacted
    }
    const [known, fresh]: [number[], number[]] = [[], []]
    for (let at = 0; at < messages.length; at++) (clean.has(messages[at] as Message, at) ? known : fresh).push(at)
    clean.fit(messages.length)
    const redacted = redactAt(fresh, request)
    const sought = this.engine.sought()
    if (sought !== clean.sought) redactAt(known, {})
    clean.sought = sought
    return { ...redacted, messages }
  }

  private nextText(fragment: string, isLast: boolean): string {
    const text = this.pending + fragment
    const end = isLast ? '' : text.slice(-LONGEST_PLACEHOLDER)
    let held = 0
    for (const { unfinished } of this.redactions) held = Math.max(held, end.length - end.search(unfinished))
    const piece = text.slice(0, text.length - held)
    this.pending = text.slice(piece.length)
    if (!this.redactions[0]?.candidate.test(piece)) {
      this.passed += piece
      return piece
    }
    const { passed } = this
    this.passed = ''
    return edit(piece, walkText, (texts) => this.engine.restoreStreamed(passed, texts))
  }

  private restoreBeside<T extends Body>(body: T, content: string | undefined): T {
    const { toolCalls, parts } = body
    if (toolCalls === undefined && parts === undefined) return content === body.content ? body : { ...body, content }
    return withFields<Body>(body, {
      content,
      toolCalls: toolCalls && mapList(toolCalls, (call) => this.restoreCall(call)),
      parts: parts && mapList(parts, (part) => this.restorePart(part)),
    }) as T
  }

  private restoreIn<T>(value: T, walk: Walk<T>, onUnknown?: Rewrite): T {
    // An id of this call without its label is no candidate, and must not reach a tool either.
    const mayHoldOne = (texts: string): boolean =>
      (this.hasValues && onUnknown !== undefined) || this.redactions.some(({ candidate }) => candidate.test(texts))
    return edit(value, walk, (texts) => (mayHoldOne(texts) ? this.engine.restore(texts) : null), onUnknown)
  }

  /** Nothing, if a placeholder is left that a tool would take for its value. */
  private restoreAll<T>(value: T, walk: Walk<T>): T | undefined {
    const unknown = new Set<string>()
    const restored = this.restoreIn(value, walk, (placeholder) => {
      unknown.add(placeholder)
      return placeholder
    })
    return [...unknown].every((placeholder) => this.isGiven(placeholder)) ? restored : undefined
  }

  private restoreCall(call: ToolCall): ToolCall {
    const args = this.restoreAll([call.arguments], rewriteData)
    if (args !== undefined) return withFields(call, { arguments: args[0] })
    return { ...call, arguments: { [REFUSED]: REASON }, invalidArguments: REASON }
  }

  /** Some opaque parts are calls that the application runs, such as a shell command or a patch. */
  private restorePart(part: Part): Part {
    if (part.type === 'reasoning') {
      if (!this.hasValues || isSigned(part)) return part
      return withFields(part, { text: this.restoreIn(part.text, walkText) })
    }
    // An integration keeps the whole reply in such a part, as a pattern for writing the restored one.
    if (part.type !== 'opaque' || part.provider.endsWith(':reply')) return part
    const { type } = (part.data ?? {}) as Record<string, unknown>
    if (!/^(local_shell|shell|apply_patch|computer)_call$/.test(String(type))) return part
    const data = this.restoreAll(part.data, rewriteNative)
    if (data !== undefined) return withFields(part, { data })
    throw new HooklineError(
      'UNKNOWN_PLACEHOLDER',
      `The model's ${type} holds a placeholder whose value is not in the request`,
    )
  }

  /** Whether it is a file's own text, which a tool has read, or is for the redaction of a call round this one. */
  private isGiven(placeholder: string): boolean {
    const sources = this.messages.filter(({ content }) => content.includes(placeholder))
    if (sources.some(({ role }) => role === 'tool')) return true
    const isOuter = (other: Placeholders): boolean =>
      other !== this && other.principal === this.principal && other.engine.has(placeholder)
    return sources.length > 0 && [...OPEN].some(isOuter)
  }
}
