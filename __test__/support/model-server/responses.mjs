/** OpenAI Responses. */

import { errorBody } from './chat.mjs'
import { halves } from './reply.mjs'

export { errorBody }

export const named = true

export const isText = (event) => event.type === 'response.output_text.delta'

export const errorEvent = (error) => ({
  type: 'error',
  sequence_number: 1,
  ...errorBody(500, { code: error.type ?? 'server_error', ...error }),
})

function itemOf(block, suffix) {
  if (block.kind === 'text') {
    const content = [{ type: 'output_text', text: block.text, annotations: [], logprobs: [] }]
    return { id: `msg_${suffix}`, type: 'message', status: 'completed', role: 'assistant', content }
  }
  if (block.kind === 'call') {
    const { id, name, json } = block
    return { id: `fc_${suffix}`, type: 'function_call', status: 'completed', call_id: id, name, arguments: json }
  }
  const summary = block.text ? [{ type: 'summary_text', text: block.text }] : []
  return { id: `rs_${suffix}`, type: 'reasoning', summary, encrypted_content: block.signature ?? block.redacted }
}

export function body({ serial, blocks, finish, usage, model }, request) {
  const complete = finish === 'stop' || finish === 'tool_calls'
  return {
    id: `resp_${serial}`,
    object: 'response',
    created_at: 1_700_000_000,
    model: model ?? request.model,
    status: complete ? 'completed' : 'incomplete',
    error: null,
    incomplete_details: complete ? null : { reason: finish === 'length' ? 'max_output_tokens' : finish },
    output: blocks.map((block, index) => itemOf(block, `${serial}_${index}`)),
    usage: {
      input_tokens: usage.promptTokens,
      input_tokens_details: {
        cached_tokens: usage.cachedTokens,
        ...(usage.cacheWriteTokens > 0 && { cache_write_tokens: usage.cacheWriteTokens }),
      },
      output_tokens: usage.completionTokens,
      output_tokens_details: { reasoning_tokens: usage.reasoningTokens },
      total_tokens: usage.promptTokens + usage.completionTokens,
    },
  }
}

/** An item as it opens, and the events that complete it. */
function piecesOf(block, item) {
  if (block.kind === 'call') {
    const type = 'response.function_call_arguments'
    const deltas = halves(block.json).map((delta) => ({ type: `${type}.delta`, delta }))
    const done = { type: `${type}.done`, name: item.name, arguments: item.arguments }
    return [{ ...item, status: 'in_progress', arguments: '' }, [...deltas, done]]
  }
  if (block.kind === 'text') {
    const [part] = item.content
    const steps = [
      { type: 'response.content_part.added', part: { ...part, text: '' } },
      ...block.fragments.map((delta) => ({ type: 'response.output_text.delta', delta, logprobs: [] })),
      { type: 'response.output_text.done', text: part.text, logprobs: [] },
      { type: 'response.content_part.done', part },
    ]
    return [{ ...item, status: 'in_progress', content: [] }, steps.map((step) => ({ ...step, content_index: 0 }))]
  }
  const steps = item.summary.flatMap((part) => [
    { type: 'response.reasoning_summary_part.added', part: { ...part, text: '' } },
    { type: 'response.reasoning_summary_text.delta', delta: part.text },
    { type: 'response.reasoning_summary_text.done', text: part.text },
    { type: 'response.reasoning_summary_part.done', part },
  ])
  return [{ ...item, summary: [] }, steps.map((step) => ({ ...step, summary_index: 0 }))]
}

export function events(reply, request) {
  const whole = body(reply, request)
  const opening = { ...whole, status: 'in_progress', incomplete_details: null, output: [], usage: null }
  const all = [
    { type: 'response.created', response: opening },
    { type: 'response.in_progress', response: opening },
    ...whole.output.flatMap((item, output_index) => {
      const [opened, steps] = piecesOf(reply.blocks[output_index], item)
      return [
        { type: 'response.output_item.added', output_index, item: opened },
        ...steps.map((step) => ({ ...step, item_id: item.id, output_index })),
        { type: 'response.output_item.done', output_index, item },
      ]
    }),
    { type: `response.${whole.status}`, response: whole },
  ]
  return all.map((event, sequence_number) => ({ ...event, sequence_number }))
}
