/** What a vendor's wire protocol has to offer, for a provider to be built on it. */

import type { CompletionRequest, CompletionResponse, FinishReason, MediaPart, Part } from '../../index.js'
import type { TakesMedia } from './refused-media.js'
import type { Remedy } from './remedies.js'

export type Fields = Record<string, unknown>

/** The server at the other end. */
export interface Endpoint {
  /** The vendor whose protocol it speaks, which is also its key in `providerOptions`. */
  name: string
  /** Marks what only this server may get back. Two servers of one protocol cannot check each other's signatures. */
  tag: string
  /** What a whole reply without a finish reason counts as. By default it is malformed. */
  unfinished?: FinishReason
}

/** Adds the events of a stream up to the reply that the server would have sent whole. */
export interface StreamReader {
  readonly id: string
  readonly model?: string
  /** Whether the server has said that the reply is over. */
  readonly finished: boolean
  /** Returns the text that the event adds. */
  add(event: Fields): string
  whole(): Fields
}

/** What a provider and a wrapped client both need of a protocol. */
export interface Wire {
  /** What the server holds for the request: nothing, something fixed, or something that the request may change. */
  heldState(body: Fields): 'fixed' | 'changing' | undefined
  readFormat(body: Fields): CompletionRequest['responseFormat']
  takesMedia: TakesMedia
  /** Moves the tools that `toolSearch` has found out of the cached prefix, where the vendor has a way. */
  placeFoundTools?(body: Fields, request: CompletionRequest): Fields
  /** The last changes to a body, for what this model is known to refuse. */
  fit?(body: Fields): Fields
  remedies: readonly Remedy[]
}

export interface Protocol extends Wire {
  /** The request's body, without `model`, `stream` and `providerOptions`. */
  body(request: CompletionRequest, endpoint: Endpoint): Fields
  /** What a streamed request has besides. */
  streamFields: Fields
  reply(whole: Fields, endpoint: Endpoint): CompletionResponse
  reader(endpoint: Endpoint): StreamReader
  /** Whether the SDK has refused to send a request unless it is streamed. */
  demandsStream?(error: unknown): boolean
}

export const isMedia = (part: Part): part is MediaPart => part.type === 'image' || part.type === 'file'

export const owns = (endpoint: Endpoint, provider: string | undefined): boolean =>
  provider === endpoint.tag || provider === endpoint.name
