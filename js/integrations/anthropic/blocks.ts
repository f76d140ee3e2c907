/** Between Anthropic's content blocks and our text, tool calls and parts. */

import { Data, type Dialect, type Piece } from '../../adapter/index.js'
import type { MediaPart } from '../../index.js'
import { type FieldReader, present } from '../clients/fields.js'
import { inlineOf, isImage, textOf } from '../clients/media.js'
import { type Endpoint, type Fields, isMedia, owns } from '../clients/protocol.js'
import { readCall } from '../clients/tool-calls.js'

/** The part for an image or a document, if that part would be written as the same block again. */
function readMedia(kind: unknown, source: unknown): MediaPart | undefined {
  if ((kind !== 'image' && kind !== 'document') || !Data.isRecord(source)) return undefined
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

const isText = (block: Fields): boolean => block.type === 'text' && typeof block.text === 'string'

/** The blocks within a search result or a document of text. Hooks and redaction must see them as text. */
function passagesOf({ type, source, content }: Fields): Fields[] | undefined {
  const document = type === 'document' && Data.isRecord(source) ? source : undefined
  const inner = type === 'search_result' ? content : document?.type === 'text' ? document.data : document?.content
  if (typeof inner === 'string') return [{ type: 'text', text: inner }]
  return Array.isArray(inner) && inner.every(Data.isRecord) ? inner : undefined
}

function withPassages(block: Fields, passages: Fields[]): Fields {
  if (block.type === 'search_result') return { ...block, content: passages }
  const source = block.source as Fields
  return {
    ...block,
    source: source.type === 'text' ? { ...source, data: passages[0]?.text } : { ...source, content: passages },
  }
}

function readPassages(block: Fields, passages: Fields[]): Piece {
  const text = passages.flatMap((each) => (isText(each) ? (each.text as string) : [])).join('\n')
  const outline = passages.map((each) => (isText(each) ? { ...each, text: (each.text as string).length } : each))
  return { text, rest: withPassages(block, outline) }
}

/** The field that a block of each type must have as a string. */
const NEEDS = new Map([
  ['text', 'text'],
  ['thinking', 'thinking'],
  ['tool_use', 'name'],
])

export function checkBlocks(content: unknown, read: FieldReader, path: string): Fields[] {
  const blocks = read.records(content, path)
  for (const [at, block] of blocks.entries()) {
    const field = NEEDS.get(block.type as string) ?? 'type'
    if (typeof block[field] !== 'string') throw read.wrong(`${path}[${at}].${field}`, 'a string', block[field])
    if (block.type === 'tool_use') read.string(block.id ?? '', `${path}[${at}].id`)
  }
  return blocks
}

/** For blocks that have been through `checkBlocks`. */
export const blocksAt = (endpoint: Endpoint): Dialect<Fields> => ({
  read(block) {
    const provider = endpoint.tag
    switch (block.type) {
      case 'text':
        return { text: block.text as string, rest: Data.restOf(block, 'type', 'text') }
      case 'tool_use': {
        const call = readCall(block.id as string, block.name as string, block.input)
        // Arguments that could not be read still tell one request from another.
        return {
          call,
          rest: Data.restOf(block, 'type', 'id', 'name', call.invalidArguments === undefined ? 'input' : ''),
        }
      }
      case 'thinking':
        return {
          part: { type: 'reasoning', text: block.thinking as string, provider, data: Data.restOf(block, 'thinking') },
        }
      case 'redacted_thinking':
        return { part: { type: 'reasoning', text: '', provider, data: { ...block } } }
      default: {
        const passages = passagesOf(block)
        if (passages !== undefined) return readPassages(block, passages)
        const part = readMedia(block.type, block.source)
        if (part !== undefined) return { part, rest: Data.restOf(block, 'type', 'source') }
        return { part: { type: 'opaque', provider, data: block } }
      }
    }
  },
  text(text, template) {
    const passages = template && passagesOf(template)
    if (template && passages)
      return withPassages(template, [{ type: 'text', text }, ...passages.filter((each) => !isText(each))])
    // A citation quotes the passage that the old text rested on.
    return { ...template, type: 'text', text, ...(Boolean(template?.citations) && { citations: null }) }
  },
  call: ({ id, name, arguments: input = {} }, template) => ({ ...template, type: 'tool_use', id, name, input }),
  part(part) {
    if (isMedia(part)) return writeMedia(part)
    if (!owns(endpoint, part.provider)) return undefined
    const data = part.data as Fields
    if (part.type === 'opaque' || data?.type === 'redacted_thinking') return data
    // Another model's reasoning has no signature, and the API refuses it.
    return data == null ? undefined : { type: 'thinking', thinking: part.text, ...data }
  },
})
