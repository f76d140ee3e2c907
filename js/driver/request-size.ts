/** Gathers the text that a provider will count, for the engine's estimate. */

import { native } from '../native.js'
import { describeSchema } from '../tools/schema.js'
import type { CompletionRequest, Message } from '../types.js'

/** Stands for the role and the separators of a message, which cost about four tokens. */
const FRAME = '\n<|||>\n'

export function textOf(message: Message): string {
  let text = FRAME + message.content
  for (const call of message.toolCalls ?? []) text += FRAME + call.name + JSON.stringify(call.arguments)
  for (const part of message.parts ?? []) if (part.type === 'reasoning') text += part.text
  return text
}

export function measure(request: CompletionRequest): [textTokens: number, attachments: number, maxTokens: number] {
  let text = ''
  let attachments = 0
  for (const message of request.messages) {
    text += textOf(message)
    for (const { type } of message.parts ?? []) if (type === 'image' || type === 'file') attachments++
  }
  for (const { name, description, parameters } of request.tools ?? []) {
    text += FRAME + name + description + JSON.stringify(describeSchema(parameters))
  }
  return [native.estimateTokens(text), attachments, Number(request.maxTokens ?? 0)]
}
