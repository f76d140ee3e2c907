/** Gathers the text that a provider will count, for the engine's estimate. */

import { native } from '../native.js'
import { invalidRequest } from '../pipeline/shapes.js'
import type { RequestSize } from '../protocol.js'
import { describeSchema } from '../tools/schema.js'
import type { CompletionRequest, Message } from '../types.js'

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

export function checkSize({ messages }: CompletionRequest): void {
  let length = 0
  for (const { content } of messages) length += content.length
  if (length > MAX_CHARACTERS) {
    throw invalidRequest(`its messages have ${length} characters, and the built-ins take at most ${MAX_CHARACTERS}`)
  }
}

export function measure(request: CompletionRequest): RequestSize {
  let text = ''
  let attachments = 0
  for (const message of request.messages) {
    text += textOf(message)
    for (const { type } of message.parts ?? []) if (type === 'image' || type === 'file') attachments++
  }
  for (const { name, description, parameters } of request.tools ?? []) {
    text += FRAME + name + description + JSON.stringify(describeSchema(parameters))
  }
  return { textTokens: native.estimateTokens(text), attachments, maxReplyTokens: Number(request.maxTokens ?? 0) }
}
