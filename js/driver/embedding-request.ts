/** An embedding call in the form of a model call: a user message for each input, and the vectors beside the reply. */

import { native } from '../native.js'
import type { RequestSize } from '../protocol.js'
import type { CompletionRequest, CompletionResponse, Message } from '../types.js'

/** A text, or its tokens. */
export type EmbeddingInput = string | readonly number[]
/** Numbers, or the vendor's own encoding of them as text, such as base64. It comes back as it was given. */
export type Vector = number[] | string

/** Both survive a spread. */
const TOKENS: unique symbol = Symbol('hookline.tokens')
export const VECTORS: unique symbol = Symbol('hookline.vectors')

export type EmbeddingReply = CompletionResponse & { [VECTORS]?: Vector[] }

export function messageFor(input: EmbeddingInput): Message {
  if (typeof input === 'string') return { role: 'user', content: input }
  return { role: 'user', content: '', [TOKENS]: input.slice() } as Message
}

export const inputOf = (message: Message & { [TOKENS]?: readonly number[] }): EmbeddingInput =>
  message[TOKENS] ?? message.content

export function measureInputs({ messages }: CompletionRequest): RequestSize {
  let [text, tokens] = ['', 0]
  for (const input of messages.map(inputOf)) {
    if (typeof input === 'string') text += input
    else tokens += input.length
  }
  return { textTokens: tokens + native.estimateTokens(text), attachments: 0, maxReplyTokens: 0, replyless: true }
}
