/** Anthropic Messages. */

import { halves } from './reply.mjs'

const STOP_REASONS = { stop: 'end_turn', tool_calls: 'tool_use', length: 'max_tokens', content_filter: 'refusal' }
const ERROR_TYPES = {
  400: 'invalid_request_error',
  401: 'authentication_error',
  402: 'billing_error',
  403: 'permission_error',
  404: 'not_found_error',
  413: 'request_too_large',
  429: 'rate_limit_error',
  529: 'overloaded_error',
}

export const named = true

export const isText = (event) => event.delta?.type === 'text_delta'

export const errorBody = (status, error) => ({
  type: 'error',
  error: { type: ERROR_TYPES[status] ?? 'api_error', message: 'The scripted failure.', ...error },
})

export const errorEvent = (error) => errorBody(529, error)

function inputOf(json) {
  try {
    return JSON.parse(json)
  } catch {
    return json
  }
}

function blockOf(block) {
  if (block.kind === 'text') return { type: 'text', text: block.text }
  if (block.kind === 'call') return { type: 'tool_use', id: block.id, name: block.name, input: inputOf(block.json) }
  if (block.redacted !== undefined) return { type: 'redacted_thinking', data: block.redacted }
  return { type: 'thinking', thinking: block.text, signature: block.signature ?? 'signature' }
}

export function body({ serial, blocks, finish, usage, model }, request) {
  return {
    id: `msg_${serial}`,
    type: 'message',
    role: 'assistant',
    model: model ?? request.model,
    content: blocks.map(blockOf),
    stop_reason: STOP_REASONS[finish] ?? finish,
    stop_sequence: null,
    usage: {
      input_tokens: usage.promptTokens - usage.cachedTokens - usage.cacheWriteTokens,
      cache_creation_input_tokens: usage.cacheWriteTokens,
      ...(usage.cacheWriteTokens > 0 && {
        cache_creation: {
          ephemeral_5m_input_tokens: usage.cacheWriteTokens - usage.cacheWriteHourTokens,
          ephemeral_1h_input_tokens: usage.cacheWriteHourTokens,
        },
      }),
      cache_read_input_tokens: usage.cachedTokens,
      output_tokens: usage.completionTokens,
      ...(usage.reasoningTokens > 0 && { output_tokens_details: { thinking_tokens: usage.reasoningTokens } }),
    },
  }
}

/** A block as it opens, and the deltas that complete it. */
function piecesOf(block) {
  const whole = blockOf(block)
  if (whole.type === 'text')
    return [{ ...whole, text: '' }, block.fragments.map((text) => ({ type: 'text_delta', text }))]
  if (whole.type === 'tool_use') {
    return [
      { ...whole, input: {} },
      halves(block.json).map((json) => ({ type: 'input_json_delta', partial_json: json })),
    ]
  }
  if (whole.type !== 'thinking') return [whole, []]
  const thoughts = whole.thinking ? [{ type: 'thinking_delta', thinking: whole.thinking }] : []
  const signature = { type: 'signature_delta', signature: whole.signature }
  return [{ ...whole, thinking: '', signature: '' }, [...thoughts, signature]]
}

export function events(reply, request) {
  const whole = body(reply, request)
  const { output_tokens, output_tokens_details, ...input } = whole.usage
  const opening = { ...whole, content: [], stop_reason: null, usage: { ...input, output_tokens: 1 } }
  return [
    { type: 'message_start', message: opening },
    ...reply.blocks.flatMap((block, index) => {
      const [opened, deltas] = piecesOf(block)
      return [
        { type: 'content_block_start', index, content_block: opened },
        ...deltas.map((delta) => ({ type: 'content_block_delta', index, delta })),
        { type: 'content_block_stop', index },
      ]
    }),
    {
      type: 'message_delta',
      delta: { stop_reason: whole.stop_reason, stop_sequence: null },
      usage: { output_tokens, output_tokens_details },
    },
    { type: 'message_stop' },
  ]
}
