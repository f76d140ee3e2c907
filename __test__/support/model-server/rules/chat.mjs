/** What Chat Completions refuses. Many vendors speak it, so the model's name says whose further rules apply. */

import * as shared from './openai.mjs'
import { declarations, unknownFields } from './sdk-types.mjs'
import { repeated } from './values.mjs'

const sdk = declarations('openai/resources/chat/completions/completions.d.ts')
const REQUEST = sdk.shape('ChatCompletionCreateParamsBase')
const PARTS = {
  system: ['text'],
  developer: ['text'],
  user: ['text', 'image_url', 'input_audio', 'file'],
  assistant: ['text', 'refusal'],
  tool: ['text'],
  function: [],
}

function* messageList(messages) {
  const open = new Set()
  for (const [index, message] of [...messages, { role: 'user', content: '' }].entries()) {
    const [at, { role, content, tool_calls: calls }] = [`messages[${index}]`, message]
    if (!(role in PARTS)) yield `Invalid '${at}.role': '${role}'.`
    const mayBeNull = calls || message.function_call || message.audio || message.refusal
    if (content == null ? !mayBeNull : typeof content !== 'string' && !Array.isArray(content)) {
      yield `Invalid '${at}.content': expected a string or an array, got ${JSON.stringify(content)}.`
    }
    for (const [field, list] of Object.entries({ content, tool_calls: calls })) {
      if (Array.isArray(list) && list.length === 0) yield `Invalid '${at}.${field}': empty array.`
    }
    if (role === 'tool') {
      if (!open.delete(message.tool_call_id)) yield `No open tool call has the id ${message.tool_call_id}.`
      continue
    }
    if (open.size > 0) yield `These tool calls have no tool message: ${[...open].join(', ')}.`
    for (const { id, type, function: called } of calls ?? []) {
      if (!id || !type) yield `Missing required parameter: '${at}.tool_calls[].${id ? 'type' : 'id'}'.`
      if (type === 'function' && typeof called?.arguments !== 'string')
        yield `Invalid '${at}.tool_calls[].function.arguments': expected a string.`
      open.add(id)
    }
  }
}

function* parts(messages) {
  for (const [index, { role, content }] of messages.entries()) {
    const at = `messages[${index}].content`
    for (const { type, image_url, input_audio, file } of Array.isArray(content) ? content : []) {
      if (!PARTS[role].includes(type)) yield `Invalid '${at}': a message with role '${role}' cannot hold '${type}'.`
      if (type === 'image_url') yield* shared.imageUrl(image_url?.url, at)
      if (type === 'input_audio' && !['wav', 'mp3'].includes(input_audio.format))
        yield `Invalid '${at}': supported formats are 'wav' and 'mp3'.`
      if (type !== 'file' || file.file_id) continue
      if (!file.filename) yield `Missing required parameter: '${at}[].file.filename'.`
      if (!file.file_data?.startsWith('data:application/pdf;base64,'))
        yield `Invalid '${at}': expected a data URL of type application/pdf.`
    }
  }
}

function* openai(request, { raw }) {
  const { model, messages, tools, response_format: format } = request
  for (const field of unknownFields(request, REQUEST)) yield `Unknown parameter: '${field}'.`
  if (request.max_tokens != null && /^(gpt-[5-9]|o\d)/.test(model)) {
    yield "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
  }
  if (request.max_tokens != null && request.max_completion_tokens != null)
    yield "Setting 'max_tokens' and 'max_completion_tokens' at the same time is not supported."
  if (tools?.length > 128) yield "Invalid 'tools': array too long. Expected an array with maximum length 128."
  for (const field of ['tool_choice', 'parallel_tool_calls']) {
    if (request[field] != null && !tools) yield `'${field}' is only allowed when 'tools' are specified.`
  }
  for (const { name, parameters, strict } of tools?.flatMap((tool) => tool.function ?? []) ?? []) {
    yield* shared.schema(parameters, strict, `function '${name}'`)
  }
  for (const { id, function: called } of messages.flatMap((message) => message.tool_calls ?? [])) {
    if (id.length > 40) yield "Invalid 'tool_calls[].id': string too long. Expected a string with maximum length 40."
    if (called) yield* shared.functionName(called.name, 'tool_calls[].function.name')
  }
  yield* parts(messages)
  if (format) yield* shared.outputFormat({ ...format, ...format.json_schema }, raw)
}

/** The messages with tool calls since the user last spoke. */
const stepsOfThisTurn = (messages) =>
  messages.slice(messages.findLastIndex(({ role }) => role === 'user') + 1).filter((message) => message.tool_calls)

function* gemini({ messages }) {
  for (const { tool_calls: calls } of stepsOfThisTurn(messages)) {
    if (!calls[0].extra_content?.google?.thought_signature)
      yield 'Function call is missing a thought_signature in functionCall parts.'
  }
}

function* deepSeek({ messages, thinking }) {
  if (
    thinking?.type !== 'disabled' &&
    stepsOfThisTurn(messages).some((step) => typeof step.reasoning_content !== 'string')
  ) {
    yield 'The `reasoning_content` in the thinking mode must be passed back to the API.'
  }
}

function* mistral({ messages }) {
  for (const [index, { role, tool_calls: calls = [], reasoning_content }] of messages.entries()) {
    if (reasoning_content !== undefined) yield `messages.${index}.reasoning_content: Extra inputs are not permitted`
    if (role === 'user' && messages[index - 1]?.role === 'tool') yield "Unexpected role 'user' after role 'tool'"
    for (const { id } of calls)
      if (!/^[a-z\d]{9}$/i.test(id)) yield `Tool call id was ${id} but must be a-z, A-Z, 0-9, with a length of 9.`
    if (repeated(calls.map(({ id }) => id)).length > 0) yield 'Duplicate tool call id in assistant message'
  }
}

export function* chat(request, context) {
  const { model, messages, tools } = request
  if (!model) yield 'You must provide a model parameter.'
  if (!Array.isArray(messages) || messages.length === 0) yield "'messages' must be a list that is not empty."
  if (request.stream_options && !request.stream)
    yield "The 'stream_options' parameter is only allowed when 'stream' is enabled."
  if (tools?.length === 0) yield "Invalid 'tools': empty array."
  for (const [index, tool] of (tools ?? []).entries()) {
    if (tool.type === 'function') yield* shared.functionName(tool.function?.name, `tools[${index}].function.name`)
  }
  yield* messageList(messages)
  if (shared.isOpenAI(model)) yield* openai(request, context)
  if (/^gemini-[3-9]/.test(model)) yield* gemini(request)
  if (/^deepseek-(reasoner|v[4-9])/.test(model)) yield* deepSeek(request)
  if (/^mistral-/.test(model)) yield* mistral(request)
}
