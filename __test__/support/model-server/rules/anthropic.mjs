/** What Anthropic's Messages API refuses. */

import { blocksOf, promptOf } from '../prompts.mjs'
import { declarations, unknownFields } from './sdk-types.mjs'
import { IMAGE_TYPES, imageTypeOf, isObject, repeated } from './values.mjs'

const sdk = declarations('@anthropic-ai/sdk/resources/beta/messages/messages.d.ts')
const REQUEST = sdk.shape('MessageCreateParamsBase', 'temperature', 'top_p', 'top_k')
const TOOL = sdk.shape('BetaTool')
const BLOCKS = sdk.union('BetaContentBlockParam')
const ROLES = sdk.shape('BetaUserMessageParam').known
const IN_RESULTS = ['text', 'image', 'document', 'search_result', 'tool_reference', 'browser_state']
const ONLY_FROM = { tool_result: 'user', image: 'user', tool_use: 'assistant', thinking: 'assistant' }
const MAX_IMAGE_BYTES = 5 * 2 ** 20
const MAX_MARKS = 4

function* fields(value, shape, at) {
  for (const field of shape.required) if (value[field] === undefined) yield `${at}${field}: Field required`
  for (const field of unknownFields(value, shape)) yield `${at}${field}: Extra inputs are not permitted`
}

function* settings({ max_tokens, temperature, thinking, tool_choice, tools = [], stop_sequences }) {
  if (!Number.isInteger(max_tokens) || max_tokens < 1) yield 'max_tokens: Input should be a positive integer'
  if (temperature < 0 || temperature > 1) yield 'temperature: range: 0..1'
  if (stop_sequences?.some((each) => each.trim() === '')) yield 'stop_sequences: each must contain non-whitespace'
  if (tool_choice !== undefined && !isObject(tool_choice)) yield 'tool_choice: Input should be a valid dictionary'
  const forced = ['any', 'tool'].includes(tool_choice?.type)
  if (forced && tools.length === 0) yield 'tool_choice may only be specified while providing tools'
  if (tool_choice?.type === 'tool' && !tools.some(({ name }) => name === tool_choice.name)) {
    yield `Tool '${tool_choice.name}' not found in provided tools`
  }
  if (thinking?.type !== 'enabled') return
  if (!(thinking.budget_tokens >= 1024)) yield 'thinking.budget_tokens: Input should be greater than or equal to 1024'
  if (max_tokens <= thinking.budget_tokens) yield '`max_tokens` must be greater than `thinking.budget_tokens`'
  if ((temperature ?? 1) !== 1) yield '`temperature` may only be set to 1 when thinking is enabled'
  if (forced) yield 'Thinking may not be enabled when tool_choice forces tool use.'
}

function* toolList(tools) {
  if (repeated(tools.flatMap(({ name }) => name ?? [])).length > 0) yield 'tools: Tool names must be unique.'
  for (const [index, tool] of tools.entries()) {
    if ((tool.type ?? 'custom') !== 'custom') continue
    const at = `tools.${index}.custom.`
    yield* fields(tool, TOOL, at)
    if (!/^[\w-]{1,128}$/.test(tool.name)) yield `${at}name: String should match pattern '^[a-zA-Z0-9_-]{1,128}$'`
    const schema = tool.input_schema
    if (schema.type !== 'object') yield `${at}input_schema.type: Input should be 'object'`
    if (schema.oneOf || schema.allOf || schema.anyOf) {
      yield `${at}input_schema: input_schema does not support oneOf, allOf, or anyOf at the top level`
    }
    if (Object.keys(schema.properties ?? {}).some((key) => !/^[\w.-]{1,64}$/.test(key))) {
      yield `${at}input_schema.properties: Property keys should match pattern '^[a-zA-Z0-9_.-]{1,64}$'`
    }
  }
}

function* source({ type, source: { type: kind, media_type, data, url } }, at) {
  if (kind === 'url' && !/^https?:/.test(url)) yield `${at}source.url: Only HTTP and HTTPS URLs are supported`
  if (kind === 'text' && media_type !== 'text/plain') yield `${at}source.text.media_type: Input should be 'text/plain'`
  if (kind !== 'base64') return
  const taken = type === 'image' ? IMAGE_TYPES : ['application/pdf']
  if (!taken.includes(media_type)) yield `${at}source.base64.media_type: Input should be ${taken.join(', ')}`
  if (typeof data !== 'string' || data === '' || /[^\w+/=\s-]/.test(data))
    yield `${at}source.base64: invalid base64 data`
  if (type !== 'image') return
  if (data.length > MAX_IMAGE_BYTES) yield `${at}source.base64: image exceeds 5 MB maximum`
  if ((imageTypeOf(data) ?? media_type) !== media_type) {
    yield `${at}source.base64.data: Image does not match the provided media type ${media_type}`
  }
}

function* block(each, at) {
  const shape = BLOCKS.get(each.type)
  if (!shape) yield `${at}type: Input tag '${each.type}' does not match any of the expected tags`
  yield* fields(each, shape, at)
  if (each.type === 'text' && each.text.trim() === '')
    yield `${at}text: text content blocks must contain non-whitespace text`
  if (each.type === 'image' || each.type === 'document') yield* source(each, at)
  if (each.type === 'tool_use') {
    if (!/^[\w-]+$/.test(each.id)) yield `${at}id: String should match pattern '^[a-zA-Z0-9_-]+$'`
    if (each.name === '') yield `${at}name: String should have at least 1 character`
    if (!isObject(each.input)) yield `${at}input: Input should be a valid dictionary`
  }
  if (each.type !== 'tool_result') return
  if (each.is_error && !each.content?.length) yield `${at}content: content cannot be empty if \`is_error\` is true`
  for (const [index, inner] of (Array.isArray(each.content) ? each.content : []).entries()) {
    if (!IN_RESULTS.includes(inner.type)) yield `${at}content.${index}: a tool_result cannot hold '${inner.type}'`
    if (BLOCKS.has(inner.type)) yield* block(inner, `${at}content.${index}.`)
  }
}

function* messageList(messages) {
  for (const [index, message] of messages.entries()) {
    const [at, { role, content }] = [`messages.${index}.`, message]
    if (!['user', 'assistant', 'system'].includes(role)) yield `${at}role: Unexpected role "${role}"`
    if (role === 'system' && index === 0) yield `${at}role: use the top-level \`system\` parameter`
    if (role !== 'system') yield* fields(message, { known: ROLES, required: ['content'] }, at)
    if (content === null) yield `${at}content: Input should be a valid list`
    const isPrefill = role === 'assistant' && index === messages.length - 1
    if (!content?.length) {
      if (!isPrefill && role !== 'system') yield `${at}content: all messages must have non-empty content`
      continue
    }
    const blocks = blocksOf(content)
    for (const [place, each] of blocks.entries()) {
      yield* block(each, `${at}content.${place}.`)
      if ((ONLY_FROM[each.type] ?? role) !== role)
        yield `${at}content: '${each.type}' blocks are not permitted in ${role} turns`
    }
    if (isPrefill && /\s$/.test(blocks.at(-1).text ?? ''))
      yield 'messages: final assistant content cannot end with trailing whitespace'
  }
}

/** Consecutive messages of one role count as one turn, and a turn's results come before anything else in it. */
function* pairing(messages) {
  const turns = []
  for (const { role, content } of messages) {
    if (turns.at(-1)?.role !== role) turns.push({ role, blocks: [] })
    turns.at(-1).blocks.push(...blocksOf(content))
  }
  const callsIn = (blocks) => blocks.filter(({ type }) => type === 'tool_use').map(({ id }) => id)
  if (repeated(turns.flatMap(({ blocks }) => callsIn(blocks))).length > 0)
    yield 'messages: `tool_use` ids must be unique'
  let open = new Set()
  for (const { blocks } of [...turns, { blocks: [] }]) {
    for (const { type, tool_use_id: id } of blocks) {
      if (type !== 'tool_result' && open.size > 0) break
      if (type === 'tool_result' && !open.delete(id))
        yield `unexpected \`tool_use_id\` found in \`tool_result\` blocks: ${id}`
    }
    if (open.size > 0)
      yield `\`tool_use\` ids were found without \`tool_result\` blocks immediately after: ${[...open].join(', ')}`
    open = new Set(callsIn(blocks))
  }
}

/** A signature that this server never gave out passes, so that a test can write a history by hand. */
function* signatures(request, memory) {
  const drops = request.thinking?.block_binding?.prefix_mismatch_behavior === 'drop_block'
  for (const [index, { content }] of request.messages.entries()) {
    for (const { type, signature, thinking } of blocksOf(content)) {
      if (type !== 'thinking') continue
      const given = memory.signed(signature)
      const own = given.filter(({ protocol, text }) => protocol === 'messages' && text === thinking)
      if (!signature || (given.length > 0 && own.length === 0))
        yield `messages.${index}: Invalid \`signature\` in \`thinking\` block`
      if (drops || own.length === 0 || own.some(({ boundTo }) => boundTo === undefined)) continue
      const before = promptOf.messages({ ...request, messages: request.messages.slice(0, index) }).at(-1)?.digest
      if (!own.some(({ boundTo }) => boundTo === before))
        yield `messages.${index}: the \`thinking\` block is bound to a different conversation. Remove it, or ask for "drop_block"`
    }
  }
}

function* cacheMarks(prompt) {
  const marks = prompt.flatMap(({ marks }) => marks)
  if (marks.length > MAX_MARKS) yield `A maximum of 4 blocks with cache_control may be provided. Found ${marks.length}.`
  if (marks.some(({ type }) => type !== 'ephemeral')) yield "cache_control.type: Input should be 'ephemeral'"
  const lives = marks.map(({ ttl = '5m' }) => ttl)
  if (lives.some((ttl) => ttl !== '5m' && ttl !== '1h')) yield "cache_control.ttl: Input should be '5m' or '1h'"
  if (lives.join().includes('5m,1h'))
    yield "a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block"
}

export function* messages(request, { memory, raw, prompt }) {
  // JSON.stringify writes a surrogate as an escape only if it stands alone.
  if (/(?<!\\)(?:\\\\)*\\ud[89a-f]/.test(raw)) yield 'The request body is not valid JSON: no low surrogate in string'
  yield* fields(request, REQUEST, '')
  if (!Array.isArray(request.messages) || request.messages.length === 0)
    yield 'messages: at least one message is required'
  yield* settings(request)
  yield* toolList(request.tools ?? [])
  for (const [index, each] of (Array.isArray(request.system) ? request.system : []).entries()) {
    if (each.type !== 'text') yield `system.${index}.type: Input should be 'text'`
    yield* block(each, `system.${index}.`)
  }
  yield* messageList(request.messages)
  yield* pairing(request.messages)
  yield* signatures(request, memory)
  yield* cacheMarks(prompt())
}
