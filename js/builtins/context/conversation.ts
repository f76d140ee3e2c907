/** Keeps the engine's outline in step with a conversation. A message is read once, and after that only compared. */

import type { NativeOutline } from '../../binding.js'
import { copy, equalsCopy } from '../../data.js'
import { textOf } from '../../driver/request-size.js'
import { native } from '../../native.js'
import type { Message, ToolCall } from '../../types.js'
import { fullText, OLD_ANSWER, type Query, queryOf, RECEIPT } from './recall.js'
import { type Body, isMedia, NOTE_TOKENS, RECALL, stubOf } from './stubs.js'

/** A history keeps only a tool's name, so that is how a loaded skill is known, whatever bridge or server it came by. */
export const SKILL_TOOL = 'use_skill'

/** The most that a search answers with. */
export const SEARCH_TOKENS = 1500

/** What stands for a stretch of the conversation that only its vendor can read. */
const HELD_HISTORY = /compaction/

/** A copy of a message, so that an edit in place cannot make it stale, and what has been worked out from it. */
interface Known extends Pick<Message, 'role' | 'content' | 'toolCalls' | 'toolCallId' | 'isError' | 'parts'> {
  tokens: number
  attachments: number
  /** On a result of `recall`. */
  query: Query | undefined
  lasts: boolean
  /** Which page of which skill it holds. */
  skill: string | undefined
  /** The short form that was last made of it, and what that was made for. */
  made: { purpose: string; body: Body } | undefined
  /** Of this message and all before it. */
  digest: string | undefined
}

function sameCalls(calls: ToolCall[] | undefined, known: ToolCall[] | undefined): boolean {
  if (calls === undefined || known === undefined || calls.length !== known.length) return calls === known
  for (let at = 0; at < calls.length; at++) {
    const call = calls[at] as ToolCall
    const twin = known[at] as ToolCall
    if (call.id !== twin.id || call.name !== twin.name || !equalsCopy(call.arguments, twin.arguments)) return false
  }
  return true
}

/** Whether a message says what it did when `known` was copied from it. */
export const isSame = (message: Message, known: Message | undefined): boolean =>
  known !== undefined &&
  message.content === known.content &&
  message.role === known.role &&
  message.toolCallId === known.toolCallId &&
  message.isError === known.isError &&
  sameCalls(message.toolCalls, known.toolCalls) &&
  (message.parts === known.parts || equalsCopy(message.parts, known.parts))

const tokensOf = (body: Body): number => native.estimateTokens(textOf(body))

const holdsHistory = ({ parts }: Message): boolean =>
  parts?.some((part) => part.type === 'opaque' && HELD_HISTORY.test(kindOf(part.data))) ?? false

function kindOf(data: unknown): string {
  const { type, kind } = (data ?? {}) as Record<string, unknown>
  return `${type} ${kind}`
}

export const isReasoning = (part: NonNullable<Message['parts']>[number]): boolean =>
  part.type === 'reasoning' || (part.type === 'opaque' && kindOf(part.data).includes('redacted_thinking'))

/** Of one page of one skill: a number for it, and where it has come with a text that was new. */
interface Loads {
  number: number
  places: Set<number>
}

export class Conversation {
  readonly outline: NativeOutline = new native.NativeOutline()
  /** The index that was last written for it. */
  index: { purpose: string; text: string } | undefined
  /** Grows whenever its messages change. */
  revision = 0
  private readonly known: Known[] = []
  private readonly skills = new Map<string, Loads>()

  update(messages: readonly Message[]): void {
    const { known } = this
    if (known.length > messages.length) {
      known.length = messages.length
      this.outline.truncate(messages.length)
      this.index = undefined
      this.revision++
    }
    let from = 0
    while (from < known.length && isSame(messages[from] as Message, known[from])) from++
    if (from === messages.length) return
    // Back to the start of the step that the change may belong to.
    while (from > 0 && messages[from]?.role !== 'assistant') from--
    while (from > 0 && messages[from - 1]?.role === 'assistant') from--
    this.revision++
    let isAfterChange = false
    /** Where the latest reply begins, its calls, and whether it has changed: what a result is depends on its call. */
    let replyAt = -1
    let calls: Map<string | undefined, ToolCall> | undefined
    let isReplyChanged = false
    for (let at = from; at < messages.length; at++) {
      const message = messages[at] as Message
      const before = known[at]
      const isKnown = isSame(message, before)
      if (message.role === 'assistant') {
        if (messages[at - 1]?.role !== 'assistant') {
          replyAt = at
          calls = undefined
          isReplyChanged = false
        }
        isReplyChanged ||= !isKnown
      } else if (before?.role === 'assistant') {
        isReplyChanged = true
      }
      if (isKnown && !isAfterChange) continue
      if (before !== undefined) this.index = before.digest = undefined
      isAfterChange = true
      if (isKnown && !isReplyChanged && !before?.query && !before?.skill) continue
      if (message.role === 'tool') calls ??= callsFrom(messages, replyAt)
      this.read(message, at, message.role === 'tool' ? calls?.get(message.toolCallId) : undefined)
    }
  }

  /** The messages as they were at the last update, whatever happens to them or to the conversation afterwards. */
  copies(): readonly Message[] {
    return this.known.slice()
  }

  queryAt(at: number): Query | undefined {
    return this.known[at]?.query
  }

  lasts(at: number): boolean {
    return this.known[at]?.lasts === true
  }

  /** Makes a short form of the message at `at`, unless the last one was made for the same purpose. */
  shortForm(at: number, purpose: string, make: () => Body): Body {
    const known = this.known[at] as Known
    if (known.made?.purpose !== purpose) known.made = { purpose, body: make() }
    return known.made.body
  }

  /** Of the messages before `until`. System messages count only as places, since a hook may put the date in one. */
  digest(until: number): string {
    let digest = ''
    for (const known of this.known.slice(0, until)) {
      known.digest ??= native.digestText(`${digest}${known.role}\n${known.role === 'system' ? '' : fullText(known)}`)
      digest = known.digest
    }
    return digest
  }

  private read(message: Message, at: number, call: ToolCall | undefined): void {
    const { role, content, toolCallId, isError, toolCalls, parts } = message
    const query = call?.name === RECALL && !isError && content.includes(RECEIPT) ? queryOf(call.arguments) : undefined
    const skill = isError ? undefined : skillOf(call)
    const { tokens, attachments } = query
      ? this.sizeOfAnswer(query, at)
      : { tokens: tokensOf(message), attachments: parts?.filter(isMedia).length ?? 0 }
    const stub = query ? OLD_ANSWER : stubOf(message, at)
    const loads = skill === undefined ? undefined : this.loadsOf(skill)
    const isRepeat = (place: number): boolean =>
      place < at && this.known[place]?.skill === skill && this.known[place]?.content === content
    const isNewSkill = loads !== undefined && ![...loads.places].some(isRepeat)
    if (isNewSkill) loads.places.add(at)
    // A result without its call belongs to a conversation that the vendor holds, where `recall` would not find it again.
    const isHeld = role === 'tool' ? call === undefined : holdsHistory(message)
    const lasts = isHeld || isNewSkill
    const copies = { toolCalls: copy(toolCalls), parts: copy(parts) }
    this.outline.set(at, {
      role,
      textTokens: tokens,
      attachments,
      stubTokens: stub ? tokensOf({ parts, ...stub }) : native.promptTokens(tokens, attachments),
      instructions: loads?.number,
      lasts,
      reasons: parts?.some(isReasoning) ?? false,
    })
    const worked = { tokens, attachments, query, lasts, skill, made: undefined, digest: undefined }
    this.known[at] = { role, content, toolCallId, isError, ...copies, ...worked }
  }

  private loadsOf(skill: string): Loads {
    const loads = this.skills.get(skill) ?? { number: this.skills.size, places: new Set() }
    this.skills.set(skill, loads)
    return loads
  }

  /** The most that it can be. An answer is worked out only if it is sent. */
  private sizeOfAnswer({ ref, offset, query }: Query, at: number): Pick<Known, 'tokens' | 'attachments'> {
    const source = ref !== undefined && ref < at && query === '' ? this.known[ref] : undefined
    if (source === undefined) return { tokens: SEARCH_TOKENS, attachments: 0 }
    return { tokens: source.tokens + 2 * NOTE_TOKENS, attachments: offset === 0 ? source.attachments : 0 }
  }
}

/** The calls of the reply that begins at `start`, by id. Ids may repeat from step to step. */
function callsFrom(messages: readonly Message[], start: number): Map<string | undefined, ToolCall> {
  const calls = new Map<string | undefined, ToolCall>()
  for (let at = start; messages[at]?.role === 'assistant'; at++) {
    for (const call of messages[at]?.toolCalls ?? []) calls.set(call.id, call)
  }
  return calls
}

function skillOf(call: ToolCall | undefined): string | undefined {
  if (call?.name !== SKILL_TOOL || call.arguments?.file) return undefined
  return JSON.stringify([call.arguments?.skillName, call.arguments?.offset, call.arguments?.skipBytes])
}

const MAX_CONVERSATIONS = 4096
const NAME_LENGTH = 64

/** Finds what is known of a conversation by how it begins. A wrong match costs time and nothing else. */
export class Conversations {
  /** Held weakly, because they hold the conversations' text. */
  private readonly byName = new Map<string, WeakRef<Conversation>>()
  private readonly byAnchor = new WeakMap<object, Conversation>()

  static nameOf(messages: readonly Message[], principal: string | undefined): string {
    const first = messages.findIndex(({ role }) => role !== 'system')
    const part = ({ content, toolCallId }: Message): unknown[] => [
      content.slice(0, NAME_LENGTH),
      content.length,
      toolCallId,
    ]
    return JSON.stringify([principal, messages.slice(first, first + 3).map(part)])
  }

  /** It is kept for as long as `anchor` lives. */
  find(name: string, anchor: object | undefined): Conversation {
    const { byName } = this
    let conversation = byName.get(name)?.deref()
    if (conversation === undefined) {
      if (byName.size >= MAX_CONVERSATIONS) byName.delete(byName.keys().next().value as string)
      conversation = new Conversation()
      byName.set(name, new WeakRef(conversation))
    }
    if (anchor !== undefined) this.byAnchor.set(anchor, conversation)
    return conversation
  }
}
