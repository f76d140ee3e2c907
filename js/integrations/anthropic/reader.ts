/** Adds the events of Anthropic's stream up to a message. */

import { type FieldReader, inReply, present } from '../clients/fields.js'
import type { Endpoint, Fields, StreamReader } from '../clients/protocol.js'

/** The deltas that add text, and the field that each adds to. */
const GROWS = new Map([
  ['text_delta', 'text'],
  ['thinking_delta', 'thinking'],
])

function parsed(json: string): unknown {
  try {
    const value: unknown = JSON.parse(json)
    return typeof value === 'object' && value !== null ? value : json
  } catch {
    // Left as text, it is reported as the call's invalid arguments.
    return json
  }
}

interface OpenBlock {
  block: Fields
  json: string
  isDropped?: boolean
}

const closed = ({ block, json }: OpenBlock): Fields => (json === '' ? block : { ...block, input: parsed(json) })

export class MessagesReader implements StreamReader {
  id = ''
  model: string | undefined
  finished = false
  private readonly read: FieldReader
  private message: Fields = {}
  private usage: Fields | undefined
  private readonly blocks: OpenBlock[] = []
  private readonly byIndex = new Map<unknown, OpenBlock>()

  constructor(endpoint: Endpoint) {
    this.read = inReply(endpoint)
  }

  add({ type, ...event }: Fields): string {
    const { read } = this
    if (type === 'content_block_delta') return this.addDelta(event)
    if (type === 'content_block_start') {
      const open = { block: { ...read.record(event.content_block, 'content_block') }, json: '' }
      this.blocks.push(open)
      this.byIndex.set(event.index, open)
      // The server has handed the request to another model.
      if (open.block.type === 'fallback')
        this.addFields(present({ model: (open.block.to as Fields | undefined)?.model }))
      return open.block.type === 'text' ? read.string(open.block.text ?? '', 'content_block.text') : ''
    }
    if (type === 'content_block_stop' && event.incomplete === true) {
      // A whole reply leaves such a block out. Its text has gone out already, and so stays.
      const open = this.byIndex.get(event.index)
      if (open !== undefined && open.block.type !== 'text') open.isDropped = true
    } else if (type === 'message_start') {
      this.addFields(read.record(event.message, 'message'))
      this.id = read.string(this.message.id ?? '', 'message.id')
    } else if (type === 'message_delta') {
      const { delta, ...rest } = event
      this.addFields({ ...rest, ...read.record(delta ?? {}, 'delta') })
      this.finished ||= Boolean(this.message.stop_reason)
    }
    return ''
  }

  whole(): Fields {
    return {
      ...this.message,
      content: this.blocks.filter(({ isDropped }) => !isDropped).map(closed),
      ...present({ usage: this.usage }),
    }
  }

  typeAt(index: unknown): unknown {
    return this.byIndex.get(index)?.block.type
  }

  /** A tool call's input as the model wrote it. */
  jsonAt(index: unknown): string | undefined {
    return this.byIndex.get(index)?.json || undefined
  }

  /** The block that has that index, as it stands. */
  blockAt(index: unknown): Fields | undefined {
    const open = this.byIndex.get(index)
    return open && closed(open)
  }

  /** Each count is a total so far, and is left out or null if it has not changed. */
  private addFields({ usage, ...fields }: Fields): void {
    this.message = { ...this.message, ...fields }
    if (typeof fields.model === 'string') this.model = fields.model
    if (usage == null) return
    const counts = this.read.record(usage, 'usage')
    this.usage = this.usage === undefined ? counts : { ...this.usage, ...present(counts) }
  }

  private addDelta(event: Fields): string {
    const { read } = this
    const { type, ...delta } = read.record(event.delta, 'delta')
    const open = this.byIndex.get(event.index)
    if (open === undefined) throw read.wrong('index', 'that of a block that has started', event.index)
    const field = GROWS.get(type as string)
    if (field !== undefined) {
      if (open.block.type !== field) throw read.wrong('index', `that of a ${field} block`, event.index)
      const text = read.string(delta[field], `delta.${field}`)
      open.block[field] = read.string(open.block[field] ?? '', `content_block.${field}`) + text
      return field === 'text' ? text : ''
    }
    if (type === 'input_json_delta') open.json += read.string(delta.partial_json, 'delta.partial_json')
    else if (type === 'citations_delta') {
      open.block.citations = [...read.records(open.block.citations ?? [], 'citations'), delta.citation]
    } else if (open.block.type !== 'text') open.block = { ...open.block, ...delta }
    return ''
  }
}
