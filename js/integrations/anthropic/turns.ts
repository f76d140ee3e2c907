/** Our messages as the `system` and `messages` of Anthropic's API. */

import { Blocks, type CacheMark, Data, Marks } from '../../adapter/index.js'
import type { Message } from '../../index.js'
import { type Endpoint, type Fields, isMedia } from '../clients/protocol.js'
import { sendableName } from '../clients/tool-calls.js'
import { recordsIn } from '../clients/traits.js'
import { blocksAt } from './blocks.js'
import { blocksInOrder } from './order.js'

type Content = string | Fields[]

/** On an origin that is no turn of its own: the request's `system`, or what follows the tool results in a turn. */
export const PLACE: unique symbol = Symbol('hookline.place')

/** What a message of a wrapped client was read from: a turn, or a `tool_result` block. */
export type SourceTurn = Fields & { [PLACE]?: 'system' | 'after results' }

export const asBlocks = (content: Content): Fields[] =>
  typeof content === 'string' ? [{ type: 'text', text: content }] : content

/** The API refuses a block of blank text, even one that it sent. */
const isBlank = (block: Fields): boolean => block.type === 'text' && (block.text as string).trim() === ''

export class Turns {
  private readonly endpoint: Endpoint
  private readonly system: Content[] = []
  private readonly turns: Fields[] = []
  /** The blocks of the last turn, while it holds only tool results. */
  private results: Fields[] | undefined
  /** The blocks that have been given a prompt-cache mark here. */
  private readonly marked = new Map<Fields, CacheMark>()

  constructor(endpoint: Endpoint) {
    this.endpoint = endpoint
  }

  add(message: Message, origin?: SourceTurn, changed = true, mark = origin ? undefined : message.cacheMark): void {
    const isKept = origin !== undefined && !changed
    if (message.role === 'tool') {
      if (this.results === undefined) {
        this.results = []
        this.turns.push({ role: 'user', content: this.results })
      }
      this.results.push(...(this.withMark([isKept ? origin : this.resultOf(message, origin)], mark) as Fields[]))
      return
    }
    const content = this.withMark(isKept ? (origin.content as Content) : this.contentOf(message, origin), mark)
    if (!isKept && content.length === 0) return
    // Only a user's turn can hold images and files.
    const isSystem = message.role === 'system' && !message.parts?.some(isMedia)
    if (origin === undefined ? isSystem : origin[PLACE] === 'system') {
      this.system.push(content)
      return
    }
    if (origin?.[PLACE] && this.results !== undefined) for (const block of asBlocks(content)) this.results.push(block)
    else if (origin !== undefined) this.turns.push(content === origin.content ? origin : { ...origin, content })
    else this.turns.push({ role: message.role === 'assistant' ? 'assistant' : 'user', content })
    this.results = undefined
  }

  /** Other providers' call ids may repeat from turn to turn, or hold characters that the API refuses. */
  renameCalls(): void {
    const taken = new Set<string>()
    const renamed = new Map<unknown, string>()
    for (const block of this.turns.flatMap(({ content }) => (Array.isArray(content) ? content : []))) {
      if (block.type === 'tool_result') block.tool_use_id = renamed.get(block.tool_use_id) ?? block.tool_use_id
      if (block.type !== 'tool_use') continue
      let id = String(block.id).replace(/[^\w-]/g, '_')
      while (id === '' || taken.has(id)) id += `_${taken.size}`
      taken.add(id)
      renamed.set(block.id, id)
      block.id = id
      if (!/^[\w-]{1,128}$/.test(String(block.name))) block.name = sendableName(block.name)
    }
  }

  /** The API refuses a last message of the model's that ends in white space. */
  trimPrefill(): void {
    const turn = this.turns.at(-1)
    if (turn?.role !== 'assistant') return
    const last = recordsIn(turn.content).at(-1)
    if (typeof turn.content === 'string') turn.content = turn.content.trimEnd()
    else if (last?.type === 'text') last.text = (last.text as string).trimEnd()
  }

  finish(): { system: Content | undefined; messages: Fields[] } {
    const { system, turns } = this
    if (this.marked.size > 0) this.writeMarks()
    return { system: system.length > 1 ? system.flatMap(asBlocks) : system[0], messages: turns }
  }

  /** `content` with a block of its own to carry the message's mark. Thinking cannot be marked. */
  private withMark(content: Content, cacheMark: CacheMark | undefined): Content {
    if (!cacheMark || !content?.length) return content
    const blocks = asBlocks(content)
    const at = blocks.findLastIndex(({ type }) => type !== 'thinking' && type !== 'redacted_thinking')
    if (at < 0) return content
    const block = { ...blocks[at] }
    this.marked.set(block, cacheMark)
    return blocks.with(at, block)
  }

  /** The API takes four marks, the longer-lived first. The caller's own stay, and then the latest. */
  private writeMarks(): void {
    const blocks = [...this.system, ...this.turns.map(({ content }) => content)].flatMap(recordsIn)
    let room = Marks.MAX - blocks.filter((block) => block.cache_control && !this.marked.has(block)).length
    let lastsLong = false
    for (const block of blocks.reverse()) {
      const mark = this.marked.get(block)
      if (mark === undefined) lastsLong ||= (block.cache_control as Fields | undefined)?.ttl === '1h'
      else if (room-- > 0) {
        lastsLong ||= mark.ttl === '1h'
        block.cache_control = Marks.cacheControl(lastsLong ? { ttl: '1h' } : {})
      }
    }
  }

  /** It is empty if there is nothing to send. */
  private contentOf(message: Message, origin: SourceTurn | undefined): Content {
    const { endpoint } = this
    const template = Array.isArray(origin?.content) ? origin.content : undefined
    if (!template && !message.parts && !message.toolCalls) return message.content.trim() && message.content
    const blocks = template
      ? Blocks.write(blocksAt(endpoint), message, template, '\n')
      : blocksInOrder(endpoint, message)
    return blocks.filter((block) => !isBlank(block))
  }

  private resultOf(message: Message, origin: SourceTurn | undefined): Fields {
    const block: Fields = { ...Data.restOf(origin ?? {}, 'content', 'is_error'), type: 'tool_result' }
    block.tool_use_id = message.toolCallId
    const content = this.contentOf(message, origin)
    // The API refuses a failure without content.
    if (content.length > 0 || message.isError) block.content = content.length > 0 ? content : 'The tool failed.'
    if (message.isError) block.is_error = true
    return block
  }
}
