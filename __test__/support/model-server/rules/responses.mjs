/** What OpenAI's Responses API refuses. */

import * as shared from './openai.mjs'
import { declarations, unknownFields } from './sdk-types.mjs'
import { repeated } from './values.mjs'

const sdk = declarations('openai/resources/responses/responses.d.ts')
const REQUEST = sdk.shape('ResponseCreateParamsBase')
const ITEMS = {
  message: { ...sdk.shape('EasyInputMessage', 'id', 'status'), idPrefix: 'msg' },
  function_call: { ...sdk.shape('ResponseFunctionToolCall'), idPrefix: 'fc' },
  function_call_output: { ...sdk.shape('FunctionCallOutput'), required: ['call_id', 'output'], idPrefix: 'fc' },
  reasoning: { ...sdk.shape('ResponseReasoningItem'), required: ['summary'], idPrefix: 'rs' },
}

function* parts(list, fromModel, at) {
  const taken = fromModel ? ['output_text', 'refusal'] : ['input_text', 'input_image', 'input_file', 'input_audio']
  for (const { type, image_url, file_data, filename } of Array.isArray(list) ? list : []) {
    if (!taken.includes(type)) yield `Invalid value: '${type}' in '${at}'. Supported values are: ${taken.join(', ')}.`
    if (image_url) yield* shared.imageUrl(image_url, at)
    if (file_data && !filename) yield `Missing required parameter: '${at}.filename'.`
    if (/^data:(audio|video|image)\//.test(file_data)) yield `Invalid file data in '${at}': unsupported MIME type.`
  }
}

function* item(each, at, { model, store }) {
  const shape = ITEMS[each.type ?? 'message']
  if (!shape) return
  for (const field of shape.required) if (each[field] == null) yield `Missing required parameter: '${at}.${field}'.`
  yield* parts(each.type === 'reasoning' ? [] : (each.content ?? each.output), each.role === 'assistant', at)
  if (!shared.isOpenAI(model)) return
  for (const field of unknownFields(each, shape)) yield `Unknown parameter: '${at}.${field}'.`
  if (each.id != null && !each.id.startsWith(shape.idPrefix))
    yield `Invalid '${at}.id': '${each.id}'. Expected an ID that begins with '${shape.idPrefix}'.`
  if (each.call_id?.length > 64)
    yield `Invalid '${at}.call_id': string too long. Expected a string with maximum length 64.`
  if (each.type === 'function_call') yield* shared.functionName(each.name, `${at}.name`)
  if (each.type === 'reasoning' && store === false && !each.encrypted_content) {
    yield `Item with id '${each.id}' not found. Items are not persisted when \`store\` is set to false.`
  }
}

function* pairing(input, memory) {
  // A reference may stand for a stored call.
  const refers = input.some(({ type }) => type === 'item_reference')
  const ids = new Set(input.map(({ id }) => id))
  const open = new Set()
  for (const { type, id, call_id: call } of input) {
    if (type === 'function_call') open.add(call)
    if (type === 'function_call_output' && !open.delete(call) && !refers)
      yield `No tool call found for function call output with call_id ${call}.`
    const reasoning = memory.reasoningBefore(id)
    if (reasoning && !ids.has(reasoning))
      yield `Item '${id}' was provided without its required 'reasoning' item: '${reasoning}'.`
  }
  if (open.size > 0) yield `No tool output found for function call ${[...open].join(', ')}.`
}

export function* responses(request, { memory, raw }) {
  const { model, input, tools, text, previous_response_id: previous, conversation } = request
  if (previous && conversation) yield "Mutually exclusive parameters: 'previous_response_id' and 'conversation'."
  if (!input?.length && !previous && !conversation && !request.prompt) yield "Missing required parameter: 'input'."
  const functions = (tools ?? []).filter(({ type }) => type === 'function')
  for (const { name } of functions) yield* shared.functionName(name, 'tools[].name')
  const items = Array.isArray(input) ? input : []
  for (const [index, each] of items.entries()) yield* item(each, `input[${index}]`, request)
  if (!previous && !conversation) yield* pairing(items, memory)
  if (!shared.isOpenAI(model)) return
  for (const field of unknownFields(request, REQUEST)) yield `Unknown parameter: '${field}'.`
  for (const id of repeated(items.flatMap(({ id }) => id ?? []))) yield `Duplicate item found with id ${id}.`
  if ((request.max_output_tokens ?? 16) < 16)
    yield "Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16."
  for (const { name, parameters, strict } of functions) yield* shared.schema(parameters, strict, `function '${name}'`)
  if (text?.format) yield* shared.outputFormat(text.format, raw)
}
