/** Anthropic's Messages API, for a wrapped client. */

import { type CompletionResponse, equalsCopy, type Message, type ToolChoice } from '../../internal.js'
import { inRequest } from '../clients/fields.js'
import type { Endpoint, Fields } from '../clients/protocol.js'
import { isPlainText, type Route } from '../clients/route.js'
import { newId } from '../clients/tool-calls.js'
import {
  messageFrom,
  plainMessage,
  type ReadBody,
  readBlocks,
  restOf,
  resultFrom,
  writeBlocks,
  writeMessages,
} from '../kit/index.js'
import { blocksAt, checkBlocks } from './blocks.js'
import { MessagesWriter, messagesReadings } from './events.js'
import { FINISH, readMessage, writeChoice, writeTool } from './messages.js'
import { type Origin, PLACE, Turns } from './turns.js'

function readContent(endpoint: Endpoint, content: unknown, path: string): ReadBody {
  if (typeof content === 'string') return { content }
  return readBlocks(blocksAt(endpoint), checkBlocks(content, inRequest, path), '\n')
}

/** A turn with tool results is a message for each of them, and one more for the rest of it. */
function readTurn(endpoint: Endpoint, turn: Fields, path: string): Message[] {
  const role = turn.role as Message['role']
  const rest = restOf(turn, 'content')
  const blocks = typeof turn.content === 'string' ? [] : inRequest.records(turn.content, path)
  const results = blocks.filter(({ type }) => type === 'tool_result')
  if (results.length === 0) return [messageFrom(role, readContent(endpoint, turn.content, path), turn, rest)]
  const messages = results.map((block) => {
    const body = readContent(endpoint, block.content ?? '', `${path}[].content`)
    const others = [rest, restOf(block, 'type', 'tool_use_id', 'content')]
    return resultFrom(block.tool_use_id as string, block.is_error === true, body, block, others)
  })
  if (results.length === blocks.length) return messages
  const origin: Origin = {
    ...turn,
    content: blocks.filter(({ type }) => type !== 'tool_result'),
    [PLACE]: 'after results',
  }
  return [...messages, messageFrom(role, readContent(endpoint, origin.content, path), origin, rest)]
}

function readMessages({ system, messages: turns }: Fields, endpoint: Endpoint): Message[] {
  const messages: Message[] = []
  if (system != null) {
    const origin: Origin = { content: system, [PLACE]: 'system' }
    messages.push(messageFrom('system', readContent(endpoint, system, 'system'), origin))
  }
  inRequest.records(turns, 'messages').forEach((turn, at) => {
    const { role } = turn
    if ((role === 'user' || role === 'assistant') && isPlainText(turn))
      messages.push(plainMessage(role, turn.content, turn))
    else messages.push(...readTurn(endpoint, turn, `messages[${at}].content`))
  })
  return messages
}

function writeReply(response: CompletionResponse, whole: Fields, endpoint: Endpoint): Fields {
  const before = whole.content === undefined ? undefined : readMessage(whole, endpoint)
  const { usage, finishReason } = response
  const counts = { input_tokens: usage?.promptTokens ?? 0, output_tokens: usage?.completionTokens ?? 0 }
  return {
    type: 'message',
    role: 'assistant',
    ...whole,
    ...(finishReason !== before?.finishReason && { stop_reason: FINISH.write(finishReason), stop_sequence: null }),
    id: response.id || newId('msg'),
    content: writeBlocks(blocksAt(endpoint), response, whole.content as Fields[] | undefined),
    usage: before !== undefined && equalsCopy(usage, before.usage) ? whole.usage : counts,
  }
}

export const messagesRoute: Route = {
  name: 'anthropic-messages',
  messageFields: ['messages', 'system'],
  readMessages,
  writeMessages(messages, source, endpoint) {
    const turns = new Turns(endpoint)
    return writeMessages<Origin>(messages, source, (...each) => turns.add(...each)) ? turns.finish() : undefined
  },
  readTool: ({ name, description, input_schema: parameters }) => ({
    name,
    description,
    parameters,
    isFunction: parameters !== undefined,
  }),
  writeTool,
  readChoice: ({ type, name }) =>
    type === 'tool' ? { name: String(name) } : type === 'any' ? 'required' : (type as ToolChoice),
  writeChoice,
  maxTokensField: () => 'max_tokens',
  heldState: (body) => (body.container || body.thread ? 'changing' : undefined),
  readReply: readMessage,
  writeReply,
  readings: messagesReadings,
  writer: (endpoint, body, emit) => new MessagesWriter(endpoint, body, emit),
}
