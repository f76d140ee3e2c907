/** OpenAI Chat Completions. */

import { halves } from './reply.mjs'

export const named = false

export const isText = (event) => Boolean(event.choices?.[0]?.delta?.content)

export function errorBody(status, error) {
  const type = status >= 500 ? 'server_error' : status === 429 ? 'requests' : 'invalid_request_error'
  const code = status === 429 ? 'rate_limit_exceeded' : null
  return { error: { message: 'The scripted failure.', type, param: null, code, ...error } }
}

export const errorEvent = (error) => errorBody(500, error)

const usageOf = ({ promptTokens, completionTokens, cachedTokens, cacheWriteTokens, reasoningTokens }) => ({
  prompt_tokens: promptTokens,
  completion_tokens: completionTokens,
  total_tokens: promptTokens + completionTokens,
  prompt_tokens_details: {
    cached_tokens: cachedTokens,
    ...(cacheWriteTokens > 0 && { cache_write_tokens: cacheWriteTokens }),
  },
  ...(reasoningTokens > 0 && { completion_tokens_details: { reasoning_tokens: reasoningTokens } }),
})

const callOf = ({ id, name, signature }, json) => ({
  id,
  type: 'function',
  function: { name, arguments: json },
  ...(signature && { extra_content: { google: { thought_signature: signature } } }),
})

const head = (reply, request, object) => ({
  id: `chatcmpl-${reply.serial}`,
  object,
  created: 1_700_000_000,
  model: reply.model ?? request.model,
})

export function body(reply, request) {
  const of = (kind) => reply.blocks.filter((block) => block.kind === kind)
  const textOf = (kind) => of(kind).reduce((all, block) => all + block.text, '')
  const message = { role: 'assistant', content: of('text').length > 0 ? textOf('text') : null, refusal: null }
  if (textOf('reasoning')) message.reasoning_content = textOf('reasoning')
  if (of('call').length > 0) message.tool_calls = of('call').map((call) => callOf(call, call.json))
  return {
    ...head(reply, request, 'chat.completion'),
    choices: [{ index: 0, message, logprobs: null, finish_reason: reply.finish }],
    usage: usageOf(reply.usage),
  }
}

export function events(reply, request) {
  const base = head(reply, request, 'chat.completion.chunk')
  const chunk = (delta, finish = null) => ({ ...base, choices: [{ index: 0, delta, finish_reason: finish }] })
  let calls = 0
  const middle = reply.blocks.flatMap((block) => {
    if (block.kind === 'text') return block.fragments.map((content) => chunk({ content }))
    if (block.kind === 'reasoning') return block.text ? [chunk({ reasoning_content: block.text })] : []
    const index = calls++
    const pieces = [callOf(block, ''), ...halves(block.json).map((piece) => ({ function: { arguments: piece } }))]
    return pieces.map((piece) => chunk({ tool_calls: [{ index, ...piece }] }))
  })
  const usage = request.stream_options?.include_usage ? [{ ...base, choices: [], usage: usageOf(reply.usage) }] : []
  return [chunk({ role: 'assistant', content: '' }), ...middle, chunk({}, reply.finish), ...usage, '[DONE]']
}
