/** Between Anthropic's content blocks and the pieces of our messages. */

import { isRecord, type MediaPart, type Part } from '../../internal.js'
import { type FieldReader, nonEmpty, present } from '../clients/fields.js'
import { isMedia, type Piece } from '../clients/layout.js'
import { inlineOf, isImage, textOf } from '../clients/media.js'
import type { Endpoint, Fields } from '../clients/protocol.js'
import { readCall, restOf } from '../clients/tool-calls.js'

/** The part for an image or a document, if that part would be written as the same block again. */
function readMedia(kind: unknown, source: unknown): MediaPart | undefined {
  if ((kind !== 'image' && kind !== 'document') || !isRecord(source)) return undefined
  const type = kind === 'image' ? 'image' : 'file'
  const { url, data, media_type: mediaType } = source
  if (source.type === 'url' && typeof url === 'string' && !url.startsWith('data:')) return { type, url }
  const isInline = source.type === 'base64' && typeof data === 'string' && typeof mediaType === 'string'
  return isInline && (kind === 'image' || mediaType === 'application/pdf') ? { type, data, mediaType } : undefined
}

function writeMedia(part: MediaPart): Fields {
  const inline = inlineOf(part)
  const text = textOf(inline)
  const source =
    inline === undefined
      ? { type: 'url', url: part.url }
      : text === undefined
        ? { type: 'base64', media_type: inline.mediaType, data: inline.base64 }
        : { type: 'text', media_type: 'text/plain', data: text }
  return isImage(part, inline) ? { type: 'image', source } : present({ type: 'document', source, title: part.filename })
}

export function readBlock(endpoint: Endpoint, block: Fields, read: FieldReader, path: string): Piece {
  const type = read.string(block.type, `${path}.type`)
  const provider = endpoint.tag
  const asPiece = (part: Part, rest?: Fields): Piece => ({ kind: 'part', part, rest })
  if (type === 'text') {
    const { type, text, ...rest } = block
    return {
      kind: 'text',
      text: read.string(text, `${path}.text`),
      rest: nonEmpty(endpoint.exact ? rest : present(rest)),
    }
  }
  if (type === 'tool_use') {
    const { type, id, name, input, ...rest } = block
    const callId = read.string(id ?? '', `${path}.id`)
    return { kind: 'call', call: readCall(endpoint, callId, read.string(name, `${path}.name`), input, rest) }
  }
  if (type === 'thinking') {
    const { thinking, ...data } = block
    return asPiece({ type: 'reasoning', text: read.string(thinking, `${path}.thinking`), provider, data })
  }
  if (type === 'redacted_thinking') return asPiece({ type: 'reasoning', text: '', provider, data: block })
  const { type: kind, source, ...rest } = block
  const media = readMedia(kind, source)
  return media ? asPiece(media, nonEmpty(rest)) : asPiece({ type: 'opaque', provider, data: block })
}

export function writeBlock(endpoint: Endpoint, piece: Piece): Fields {
  if (piece.kind === 'text') return { type: 'text', text: piece.text, ...piece.rest }
  if (piece.kind === 'call') {
    const { call } = piece
    return { type: 'tool_use', id: call.id, name: call.name, input: call.arguments ?? {}, ...restOf(endpoint, call) }
  }
  const { part } = piece
  if (isMedia(part)) return { ...writeMedia(part), ...piece.rest }
  const data = part.data as Fields
  if (part.type === 'opaque' || data?.type === 'redacted_thinking') return data
  return { type: 'thinking', thinking: part.text, ...data }
}
