/** The opt-in attributes, in the JSON forms of the conventions. */

import type { Attributes } from '@opentelemetry/api'
import {
  type CompletionRequest,
  type CompletionResponse,
  describeSchema,
  type Message,
  type Part,
} from '../../internal.js'
import type { Recorder } from './recorder.js'

/** Media are named, without their bytes. Signatures and opaque data are left out. */
function describePart(part: Part): object[] {
  if (part.type === 'opaque') return []
  if (part.type === 'reasoning') return [{ type: 'reasoning', content: part.text }]
  const media = { modality: part.type, mime_type: part.mediaType }
  const isLink = part.url !== undefined && !part.url.startsWith('data:')
  return [isLink ? { type: 'uri', ...media, uri: part.url } : { type: 'blob', ...media }]
}

function partsOf({ content, parts = [], toolCalls = [], toolCallId }: Omit<Message, 'role'>): object[] {
  const others = parts.flatMap(describePart)
  if (toolCallId !== undefined) return [{ type: 'tool_call_response', id: toolCallId, response: content }, ...others]
  const calls = toolCalls.map(({ id, name, arguments: args }) => ({ type: 'tool_call', id, name, arguments: args }))
  return [...others, ...(content === '' ? [] : [{ type: 'text', content }]), ...calls]
}

export function requestContent({ messages, tools }: CompletionRequest, recorder: Recorder): Attributes {
  const system = messages[0]?.role === 'system' ? messages[0] : undefined
  const history = messages.slice(system ? 1 : 0).map((message) => ({ role: message.role, parts: partsOf(message) }))
  const definitions = tools?.map(({ name, description, parameters }) => {
    const schema = describeSchema(parameters)
    return { type: 'function', name, description, parameters: schema instanceof Error ? undefined : schema }
  })
  return {
    'gen_ai.system_instructions': recorder.json(system && partsOf(system)),
    'gen_ai.input.messages': recorder.json(history),
    'gen_ai.tool.definitions': recorder.json(definitions),
  }
}

export function replyContent(reply: CompletionResponse, recorder: Recorder): Attributes {
  const reason = reply.finishReason === 'tool_calls' ? 'tool_call' : reply.finishReason
  return {
    'gen_ai.output.messages': recorder.json([{ role: 'assistant', parts: partsOf(reply), finish_reason: reason }]),
  }
}
