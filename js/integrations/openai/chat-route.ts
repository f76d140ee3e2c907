/** Chat Completions, for a wrapped client. */

import { Data, Messages, Vendor } from '../../adapter/index.js'
import type { CompletionResponse, Message } from '../../index.js'
import { inRequest } from '../clients/fields.js'
import type { Endpoint, Fields } from '../clients/protocol.js'
import { isPlainText, type Route } from '../clients/route.js'
import { newId } from '../clients/tool-calls.js'
import {
  chatWire,
  FINISH,
  maxTokensFieldFor,
  readCompletion,
  writeChoice,
  writeResponseFormat,
  writeTool,
} from './chat.js'
import { ChatWriter, chatReadings } from './chat-events.js'
import { withMarks } from './chat-marks.js'
import { ChatMessages, readMessage, writeMessage } from './chat-messages.js'
import { writeUsage } from './usage.js'

/** The SDK's helper orders a message's fields by the chunks that it came in, which differ for a cache hit. */
const sorted = (_key: string, value: unknown): unknown =>
  Data.isRecord(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value

function readOne(endpoint: Endpoint, message: Fields, at: number): Message {
  const { role } = message
  if ((role === 'user' || role === 'assistant' || role === 'system') && isPlainText(message)) {
    return Messages.plain(role, message.content, message)
  }
  const body = readMessage(endpoint, message, inRequest, `messages[${at}]`, '\n')
  const rest = JSON.stringify(Data.restOf(message, 'content', 'parsed'), sorted)
  if (role === 'tool' || role === 'function')
    return Messages.result(message.tool_call_id as string, false, body, message, rest)
  return Messages.from(role === 'developer' ? 'system' : (role as Message['role']), body, message, rest)
}

function writeReply(response: CompletionResponse, whole: Fields, endpoint: Endpoint): Fields {
  const before = whole.choices === undefined ? undefined : readCompletion(whole, endpoint)
  const [choice = {}] = (whole.choices ?? []) as Fields[]
  const old = (choice.message ?? { role: 'assistant', refusal: null }) as Fields
  const isRewritten = response.content !== before?.content
  // These repeat the text, or point into it.
  const template = isRewritten ? { ...Data.restOf(old, 'audio', 'annotations'), refusal: null } : old
  const message = writeMessage(endpoint, template.refusal ? { ...response, content: '' } : response, template, '')
  const { usage, finishReason } = response
  const finish_reason = finishReason === before?.finishReason ? choice.finish_reason : FINISH.write(finishReason)
  return {
    object: 'chat.completion',
    created: Math.floor(Date.now() / 1000),
    ...whole,
    id: response.id || newId('chatcmpl'),
    choices: [{ index: 0, ...choice, message, logprobs: isRewritten ? null : choice.logprobs, finish_reason }],
    usage: Data.equals(usage, before?.usage) ? whole.usage : usage && writeUsage(usage, Vendor.CHAT_WORDS),
  }
}

export const chatRoute: Route = {
  ...chatWire,
  name: 'openai-chat',
  messageFields: ['messages'],
  readMessages: (body, endpoint) =>
    inRequest.records(body.messages, 'messages').map((message, at) => readOne(endpoint, message, at)),
  writeMessages(messages, source, endpoint, model) {
    const list = new ChatMessages(endpoint)
    const isChanged = Messages.write<Fields>(messages, source, (...each) => list.add(...each))
    return isChanged ? { messages: withMarks(list.finish(), list.marks, model) } : undefined
  },
  readTool(tool) {
    const inner = tool[String(tool.type)]
    const { name, description, parameters } = Data.isRecord(inner) ? inner : tool
    return { name, description, parameters, isFunction: tool.type === 'function' }
  },
  writeTool,
  readChoice: ({ function: called }) => (Data.isRecord(called) ? { name: String(called.name) } : undefined),
  writeChoice,
  maxTokensField(body, endpoint) {
    const given = ['max_completion_tokens', 'max_tokens'].find((field) => body[field] != null)
    return given ?? maxTokensFieldFor(endpoint.tag.replace('openai:', ''), String(body.model))
  },
  problem({ n, functions }) {
    if (functions != null) return 'middleware cannot see the deprecated `functions`. Use `tools`'
    return Number(n) > 1 ? 'middleware sees one reply to a call, so `n` must be 1. Make several calls' : undefined
  },
  isExclusive: (body) =>
    body.parallel_tool_calls === false ||
    ['stop', 'audio', 'logprobs', 'web_search_options', 'moderation'].some((field) => body[field]),
  writeFormat: writeResponseFormat,
  usageFields: (body) => ({ stream_options: { ...(body.stream_options as Fields), include_usage: true } }),
  readReply: readCompletion,
  writeReply,
  readings: chatReadings,
  writer: (endpoint, body, emit) => new ChatWriter(endpoint, body, emit),
}
