/** Between our messages and those of Chat Completions. */

import type { CacheMark } from '../../adapter/index.js'
import { Blocks, type Body, Check, Data, type Dialect, type ReadBody } from '../../adapter/index.js'
import type { MediaPart, Message, Part, ToolCall } from '../../index.js'
import type { FieldReader } from '../clients/fields.js'
import { inlineOf, isImage, textOf, urlOf } from '../clients/media.js'
import { type Endpoint, type Fields, isMedia, owns } from '../clients/protocol.js'
import { argumentsText, readCall } from '../clients/tool-calls.js'

/** Where compatible servers put the model's reasoning: as text, and as signed data that they need back. */
export const REASONING_FIELDS = ['reasoning_content', 'reasoning', 'reasoning_details', 'extra_content']

export const AUDIO_FORMATS = new Map([
  ['audio/wav', 'wav'],
  ['audio/x-wav', 'wav'],
  ['audio/mp3', 'mp3'],
  ['audio/mpeg', 'mp3'],
])

function writeMedia(part: MediaPart): Fields {
  const inline = inlineOf(part)
  if (isImage(part, inline)) return { type: 'image_url', image_url: { url: urlOf(part) } }
  if (inline === undefined)
    throw Check.invalidRequest('Chat Completions cannot fetch a file from a `url`. Give its `data`')
  const text = textOf(inline)
  if (text !== undefined) return { type: 'text', text }
  const format = AUDIO_FORMATS.get(inline.mediaType)
  if (format !== undefined) return { type: 'input_audio', input_audio: { data: inline.base64, format } }
  return { type: 'file', file: { filename: part.filename ?? 'file.pdf', file_data: urlOf(part) } }
}

const contentAt = (endpoint: Endpoint): Dialect<Fields> => ({
  read(block) {
    const { type, text, image_url: image, file } = block
    if (type === 'text' && typeof text === 'string') return { text, rest: Data.restOf(block, 'type', 'text') }
    if (type === 'image_url' && Data.isRecord(image) && typeof image.url === 'string') {
      return { part: Blocks.mediaAt(image.url, 'image'), rest: { ...block, image_url: Data.restOf(image, 'url') } }
    }
    if (type === 'file' && Data.isRecord(file) && typeof file.file_data === 'string') {
      const named = typeof file.filename === 'string' && { filename: file.filename }
      const rest = { ...block, file: Data.restOf(file, 'file_data') }
      return { part: { ...Blocks.mediaAt(file.file_data, 'file'), ...named }, rest }
    }
    return { part: { type: 'opaque', provider: endpoint.tag, data: block } }
  },
  text: (text, template) => ({ ...template, type: 'text', text }),
  call: (call, template) => writeToolCall(endpoint, call, template),
  part(part) {
    if (isMedia(part)) return writeMedia(part)
    return part.type === 'opaque' && owns(endpoint, part.provider) ? (part.data as Fields) : undefined
  },
})

/** The call's other fields, such as Gemini's thought signature, are kept for the endpoint that made it. */
function readToolCall(endpoint: Endpoint, native: Fields, read: FieldReader, path: string): ToolCall {
  const kind = native.type === 'custom' ? 'custom' : 'function'
  const { name, arguments: json, input } = read.record(native[kind], `${path}.${kind}`)
  const given = kind === 'custom' ? { input } : (json ?? undefined)
  const call = readCall(read.string(native.id ?? '', `${path}.id`), read.string(name, `${path}.${kind}.name`), given)
  const rest = Data.restOf(native, 'id', 'index', kind, kind === 'custom' ? '' : 'type')
  return rest === undefined ? call : { ...call, providerData: { [endpoint.tag]: rest } }
}

function writeToolCall(endpoint: Endpoint, call: ToolCall, template?: Fields): Fields {
  const { id, name } = call
  const rest = call.providerData?.[endpoint.tag] as Fields | undefined
  if (rest?.type === 'custom') return { id, ...rest, custom: { name, input: call.arguments.input } }
  const before = template?.function as Fields | undefined
  const read = before && readCall(id, name, before.arguments)
  // Arguments that no hook has changed stay as they were written, because parsing rounds large numbers.
  const json = read && argumentsText(read) === argumentsText(call) ? before.arguments : argumentsText(call)
  return { id, type: 'function', function: { name, arguments: json }, ...rest }
}

function readReasoning(endpoint: Endpoint, message: Fields): Part[] {
  return REASONING_FIELDS.flatMap((field): Part[] => {
    const value = message[field]
    // A thinking model wants the field back with its tool calls, even when it is empty.
    if (!value && !(value === '' && (message.tool_calls as unknown[] | undefined)?.length)) return []
    const [text, data] = typeof value === 'string' ? [value, { field }] : ['', { field, value }]
    return [{ type: 'reasoning', text, provider: endpoint.tag, data }]
  })
}

export function writeReasoning(endpoint: Endpoint, parts: Part[] = []): Fields {
  const own = parts.flatMap((part) => (part.type === 'reasoning' && owns(endpoint, part.provider) ? [part] : []))
  return Object.fromEntries(
    own.map(({ text, data }) => {
      const { field = 'reasoning_content', value = text } = (data ?? {}) as Fields
      return [field, value]
    }),
  )
}

export function readMessage(
  endpoint: Endpoint,
  message: Fields,
  read: FieldReader,
  path: string,
  separator: string,
): ReadBody {
  const { content, tool_calls } = message
  const body: ReadBody = Array.isArray(content)
    ? Blocks.read(contentAt(endpoint), read.records(content, `${path}.content`), separator)
    : { content: read.string(content ?? '', `${path}.content`) }
  const reasoning = readReasoning(endpoint, message)
  if (reasoning.length > 0) body.parts = [...reasoning, ...(body.parts ?? [])]
  const calls = read.records(tool_calls ?? [], `${path}.tool_calls`)
  if (calls.length === 0) return body
  return {
    ...body,
    toolCalls: calls.map((call, at) => readToolCall(endpoint, call, read, `${path}.tool_calls[${at}]`)),
  }
}

/** `template` is the message that it was read from. */
export function writeMessage(endpoint: Endpoint, body: Body, template: Fields, separator: string): Fields {
  const { content = '', toolCalls = [], parts } = body
  const message = { ...Data.restOf(template, 'tool_calls', ...REASONING_FIELDS), ...writeReasoning(endpoint, parts) }
  const old = Array.isArray(template.content) ? template.content : undefined
  const blocks = Blocks.write(contentAt(endpoint), { content, parts }, old, separator)
  const isText = blocks.length === (content === '' ? 0 : 1) && (old === undefined || blocks.length === 0)
  message.content = !isText ? blocks : content === '' && toolCalls.length > 0 ? null : content
  const before = new Map(((template.tool_calls ?? []) as Fields[]).map((call) => [call.id, call]))
  if (toolCalls.length > 0)
    message.tool_calls = toolCalls.map((call) => writeToolCall(endpoint, call, before.get(call.id)))
  return message
}

/** The `messages` of a request, as they are written. */
export class ChatMessages {
  /** The prompt-cache marks, by the place of the message that each follows. */
  readonly marks = new Map<number, CacheMark>()
  private readonly endpoint: Endpoint
  private readonly messages: Fields[] = []
  /** Only a user's message can hold images and files, so those of other messages follow in one. */
  private media: Fields[] = []

  constructor(endpoint: Endpoint) {
    this.endpoint = endpoint
  }

  add(message: Message, origin?: Fields, changed = true, mark = origin ? undefined : message.cacheMark): void {
    if (message.role !== 'tool') this.addMedia()
    this.messages.push(origin !== undefined && !changed ? origin : this.write(message, origin))
    if (mark) this.marks.set(this.messages.length - 1, mark)
  }

  finish(): Fields[] {
    this.addMedia()
    return this.messages
  }

  private write({ role, content: text, toolCalls, toolCallId, isError, parts }: Message, origin?: Fields): Fields {
    // The protocol has no field for a failure.
    const content = isError ? `Error: ${text}` : text
    const template = origin ?? (role === 'tool' ? { role, tool_call_id: toolCallId } : { role })
    if (origin === undefined && parts === undefined && toolCalls === undefined) return { ...template, content }
    const media = role === 'user' ? [] : (parts?.filter(isMedia) ?? [])
    if (media.length > 0) {
      const source = role === 'tool' ? `the result of tool call ${toolCallId}` : `the ${role} message above`
      this.media.push({ type: 'text', text: `Attached to ${source}:` }, ...media.map(writeMedia))
    }
    // Servers need their reasoning back only while they call tools, and some refuse it at other times.
    const isSent = (part: Part): boolean =>
      isMedia(part) ? role === 'user' : part.type === 'opaque' || Boolean(origin ?? toolCalls?.length)
    const written = writeMessage(this.endpoint, { content, toolCalls, parts: parts?.filter(isSent) }, template, '\n')
    return toolCallId === undefined ? written : { ...written, tool_call_id: toolCallId }
  }

  private addMedia(): void {
    if (this.media.length === 0) return
    this.messages.push({ role: 'user', content: this.media })
    this.media = []
  }
}
