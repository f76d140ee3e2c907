/** The protocol of Anthropic's Messages API. */

import {
  type CompletionRequest,
  type CompletionResponse,
  type Tool,
  type ToolChoice,
  toJsonSchema,
} from '../../internal.js'
import { inReply, present } from '../clients/fields.js'
import { FinishReasons } from '../clients/finish.js'
import { gather } from '../clients/layout.js'
import type { Endpoint, Fields, Protocol } from '../clients/protocol.js'
import { CUT_OFF } from '../clients/tool-calls.js'
import { readBlock } from './blocks.js'
import { MessagesReader } from './reader.js'
import { writeTurns } from './turns.js'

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
export const PROMPT_FIELDS = ['input_tokens', 'cache_creation_input_tokens', 'cache_read_input_tokens']

function writeTool(tool: Tool): Fields {
  return { name: tool.name, description: tool.description, input_schema: { type: 'object', ...toJsonSchema(tool) } }
}

function writeToolChoice(choice: ToolChoice): Fields {
  if (typeof choice === 'object') return { type: 'tool', name: choice.name }
  return { type: choice === 'required' ? 'any' : choice }
}

function body({ messages, tools, toolChoice, temperature, maxTokens }: CompletionRequest, endpoint: Endpoint): Fields {
  const offered = tools?.length ? tools.map(writeTool) : undefined
  return present({
    ...writeTurns(endpoint, messages),
    tools: offered,
    tool_choice: offered && toolChoice && writeToolChoice(toolChoice),
    temperature,
    max_tokens: maxTokens,
  })
}

function reply(whole: Fields, endpoint: Endpoint): CompletionResponse {
  const read = inReply(endpoint)
  const blocks = read.records(whole.content, 'content')
  const pieces = blocks.map((block, at) => readBlock(endpoint, block, read, `content[${at}]`))
  const gathered = gather(endpoint, { pieces }, '')
  const finishReason = FINISH.read(endpoint, whole.stop_reason, gathered.toolCalls !== undefined)
  const last = pieces.at(-1)
  // The API closes the JSON of a call that it cuts off, so the arguments look whole.
  if (finishReason === 'length' && whole.stop_reason !== 'pause_turn' && last?.kind === 'call') {
    last.call.invalidArguments = CUT_OFF
    if (!endpoint.exact) last.call.arguments = {}
  }
  return {
    id: read.string(whole.id ?? '', 'id'),
    ...gathered,
    ...present({ usage: read.usage(whole.usage, PROMPT_FIELDS, 'output_tokens') }),
    finishReason,
  }
}

export const messagesProtocol: Protocol = {
  body,
  streamFields: {},
  reply,
  reader: (endpoint) => new MessagesReader(endpoint),
}
