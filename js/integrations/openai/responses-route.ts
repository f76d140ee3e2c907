/** OpenAI's Responses API, for a wrapped client. */

import { type CompletionResponse, equalsCopy } from '../../internal.js'
import { completed, inReply } from '../clients/fields.js'
import { FinishReasons } from '../clients/finish.js'
import type { Endpoint, Fields } from '../clients/protocol.js'
import type { Route } from '../clients/route.js'
import { newId } from '../clients/tool-calls.js'
import { readBlocks, writeBlocks, writeMessages } from '../kit/index.js'
import { outputTextOf, ResponsesWriter, responsesReadings } from './responses-events.js'
import { Input, itemsAt, type Origin, readInput } from './responses-items.js'

/** The `status`, or the reason why it is "incomplete". */
const FINISH = new FinishReasons('status', {
  completed: 'stop',
  max_output_tokens: 'length',
  content_filter: 'content_filter',
})

function readReply(whole: Fields, endpoint: Endpoint): CompletionResponse {
  const read = inReply(endpoint)
  const output = read.records(whole.output, 'output')
  const body = readBlocks(itemsAt(endpoint, read), output)
  const word = (whole.incomplete_details as Fields | null)?.reason ?? whole.status
  const refuses = output.some(({ content }) => Array.isArray(content) && content.some((block) => block.refusal))
  const finishReason = refuses ? 'content_filter' : FINISH.read(endpoint, word, body.toolCalls !== undefined)
  const usage = read.usage(whole.usage, ['input_tokens'], 'output_tokens')
  return completed({ id: read.string(whole.id ?? '', 'id'), content: body.content, finishReason }, body, usage)
}

function writeReply(response: CompletionResponse, whole: Fields, endpoint: Endpoint): Fields {
  const before = whole.output === undefined ? undefined : readReply(whole, endpoint)
  const output = writeBlocks(itemsAt(endpoint, inReply(endpoint)), response, whole.output as Fields[] | undefined)
  const { usage, finishReason } = response
  const isComplete = finishReason === 'stop' || finishReason === 'tool_calls'
  const ending = {
    status: isComplete ? 'completed' : 'incomplete',
    incomplete_details: isComplete ? null : { reason: FINISH.write(finishReason) },
  }
  const counts = usage && {
    input_tokens: usage.promptTokens,
    input_tokens_details: { cached_tokens: 0 },
    output_tokens: usage.completionTokens,
    output_tokens_details: { reasoning_tokens: 0 },
    total_tokens: usage.totalTokens,
  }
  return {
    object: 'response',
    created_at: Math.floor(Date.now() / 1000),
    error: null,
    ...whole,
    ...(finishReason !== before?.finishReason && ending),
    id: response.id || newId('resp'),
    output,
    output_text: outputTextOf(output),
    usage: equalsCopy(usage, before?.usage) ? whole.usage : counts,
  }
}

export const responsesRoute: Route = {
  name: 'openai-responses',
  messageFields: ['input', 'instructions'],
  readMessages: readInput,
  writeMessages(messages, source, endpoint) {
    const written = new Input(endpoint)
    const isChanged = writeMessages<Origin>(messages, source, (...each) => written.add(...each))
    return isChanged ? { input: written.input, instructions: written.instructions } : undefined
  },
  readTool: ({ type, name, description, parameters }) => ({
    name,
    description,
    parameters,
    isFunction: type === 'function',
  }),
  // This API takes a schema as strict unless it is told otherwise, and would make every argument required.
  writeTool: (offer, origin) => ({ strict: false, ...origin, type: 'function', ...offer }),
  readChoice: ({ type, name }) => (type === 'function' ? { name: String(name) } : undefined),
  writeChoice: (choice) => (typeof choice === 'object' ? { type: 'function', name: choice.name } : choice),
  maxTokensField: () => 'max_output_tokens',
  problem: ({ background }) =>
    background ? 'a `background` reply is fetched later, where middleware cannot see it' : undefined,
  heldState: (body) =>
    body.conversation ? 'changing' : body.previous_response_id || body.prompt ? 'fixed' : undefined,
  readReply,
  writeReply,
  readings: responsesReadings,
  writer: (endpoint, body, emit) => new ResponsesWriter(endpoint, body, emit),
}
