/**
 * A framework's reply as hooks see it, and the way back.
 *
 * The whole native reply travels as one opaque part, so that a cache hit in another process can give it back. It is
 * used as it is only while the rest of the response still says the same.
 */

import { copy, equalsCopy } from '../data.js'
import type { CompletionResponse, Part } from '../types.js'
import { withoutInexact, withRefusedRenamed } from './arguments.js'
import { type Body, detached, sameBody } from './blocks.js'

export interface ReplyCodec<Reply> {
  /** Tags the opaque part, and keeps the cache entries of adapters apart. */
  name: string
  /** Set where the caller gets the vendor's own reply, and no framework runs the tool calls in it. */
  isRaw?: boolean
  read(reply: Reply): CompletionResponse
  /**
   * The reply for a changed or foreign response. Nothing in it may quote the text of `template`, and a call with
   * `invalidArguments` must be written so that it cannot run.
   */
  write(response: CompletionResponse, template: Reply | undefined): Reply
  /** The reply as plain data, without any echo of the request. By default it is kept as it is. */
  keep?(reply: Reply): unknown
  restore?(kept: unknown): Reply
  /** Marks a reply as a cache hit, where the framework has room for that. */
  markCached?(reply: Reply): Reply
}

/** The replies of one model call. */
export class Replies<Reply> {
  private readonly codec: ReplyCodec<Reply>
  private readonly tag: string
  /** The model's latest reply, which may hold more than can be stored. */
  private latest: { reply: Reply; kept: unknown; read: CompletionResponse; response: CompletionResponse } | undefined

  constructor(codec: ReplyCodec<Reply>) {
    this.codec = codec
    this.tag = `${codec.name}:reply`
  }

  readonly isEnvelope = (part: Part): boolean => part.type === 'opaque' && part.provider === this.tag

  /** Some plugins leave the text that they have `streamed` out of a reply that calls tools. */
  toResponse(reply: Reply, streamed = ''): CompletionResponse {
    const read = this.codec.read(reply)
    const omitted = read.content === '' && streamed !== '' ? { omitted: streamed } : undefined
    read.content ||= streamed
    const kept = this.codec.keep?.(reply) ?? reply

    const { toolCalls, parts = [] } = detached(read)
    const response = {
      ...read,
      parts: [...parts, { type: 'opaque', provider: this.tag, data: kept, ...omitted } as const],
    }
    if (toolCalls !== undefined) response.toolCalls = toolCalls
    if (read.usage !== undefined) response.usage = { ...read.usage }
    this.latest = { reply, kept, read, response }
    return response
  }

  /** A part that stands for content which has gone out in pieces. */
  marker(): Part {
    return { type: 'opaque', provider: this.tag, data: null }
  }

  runnable<T extends Body>(body: T): T {
    return this.codec.isRaw ? withRefusedRenamed(body) : withoutInexact(body)
  }

  /** `isIntact` says that this is the reply that the model has just given. */
  fromResponse(given: CompletionResponse, mayBeEdited = true): { reply: Reply; isIntact: boolean } {
    const { codec, latest } = this
    const response = this.runnable(given)
    // Only a hook can have changed the reply in place, and any other change makes a new object.
    if (!mayBeEdited && response === latest?.response) return { reply: latest.reply, isIntact: true }
    const envelope = response.parts?.findLast(this.isEnvelope) as { data: unknown; omitted?: string } | undefined
    const kept = envelope?.data ?? undefined
    // The framework is told only what the vendor has counted.
    const usage = response.usage?.estimated ? undefined : response.usage
    const bare = { ...response, usage, parts: response.parts?.filter((part) => !this.isEnvelope(part)) }
    const isLatest = latest !== undefined && !response.cached && equalsCopy(kept, latest.kept)
    const template = isLatest
      ? latest.reply
      : kept === undefined
        ? undefined
        : (codec.restore?.(kept) ?? copy(kept as Reply))
    const read = isLatest ? latest.read : template && codec.read(template)
    if (read && envelope?.omitted) read.content = envelope.omitted
    const isSame = read && sameBody(bare, read) && bare.finishReason === read.finishReason
    if (isSame && equalsCopy(bare.usage, read.usage)) {
      return { reply: response.cached ? this.marked(template as Reply) : (template as Reply), isIntact: isLatest }
    }
    const reply = codec.write(bare, template)
    return { reply: response.cached ? this.marked(reply) : reply, isIntact: false }
  }

  private marked(reply: Reply): Reply {
    return this.codec.markCached?.(reply) ?? reply
  }
}
