/** The events of OpenAI's Responses API, on their way through the pipeline to the caller of a wrapped client. */

import { Blocks, type Body, Data, type Dialect, type EventWriter, type Readings, Vendor } from '../../adapter/index.js'
import { failedReply, readEvents, throwIfFailed } from '../clients/exchange.js'
import { inReply } from '../clients/fields.js'
import type { Endpoint, Fields, StreamReader } from '../clients/protocol.js'
import type { StreamAttempt } from '../clients/route.js'
import { newId, showUnreadable } from '../clients/tool-calls.js'
import { itemsAt, outputText } from './responses-items.js'

const OPENING = new Set<unknown>(['response.created', 'response.queued', 'response.in_progress'])
const ENDING = new Set<unknown>(['response.completed', 'response.incomplete', 'response.failed'])

/** The SDK adds this to a whole reply. */
export function outputTextOf(output: Fields[]): string {
  const blocks = output.flatMap(({ type, content }) => (type === 'message' ? (content as Fields[]) : []))
  return blocks.map(({ type, text }) => (type === 'output_text' ? text : '')).join('')
}

/** The last event has the whole response, so there is little to add up. */
class ResponsesReader implements StreamReader {
  readonly id = ''
  finished = false
  private readonly endpoint: Endpoint
  private response: Fields = {}
  private readonly items: Fields[] = []

  constructor(endpoint: Endpoint) {
    this.endpoint = endpoint
  }

  add(event: Fields): string {
    const { type } = event
    const read = inReply(this.endpoint)
    if (type === 'response.output_text.delta' || type === 'response.refusal.delta')
      return read.string(event.delta, 'delta')
    if (type === 'error') throw failedReply(this.endpoint, Data.isRecord(event.error) ? event.error : event)
    if (type === 'response.output_item.done') this.items.push(read.record(event.item, 'item'))
    if (OPENING.has(type) || ENDING.has(type)) this.response = read.record(event.response, 'response')
    if (this.response.error)
      throwIfFailed(
        this.endpoint,
        this.response,
        Vendor.openAiUsage(read.usage(this.response.usage), Vendor.RESPONSES_WORDS),
      )
    this.finished ||= ENDING.has(type)
    return ''
  }

  whole(): Fields {
    const { response, items, finished } = this
    // Some servers leave out of the last event what they have streamed.
    const listed = inReply(this.endpoint).records(response.output ?? [], 'response.output')
    const output = listed.length > 0 ? listed : items
    return { ...response, ...(!finished && { status: null }), output, output_text: outputTextOf(output) }
  }
}

export async function* responsesReadings(
  endpoint: Endpoint,
  { open, identify, signal }: StreamAttempt,
): Readings<Fields, Fields> {
  const reader = new ResponsesReader(endpoint)
  const dialect = itemsAt(endpoint, inReply(endpoint))
  const closing: Fields[] = []
  for await (const [event, content] of readEvents(endpoint, reader, open, signal)) {
    const { type } = event
    if (reader.finished) closing.push(event)
    else if (OPENING.has(type)) yield { event }
    else if (content !== '') yield { event, delta: { content }, echo: true }
    else if (type !== 'response.output_item.done')
      yield { event, echo: true, partial: /\.delta$|_call\./.test(String(type)) }
    else {
      const { call, part } = dialect.read(event.item as Fields)
      yield { event, delta: call ? { toolCalls: [call] } : part && { parts: [part] }, echo: true }
    }
  }
  yield { reply: identify(reader.whole()), closing: reader.finished ? closing : undefined }
}

/** Either all of the server's events pass, or only those that open the stream, and the rest are written here. */
export class ResponsesWriter implements EventWriter<Fields, Fields> {
  private readonly dialect: Dialect<Fields>
  private readonly emit: (event: Fields) => void
  private model: unknown
  private sequence = 0
  private items = 0
  private id: unknown
  /** The message whose text is going out. */
  private open: { id: unknown; text: string } | undefined

  constructor(endpoint: Endpoint, { model }: Fields, emit: (event: Fields) => void) {
    this.dialect = itemsAt(endpoint, inReply(endpoint))
    this.model = model
    this.emit = emit
  }

  answeredBy(model: string): void {
    this.model = model
  }

  pass(event: Fields): void {
    if (event.type === 'response.output_item.added') this.items++
    this.id ??= (event.response as Fields | undefined)?.id ?? ''
    this.send(Data.copy(event))
  }

  write({ content, toolCalls, parts }: Body, template?: Fields): void {
    this.begin({ id: newId('resp'), object: 'response', model: this.model })
    const before = toolCalls && Data.isRecord(template?.item) ? [template.item] : []
    const calls = before.length > 0 ? { toolCalls } : showUnreadable({ toolCalls })
    for (const item of Blocks.write(this.dialect, { parts })) this.sendItem(item)
    if (content) this.sendText(content, template?.item_id)
    for (const item of Blocks.write(this.dialect, calls, before)) this.sendItem(item)
  }

  end(reply: Fields, closing?: Fields[]): void {
    this.begin(reply)
    this.closeText()
    // The SDK refuses a stream whose id changes, and it may have begun before there was a reply.
    const response = { ...Data.restOf(reply, 'output_text'), id: this.id || reply.id }
    const type = reply.status === 'incomplete' ? 'response.incomplete' : 'response.completed'
    for (const event of closing !== undefined && response.id === reply.id ? closing : [{ type, response }])
      this.send(Data.copy(event))
  }

  replay(reply: Fields): void {
    this.begin(reply)
    for (const item of reply.output as Fields[]) this.sendItem(item)
    this.end(reply)
  }

  private send(event: Fields): void {
    this.emit({ ...event, sequence_number: this.sequence++ })
  }

  private begin(reply: Fields): void {
    if (this.id !== undefined) return
    this.id = reply.id
    for (const type of ['response.created', 'response.in_progress']) {
      const empty = { status: 'in_progress', incomplete_details: null, output: [], usage: null }
      this.send({ type, response: { ...Data.restOf(reply, 'output_text'), ...empty } })
    }
  }

  private sendText(text: string, id: unknown): void {
    if (id !== undefined && id !== this.open?.id) this.closeText()
    if (this.open === undefined) {
      this.open = { id: id ?? newId('msg'), text: '' }
      this.addItem({ id: this.open.id, type: 'message', role: 'assistant', status: 'in_progress', content: [] })
      this.sendStep('content_part.added', this.open.id, { content_index: 0, part: outputText('') })
    }
    this.open.text += text
    this.sendStep('output_text.delta', this.open.id, { content_index: 0, delta: text, logprobs: [] })
  }

  private closeText(): void {
    if (this.open === undefined) return
    const { id, text } = this.open
    this.open = undefined
    this.closePart(id, 0, outputText(text))
    this.finishItem({ id, type: 'message', role: 'assistant', status: 'completed', content: [outputText(text)] })
  }

  private sendItem(item: Fields): void {
    this.closeText()
    const { id, type, name } = item
    if (type === 'message') {
      this.addItem({ ...item, status: 'in_progress', content: [] })
      for (const [content_index, part] of (item.content as Fields[]).entries()) {
        const field = part.type === 'refusal' ? 'refusal' : 'text'
        this.sendStep('content_part.added', id, { content_index, part: { ...Data.copy(part), [field]: '' } })
        this.sendStep(`${part.type}.delta`, id, { content_index, delta: part[field], logprobs: [] })
        this.closePart(id, content_index, part)
      }
    } else if (type === 'function_call') {
      this.addItem({ ...item, status: 'in_progress', arguments: '' })
      this.sendStep('function_call_arguments.delta', id, { delta: item.arguments })
      this.sendStep('function_call_arguments.done', id, { name, arguments: item.arguments })
    } else {
      this.addItem(item)
    }
    this.finishItem(item)
  }

  private closePart(id: unknown, content_index: number, part: Fields): void {
    this.sendStep(`${part.type}.done`, id, { content_index, ...Data.restOf(part, 'type', 'annotations') })
    this.sendStep('content_part.done', id, { content_index, part: Data.copy(part) })
  }

  private addItem(item: Fields): void {
    this.send({ type: 'response.output_item.added', output_index: this.items++, item: Data.copy(item) })
  }

  private finishItem(item: Fields): void {
    this.send({ type: 'response.output_item.done', output_index: this.items - 1, item: Data.copy(item) })
  }

  private sendStep(type: string, item_id: unknown, fields: Fields): void {
    this.send({ type: `response.${type}`, item_id, output_index: this.items - 1, ...fields })
  }
}
