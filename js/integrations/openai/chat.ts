/** The protocol of Chat Completions. */

import type { CompletionRequest, CompletionResponse, ToolChoice } from '../../internal.js'
import { completed, inReply, present } from '../clients/fields.js'
import { FinishReasons } from '../clients/finish.js'
import type { Endpoint, Fields, Protocol } from '../clients/protocol.js'
import { CUT_OFF } from '../clients/tool-calls.js'
import { type Offer, writeTools } from '../kit/index.js'
import { ChatMessages, readMessage } from './chat-messages.js'
import { ChatReader } from './chat-reader.js'

export type MaxTokensField = 'max_tokens' | 'max_completion_tokens'

export const FINISH = new FinishReasons('choices[0].finish_reason', {
  stop: 'stop',
  tool_calls: 'tool_calls',
  length: 'length',
  content_filter: 'content_filter',
  function_call: 'tool_calls',
  // Together and Mistral.
  eos: 'stop',
  model_length: 'length',
})

export function writeTool({ name, description, parameters }: Offer, origin?: Fields): Fields {
  return { ...origin, type: 'function', function: { ...(origin?.function as Fields), name, description, parameters } }
}

export const writeChoice = (choice: ToolChoice): unknown =>
  typeof choice === 'object' ? { type: 'function', function: choice } : choice

export function readCompletion(whole: Fields, endpoint: Endpoint): CompletionResponse {
  const read = inReply(endpoint)
  const choice = read.record(read.records(whole.choices, 'choices')[0], 'choices[0]')
  const message = read.record(choice.message, 'choices[0].message')
  const body = readMessage(endpoint, message, read, 'choices[0].message', '')
  const refusal = read.string(message.refusal ?? '', 'choices[0].message.refusal')
  const finishReason = FINISH.read(endpoint, choice.finish_reason, body.toolCalls !== undefined)
  const last = body.toolCalls?.at(-1)
  // A call that was cut off before its first argument would pass for one that has none.
  if (finishReason === 'length' && last && Object.keys(last.arguments).length === 0) last.invalidArguments = CUT_OFF
  const id = read.string(whole.id ?? '', 'id')
  const reply: CompletionResponse = {
    id,
    content: body.content + refusal,
    finishReason: refusal ? 'content_filter' : finishReason,
  }
  return completed(reply, body, read.usage(whole.usage, ['prompt_tokens'], 'completion_tokens'))
}

export function chatProtocol(maxTokensField: MaxTokensField): Protocol {
  return {
    body({ messages, tools, toolChoice, temperature, maxTokens }: CompletionRequest, endpoint: Endpoint): Fields {
      const offered = tools?.length ? writeTools(tools, writeTool) : undefined
      const list = new ChatMessages(endpoint)
      for (const message of messages) list.add(message)
      return present({
        messages: list.finish(),
        tools: offered,
        tool_choice: offered && toolChoice && writeChoice(toolChoice),
        temperature,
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
