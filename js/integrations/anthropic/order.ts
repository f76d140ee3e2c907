/**
 * Anthropic refuses a history in which the signed blocks of a reply have moved, and a message holds its text, tool
 * calls and parts apart. So a reply with its blocks in an unusual order gets one more opaque part, which records it.
 * That part has none of the text or arguments, so a hook that rewrites them leaves no old copy behind.
 */

import { Blocks, Data } from '../../adapter/index.js'
import type { CompletionResponse, Message, Part } from '../../index.js'
import { present } from '../clients/fields.js'
import { type Endpoint, type Fields, owns } from '../clients/protocol.js'
import { blocksAt } from './blocks.js'

/** A block: text of that length, the call with that id, or else the next part. `rest` has its other fields. */
interface Slot {
  text?: number
  call?: string
  rest?: Fields
}

interface Order {
  /** The version of this format, which is saved with histories and cached replies. */
  order: 1
  slots: Slot[]
}

/** The usual order is parts, one text, tool calls. */
const rankOf = ({ text, call }: Slot): number => (text !== undefined ? 1 : call !== undefined ? 2 : 0)

function isUsual(slot: Slot, at: number, slots: Slot[]): boolean {
  const before = rankOf(slots[at - 1] ?? {})
  return slot.rest === undefined && (rankOf(slot) === 1 ? before === 0 : rankOf(slot) >= before)
}

export function keepOrder(endpoint: Endpoint, reply: CompletionResponse, blocks: Fields[]): CompletionResponse {
  let calls = 0
  const slots = blocks.map(({ type, ...block }): Slot => {
    const fields = present(block)
    if (type === 'text') return present({ text: (block.text as string).length, rest: Data.restOf(fields, 'text') })
    if (type !== 'tool_use') return {}
    return present({ call: reply.toolCalls?.[calls++]?.id, rest: Data.restOf(fields, 'id', 'name', 'input') })
  })
  if (slots.every(isUsual)) return reply
  const data: Order = { order: 1, slots }
  return { ...reply, parts: [...(reply.parts ?? []), { type: 'opaque', provider: endpoint.tag, data }] }
}

const isOrder = (part: Part): boolean => part.type === 'opaque' && Data.isRecord(part.data) && part.data.order === 1

/** If a hook has changed the length of the text, all of it goes into the first block of text. */
export function blocksInOrder(endpoint: Endpoint, { content, toolCalls = [], parts = [] }: Message): Fields[] {
  const dialect = blocksAt(endpoint)
  const order = parts.find((part) => isOrder(part) && owns(endpoint, (part as { provider: string }).provider))
  const { slots = [] } = (order?.data ?? {}) as Partial<Order>
  const isIntact = slots.reduce((sum, { text = 0 }) => sum + text, 0) === content.length
  const others = parts.filter((part) => !isOrder(part))
  const blocks: Fields[] = []
  let [textAt, callAt, partAt] = [0, 0, 0]
  for (const { text, call, rest } of slots) {
    if (text !== undefined) {
      const from = textAt
      textAt = isIntact ? from + text : content.length
      blocks.push({ ...dialect.text(content.slice(from, textAt)), ...(isIntact && rest) })
    } else if (call !== undefined) {
      const next = toolCalls[callAt]
      if (next?.id === call) blocks.push(dialect.call(next, rest))
      if (next?.id === call) callAt++
    } else if (partAt < others.length) {
      blocks.push(...Blocks.write(dialect, { parts: [others[partAt++] as Part] }))
    }
  }
  const left = { content: content.slice(textAt), toolCalls: toolCalls.slice(callAt), parts: others.slice(partAt) }
  return blocks.concat(Blocks.write(dialect, left))
}
