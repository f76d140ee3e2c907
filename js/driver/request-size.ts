/** Gathers the text that a provider will count, for the engine's estimate. */

import { native } from '../native.js'
import { invalidRequest } from '../pipeline/shapes.js'
import type { RequestSize } from '../protocol.js'
import { describeSchema } from '../tools/schema.js'
import type { CompletionRequest, Message } from '../types.js'
import { memoForTools } from './tool-memo.js'

/** Stands for the role and the separators of a message, which cost about four tokens. */
const FRAME = '\n<|||>\n'

export function textOf(message: Pick<Message, 'content' | 'toolCalls' | 'parts'>): string {
  let text = FRAME + message.content
  for (const call of message.toolCalls ?? []) text += FRAME + call.name + JSON.stringify(call.arguments)
  for (const part of message.parts ?? []) if (part.type === 'reasoning') text += part.text
  return text
}

/** About four million tokens, which is beyond the vendors' windows. Reading more would hold up every other call. */
const MAX_CHARACTERS = 16_000_000

/** Of a conversation that is edited to fit, each message is read once and not at every step. */
const MAX_EDITED_CHARACTERS = 256_000_000

export function checkSize({ messages }: CompletionRequest, isEdited: boolean): void {
  const most = isEdited ? MAX_EDITED_CHARACTERS : MAX_CHARACTERS
  let length = 0
  for (const { content } of messages) length += content.length
  if (length > most) {
    throw invalidRequest(`its messages have ${length} characters, and the built-ins take at most ${most}`)
  }
}

/** The messages that a conversation's latest request began with, and their size. */
interface Measured {
  contents: string[]
  textTokens: number
  attachments: number
}

/** By a conversation's second message: the first is often a system prompt that many share. */
const MEASURED = new WeakMap<object, Measured>()

const tokensOfTools = memoForTools((tools) => {
  let text = ''
  for (const { name, description, parameters } of tools) {
    text += FRAME + name + description + JSON.stringify(describeSchema(parameters))
  }
  return native.estimateTokens(text)
})

/** With `anchors`, which outlive the call, only the messages that follow those of the last request are read. */
export function measure(request: CompletionRequest, anchors?: readonly object[]): RequestSize {
  const { messages } = request
  const anchor = anchors?.[1]
  let known = anchor && MEASURED.get(anchor)
  if (!known?.contents.every((content, at) => content === messages[at]?.content)) {
    known = { contents: [], textTokens: 0, attachments: 0 }
    if (anchor !== undefined) MEASURED.set(anchor, known)
  }
  let text = ''
  for (const message of messages.slice(known.contents.length)) {
    text += textOf(message)
    known.contents.push(message.content)
    for (const { type } of message.parts ?? []) if (type === 'image' || type === 'file') known.attachments++
  }
  known.textTokens += native.estimateTokens(text)
  return {
    textTokens: known.textTokens + (request.tools?.length ? tokensOfTools(request.tools) : 0),
    attachments: known.attachments,
    maxReplyTokens: Number(request.maxTokens ?? 0),
    replyless: false,
  }
}
