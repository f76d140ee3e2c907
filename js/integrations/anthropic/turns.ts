/** Our messages as the `system` and `messages` of Anthropic's API. */

import type { Message } from '../../internal.js'
import { arrange, isMedia } from '../clients/layout.js'
import type { Endpoint, Fields } from '../clients/protocol.js'
import { writeBlock } from './blocks.js'

/** What a message's layout says of the turn that it came from, in a wrapped client's request. */
export interface TurnEnvelope extends Fields {
  /** Whether `content` was a list, although a string would have done. */
  list?: true
  /** Whether it is the rest of a turn that began with tool results. */
  joins?: true
  /** Whether it is a system message that stood among the turns. */
  inPlace?: true
  /** The other fields of the turn, or of the `tool_result` block. */
  rest?: Fields
}

interface Turn {
  role: string
  content: string | Fields[]
}

const isBlank = (content: string | Fields[]): boolean =>
  typeof content === 'string' ? content.trim() === '' : content.length === 0

const asBlocks = (content: string | Fields[]): Fields[] =>
  typeof content !== 'string' ? content : content === '' ? [] : [{ type: 'text', text: content }]

function contentOf(endpoint: Endpoint, message: Message): [string | Fields[], TurnEnvelope] {
  if (message.parts === undefined && message.toolCalls === undefined) return [message.content, {}]
  const { pieces, envelope = {} } = arrange(endpoint, message)
  const isText = pieces.length <= 1 && pieces.every((piece) => piece.kind === 'text' && piece.rest === undefined)
  if (isText && !envelope.list) return [message.content, envelope]
  // The API refuses a block of blank text, even one that it sent.
  const kept = endpoint.exact ? pieces : pieces.filter((piece) => piece.kind !== 'text' || !isBlank(piece.text))
  return [kept.map((piece) => writeBlock(endpoint, piece)), envelope]
}

/** Other providers' call ids may repeat from turn to turn, or hold characters that the API refuses. */
function renameCalls(turns: Turn[]): void {
  const taken = new Set<string>()
  const renamed = new Map<unknown, string>()
  for (const { content } of turns) {
    for (const block of typeof content === 'string' ? [] : content) {
      if (block.type === 'tool_result') block.tool_use_id = renamed.get(block.tool_use_id) ?? block.tool_use_id
      if (block.type !== 'tool_use') continue
      let id = String(block.id).replace(/[^\w-]/g, '_')
      while (id === '' || taken.has(id)) id += `_${taken.size}`
      taken.add(id)
      renamed.set(block.id, id)
      block.id = id
    }
  }
}

export function writeTurns(endpoint: Endpoint, messages: Message[]): { system?: unknown; messages: Turn[] } {
  const system: (string | Fields[])[] = []
  const turns: Turn[] = []
  /** The blocks of the last turn, while it holds only tool results. */
  let results: Fields[] | undefined
  for (const message of messages) {
    const { role } = message
    const [content, { joins, inPlace, rest }] = contentOf(endpoint, message)
    if (role === 'tool') {
      if (results === undefined) {
        results = []
        turns.push({ role: 'user', content: results })
      }
      const block: Fields = { type: 'tool_result', tool_use_id: message.toolCallId, ...rest }
      // The API refuses a failure without content.
      if (content !== '') block.content = content
      else if (message.isError && !endpoint.exact) block.content = 'The tool failed.'
      if (message.isError) block.is_error = true
      results.push(block)
    } else if (role === 'system' && !inPlace && !message.parts?.some(isMedia)) {
      if (endpoint.exact || !isBlank(content)) system.push(content)
    } else if (endpoint.exact || !isBlank(content)) {
      if (joins && results !== undefined) for (const block of asBlocks(content)) results.push(block)
      else turns.push({ role: role === 'system' && !inPlace ? 'user' : role, content, ...rest })
      results = undefined
    }
  }
  if (!endpoint.exact) renameCalls(turns)
  return { system: system.length > 1 ? system.flatMap(asBlocks) : system[0], messages: turns }
}
