/** Anthropic's Messages API, for a wrapped client. */

import { Blocks, Data, Messages, type ReadBody } from '../../adapter/index.js'
import type { CompletionResponse, Message, ToolChoice } from '../../index.js'
import { inRequest } from '../clients/fields.js'
import type { Endpoint, Fields } from '../clients/protocol.js'
import { isPlainText, type Route } from '../clients/route.js'
import { newId } from '../clients/tool-calls.js'
import { recordsIn } from '../clients/traits.js'
import { blocksAt, checkBlocks } from './blocks.js'
import { MessagesWriter, messagesReadings } from './events.js'
import { writeFormat } from './format.js'
import { FINISH, messagesWire, readMessage, writeChoice, writeTool } from './messages.js'
import { PLACE, type SourceTurn, Turns } from './turns.js'
import { writeUsage } from './usage.js'

function readContent(endpoint: Endpoint, content: unknown, path: string): ReadBody {
  if (typeof content === 'string') return { content }
  return Blocks.read(blocksAt(endpoint), checkBlocks(content, inRequest, path), '\n')
}

/** A turn with tool results is a message for each of them, and one more for the rest of it. */
function readTurn(endpoint: Endpoint, turn: Fields, path: string): Message[] {
  const role = turn.role as Message['role']
  const rest = Data.restOf(turn, 'content')
  // A system message may only change a setting.
  if (role === 'system' && turn.content == null) return [Messages.from(role, { content: '' }, turn, rest)]
  const blocks = typeof turn.content === 'string' ? [] : inRequest.records(turn.content, path)
  const results = blocks.filter(({ type }) => type === 'tool_result')
  if (results.length === 0) return [Messages.from(role, readContent(endpoint, turn.content, path), turn, rest)]
  const messages = results.map((block) => {
    const body = readContent(endpoint, block.content ?? '', `${path}[].content`)
    const others = [rest, Data.restOf(block, 'type', 'tool_use_id', 'content')]
    return Messages.result(block.tool_use_id as string, block.is_error === true, body, block, others)
  })
  if (results.length === blocks.length) return messages
  const origin: SourceTurn = {
    ...turn,
    content: blocks.filter(({ type }) => type !== 'tool_result'),
    [PLACE]: 'after results',
  }
  return [...messages, Messages.from(role, readContent(endpoint, origin.content, path), origin, rest)]
}

function readMessages({ system, messages: turns, cache_control }: Fields, endpoint: Endpoint): Message[] {
  const messages: Message[] = []
  if (system != null) {
    const origin: SourceTurn = { content: system, [PLACE]: 'system' }
    messages.push(Messages.from('system', readContent(endpoint, system, 'system'), origin))
  }
  inRequest.records(turns, 'messages').forEach((turn, at) => {
    const { role } = turn
    if ((role === 'user' || role === 'assistant') && isPlainText(turn))
      messages.push(Messages.plain(role, turn.content, turn))
    else messages.push(...readTurn(endpoint, turn, `messages[${at}].content`))
  })
  return cache_control ? Messages.markLast(messages, { cache_control }) : messages
}

/** The tools that a block defines. A `compaction` block carries those of the messages that it replaces. */
function toolsOf({ type, tool, tool_changes: changes }: Fields): Fields[] {
  if (type === 'compaction')
    return recordsIn(changes)
      .filter((change) => change.type !== type)
      .flatMap(toolsOf)
  return type === 'tool_addition' && Data.isRecord(tool) && Data.isRecord(tool.definition) ? [tool.definition] : []
}

function writeReply(response: CompletionResponse, whole: Fields, endpoint: Endpoint): Fields {
  const before = whole.content === undefined ? undefined : readMessage(whole, endpoint)
  const { usage, finishReason } = response
  return {
    type: 'message',
    role: 'assistant',
    ...whole,
    ...(finishReason !== before?.finishReason && { stop_reason: FINISH.write(finishReason), stop_sequence: null }),
    id: response.id || newId('msg'),
    content: Blocks.write(blocksAt(endpoint), response, whole.content as Fields[] | undefined),
    usage: before !== undefined && Data.equals(usage, before.usage) ? whole.usage : writeUsage(usage),
  }
}

const isUnreadable = ({ type, input }: Fields): boolean => type === 'tool_use' && !Data.isRecord(input)

/** A call whose arguments could not be read reaches the caller with text for its input, which the API does not take back. */
function mendCalls(body: Fields): Fields {
  const hasUnreadable = ({ content }: Fields): boolean =>
    Array.isArray(content) && recordsIn(content).some(isUnreadable)
  const turns = recordsIn(body.messages)
  if (!turns.some(hasUnreadable)) return body
  const mend = (block: Fields): Fields => (isUnreadable(block) ? { ...block, input: {} } : block)
  return {
    ...body,
    messages: turns.map((turn) =>
      hasUnreadable(turn) ? { ...turn, content: recordsIn(turn.content).map(mend) } : turn,
    ),
  }
}

export const messagesRoute: Route = {
  ...messagesWire,
  name: 'anthropic-messages',
  messageFields: ['messages', 'system'],
  readMessages,
  writeMessages(messages, source, endpoint) {
    const turns = new Turns(endpoint)
    return Messages.write<SourceTurn>(messages, source, (...each) => turns.add(...each)) ? turns.finish() : undefined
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
  inlineTools: ({ messages }) =>
    recordsIn(messages)
      .filter(({ content }) => Array.isArray(content))
      .flatMap(({ content }) => recordsIn(content).flatMap(toolsOf)),
  holdsTools: ({ thread }) => Data.isRecord(thread) && thread.type === 'continue',
  isExclusive: ({ stop_sequences: stops, tool_choice: choice, compaction }) =>
    Boolean(
      compaction ||
        (stops as unknown[] | undefined)?.length ||
        (choice as Fields | undefined)?.disable_parallel_tool_use,
    ),
  writeFormat,
  fit: mendCalls,
  readReply: readMessage,
  writeReply,
  readings: messagesReadings,
  writer: (endpoint, body, emit) => new MessagesWriter(endpoint, body, emit),
}
