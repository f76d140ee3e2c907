/** Reads and writes the AI SDK's stream parts. */

import type {
  LanguageModelV4Content as Content,
  LanguageModelV4StreamResult,
  LanguageModelV4GenerateResult as Result,
  LanguageModelV4StreamPart as StreamPart,
} from '@ai-sdk/provider'
import { Blocks, type Body, Data, type EventWriter, type Reading, type Readings } from '../../adapter/index.js'
import { REPLY } from './blocks.js'

type Growing = Extract<Content, { type: 'text' | 'reasoning' }>

/** Anthropic opens with a `custom` part. It waits for real content, so that a failure before that can be retried. */
export async function* readStream(result: LanguageModelV4StreamResult): Readings<Result, StreamPart> {
  let waiting: Reading<StreamPart>[] | undefined = []
  for await (const item of readParts(result)) {
    if (waiting !== undefined && 'event' in item) {
      const isOpening =
        item.event.type === 'custom' || (waiting.length > 0 && !item.partial && item.delta === undefined)
      if (isOpening) {
        waiting.push(item)
        continue
      }
    }
    if (waiting?.length) {
      yield* waiting
      waiting = undefined
    }
    if ('event' in item && (item.partial || item.delta)) waiting = undefined
    yield item
  }
}

/** An `error` part ends the stream, by throwing its error. */
async function* readParts({ stream, request, response }: LanguageModelV4StreamResult): Readings<Result, StreamPart> {
  const content: Content[] = []
  const open = new Map<string, Growing>()
  const result: Partial<Result> = { content, request, response, warnings: [] }
  let finish: Extract<StreamPart, { type: 'finish' }> | undefined
  const grow = (
    type: Growing['type'],
    { id, providerMetadata }: { id: string } & Pick<Growing, 'providerMetadata'>,
  ) => {
    let block = open.get(type + id)
    if (block === undefined) {
      block = { type, text: '' } as Growing
      open.set(type + id, block)
      content.push(block)
    }
    if (providerMetadata !== undefined) block.providerMetadata = providerMetadata
    return block
  }
  for await (const event of stream as unknown as AsyncIterable<StreamPart>) {
    switch (event.type) {
      case 'text-delta':
        grow('text', event).text += event.delta
        yield { event, delta: { content: event.delta } }
        break
      case 'text-start':
        grow('text', event)
        yield { event }
        break
      case 'text-end':
        Object.assign(grow('text', event), event.citations && { citations: event.citations })
        open.delete(`text${event.id}`)
        yield { event }
        break
      case 'reasoning-start':
      case 'reasoning-delta':
        grow('reasoning', event).text += 'delta' in event ? event.delta : ''
        yield { event, echo: true, partial: 'delta' in event }
        break
      case 'reasoning-end':
        yield { event, echo: true, delta: Blocks.read(REPLY, [grow('reasoning', event)]) }
        open.delete(`reasoning${event.id}`)
        break
      case 'tool-input-start':
      case 'tool-input-delta':
      case 'tool-input-end':
      case 'raw':
        yield { event, echo: true, partial: event.type === 'tool-input-delta' }
        break
      case 'stream-start':
        result.warnings = event.warnings
        yield { event }
        break
      case 'response-metadata': {
        const { type, ...metadata } = event
        result.response = { ...result.response, ...metadata }
        yield { event }
        break
      }
      case 'ping':
        yield { event }
        break
      case 'finish':
        finish = event
        break
      case 'error':
        throw event.error
      default:
        content.push(event)
        yield { event, delta: Blocks.read(REPLY, [event]) }
    }
  }
  if (finish === undefined) return
  const { type, ...ending } = finish
  yield { reply: { ...result, ...ending } as Result, closing: [finish] }
}

export class PartWriter implements EventWriter<Result, StreamPart> {
  private readonly emit: (part: StreamPart) => void
  private hasStarted = false
  private isNamed = false
  /** The text blocks that have begun and not ended. */
  private readonly open = new Set<string>()
  private count = 0

  constructor(emit: (part: StreamPart) => void) {
    this.emit = emit
  }

  pass(event: StreamPart, isShared = false): void {
    if (!this.hasStarted && event.type !== 'stream-start') this.emit({ type: 'stream-start', warnings: [] })
    this.hasStarted = true
    this.isNamed ||= event.type === 'response-metadata'
    // A hook may have replaced the chunk that a block's start was on.
    if (event.type === 'text-delta' && !this.open.has(event.id)) this.pass({ type: 'text-start', id: event.id })
    if (event.type === 'text-start') this.open.add(event.id)
    if (event.type !== 'text-end' || this.open.delete(event.id)) this.emit(isShared ? Data.copy(event) : event)
  }

  write({ content, ...rest }: Body, template?: StreamPart): void {
    if (content) {
      const id = template?.type === 'text-delta' ? template.id : ([...this.open].at(-1) ?? this.nextId())
      this.pass({ type: 'text-delta', id, delta: content })
    }
    for (const block of Blocks.write(REPLY, rest, template?.type === 'tool-call' ? [template] : [])) this.block(block)
  }

  end({ finishReason, usage, providerMetadata, response }: Result, closing?: StreamPart[]): void {
    // A fallback's stream has no part that names its model.
    if (!this.isNamed && response?.modelId)
      this.pass({ type: 'response-metadata', id: response.id, modelId: response.modelId })
    for (const id of this.open) this.pass({ type: 'text-end', id })
    for (const event of closing ?? [{ type: 'finish', finishReason, usage, providerMetadata }]) this.pass(event)
  }

  replay(result: Result): void {
    const { id, modelId, timestamp } = result.response ?? {}
    this.pass({ type: 'stream-start', warnings: result.warnings })
    this.pass({ type: 'response-metadata', id, modelId, timestamp })
    for (const block of result.content) this.block(block)
    this.end(result)
  }

  private block(block: Content): void {
    if (block.type !== 'text' && block.type !== 'reasoning') {
      this.pass(block)
      return
    }
    const { type, text, ...extras } = block
    const id = this.nextId()
    this.pass({ type: `${type}-start`, id, providerMetadata: block.providerMetadata })
    this.pass({ type: `${type}-delta`, id, delta: text })
    this.pass({ ...extras, type: `${type}-end`, id })
  }

  private nextId(): string {
    return `hookline-${this.count++}`
  }
}
