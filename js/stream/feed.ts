/** Reads a provider's stream once, for the call that asked for it and for any that follow that call. */

import { copy } from '../data.js'
import { HooklineError } from '../errors.js'
import { chunkProblem, invalidReply } from '../pipeline/shapes.js'
import type { Order } from '../protocol.js'
import type { CompletionResponse, Provider, StreamChunk } from '../types.js'
import { Assembly, hasContent } from './assembly.js'
import { Pacing } from './pacing.js'

export const alreadyStreaming = (): HooklineError =>
  new HooklineError('STREAM_ALREADY_STARTED', 'Content has gone out, so the reply cannot be made again or replaced')

export interface Reader {
  /** Takes a chunk, and tells whether it went out. A reader that waits for the whole reply takes none. */
  read(chunk: StreamChunk): boolean
  /** Whether it wants another chunk. If not, it calls `nudge` when that may have changed. */
  wants(nudge: () => void): boolean
  /** Drops what it has taken and not let out, because the attempt has ended. */
  forget(): void
  abort(reason: unknown): void
}

/** What one attempt's stream has sent. */
interface Received {
  reply: Assembly['reply']
  /** Whether any of it was content. */
  begun: boolean
  /** Chunks without content of ours, such as pieces of reasoning or of a tool call. Each is about a token. */
  unseen: number
}

export class Feed {
  /** Whether content has gone out to any reader. */
  delivered = false
  /**
   * The chunks of a finished stream that have not gone out: from its finish reason on, and any empty ones before.
   * They wait until the built-ins are done with the reply.
   */
  rest: StreamChunk[] | undefined
  received: Received | undefined
  private readonly readers = new Set<Reader>()
  /** What has gone out, for readers who join later. Readers then get copies, which their hooks may edit. */
  private history: StreamChunk[] | undefined
  private waitingSince: number | undefined
  private begun = false
  private attempt = 0
  private readonly pacing: Pacing
  private readonly isTimed: boolean

  constructor(order: Order) {
    this.history = order.sharesAttempts ? [] : undefined
    this.isTimed = order.cancelsAttempts
    this.pacing = new Pacing(order, { want: (nudge) => this.isWanted(nudge), giveUp: () => this.giveUp(order) })
  }

  /** How long the provider has kept us waiting, once it has sent a chunk. A slow consumer does not count. */
  get silenceMs(): number | undefined {
    if (!this.begun) return undefined
    return this.waitingSince === undefined ? 0 : Math.max(0, Date.now() - this.waitingSince)
  }

  /** How long the readers have kept the provider waiting. */
  get readerMs(): number {
    return this.pacing.readerMs
  }

  /** Forgets the last attempt. */
  begin(): void {
    this.received = undefined
    this.pacing.begin()
  }

  join(reader: Reader): void {
    this.readers.add(reader)
    for (const chunk of this.history ?? []) this.give(reader, chunk)
    this.pacing.nudge()
  }

  leave(reader: Reader): void {
    this.readers.delete(reader)
    this.pacing.nudge()
  }

  /** Stops reading the current stream, and forgets what it sent. */
  reset(): void {
    this.attempt++
    this.history &&= []
    this.rest = this.waitingSince = undefined
    this.begun = false
    for (const reader of this.readers) reader.forget()
    this.pacing.stop()
  }

  async pump(provider: Provider, stream: AsyncIterable<StreamChunk>): Promise<CompletionResponse> {
    const { attempt } = this
    const assembly = new Assembly()
    const received: Received = { reply: assembly.reply, begun: false, unseen: 0 }
    this.received = received
    let held: StreamChunk[] = []
    let flowing = false
    try {
      for await (const chunk of stream) {
        if (attempt !== this.attempt) break
        const problem = chunkProblem(chunk)
        if (problem !== undefined) throw invalidReply(provider, `in a chunk, ${problem}`)
        this.begun = true
        this.waitingSince = undefined
        assembly.add(chunk)
        flowing = assembly.reply.finishReason === undefined && (flowing || hasContent(chunk))
        const isFirst = !received.begun && hasContent(chunk)
        if (hasContent(chunk)) received.begun = true
        else received.unseen++
        const lacksModel =
          (isFirst || chunk.finishReason) && assembly.reply.model === undefined && provider.model !== undefined
        held.push(lacksModel ? { ...chunk, model: provider.model } : chunk)
        let now: number | undefined
        if (flowing) {
          for (const each of held) this.broadcast(each)
          held = []
          while (attempt === this.attempt && !this.pacing.goesOn()) {
            await this.pacing.pause(this.isTimed)
            now = this.pacing.wokenAt
          }
          if (attempt !== this.attempt) break
        }
        if (this.isTimed) this.waitingSince = now ?? Date.now()
      }
      if (assembly.reply.finishReason === undefined) {
        throw new HooklineError(
          'INCOMPLETE_STREAM',
          `The stream of provider "${provider.name}" is incomplete: it closed without a finish reason`,
        )
      }
    } catch (error) {
      if (attempt === this.attempt) this.reset()
      throw error
    }
    if (attempt === this.attempt) {
      this.rest = held
      this.pacing.stop()
    }
    return assembly.reply as CompletionResponse
  }

  private isWanted(nudge: () => void): boolean {
    for (const reader of this.readers) if (reader.wants(nudge)) return true
    return false
  }

  private giveUp({ unreadMs }: Order): void {
    const message = `Nothing was read from the stream for ${unreadMs} ms while it held a place under \`maxConcurrent\``
    for (const reader of this.readers) reader.abort(new HooklineError('STREAM_NOT_READ', message))
  }

  private broadcast(chunk: StreamChunk): void {
    this.history?.push(chunk)
    for (const reader of this.readers) this.give(reader, chunk)
  }

  private give(reader: Reader, chunk: StreamChunk): void {
    if (reader.read(this.history === undefined ? chunk : copy(chunk))) this.delivered = true
  }
}
