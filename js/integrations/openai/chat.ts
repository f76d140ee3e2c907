/** The protocol of Chat Completions. */

import { Data, type Offer, Tools, Vendor } from '../../adapter/index.js'
import type { CompletionRequest, CompletionResponse, ResponseFormat, ToolChoice } from '../../index.js'
import { throwIfFailed } from '../clients/exchange.js'
import { completed, inReply, present } from '../clients/fields.js'
import { FinishReasons } from '../clients/finish.js'
import { inlineOf, isImage } from '../clients/media.js'
import type { Endpoint, Fields, Protocol, Wire } from '../clients/protocol.js'
import { isCommonMedia } from '../clients/refused-media.js'
import { CUT_OFF } from '../clients/tool-calls.js'
import { forOpenAi } from '../clients/tool-schemas.js'
import { recordsIn } from '../clients/traits.js'
import { withMarks } from './chat-marks.js'
import { AUDIO_FORMATS, ChatMessages, readMessage } from './chat-messages.js'
import { ChatReader } from './chat-reader.js'
import { CHAT_REMEDIES, fitToModel } from './chat-remedies.js'
import { readFormat, writeFormat } from './format.js'

export type MaxTokensField = 'max_tokens' | 'max_completion_tokens'

export const FINISH = new FinishReasons('choices[0].finish_reason', {
  stop: 'stop',
  tool_calls: 'tool_calls',
  length: 'length',
  content_filter: 'content_filter',
  function_call: 'tool_calls',
  // The words of compatible servers, and of the vendors behind gateways.
  eos: 'stop',
  eos_token: 'stop',
  end_turn: 'stop',
  stop_sequence: 'stop',
  tool_use: 'tool_calls',
  model_length: 'length',
  max_tokens: 'length',
  safety: 'content_filter',
  recitation: 'content_filter',
  sensitive: 'content_filter',
})

export function writeTool(offer: Offer, origin?: Fields): Fields {
  return { ...origin, type: 'function', function: { ...(origin?.function as Fields), ...forOpenAi(offer) } }
}

export function writeResponseFormat(format: ResponseFormat | undefined): Fields {
  if (format === undefined) return { response_format: undefined }
  const { type, ...json_schema } = writeFormat(format)
  return { response_format: type === 'json_schema' ? { type, json_schema } : { type } }
}

export const writeChoice = (choice: ToolChoice): unknown =>
  typeof choice === 'object' ? { type: 'function', function: choice } : choice

export function readCompletion(whole: Fields, endpoint: Endpoint): CompletionResponse {
  const read = inReply(endpoint)
  const choice = read.record(read.records(whole.choices, 'choices')[0], 'choices[0]')
  const usage = Vendor.openAiUsage(read.usage(whole.usage), Vendor.CHAT_WORDS)
  throwIfFailed(endpoint, choice, usage)
  const message = read.record(
    choice.message ?? (FINISH.isFailure(choice.finish_reason) ? {} : undefined),
    'choices[0].message',
  )
  const body = readMessage(endpoint, message, read, 'choices[0].message', '')
  const refusal = read.string(message.refusal ?? '', 'choices[0].message.refusal')
  const finishReason = FINISH.read(endpoint, choice.finish_reason, body.toolCalls !== undefined, usage)
  const last = body.toolCalls?.at(-1)
  // A call that was cut off before its first argument would pass for one that has none.
  if (finishReason === 'length' && last && Object.keys(last.arguments).length === 0) last.invalidArguments = CUT_OFF
  const id = read.string(whole.id ?? '', 'id')
  const reply: CompletionResponse = {
    id,
    content: body.content + refusal,
    finishReason: refusal ? 'content_filter' : finishReason,
  }
  return completed(reply, body, whole.model, usage)
}

export const chatWire: Wire = {
  heldState: ({ messages }) => (recordsIn(messages).some(({ audio }) => audio != null) ? 'fixed' : undefined),
  readFormat: ({ response_format: format }) =>
    Data.isRecord(format) ? readFormat({ ...(format.json_schema as Fields), type: format.type }) : undefined,
  takesMedia(part, role) {
    const inline = inlineOf(part)
    if (inline === undefined) return isImage(part, inline)
    // Compatible servers take more, and a user knows which one they are talking to.
    return role === 'user' || isCommonMedia(part) || AUDIO_FORMATS.has(inline.mediaType)
  },
  fit: fitToModel,
  remedies: CHAT_REMEDIES,
}

export function chatProtocol(model: string, maxTokensField: MaxTokensField): Protocol {
  return {
    ...chatWire,
    body(request: CompletionRequest, endpoint: Endpoint): Fields {
      const { messages, tools, toolChoice, temperature, maxTokens, responseFormat } = request
      const settings = Vendor.settingsOf(request)
      const offered = tools?.length ? Tools.write(tools, writeTool, (tool) => Data.isRecord(tool.function)) : undefined
      const list = new ChatMessages(endpoint)
      // OpenAI refuses to be asked for any JSON unless a message has the word.
      const lacksWord =
        responseFormat && !responseFormat.schema && !messages.some(({ content }) => /json/i.test(content))
      if (lacksWord) list.add({ role: 'system', content: 'Answer in JSON.' })
      for (const message of messages) list.add(message)
      return present({
        messages: withMarks(list.finish(), list.marks, model),
        ...writeResponseFormat(responseFormat),
        tools: offered,
        tool_choice: offered && toolChoice && writeChoice(toolChoice),
        parallel_tool_calls: offered && settings.parallelToolCalls,
        temperature,
        top_p: settings.topP,
        stop: settings.stop,
        seed: settings.seed,
        frequency_penalty: settings.frequencyPenalty,
        presence_penalty: settings.presencePenalty,
        // Only OpenAI keeps completions, and some other servers refuse the field.
        store: maxTokensField === 'max_completion_tokens' ? settings.store : undefined,
        [maxTokensField]: maxTokens,
      })
    },
    streamFields: { stream_options: { include_usage: true } },
    reply: readCompletion,
    reader: (endpoint) => new ChatReader(endpoint),
  }
}

/** OpenAI's reasoning models refuse `max_tokens`, and many compatible servers ignore the newer name. */
export function maxTokensFieldFor(baseURL: string, model: string): MaxTokensField {
  const isOpenAi = /^https:\/\/[^/]*\.(openai|azure)\.com(\/|$)/.test(baseURL) || /^(gpt-\d|o\d)/.test(model)
  return isOpenAi ? 'max_completion_tokens' : 'max_tokens'
}
