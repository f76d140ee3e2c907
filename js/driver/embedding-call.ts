/** A model call that gives a vector for each input. A cache narrows it to the inputs that are new. */

import { invalidRequest } from '../pipeline/shapes.js'
import type { Batch, Ending, Reply, RequestSize, VectorEffects } from '../protocol.js'
import type { CompletionRequest, Message } from '../types.js'
import { type EmbeddingReply, inputOf, measureInputs, VECTORS, type Vector } from './embedding-request.js'
import { ModelCall, type Setting } from './model-call.js'
import { routeOf } from './provider.js'
import { loadVector, saveVector } from './saved-vector.js'

export interface EmbeddingSetting extends Setting {
  /** All else that can change a vector. Nothing, if the vectors cannot be cached one by one. */
  variant(): string | undefined
  /** The latest request that went out. */
  sent?: CompletionRequest
}

/** The inputs that one cache was asked for, and the vectors that it has for them so far. */
interface Lookup {
  messages: Message[]
  vectors: Vector[]
  /** The places of the inputs that it passed on. */
  missing: number[]
}

export class EmbeddingCall extends ModelCall implements VectorEffects {
  declare readonly setting: EmbeddingSetting
  private narrowed: CompletionRequest | undefined
  /** One for each cache that the call is inside. */
  private readonly lookups: Lookup[] = []

  override get request(): CompletionRequest {
    if (this.narrowed !== undefined) return this.narrowed
    const request = super.request
    const [count, given] = [request.messages.length, this.setting.draft.source.messages.length]
    if (count !== given) {
      throw invalidRequest(
        `an embedding call needs one message for each of its ${given} inputs, and hooks left ${count}`,
      )
    }
    return request.embeddings && request.fallback === false
      ? request
      : { ...request, embeddings: true, fallback: false }
  }

  /** The record is made by the outermost task, which has not seen the cache narrow a layer's request. */
  override measureRequest(): RequestSize {
    return measureInputs((this.parent === undefined && this.setting.sent) || this.request)
  }

  override describeEnd(failure: { error: unknown } | undefined): Ending {
    return { ...super.describeEnd(failure), inputs: this.setting.draft.source.messages.length }
  }

  override summarize(isEnd: boolean): object {
    return isEnd ? {} : { provider: this.provider.name.toWellFormed(), inputs: this.request.messages.length }
  }

  openBatch(): Batch | undefined {
    const { messages, cache } = this.request
    const variant = cache === false ? undefined : this.setting.variant()
    if (variant === undefined || messages.length === 0) return undefined
    this.lookups.push({ messages, vectors: new Array(messages.length), missing: [] })
    return { count: messages.length, route: routeOf(this.providerAt(0)), variant, principal: this.principal }
  }

  getInput(place: number): { text: string; tokens?: number } {
    const input = inputOf(this.lookup.messages[place] as Message)
    return typeof input === 'string' ? { text: input } : { text: input.join(), tokens: input.length }
  }

  loadVector(place: number, saved: string): boolean {
    const vector = loadVector(saved)
    if (vector !== undefined) this.lookup.vectors[place] = vector
    return vector !== undefined
  }

  narrowBatch(places: number[]): void {
    const { lookup } = this
    lookup.missing = places
    this.narrowed = { ...this.request, messages: places.map((place) => lookup.messages[place] as Message) }
  }

  saveVector(index: number): string {
    return saveVector((this.reply as EmbeddingReply)[VECTORS]?.[index] as Vector)
  }

  closeBatch(sources: number[]): Reply {
    const { vectors, missing } = this.lookups.pop() as Lookup
    const reply: EmbeddingReply =
      missing.length > 0 ? this.reply : { id: '', content: '', finishReason: 'stop', cached: true }
    for (const [index, place] of missing.entries()) vectors[place] = reply[VECTORS]?.[index] as Vector
    // A caller may change a vector in place, so a repeated input gets a copy.
    const all = sources.map((source, place) => (source === place ? vectors[place] : vectors[source]?.slice()))
    return this.takeReply({ ...reply, [VECTORS]: all } as EmbeddingReply)
  }

  private get lookup(): Lookup {
    return this.lookups.at(-1) as Lookup
  }
}
