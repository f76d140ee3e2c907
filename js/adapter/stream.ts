/**
 * One streamed call of a framework's model, through the pipeline.
 *
 * Each of the model's events rides on a chunk, and goes out as it came if the chunk does. Events that repeat text or
 * arguments where hooks cannot see them go out only if nothing in the list can change a chunk.
 */

import { ModelCall } from '../driver/model-call.js'
import { resendOf } from '../driver/resend.js'
import type { Plan } from '../pipeline/plan.js'
import { hasContent } from '../stream/assembly.js'
import { iterate, type Sink } from '../stream/channel.js'
import type { CompletionResponse, StreamChunk } from '../types.js'
import { type Body, detached, sameBody } from './blocks.js'
import { type Exchange, type Hear, onBehalfOf, type Send, settingOf } from './exchange.js'
import { overhearingStream } from './overhear.js'
import { noteCalls } from './provenance.js'
import { Replies } from './reply.js'
import { forOwnModel } from './request.js'

/** One of the model's events. */
export interface Reading<Event> {
  event: Event
  /** What it adds to the reply: a fragment of text, or tool calls and parts that are now whole. */
  delta?: Body
  /** It holds content in a form that hooks do not see, or makes sense only with such events. */
  echo?: boolean
  /** An echo with a piece of reasoning or of a tool call. Once it has gone out, nothing is retried. */
  partial?: boolean
}

/** The last item of a stream that was complete. `closing` are the events that end it. */
export interface Ending<Reply, Event> {
  reply: Reply
  closing?: Event[]
}

export type Readings<Reply, Event> = AsyncIterable<Reading<Event> | Ending<Reply, Event>>

/** Writes the framework's events for one stream. */
export interface EventWriter<Reply, Event> {
  /** Sends an event as the model gave it. If `isShared`, another call's consumer has the same object. */
  pass(event: Event, isShared: boolean): void
  /** Names the model that is answering in place of the framework's own, ahead of its content. */
  answeredBy?(model: string): void
  /** Sends content that a hook has changed, or that another provider gave. `template` is the event that held it. */
  write(delta: Body, template?: Event): void
  /** Ends the stream. There is a `closing` only if the reply is the one that those events came with. */
  end(reply: Reply, closing?: Event[]): void
  /** Sends and ends a whole reply: a cache hit, or one that was held back. By default it is `write` and `end`. */
  replay?(reply: Reply): void
}

const READING: unique symbol = Symbol('hookline.reading')

type Chunk<Event> = StreamChunk & { [READING]?: Reading<Event> }

type Pace = Pick<Sink<unknown>, 'isHungry'>

class Relay<Reply, Event> implements Sink<StreamChunk> {
  private readonly plan: Plan
  private readonly exchange: Exchange<Reply>
  private readonly open: Send<Readings<Reply, Event>>
  private readonly writer: EventWriter<Reply, Event>
  private readonly pace: Pace
  private readonly hear: Hear
  private heard = 0
  private readonly replies: Replies<Reply>
  private readonly call: ModelCall
  private closing: Event[] | undefined
  private mode: 'live' | 'replay' | undefined
  /** Whether the model's own events are going out, echoes and all. */
  private isVerbatim = false
  /** Whether the consumer has been told which model answers. */
  private isNamed = false

  constructor(
    plan: Plan,
    exchange: Exchange<Reply>,
    open: Send<Readings<Reply, Event>>,
    writer: EventWriter<Reply, Event>,
    pace: Pace,
    hear: Hear,
  ) {
    this.hear = hear
    this.exchange = { ...exchange, request: { ...exchange.request, stream: true } }
    this.plan = plan
    this.open = open
    this.writer = writer
    this.pace = pace
    this.replies = new Replies(exchange.codec)
    const setting = settingOf(plan, this.exchange, (member) => ({
      complete: () => Promise.reject(new Error('A streamed call uses `stream`')),
      stream: (request, options = {}) => {
        const { signal, onHeaders } = options
        const attempt = () => this.open(forOwnModel(request), signal, { member, onHeaders, resend: resendOf(options) })
        return this.chunks(overhearingStream(exchange.reportsHeaders ? undefined : onHeaders, attempt))
      },
    }))
    this.call = ModelCall.streamed(setting, this)
  }

  async run(): Promise<Reply> {
    const { writer, exchange } = this
    const { options } = exchange
    const response: CompletionResponse = await onBehalfOf(options, () => this.call.runStreamed(options.signal))
    noteCalls(this.plan, exchange, response.toolCalls)
    if (response.toolCalls) this.hear(this.call, response.toolCalls.slice(this.heard), response.id)
    const { reply, isIntact } = this.replies.fromResponse(response)
    if (this.mode !== 'replay') {
      writer.end(reply, isIntact ? this.closing : undefined)
    } else if (writer.replay !== undefined) {
      writer.replay(reply)
    } else {
      writer.write(exchange.codec.read(reply))
      writer.end(reply)
    }
    return reply
  }

  isHungry(nudge?: () => void): boolean {
    return this.pace.isHungry(nudge)
  }

  send(chunk: Chunk<Event>): void {
    const { isEnvelope } = this.replies
    const reading = chunk[READING]
    if (chunk.delta.toolCalls !== undefined) noteCalls(this.plan, this.exchange, chunk.delta.toolCalls)
    // A whole reply begins with its parts. It is written at the end, from the reply itself.
    this.mode ??= reading === undefined && chunk.delta.parts?.some(isEnvelope) ? 'replay' : 'live'
    if (this.mode === 'replay') return
    // A framework may turn to a call before the reply has ended.
    if (chunk.delta.toolCalls && !this.exchange.threadIsReply) {
      this.hear(this.call, chunk.delta.toolCalls, chunk.id)
      this.heard += chunk.delta.toolCalls.length
    }
    if (reading !== undefined) this.isVerbatim ||= this.isTransparent()
    if (!this.isNamed && reading === undefined) {
      const model = chunk.model ?? this.call.setting.draft.provider?.model
      if (model !== undefined) this.writer.answeredBy?.(model)
    }
    this.isNamed = true
    const runnable = this.replies.runnable(chunk.delta)
    const isRefused = reading !== undefined && runnable !== chunk.delta
    const parts = chunk.delta.parts?.filter((part) => !isEnvelope(part))
    // What the last chunk sums up has gone out in echoes.
    const isVerbatim = this.isVerbatim && !isRefused
    const delta = isVerbatim ? { content: chunk.delta.content } : { ...runnable, parts }
    if (reading !== undefined && (isVerbatim || (!reading.echo && sameBody(delta, reading.delta ?? {})))) {
      this.writer.pass(reading.event, chunk.cached === true)
    } else if (hasContent({ id: '', delta })) {
      this.writer.write(delta, reading?.event)
    }
  }

  /** Whether chunks reach the consumer as the model gave them. */
  private isTransparent(): boolean {
    return !this.plan.order.rewritesChunks && this.call.withheld.length === 0
  }

  private async *chunks(readings: Readings<Reply, Event>): AsyncGenerator<Chunk<Event>> {
    const sent = { content: '', toolCalls: 0, parts: 0 }
    let hasBegun = false
    for await (const item of readings) {
      if ('reply' in item) {
        const { id, content, toolCalls, parts, ...ending } = this.replies.toResponse(item.reply, sent.content)
        this.closing = item.closing
        const rest = content.startsWith(sent.content) ? content.slice(sent.content.length) : ''
        if (rest !== '') yield { id, delta: { content: rest } }
        yield {
          id,
          delta: { toolCalls: toolCalls?.slice(sent.toolCalls), parts: parts?.slice(sent.parts) },
          ...ending,
        }
        return
      }
      const chunk: Chunk<Event> = { id: '', delta: item.delta ? detached(item.delta) : {}, [READING]: item }
      sent.content += item.delta?.content ?? ''
      sent.toolCalls += item.delta?.toolCalls?.length ?? 0
      sent.parts += item.delta?.parts?.length ?? 0
      if (!hasBegun && item.partial && !hasContent(chunk) && this.isTransparent()) {
        chunk.delta.parts = [this.replies.marker()]
      }
      hasBegun ||= hasContent(chunk)
      yield chunk
    }
  }
}

export function stream<Reply, Event, Out = Event>(
  plan: Plan,
  exchange: Exchange<Reply>,
  open: Send<Readings<Reply, Event>>,
  writer: (emit: (event: Out) => void) => EventWriter<Reply, Event>,
  hear: Hear,
): AsyncIterableIterator<Out> {
  const { options } = exchange
  return iterate<Out>((sink, signal) => {
    const streamed = { ...exchange, options: { ...options, signal } }
    const events = writer((event) => sink.send(event))
    return new Relay(plan, streamed, open, events, sink, hear).run()
  }, options.signal)
}

export function pump<Reply, Event>(
  plan: Plan,
  exchange: Exchange<Reply>,
  open: Send<Readings<Reply, Event>>,
  writer: EventWriter<Reply, Event>,
  hear: Hear,
): Promise<Reply> {
  return new Relay(plan, exchange, open, writer, { isHungry: () => true }, hear).run()
}
