/** Reads a provider's stream once, for the call that asked for it and for any that follow that call. */

import { copy } from '../data.js'
import { HooklineError } from '../errors.js'
import { chunkProblem, invalidReply } from '../pipeline/shapes.js'
import type { CompletionResponse, Provider, StreamChunk } from '../types.js'
import { Assembly, hasContent } from './assembly.js'

export interface Reader {
  /** Takes a chunk, and tells whether it went out. A reader that waits for the whole reply takes none. */
  read(chunk: StreamChunk): boolean
  /** Whether it wants another chunk. If not, it calls `nudge` when that may have changed. */
  wants(nudge: () => void): boolean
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
  private pausedSince: number | undefined
  private pausedMs = 0
  private resume: (() => void) | undefined
  private readonly isTimed: boolean

  constructor(isShared: boolean, isTimed: boolean) {
    this.history = isShared ? [] : undefined
    this.isTimed = isTimed
  }

  /** How long the provider has kept us waiting, once it has sent a chunk. A slow consumer does not count. */
  get silenceMs(): number | undefined {
    if (!this.begun) return undefined
    return this.waitingSince === undefined ? 0 : Math.max(0, Date.now() - this.waitingSince)
  }

  /** How long the readers have kept the provider waiting. */
  get readerMs(): number {
    return this.pausedMs + (this.pausedSince === undefined ? 0 : Math.max(0, Date.now() - this.pausedSince))
  }

  /** Forgets the last attempt. */
  begin(): void {
    this.received = this.pausedSince = undefined
    this.pausedMs = 0
  }

  join(reader: Reader): void {
    this.readers.add(reader)
    for (const chunk of this.history ?? []) this.give(reader, chunk)
    this.nudge()
  }

  leave(reader: Reader): void {
    this.readers.delete(reader)
    this.nudge()
  }

  /** Stops reading the current stream, and forgets what it sent. */
  reset(): void {
    this.attempt++
    this.history &&= []
    this.rest = this.waitingSince = undefined
    this.begun = false
    this.nudge()
  }

  /** Reads at the pace of the fastest reader. */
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
        if (hasContent(chunk)) received.begun = true
        else received.unseen++
        const lacksModel = chunk.finishReason && assembly.reply.model === undefined && provider.model !== undefined
        held.push(lacksModel ? { ...chunk, model: provider.model } : chunk)
        if (flowing) {
          for (const each of held) this.broadcast(each)
          held = []
          while (attempt === this.attempt && !this.isWanted()) await new Promise<void>(this.pause)
          if (attempt !== this.attempt) break
        }
        if (this.isTimed) this.waitingSince = Date.now()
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
    if (attempt === this.attempt) this.rest = held
    return assembly.reply as CompletionResponse
  }

  private readonly pause = (resume: () => void): void => {
    this.resume = resume
    if (this.isTimed) this.pausedSince = Date.now()
  }

  private readonly nudge = (): void => {
    this.pausedMs = this.readerMs
    this.pausedSince = undefined
    this.resume?.()
    this.resume = undefined
  }

  private isWanted(): boolean {
    for (const reader of this.readers) if (reader.wants(this.nudge)) return true
    return false
  }

  private broadcast(chunk: StreamChunk): void {
    this.history?.push(chunk)
    for (const reader of this.readers) this.give(reader, chunk)
  }

  private give(reader: Reader, chunk: StreamChunk): void {
    if (reader.read(this.history === undefined ? chunk : copy(chunk))) this.delivered = true
  }
}
