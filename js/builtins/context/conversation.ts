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

const isSame = (message: Message, known: Known | undefined): boolean =>
  known !== undefined &&
  message.content === known.content &&
  message.role === known.role &&
  message.toolCallId === known.toolCallId &&
  message.isError === known.isError &&
  equalsCopy(message.toolCalls, known.toolCalls) &&
  equalsCopy(message.parts, known.parts)

const tokensOf = (body: Body): number => native.estimateTokens(textOf(body))

const holdsHistory = ({ parts }: Message): boolean =>
  parts?.some((part) => part.type === 'opaque' && HELD_HISTORY.test(kindOf(part.data))) ?? false

function kindOf(data: unknown): string {
  const { type, kind } = (data ?? {}) as Record<string, unknown>
  return `${type} ${kind}`
}

export const isReasoning = (part: NonNullable<Message['parts']>[number]): boolean =>
  part.type === 'reasoning' || (part.type === 'opaque' && kindOf(part.data).includes('redacted_thinking'))

export class Conversation {
  readonly outline: NativeOutline = new native.NativeOutline()
  /** The index that was last written for it. */
  index: { purpose: string; text: string } | undefined
  /** Grows whenever its messages change. */
  revision = 0
  private readonly known: Known[] = []
  /** A number for each page of each skill that has been loaded. */
  private readonly skills = new Map<string, number>()

  update(messages: readonly Message[]): void {
    const { known } = this
    if (known.length > messages.length) {
      known.length = messages.length
      this.outline.truncate(messages.length)
      this.index = undefined
      this.revision++
    }
    let isAfterChange = false
    /** Set from a changed message to the next reply: what a result is depends on its call. */
    let isInChangedStep = false
    for (let at = 0; at < messages.length; at++) {
      const message = messages[at] as Message
      const before = known[at]
      const isKnown = isSame(message, before)
      if (isKnown && !isAfterChange) continue
      if (before !== undefined) this.index = before.digest = undefined
      isAfterChange = true
      if (message.role === 'assistant') isInChangedStep = !isKnown
      if (!isKnown || isInChangedStep || before?.query || before?.skill) this.read(messages, at)
    }
    if (isAfterChange) this.revision++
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

  private read(messages: readonly Message[], at: number): void {
    const message = messages[at] as Message
    const { role, content, toolCallId, isError, toolCalls, parts } = message
    const call = role === 'tool' ? callBefore(messages, at) : undefined
    const query = call?.name === RECALL && !isError && content.includes(RECEIPT) ? queryOf(call.arguments) : undefined
    const skill = isError ? undefined : skillOf(call)
    const { tokens, attachments } = query
      ? this.sizeOfAnswer(query, at)
      : { tokens: tokensOf(message), attachments: parts?.filter(isMedia).length ?? 0 }
    const stub = query ? OLD_ANSWER : stubOf(message, at)
    const isRepeat = (each: Known, place: number): boolean =>
      place < at && each.skill === skill && each.content === content
    if (skill !== undefined && !this.skills.has(skill)) this.skills.set(skill, this.skills.size)
    // A result without its call belongs to a conversation that the vendor holds, where `recall` would not find it again.
    const isHeld = role === 'tool' ? call === undefined : holdsHistory(message)
    const lasts = isHeld || (skill !== undefined && !this.known.some(isRepeat))
    const copies = { toolCalls: copy(toolCalls), parts: copy(parts) }
    this.outline.set(at, {
      role,
      textTokens: tokens,
      attachments,
      stubTokens: stub ? tokensOf({ parts, ...stub }) : native.promptTokens(tokens, attachments),
      instructions: skill === undefined ? undefined : this.skills.get(skill),
      lasts,
      reasons: parts?.some(isReasoning) ?? false,
    })
    const worked = { tokens, attachments, query, lasts, skill, made: undefined, digest: undefined }
    this.known[at] = { role, content, toolCallId, isError, ...copies, ...worked }
  }

  /** The most that it can be. An answer is worked out only if it is sent. */
  private sizeOfAnswer({ ref, offset, query }: Query, at: number): Pick<Known, 'tokens' | 'attachments'> {
    const source = ref !== undefined && ref < at && query === '' ? this.known[ref] : undefined
    if (source === undefined) return { tokens: SEARCH_TOKENS, attachments: 0 }
    return { tokens: source.tokens + 2 * NOTE_TOKENS, attachments: offset === 0 ? source.attachments : 0 }
  }
}

/** The call that the result at `at` answers. Ids may repeat from step to step. */
function callBefore(messages: readonly Message[], at: number): ToolCall | undefined {
  const id = messages[at]?.toolCallId
  let hasReply = false
  for (let place = at - 1; place >= 0; place--) {
    const { role, toolCalls } = messages[place] as Message
    if (hasReply && role !== 'assistant') break
    hasReply ||= role === 'assistant'
    const call = toolCalls?.find((each) => each.id === id)
    if (call !== undefined) return call
  }
  return undefined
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
