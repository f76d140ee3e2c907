/** The protocol of Anthropic's Messages API. */

import type { CompletionRequest, CompletionResponse, ToolChoice } from '../../internal.js'
import { completed, inReply, present } from '../clients/fields.js'
import { FinishReasons } from '../clients/finish.js'
import type { Endpoint, Fields, Protocol } from '../clients/protocol.js'
import { CUT_OFF } from '../clients/tool-calls.js'
import { type Offer, readBlocks, writeTools } from '../kit/index.js'
import { blocksAt, checkBlocks } from './blocks.js'
import { keepOrder } from './order.js'
import { MessagesReader } from './reader.js'
import { Turns } from './turns.js'

export const FINISH = new FinishReasons('stop_reason', {
  end_turn: 'stop',
  tool_use: 'tool_calls',
  max_tokens: 'length',
  refusal: 'content_filter',
  stop_sequence: 'stop',
  model_context_window_exceeded: 'length',
  // The server stopped a long turn of its own tools, and goes on if it gets the reply back.
  pause_turn: 'length',
})

/** Anthropic counts what its prompt cache wrote and read apart from the rest of the prompt. */
const PROMPT_FIELDS = ['input_tokens', 'cache_creation_input_tokens', 'cache_read_input_tokens']

export function writeTool({ name, description, parameters }: Offer, origin?: Fields): Fields {
  return { ...origin, name, description, input_schema: { type: 'object', ...parameters } }
}

export function writeChoice(choice: ToolChoice): Fields {
  if (typeof choice === 'object') return { type: 'tool', name: choice.name }
  return { type: choice === 'required' ? 'any' : choice }
}

function body({ messages, tools, toolChoice, temperature, maxTokens }: CompletionRequest, endpoint: Endpoint): Fields {
  const offered = tools?.length ? writeTools(tools, writeTool) : undefined
  const turns = new Turns(endpoint)
  for (const message of messages) turns.add(message)
  turns.renameCalls()
  return present({
    ...turns.finish(),
    tools: offered,
    tool_choice: offered && toolChoice && writeChoice(toolChoice),
    temperature,
    max_tokens: maxTokens,
  })
}

export function readMessage(whole: Fields, endpoint: Endpoint): CompletionResponse {
  const read = inReply(endpoint)
  const blocks = checkBlocks(whole.content, read, 'content')
  const body = readBlocks(blocksAt(endpoint), blocks)
  const finishReason = FINISH.read(endpoint, whole.stop_reason, body.toolCalls !== undefined)
  const last = blocks.at(-1)?.type === 'tool_use' ? body.toolCalls?.at(-1) : undefined
  // The API closes the JSON of a call that it cuts off, so the arguments look whole.
  if (last && finishReason === 'length' && whole.stop_reason !== 'pause_turn') {
    Object.assign(last, { arguments: {}, invalidArguments: CUT_OFF })
  }
  const usage = read.usage(whole.usage, PROMPT_FIELDS, 'output_tokens')
  return completed({ id: read.string(whole.id ?? '', 'id'), content: body.content, finishReason }, body, usage)
}

export const messagesProtocol: Protocol = {
  body,
  streamFields: {},
  reply: (whole, endpoint) => keepOrder(endpoint, readMessage(whole, endpoint), whole.content as Fields[]),
  reader: (endpoint) => new MessagesReader(endpoint),
}
