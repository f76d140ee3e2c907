/** Between our messages and those of Chat Completions. */

import { invalidRequest, isRecord, type MediaPart, type Message, type ToolCall } from '../../internal.js'
import { type FieldReader, nonEmpty } from '../clients/fields.js'
import { type Arranged, arrange, type Body, isMedia, type Piece } from '../clients/layout.js'
import { inlineOf, isImage, textOf, urlOf } from '../clients/media.js'
import type { Endpoint, Fields } from '../clients/protocol.js'
import { argumentsText, readCall, restOf } from '../clients/tool-calls.js'

/** Where compatible servers put the model's reasoning. */
export const REASONING_FIELDS = ['reasoning_content', 'reasoning']

/** What goes back with a provider's own reply. A server may refuse the other fields that it sent. */
const RETURNED_FIELDS = ['reasoning_details', 'extra_content']

const AUDIO_FORMATS: Record<string, string | undefined> = {
  'audio/wav': 'wav',
  'audio/mpeg': 'mp3',
  'audio/mp3': 'mp3',
}

function readToolCall(endpoint: Endpoint, call: Fields, read: FieldReader, path: string): ToolCall {
  const { id, type, function: called, custom, index, ...rest } = call
  const callId = read.string(id ?? '', `${path}.id`)
  if (type === 'custom') {
    const { name, input } = read.record(custom, `${path}.custom`)
    return readCall(endpoint, callId, read.string(name, `${path}.custom.name`), { input }, { ...rest, type })
  }
  const { name, arguments: json } = read.record(called, `${path}.function`)
  return readCall(endpoint, callId, read.string(name, `${path}.function.name`), json ?? undefined, rest)
}

function writeToolCall(endpoint: Endpoint, call: ToolCall): Fields {
  const { id, name } = call
  const rest = restOf(endpoint, call)
  if (rest?.type === 'custom') return { id, ...rest, custom: { name, input: call.arguments.input } }
  return { id, type: 'function', function: { name, arguments: argumentsText(endpoint, call) }, ...rest }
}

function readBlock(endpoint: Endpoint, block: Fields): Piece {
  const { type, text, image_url: image, file, ...rest } = block
  if (type === 'text' && typeof text === 'string') return { kind: 'text', text, rest: nonEmpty(rest) }
  if (type === 'image_url' && isRecord(image) && typeof image.url === 'string') {
    const { url, ...inner } = image
    return { kind: 'part', part: { type: 'image', url }, rest: nonEmpty(inner) ? { ...rest, inner } : nonEmpty(rest) }
  }
  if (type === 'file' && isRecord(file) && typeof file.file_data === 'string') {
    const { file_data: url, ...inner } = file
    const named = typeof inner.filename === 'string' && { filename: inner.filename }
    return { kind: 'part', part: { type: 'file', url, ...named }, rest: { ...rest, inner } }
  }
  return { kind: 'part', part: { type: 'opaque', provider: endpoint.tag, data: block } }
}

function writeMedia(part: MediaPart, { inner, ...rest }: Fields = {}): Fields {
  const inline = inlineOf(part)
  if (part.type === 'file' && inner) return { type: 'file', file: { ...inner, file_data: urlOf(part) }, ...rest }
  if (isImage(part, inline))
    return { type: 'image_url', image_url: { url: urlOf(part), ...(inner as Fields) }, ...rest }
  if (inline === undefined) throw invalidRequest('Chat Completions cannot fetch a file from a `url`. Give its `data`')
  const text = textOf(inline)
  if (text !== undefined) return { type: 'text', text }
  const format = AUDIO_FORMATS[inline.mediaType]
  if (typeof format === 'string') return { type: 'input_audio', input_audio: { data: inline.base64, format } }
  return { type: 'file', file: { filename: part.filename ?? 'file.pdf', file_data: urlOf(part) } }
}

/**
 * The envelope has the message's other fields, and `content` where its form cannot be told from the blocks: `[]` for
 * a list, `''` for an empty string, `false` for none at all.
 */
export function readMessage(endpoint: Endpoint, message: Fields, read: FieldReader, path: string): Arranged {
  const { role, content, tool_calls: calls, tool_call_id, ...envelope } = message
  const pieces: Piece[] = []
  const field = REASONING_FIELDS.find((key) => typeof message[key] === 'string' && message[key] !== '')
  if (field !== undefined) {
    const text = message[field] as string
    pieces.push({ kind: 'part', part: { type: 'reasoning', text, provider: endpoint.tag, data: { field } } })
    delete envelope[field]
  }
  if (Array.isArray(content)) {
    for (const block of read.records(content, `${path}.content`)) pieces.push(readBlock(endpoint, block))
  } else if (content != null && read.string(content, `${path}.content`) !== '') {
    pieces.push({ kind: 'text', text: content as string })
  }
  read.records(calls ?? [], `${path}.tool_calls`).forEach((call, at) => {
    pieces.push({ kind: 'call', call: readToolCall(endpoint, call, read, `${path}.tool_calls[${at}]`) })
  })
  if (!endpoint.exact) {
    const returned = RETURNED_FIELDS.filter((key) => envelope[key] != null).map((key) => [key, envelope[key]])
    return { pieces, envelope: nonEmpty(Object.fromEntries(returned)) }
  }
  if (role === 'developer' || role === 'function') envelope.role = role
  if (calls !== undefined && !(calls as Fields[] | null)?.length) envelope.tool_calls = calls
  if (typeof content !== 'string' || content === '')
    envelope.content = Array.isArray(content) ? [] : (content ?? (content === null && null))
  return { pieces, envelope: nonEmpty(envelope) }
}

export function writeMessage(endpoint: Endpoint, role: Message['role'], body: Body): Fields {
  const { pieces, envelope } = arrange(endpoint, body)
  const message: Fields = { role, content: undefined, ...envelope }
  const blocks: Fields[] = []
  const calls: Fields[] = []
  for (const piece of pieces) {
    if (piece.kind === 'text') blocks.push({ type: 'text', text: piece.text, ...piece.rest })
    else if (piece.kind === 'call') calls.push(writeToolCall(endpoint, piece.call))
    else if (isMedia(piece.part)) blocks.push(writeMedia(piece.part, piece.rest))
    else if (piece.part.type === 'opaque') blocks.push(piece.part.data as Fields)
    else if (endpoint.exact || body.toolCalls?.length) {
      // Servers need their reasoning back only while they call tools, and some refuse it at other times.
      message[((piece.part.data as Fields | undefined)?.field as string) ?? 'reasoning_content'] = piece.part.text
    }
  }
  if (calls.length > 0) message.tool_calls = calls
  const form = message.content
  if (
    Array.isArray(form) ||
    blocks.length > 1 ||
    (blocks.length === 1 && pieces.every(({ kind }) => kind !== 'text'))
  ) {
    message.content = blocks
  } else if (blocks.length === 1) message.content = body.content
  else if (form === false) delete message.content
  else if (form === undefined) message.content = calls.length > 0 ? null : ''
  return message
}

/** Only a user's message can hold images and files, so those of other messages follow in one. */
export function writeMessages(endpoint: Endpoint, messages: Message[]): Fields[] {
  const written: Fields[] = []
  let media: Fields[] = []
  for (let at = 0; at < messages.length; at++) {
    const message = messages[at] as Message
    const { role, toolCalls, toolCallId } = message
    let { content, parts } = message
    // The protocol has no field for a failure.
    if (message.isError) content = `Error: ${content}`
    if (role !== 'user' && parts?.some(isMedia)) {
      const source = role === 'tool' ? `the result of tool call ${toolCallId}` : `the ${role} message above`
      media.push(
        { type: 'text', text: `Attached to ${source}:` },
        ...parts.filter(isMedia).map((part) => writeMedia(part)),
      )
      parts = parts.filter((part) => !isMedia(part))
    }
    const isPlain = parts === undefined && toolCalls === undefined
    const native = isPlain ? { role, content } : writeMessage(endpoint, role, { content, toolCalls, parts })
    written.push(role === 'tool' && native.role === 'tool' ? { ...native, tool_call_id: toolCallId } : native)
    if (media.length === 0 || messages[at + 1]?.role === 'tool') continue
    written.push({ role: 'user', content: media })
    media = []
  }
  return written
}
