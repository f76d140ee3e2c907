/** Whether the vendor would refuse a request, and with what. */

import { refusalOf as embeddingsRefusal } from './embeddings.mjs'
import { tokensIn } from './prompts.mjs'
import { messages } from './rules/anthropic.mjs'
import { chat } from './rules/chat.mjs'
import { responses } from './rules/responses.mjs'

const RULES = { chat, responses, messages }

function tooLong(protocol, tokens, limit) {
  if (protocol === 'messages') return { message: `prompt is too long: ${tokens} tokens > ${limit} maximum` }
  const message = `This model's maximum context length is ${limit} tokens. However, your messages resulted in ${tokens} tokens.`
  return { message, code: 'context_length_exceeded' }
}

/**
 * Only the first reason is taken, so a rule may rely on those before it.
 * @param {import('../model-server.mjs').RecordedRequest} record
 * @returns {import('../model-server.mjs').ScriptedError | undefined}
 */
export function refusalOf({ protocol, body }, context) {
  if (protocol === 'embeddings') return embeddingsRefusal(body)
  if (!(protocol in RULES)) return undefined
  const [message] = RULES[protocol](body, context)
  if (message) return { message }
  const tokens = tokensIn(context.prompt())
  return tokens > context.contextWindow ? tooLong(protocol, tokens, context.contextWindow) : undefined
}
