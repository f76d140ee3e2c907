/** The content and tool calls of a LangChain message, as one list of blocks. */

import type { AIMessage, BaseMessage, InvalidToolCall, ToolCall as NativeCall } from '@langchain/core/messages'
import { Blocks, type Body, Data, type Dialect, Tools } from '../../adapter/index.js'
import type { MediaPart } from '../../index.js'

export const NAME = 'langchain'

export type Content = Record<string, unknown>

/** A provider may repeat a tool call in the content. Such a block then has both fields. */
export interface Block {
  content?: Content
  call?: NativeCall
  invalid?: InvalidToolCall
}

const TEXTS: readonly unknown[] = ['text', 'text-plain', 'input_text', 'output_text']
const REPEATS: readonly unknown[] = ['tool_use', 'tool_call', 'functionCall']

export function blocksOf(message: BaseMessage): Block[] {
  const { content, tool_calls: calls = [], invalid_tool_calls: invalid = [] } = message as AIMessage
  const unplaced = [...calls]
  const list = typeof content === 'string' ? (content ? [{ type: 'text', text: content }] : []) : content
  const blocks = list.map((each: Content): Block => {
    const isRepeat = REPEATS.includes(each.type)
    const at = isRepeat ? unplaced.findIndex(({ id }) => each.id === undefined || id === each.id) : -1
    return { content: each, call: at < 0 ? undefined : unplaced.splice(at, 1)[0] }
  })
  for (const call of unplaced) blocks.push({ call })
  for (const each of invalid) blocks.push({ invalid: each })
  return blocks
}

function readMedia(block: Content): MediaPart | undefined {
  const { type, image_url: image, url, data } = block
  if (type === 'image_url') {
    const address = Data.isRecord(image) ? image.url : image
    return typeof address === 'string' ? Blocks.mediaAt(address, 'image') : undefined
  }
  if (type !== 'image' && type !== 'file') return undefined
  const mediaType = (block.mimeType ?? block.mime_type) as string | undefined
  if (typeof url === 'string') return Blocks.mediaAt(url, type, mediaType)
  return typeof data === 'string' || data instanceof Uint8Array
    ? { type, data, ...(mediaType && { mediaType }) }
    : undefined
}

export const BLOCKS: Dialect<Block> = {
  read({ content = {}, call, invalid }) {
    if (call !== undefined) {
      const rest = [Data.restOf(call, 'type', 'id', 'name', 'args'), Data.restOf(content, 'input', 'args')]
      return { call: Tools.callWith(call.id ?? '', call.name, call.args), rest }
    }
    if (invalid !== undefined) {
      const { id = '', name = '', error } = invalid
      return { call: { id, name, arguments: {}, invalidArguments: error || 'they cannot be read' }, rest: invalid.args }
    }
    const { type, text } = content
    if (typeof text === 'string' && TEXTS.includes(type))
      return { text, rest: type === 'text' ? Data.restOf(content, 'type', 'text') : Data.restOf(content, 'text') }
    if ((type === 'reasoning' || type === 'thinking') && typeof content[type] === 'string') {
      return { part: { type: 'reasoning', text: content[type], provider: NAME, data: Data.restOf(content, type) } }
    }
    const part = readMedia(content)
    if (part === undefined) return { part: { type: 'opaque', provider: NAME, data: Data.restOf(content) ?? {} } }
    const image = Data.isRecord(content.image_url) ? Data.restOf(content.image_url, 'url') : undefined
    return { part, rest: [Data.restOf(content, 'image_url', 'url', 'data'), image] }
  },
  text: (text, template) => ({ content: { type: 'text', ...Data.restOf(template?.content ?? {}, 'logprobs'), text } }),
  call({ id, name, arguments: args }, template) {
    const call: NativeCall = { ...template?.call, type: 'tool_call', id, name, args }
    const old = template?.content
    if (old === undefined) return { call }
    if (old.type === 'functionCall') return { call, content: { ...old, functionCall: { name, args } } }
    return { call, content: { ...old, name, [old.type === 'tool_use' ? 'input' : 'args']: args } }
  },
  part(part) {
    if (part.type === 'opaque') return part.provider === NAME ? { content: part.data as Content } : undefined
    if (part.type === 'reasoning') {
      const data = part.data as Content
      return part.provider === NAME ? { content: { ...data, [data.type as string]: part.text } } : undefined
    }
    if (part.type === 'image') return { content: { type: 'image_url', image_url: { url: Blocks.urlOf(part) } } }
    const { url, mediaType: mime_type, filename } = part
    const source =
      url === undefined
        ? { source_type: 'base64', data: Blocks.mediaAt(Blocks.urlOf(part)).data }
        : { source_type: 'url', url }
    return { content: { type: 'file', ...source, mime_type, metadata: { filename } } }
  },
}

/** Where providers keep further copies of a message's text and arguments. */
const KWARG_ECHOES = ['tool_calls', 'function_call', 'parsed', '__raw_response']
const METADATA_ECHOES = ['output', 'output_text', 'output_parsed', 'logprobs']

export function hasEchoes({ additional_kwargs, response_metadata }: BaseMessage): boolean {
  return (
    KWARG_ECHOES.some((key) => additional_kwargs[key]) ||
    METADATA_ECHOES.some((key) => (response_metadata as Content)[key])
  )
}

const FIELDS = [
  ...['id', 'name', 'content', 'additional_kwargs', 'response_metadata'],
  ...['tool_calls', 'invalid_tool_calls', 'usage_metadata', 'tool_call_id', 'status', 'artifact', 'metadata'],
]

/** A message's own fields, as its constructor takes them. */
export function fieldsOf(message: BaseMessage): Content {
  const fields: Content = {}
  for (const key of FIELDS) {
    const value = (message as unknown as Content)[key]
    if (value !== undefined) fields[key] = value
  }
  return fields
}

/** A message of the same class, with other fields. */
export const withFields = (message: BaseMessage, fields: Content): BaseMessage =>
  Object.assign(Object.create(Object.getPrototypeOf(message)), message, fields)

/** The fields of the message for `body`, with what still holds of `template`. */
export function writeFields(body: Body, template: BaseMessage | undefined, separator: string): Content {
  const blocks = Blocks.write(BLOCKS, body, template && blocksOf(template), separator)
  const list = blocks.flatMap(({ content }) => (content ? [content] : []))
  const isText = !Array.isArray(template?.content) && list.every(({ type }) => type === 'text')
  return {
    ...(template && fieldsOf(template)),
    content: isText ? (body.content ?? '') : list,
    tool_calls: blocks.flatMap(({ call }) => call ?? []),
    invalid_tool_calls: blocks.flatMap(({ invalid }) => invalid ?? []),
    additional_kwargs: Data.restOf(template?.additional_kwargs ?? {}, ...KWARG_ECHOES) ?? {},
    response_metadata: Data.restOf(template?.response_metadata ?? {}, ...METADATA_ECHOES) ?? {},
  }
}
