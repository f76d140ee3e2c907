/** Writes the request that the engine has laid out. The conversation's own messages are never changed. */

import type { Layout } from '../../binding.js'
import { withCacheMarks } from '../../driver/cache-marks.js'
import { native } from '../../native.js'
import { editable } from '../../pipeline/draft.js'
import type { Terms } from '../../protocol.js'
import type { CompletionRequest, Message } from '../../types.js'
import { type Conversation, isReasoning, isSame, SEARCH_TOKENS } from './conversation.js'
import { indexOf } from './folded.js'
import { answer, OLD_ANSWER } from './recall.js'
import { type Body, cutOf, stubOf, withoutMedia } from './stubs.js'

const { Form } = native

/** One call's view of its conversation, which other calls may bring up to date with their own while this one waits. */
export class Edit {
  /** Copies, so that what is sent after a wait is what redaction saw, whatever the caller has done meanwhile. */
  readonly messages: readonly Message[]
  /** The request's own messages, which have further fields. */
  private readonly given: readonly Message[]
  private readonly shared: Conversation
  private readonly canRecall: boolean
  private layout!: Layout
  /** The shared conversation's `revision` when it last held these messages. */
  private revision: number

  constructor(conversation: Conversation, messages: readonly Message[], canRecall: boolean) {
    conversation.update(messages)
    this.messages = conversation.copies()
    this.given = messages.slice()
    this.shared = conversation
    this.revision = conversation.revision
    this.canRecall = canRecall
  }

  get conversation(): Conversation {
    const { shared } = this
    if (shared.revision !== this.revision) shared.update(this.messages)
    this.revision = shared.revision
    return shared
  }

  draft(terms: Terms): Layout {
    this.layout = this.conversation.outline.layOut(JSON.stringify(terms))
    return this.layout
  }

  /** Reasoning is left out of the messages before `reasoningFrom`. */
  write(summary: string, reasoningFrom: number): Message[] {
    const { sent } = this.layout
    const written: Message[] = []
    for (let place = 0; place < sent.length; place += 2) {
      const [at, form] = [sent[place] as number, sent[place + 1] as number]
      if (form === Form.Index) {
        written.push({ role: 'user', content: this.index(summary) })
        continue
      }
      const held = this.messages[at] as Message
      let given = this.given[at] as Message
      if (!isSame(given, held)) {
        const { role, content, toolCallId, isError, toolCalls, parts } = held
        given = { ...given, role, content, toolCallId, isError, toolCalls, parts }
      }
      const body = this.bodyOf(held, at, form)
      const message = editable(body === undefined ? given : { ...given, ...body })
      if (at < reasoningFrom && message.parts) message.parts = message.parts.filter((part) => !isReasoning(part))
      written.push(message)
    }
    return written
  }

  marked(written: Message[], request: CompletionRequest): Message[] {
    return withCacheMarks(written, this.layout.marks, request)
  }

  private bodyOf(message: Message, at: number, form: number): Body | undefined {
    const { conversation, layout } = this
    const query = conversation.queryAt(at)
    if (form === Form.Whole && query === undefined) return undefined
    if (form === Form.Stub && query !== undefined) return OLD_ANSWER
    const ref = this.canRecall ? at : undefined
    const isPaged = message.role === 'tool' && !conversation.lasts(at)
    const tokens = isPaged ? Math.min(layout.cutTokens, layout.pageTokens) : layout.cutTokens
    return conversation.shortForm(at, `${form} ${ref} ${tokens}`, () => {
      if (form === Form.Stub) return stubOf(message, ref) ?? { content: message.content }
      const body = query
        ? answer(query, this.messages.slice(0, at), query.query ? Math.min(tokens, SEARCH_TOKENS) : tokens)
        : cutOf(message, tokens, ref)
      return form === Form.CutToText ? withoutMedia({ parts: message.parts, ...body }, ref) : body
    })
  }

  private index(summary: string): string {
    const { conversation, canRecall } = this
    const { sent, foldedUntil, indexTokens: tokens } = this.layout
    const kept = new Set<number>()
    for (let place = 0; place < sent.length && (sent[place] as number) < foldedUntil; place += 2) {
      if (sent[place + 1] !== Form.Index) kept.add(sent[place] as number)
    }
    const purpose = `${foldedUntil} ${kept.size} ${tokens} ${canRecall} ${summary}`
    if (conversation.index?.purpose !== purpose) {
      const messages = [...this.messages.slice(0, foldedUntil).entries()].filter(([at]) => !kept.has(at))
      conversation.index = { purpose, text: indexOf({ messages, summary, canRecall, tokens }) }
    }
    return conversation.index.text
  }
}
