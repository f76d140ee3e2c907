/** The protocol of Anthropic's Messages API. */

import { Blocks, Data, type Offer, Tools, Vendor } from '../../adapter/index.js'
import type { CompletionRequest, CompletionResponse, ToolChoice } from '../../index.js'
import { completed, inReply, present } from '../clients/fields.js'
import { FinishReasons } from '../clients/finish.js'
import type { Endpoint, Fields, Protocol, Wire } from '../clients/protocol.js'
import { isCommonMedia } from '../clients/refused-media.js'
import { CUT_OFF } from '../clients/tool-calls.js'
import { withOpenSchema, withPlainRoot } from '../clients/tool-schemas.js'
import { blocksAt, checkBlocks } from './blocks.js'
import { readFormat, writeFormat } from './format.js'
import { deferFoundTools } from './found-tools.js'
import { keepOrder } from './order.js'
import { MessagesReader } from './reader.js'
import { MESSAGES_REMEDIES } from './remedies.js'
import { Turns } from './turns.js'

export const FINISH = new FinishReasons('stop_reason', {
  end_turn: 'stop',
  tool_use: 'tool_calls',
  max_tokens: 'length',
  refusal: 'content_filter',
  stop_sequence: 'stop',
  model_context_window_exceeded: 'length',
  server_timeout: 'length',
})

/** The server has stopped a long turn of its own tools, and goes on if it gets the reply back. */
const PAUSES = new Set<unknown>(['pause_turn', 'compaction'])

const PROPERTY_NAME = /^[\w.-]{1,64}$/

export function writeTool(offer: Offer, origin?: Fields): Fields {
  const { name, description, parameters } = withPlainRoot(offer)
  const names = Object.keys((parameters as Fields).properties ?? {})
  if (names.every((each) => PROPERTY_NAME.test(each))) return { ...origin, name, description, input_schema: parameters }
  return withOpenSchema({ ...origin, name, description: offer.description, input_schema: offer.parameters })
}

export function writeChoice(choice: ToolChoice): Fields {
  if (typeof choice === 'object') return { type: 'tool', name: choice.name }
  return { type: choice === 'required' ? 'any' : choice }
}

function body(request: CompletionRequest, endpoint: Endpoint): Fields {
  const { messages, tools, toolChoice, temperature, maxTokens, responseFormat } = request
  const { topP, stop, parallelToolCalls } = Vendor.settingsOf(request)
  const choice =
    parallelToolCalls === false && toolChoice !== 'none'
      ? { ...writeChoice(toolChoice ?? 'auto'), disable_parallel_tool_use: true }
      : toolChoice && writeChoice(toolChoice)
  const offered = tools?.length ? Tools.write(tools, writeTool, (tool) => 'input_schema' in tool) : undefined
  const turns = new Turns(endpoint)
  for (const message of messages) turns.add(message)
  turns.renameCalls()
  turns.trimPrefill()
  const written = turns.finish()
  return present({
    ...written,
    ...(responseFormat && writeFormat(responseFormat, written)),
    tools: offered,
    tool_choice: offered && choice,
    temperature,
    // Its current models refuse a request that has both.
    top_p: temperature === undefined ? topP : undefined,
    stop_sequences: stop,
    max_tokens: maxTokens,
  })
}

export function readMessage(whole: Fields, endpoint: Endpoint): CompletionResponse {
  const read = inReply(endpoint)
  const blocks = checkBlocks(whole.content, read, 'content')
  const body = Blocks.read(blocksAt(endpoint), blocks)
  const usage = Vendor.anthropicUsage(read.usage(whole.usage))
  const finishReason = PAUSES.has(whole.stop_reason)
    ? 'tool_calls'
    : FINISH.read(endpoint, whole.stop_reason, body.toolCalls !== undefined, usage)
  const last = blocks.at(-1)?.type === 'tool_use' ? body.toolCalls?.at(-1) : undefined
  // The API closes the JSON of a call that it cuts off, so the arguments look whole.
  if (last && finishReason === 'length') {
    Object.assign(last, { arguments: {}, invalidArguments: CUT_OFF })
  }
  return completed(
    { id: read.string(whole.id ?? '', 'id'), content: body.content, finishReason },
    body,
    whole.model,
    usage,
  )
}

export const messagesWire: Wire = {
  heldState({ container, thread, mcp_servers: servers, resumption, fallback_credit_token: credit }) {
    const hasToken = credit || (Data.isRecord(resumption) && resumption.token)
    return container || thread || hasToken || (Array.isArray(servers) && servers.length > 0) ? 'changing' : undefined
  },
  readFormat,
  takesMedia: isCommonMedia,
  placeFoundTools: deferFoundTools,
  remedies: MESSAGES_REMEDIES,
}

export const messagesProtocol: Protocol = {
  ...messagesWire,
  // The SDK throws this, before it sends anything, for a token limit that may take more than ten minutes.
  demandsStream: (error) =>
    error instanceof Error && !('status' in error) && /^Streaming is (required|strongly)/.test(error.message),
  body,
  streamFields: {},
  reply: (whole, endpoint) => keepOrder(endpoint, readMessage(whole, endpoint), whole.content as Fields[]),
  reader: (endpoint) => new MessagesReader(endpoint),
}
