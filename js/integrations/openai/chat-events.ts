/** The chunks of Chat Completions, on their way through the pipeline to the caller of a wrapped client. */

import { type Body, Data, type EventWriter, type Readings } from '../../adapter/index.js'
import { readEvents } from '../clients/exchange.js'
import { type Endpoint, type Fields, owns } from '../clients/protocol.js'
import type { StreamAttempt } from '../clients/route.js'
import { newId } from '../clients/tool-calls.js'
import { REASONING_FIELDS, writeReasoning } from './chat-messages.js'
import { ChatReader } from './chat-reader.js'

const choiceOf = (holder: Fields): Fields | undefined => (holder.choices as Fields[] | null)?.[0]
const isFilled = (value: unknown): boolean => (Array.isArray(value) ? value.length > 0 : Boolean(value))

function callsOf(reply: Fields): Fields[] | undefined {
  const { message } = choiceOf(reply) as { message: { tool_calls?: Fields[] } }
  return message.tool_calls?.map((call, index) => ({ index, ...Data.copy(call) }))
}

/** Fields of a delta with content that hooks see only once it is whole, or never. */
const PARTIAL_FIELDS = ['tool_calls', 'audio', ...REASONING_FIELDS]

export async function* chatReadings(
  endpoint: Endpoint,
  { open, identify, signal }: StreamAttempt,
): Readings<Fields, Fields> {
  const reader = new ChatReader(endpoint)
  const closing: Fields[] = []
  for await (let [event, content] of readEvents(endpoint, reader, open, signal)) {
    const choice = choiceOf(event)
    const delta = (choice?.delta ?? {}) as Fields
    const partial =
      PARTIAL_FIELDS.some((field) => isFilled(delta[field])) ||
      (Array.isArray(delta.content) && delta.content.some(({ type }) => type !== 'text'))
    if (reader.finished && content === '' && !partial) {
      closing.push(event)
      continue
    }
    if (choice?.finish_reason) {
      // Some servers finish in the chunk that has the last content, but the finish has to wait for the middleware.
      closing.push({ ...event, choices: [{ ...choice, delta: {}, logprobs: null }] })
      event = { ...Data.restOf(event, 'usage'), choices: [{ ...choice, finish_reason: null }] }
    }
    yield { event, delta: content === '' ? undefined : { content }, echo: partial, partial }
  }
  yield { reply: identify(reader.whole()), closing: reader.finished ? closing : undefined }
}

export class ChatWriter implements EventWriter<Fields, Fields> {
  private readonly endpoint: Endpoint
  private readonly emit: (event: Fields) => void
  private readonly wantsUsage: boolean
  /** The chunk or completion whose id, time and model the next chunks get. */
  private head: Fields
  private hasRole = false
  /** Tool calls are written at the end, from the reply, which has their arguments as the model wrote them. */
  private owesCalls = false

  constructor(endpoint: Endpoint, { model, stream_options: options }: Fields, emit: (event: Fields) => void) {
    this.endpoint = endpoint
    this.emit = emit
    this.wantsUsage = Boolean((options as Fields | undefined)?.include_usage)
    this.head = { model }
  }

  answeredBy(model: string): void {
    this.head = { ...this.head, model }
  }

  pass(event: Fields): void {
    this.head = event
    this.hasRole ||= choiceOf(event) !== undefined
    this.emit(Data.copy(event))
  }

  write({ content, toolCalls = [], parts }: Body, template?: Fields): void {
    this.head = template ?? this.head
    const reasoning = Data.restOf(writeReasoning(this.endpoint, parts))
    if (reasoning !== undefined) this.send(reasoning)
    const blocks = parts?.flatMap((part) =>
      part.type === 'opaque' && owns(this.endpoint, part.provider) ? [part.data] : [],
    )
    if (blocks?.length) this.send({ content: blocks })
    if (content) this.send({ content })
    this.owesCalls ||= toolCalls.length > 0
  }

  end(reply: Fields, closing?: Fields[]): void {
    if (this.owesCalls) this.send({ tool_calls: callsOf(reply) })
    if (closing !== undefined && this.hasRole) {
      // The chunk with the usage may be there only because the middleware needed it.
      for (const event of closing) if (this.wantsUsage || choiceOf(event) !== undefined) this.emit(event)
      return
    }
    const { message, logprobs, ...choice } = choiceOf(reply) as Fields
    const { hookline } = reply
    this.head = { ...reply, ...this.head, model: reply.model ?? this.head.model }
    this.send({}, choice, hookline === undefined ? undefined : { hookline })
    if (this.wantsUsage && reply.usage) this.emit({ ...this.chunk(), choices: [], usage: reply.usage })
  }

  replay(reply: Fields): void {
    const { message, logprobs = null } = choiceOf(reply) as { message: Fields; logprobs: unknown }
    const calls = callsOf(reply)
    this.head = reply
    this.send({ ...message, ...(calls && { tool_calls: calls }) }, { logprobs })
    this.end(reply)
  }

  private chunk(): Fields {
    this.head = { ...this.head, id: this.head.id || newId('chatcmpl') }
    const fields = Data.restOf(this.head, 'choices', 'usage', 'obfuscation', 'hookline')
    return { created: Math.floor(Date.now() / 1000), ...fields, object: 'chat.completion.chunk' }
  }

  private send(delta: Fields, choice?: Fields, more?: Fields): void {
    const first = this.hasRole ? delta : { role: 'assistant', ...delta }
    this.hasRole = true
    this.emit({ ...this.chunk(), choices: [{ index: 0, delta: first, finish_reason: null, ...choice }], ...more })
  }
}
