/**
 * Between a vendor's list of blocks and a message's `content`, `toolCalls` and `parts`.
 *
 * What those three cannot hold (the order of the blocks, their other fields) goes into one opaque part, the layout.
 * It holds none of the text or arguments, so a hook that rewrites them leaves no old copy behind.
 */

import { isRecord, type MediaPart, type Message, type Part, type ToolCall } from '../../internal.js'
import { type Endpoint, type Fields, owns } from './protocol.js'

/** A block. `rest` has those of its fields that hookline has no place for. */
export type Piece = { rest?: Fields } & (
  | { kind: 'text'; text: string }
  | { kind: 'call'; call: ToolCall }
  | { kind: 'part'; part: Part }
)

export type Body = Pick<Message, 'content' | 'toolCalls' | 'parts'>

export interface Arranged {
  pieces: Piece[]
  /** The other fields of what held the blocks. */
  envelope?: Fields
}

interface Slot {
  text?: number
  call?: string
  part?: Part['type']
  rest?: Fields
}

interface Layout {
  /** The version of this format, which is saved with histories and cached replies. */
  layout: 1
  slots?: Slot[]
  /** What stands between two blocks of text in `content`. */
  gap?: string
  envelope?: Fields
}

export const isMedia = (part: Part): part is MediaPart => part.type === 'image' || part.type === 'file'

/** The usual order, which needs no layout: reasoning and the like, one text, media, tool calls. */
function rank(piece: Piece): number {
  return piece.kind === 'text' ? 1 : piece.kind === 'call' ? 3 : isMedia(piece.part) ? 2 : 0
}

function isUsual(pieces: Piece[]): boolean {
  let last = 0
  for (const piece of pieces) {
    if (piece.rest !== undefined || rank(piece) < last) return false
    if (piece.kind === 'text' && (last === 1 || piece.text === '')) return false
    last = rank(piece)
  }
  return true
}

function slotOf(piece: Piece): Slot {
  const rest = piece.rest && { rest: piece.rest }
  if (piece.kind === 'text') return { text: piece.text.length, ...rest }
  return piece.kind === 'call' ? { call: piece.call.id, ...rest } : { part: piece.part.type, ...rest }
}

/** A reply's texts are joined with no `gap`, as they are streamed. */
export function gather(endpoint: Endpoint, { pieces, envelope }: Arranged, gap: '' | '\n'): Body {
  const texts: string[] = []
  const toolCalls: ToolCall[] = []
  const parts: Part[] = []
  for (const piece of pieces) {
    if (piece.kind === 'text') texts.push(piece.text)
    else if (piece.kind === 'call') toolCalls.push(piece.call)
    else parts.push(piece.part)
  }
  const order = isUsual(pieces) ? undefined : { slots: pieces.map(slotOf), gap }
  if (order !== undefined || envelope !== undefined) {
    const data: Layout = { layout: 1, ...order, ...(envelope && { envelope }) }
    parts.push({ type: 'opaque', provider: endpoint.tag, data })
  }
  const body: Body = { content: texts.join(gap) }
  if (toolCalls.length > 0) body.toolCalls = toolCalls
  if (parts.length > 0) body.parts = parts
  return body
}

/** Cuts `content` where it was joined. From where a hook has changed its length, the rest stays in one block. */
function cut(content: string, slots: Slot[], gap: string): Piece[] {
  const isIntact = gap !== '' || slots.reduce((sum, slot) => sum + (slot.text as number), 0) === content.length
  const pieces: Piece[] = []
  let from = 0
  for (const [at, { text: length = 0, rest }] of slots.entries()) {
    const to = from + length
    if (at < slots.length - 1 && isIntact && content.startsWith(gap, to)) {
      pieces.push({ kind: 'text', text: content.slice(from, to), rest })
      from = to + gap.length
      continue
    }
    const merge = (all: Fields | undefined, slot: Slot): Fields | undefined =>
      slot.rest ? { ...slot.rest, ...all } : all
    const merged = slots.slice(at).reduce(merge, undefined)
    if (from < content.length || length === 0) pieces.push({ kind: 'text', text: content.slice(from), rest: merged })
    break
  }
  return pieces
}

/** The blocks for `endpoint`, in their first order. Another provider's reasoning and opaque parts are left out. */
export function arrange(endpoint: Endpoint, { content, toolCalls, parts }: Body): Arranged {
  let layout: Layout | undefined
  const own: Part[] = []
  for (const part of parts ?? []) {
    if (isMedia(part)) own.push(part)
    else if (!owns(endpoint, part.provider)) continue
    else if (isRecord(part.data) && part.data.layout === 1) layout = part.data as unknown as Layout
    else own.push(part)
  }
  const { slots = [], gap = '', envelope } = layout ?? {}
  const textSlots = slots.filter((slot) => slot.text !== undefined)
  const texts = cut(content, textSlots, gap).reverse()
  const calls = (toolCalls ?? []).toReversed()
  own.reverse()

  const pieces: Piece[] = []
  for (const { text, call: id, part: type, rest } of slots) {
    if (text !== undefined) pieces.push(...texts.splice(-1))
    else if (type !== undefined && own.at(-1)?.type === type)
      pieces.push({ kind: 'part', part: own.pop() as Part, rest })
    else if (id !== undefined && calls.at(-1)?.id === id)
      pieces.push({ kind: 'call', call: calls.pop() as ToolCall, rest })
  }
  const others: Piece[] = [
    ...own.reverse().map((part): Piece => ({ kind: 'part', part })),
    ...calls.reverse().map((call): Piece => ({ kind: 'call', call })),
  ]
  if (textSlots.length === 0 && content !== '') others.push({ kind: 'text', text: content })
  return { pieces: pieces.concat(others.sort((a, b) => rank(a) - rank(b))), envelope }
}
