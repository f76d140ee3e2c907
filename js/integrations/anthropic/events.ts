/** Anthropic's events, on their way through the pipeline to the caller of a wrapped client. */

import { Blocks, type Body, Data, type Dialect, type EventWriter, type Readings } from '../../adapter/index.js'
import type { ToolCall } from '../../index.js'
import { readEvents } from '../clients/exchange.js'
import { inReply } from '../clients/fields.js'
import type { Endpoint, Fields } from '../clients/protocol.js'
import type { StreamAttempt } from '../clients/route.js'
import { newId, showUnreadable } from '../clients/tool-calls.js'
import { blocksAt, checkBlocks } from './blocks.js'
import { MessagesReader } from './reader.js'

/** The call that an event has closed, and its block with the input as text, since parsing rounds large numbers. */
const CALLS = new WeakMap<Fields, { call: ToolCall; block: Fields }>()

export async function* messagesReadings(
  endpoint: Endpoint,
  { open, identify, signal }: StreamAttempt,
): Readings<Fields, Fields> {
  const reader = new MessagesReader(endpoint)
  const dialect = blocksAt(endpoint)
  const closing: Fields[] = []
  for await (const [event, content] of readEvents(endpoint, reader, open, signal)) {
    const { type, index } = event
    const blockType = reader.typeAt(index)
    if (type === 'message_delta' || type === 'message_stop') closing.push(event)
    else if (blockType === undefined || blockType === 'text')
      yield content === '' ? { event } : { event, delta: { content } }
    else if (type !== 'content_block_stop' || event.incomplete === true)
      yield { event, echo: true, partial: type === 'content_block_delta' }
    else {
      const block = checkBlocks([reader.blockAt(index)], inReply(endpoint), 'content')[0] as Fields
      const { call, part } = dialect.read(block)
      if (call !== undefined)
        CALLS.set(event, { call, block: { ...block, input: reader.jsonAt(index) ?? block.input } })
      yield { event, delta: call ? { toolCalls: [call] } : part && { parts: [part] }, echo: true }
    }
  }
  yield { reply: identify(reader.whole()), closing: reader.finished ? closing : undefined }
}

/** A block as it opens, and the deltas that complete it. */
function piecesOf(block: Fields): [Fields, ...Fields[]] {
  const { type, text, thinking, signature, input } = block
  if (type === 'text')
    return [
      { ...block, text: '' },
      { type: 'text_delta', text },
    ]
  if (type === 'thinking') {
    const deltas = [
      { type: 'thinking_delta', thinking },
      { type: 'signature_delta', signature },
    ]
    return [{ ...block, thinking: '', signature: '' }, ...deltas]
  }
  if (type !== 'tool_use') return [block]
  const json = typeof input === 'string' ? input : JSON.stringify(input)
  return [
    { ...block, input: {} },
    { type: 'input_json_delta', partial_json: json },
  ]
}

/** It numbers the blocks itself, because hooks may add some and drop others. */
export class MessagesWriter implements EventWriter<Fields, Fields> {
  private readonly dialect: Dialect<Fields>
  private readonly emit: (event: Fields) => void
  private model: unknown
  private hasBegun = false
  private index = -1
  /** The type of the block that is open. */
  private open: unknown

  constructor(endpoint: Endpoint, { model }: Fields, emit: (event: Fields) => void) {
    this.dialect = blocksAt(endpoint)
    this.model = model
    // The SDK's helpers build their message inside the events that they get.
    this.emit = (event) => emit(Data.copy(event))
  }

  answeredBy(model: string): void {
    this.model = model
  }

  pass(event: Fields): void {
    const { type, delta } = event
    this.hasBegun ||= type === 'message_start'
    if (type === 'content_block_start') this.start(event.content_block as Fields, event)
    else if (type === 'content_block_stop') this.stop(event)
    else if (type !== 'content_block_delta') this.emit(event)
    else {
      if (this.open === undefined) this.start({ type: 'text', text: '' })
      this.emit({ ...event, index: this.index, delta })
    }
  }

  write({ content: text, toolCalls, parts }: Body, template?: Fields): void {
    for (const block of Blocks.write(this.dialect, { parts })) this.sendBlock(block)
    if (text && this.open !== 'text') this.start({ type: 'text', text: '' })
    if (text) this.sendDelta({ type: 'text_delta', text })
    const before = template && CALLS.get(template)
    const calls =
      before && Data.equals(toolCalls, [before.call])
        ? [before.block]
        : Blocks.write(this.dialect, showUnreadable({ toolCalls }))
    for (const block of calls) this.sendBlock(block)
  }

  end(reply: Fields, closing?: Fields[]): void {
    this.begin(reply)
    this.stop()
    const delta = Data.restOf(reply, 'id', 'type', 'role', 'model', 'content', 'usage')
    const usage = reply.usage ?? { output_tokens: 0 }
    for (const event of closing ?? [{ type: 'message_delta', delta, usage }, { type: 'message_stop' }]) this.emit(event)
  }

  replay(reply: Fields): void {
    this.begin(reply)
    for (const block of reply.content as Fields[]) this.sendBlock(block)
    this.end(reply)
  }

  private begin(reply?: Fields): void {
    if (this.hasBegun) return
    this.hasBegun = true
    const blank = { id: newId('msg'), type: 'message', role: 'assistant', model: this.model }
    const usage = reply?.usage ?? { input_tokens: 0, output_tokens: 0 }
    const message = { ...blank, ...reply, content: [], stop_reason: null, stop_sequence: null, usage }
    this.emit({ type: 'message_start', message })
  }

  private start(block: Fields, event?: Fields): void {
    this.begin()
    this.stop()
    this.open = block.type
    this.emit({ ...event, type: 'content_block_start', index: ++this.index, content_block: block })
  }

  private stop(event?: Fields): void {
    if (this.open !== undefined) this.emit({ ...event, type: 'content_block_stop', index: this.index })
    this.open = undefined
  }

  private sendDelta(delta: Fields): void {
    this.emit({ type: 'content_block_delta', index: this.index, delta })
  }

  private sendBlock(block: Fields): void {
    const [opened, ...deltas] = piecesOf(block)
    this.start(opened)
    for (const delta of deltas) this.sendDelta(delta)
    this.stop()
  }
}
