/** OpenAI's Responses API, for a wrapped client. */

import { Blocks, Data, Marks, Messages, Vendor } from '../../adapter/index.js'
import type { CompletionResponse } from '../../index.js'
import { completed, inReply } from '../clients/fields.js'
import { FinishReasons } from '../clients/finish.js'
import type { Endpoint, Fields } from '../clients/protocol.js'
import { isCommonMedia, refusedMedia } from '../clients/refused-media.js'
import type { Route } from '../clients/route.js'
import { newId } from '../clients/tool-calls.js'
import { forOpenAi, refusedSchema } from '../clients/tool-schemas.js'
import { recordsIn } from '../clients/traits.js'
import { readFormat, writeFormat } from './format.js'
import { outputTextOf, ResponsesWriter, responsesReadings } from './responses-events.js'
import { Input, itemsAt, readInput, type SourceItems } from './responses-items.js'
import { writeUsage } from './usage.js'

/** The `status`, or the reason why it is "incomplete". */
const FINISH = new FinishReasons('status', {
  completed: 'stop',
  max_output_tokens: 'length',
  content_filter: 'content_filter',
  max_messages: 'length',
  reasoning_deadline_exceeded: 'length',
  steered: 'length',
})

function readReply(whole: Fields, endpoint: Endpoint): CompletionResponse {
  const read = inReply(endpoint)
  const output = read.records(whole.output, 'output')
  const body = Blocks.read(itemsAt(endpoint, read), output)
  const word = (whole.incomplete_details as Fields | null)?.reason ?? whole.status
  const refuses = output.some(({ content }) => Array.isArray(content) && content.some((block) => block.refusal))
  const usage = Vendor.openAiUsage(read.usage(whole.usage), Vendor.RESPONSES_WORDS)
  const finishReason = refuses ? 'content_filter' : FINISH.read(endpoint, word, body.toolCalls !== undefined, usage)
  return completed(
    { id: read.string(whole.id ?? '', 'id'), content: body.content, finishReason },
    body,
    whole.model,
    usage,
  )
}

/** The tools that an item adds. `mcp_list_tools` only reports those of a server that the vendor calls. */
function toolsOf({ type, tools }: Fields): Fields[] {
  if (type === 'additional_tools' || type === 'tool_search_output') return recordsIn(tools)
  return type === 'configuration_update' && Data.isRecord(tools)
    ? [...recordsIn(tools.add), ...recordsIn(tools.replace)]
    : []
}

function writeReply(response: CompletionResponse, whole: Fields, endpoint: Endpoint): Fields {
  const before = whole.output === undefined ? undefined : readReply(whole, endpoint)
  const output = Blocks.write(itemsAt(endpoint, inReply(endpoint)), response, whole.output as Fields[] | undefined)
  const { usage, finishReason } = response
  const isComplete = finishReason === 'stop' || finishReason === 'tool_calls'
  const ending = {
    status: isComplete ? 'completed' : 'incomplete',
    incomplete_details: isComplete ? null : { reason: FINISH.write(finishReason) },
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
    usage: Data.equals(usage, before?.usage) ? whole.usage : usage && writeUsage(usage, Vendor.RESPONSES_WORDS),
  }
}

export const responsesRoute: Route = {
  name: 'openai-responses',
  messageFields: ['input', 'instructions'],
  readMessages: readInput,
  writeMessages(messages, source, endpoint, model) {
    const written = new Input(endpoint)
    const isChanged = Messages.write<SourceItems>(messages, source, (message, origin, changed, mark) => {
      written.add(message, origin, changed)
      const fields = mark && message.role !== 'assistant' ? Marks.fieldsFor(model, mark) : undefined
      if (fields?.prompt_cache_breakpoint) written.markLast(fields)
    })
    return isChanged ? { input: written.input, instructions: written.instructions } : undefined
  },
  readTool: ({ type, name, description, parameters }) => ({
    name,
    description,
    parameters,
    isFunction: type === 'function',
  }),
  // This API takes a schema as strict unless it is told otherwise, and would make every argument required.
  writeTool: (offer, origin) => ({ strict: false, ...origin, type: 'function', ...forOpenAi(offer) }),
  readChoice: ({ type, name }) => (type === 'function' ? { name: String(name) } : undefined),
  writeChoice: (choice) => (typeof choice === 'object' ? { type: 'function', name: choice.name } : choice),
  maxTokensField: () => 'max_output_tokens',
  problem: ({ background }) =>
    background ? 'a `background` reply is fetched later, where middleware cannot see it' : undefined,
  // A stored prompt may bring any tool, and without a version it may be edited.
  heldState: (body) =>
    body.conversation || body.prompt || recordsIn(body.input).some(({ type }) => type === 'mcp_approval_response')
      ? 'changing'
      : body.previous_response_id
        ? 'fixed'
        : undefined,
  inlineTools: ({ input }) =>
    recordsIn(input)
      .filter(({ tools }) => tools !== undefined)
      .flatMap(toolsOf),
  isExclusive: (body) => body.parallel_tool_calls === false || Boolean(body.top_logprobs || body.moderation),
  readFormat: ({ text }) => (Data.isRecord(text) && Data.isRecord(text.format) ? readFormat(text.format) : undefined),
  writeFormat: (format, { text }) => ({ text: { ...(text as Fields), format: format && writeFormat(format) } }),
  takesMedia: isCommonMedia,
  remedies: [refusedSchema, refusedMedia],
  readReply,
  writeReply,
  readings: responsesReadings,
  writer: (endpoint, body, emit) => new ResponsesWriter(endpoint, body, emit),
}
