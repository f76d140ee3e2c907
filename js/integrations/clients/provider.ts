/** What `OpenAIProvider` and `AnthropicProvider` share. */

import { Check, Data, Messages, NATIVE_MODEL, type Rule, Vendor } from '../../adapter/index.js'
import {
  type AttemptOptions,
  type CompletionRequest,
  type CompletionResponse,
  ConfigurationError,
  type Part,
  type Provider,
  type RequestTraits,
  type StreamChunk,
} from '../../index.js'
import { addressOf, credentialOf, endpointOf, identityOf, optionsOf, type SdkClient } from './endpoint.js'
import {
  checkReply,
  extraFields,
  failureOf,
  post,
  type Resource,
  readEvents,
  requestIdOf,
  withFields,
} from './exchange.js'
import { present, wellFormed } from './fields.js'
import { Deployment } from './members.js'
import { type Endpoint, type Fields, owns, type Protocol } from './protocol.js'
import { withoutRefusedMedia } from './refused-media.js'
import { Refusals } from './remedies.js'
import { recordsIn, traitsOf } from './traits.js'

export interface SdkProviderOptions<Client> {
  /** The vendor's name for the model. */
  model: string
  /** By default the SDK reads it from the environment. */
  apiKey?: string
  /** By default the SDK reads it from the environment, or takes the vendor's own. */
  baseURL?: string
  /** A client of your own, in place of `apiKey` and `baseURL`. Its retries are off for this provider's calls. */
  client?: Client
  /** Further fields for every request. A request's own `providerOptions` win. */
  providerOptions?: Record<string, unknown>
  /** Takes a reply without a finish reason as complete, for servers that never send one. Default false. */
  lenient?: boolean
  /** Names the endpoint and its configuration, in place of what can be read from the client. */
  id?: string
}

export const providerRules = (aClient: Rule): Record<keyof SdkProviderOptions<unknown>, Rule> => ({
  model: Check.required(Check.aName),
  apiKey: Check.aName,
  baseURL: Check.aName,
  client: aClient,
  providerOptions: Check.anObject,
  lenient: Check.aBoolean,
  id: Check.aName,
})

export function clientFor<Client>(
  where: string,
  { client, apiKey, baseURL }: SdkProviderOptions<Client>,
  Sdk: new (options: { apiKey?: string; baseURL?: string }) => Client,
): Client {
  if (client !== undefined && (apiKey !== undefined || baseURL !== undefined)) {
    throw new ConfigurationError(`${where}: give either \`client\`, or \`apiKey\` and \`baseURL\`, not both`)
  }
  try {
    return client ?? new Sdk(present({ apiKey, baseURL }))
  } catch (cause) {
    throw new ConfigurationError(`${where}: ${Data.messageOf(cause)}`, { cause })
  }
}

interface Connection {
  where: string
  name: string
  client: SdkClient
  protocol: Protocol
  resource: { create(body: never, options: { signal?: AbortSignal; maxRetries: number }): PromiseLike<unknown> }
}

export abstract class SdkProvider implements Provider {
  readonly name: string
  readonly id: string
  readonly model: string
  readonly url: string
  readonly credential: string
  // Truly private, so that logging a provider does not log the client's key.
  readonly #connection: Connection
  readonly #endpoint: Endpoint
  readonly #defaults: Fields
  readonly #refusals: Refusals

  protected constructor(options: SdkProviderOptions<unknown>, connection: Connection) {
    const { where, name, client } = connection
    const { model, id, lenient, providerOptions, apiKey, baseURL, client: _, ...settings } = options
    this.#connection = connection
    this.#endpoint = endpointOf(where, name, client, lenient ? 'stop' : undefined)
    this.#defaults = Data.copy(extraFields(name, providerOptions))
    this.#refusals = new Refusals(optionsOf(client).defaultHeaders)
    this.name = name
    this.url = addressOf(where, client)
    this.credential = credentialOf(client, id !== undefined)
    this.model = model
    const variant = { ...settings, lenient: lenient || undefined, providerOptions }
    this.id = `${id ?? identityOf(this.#endpoint, client, variant)} ${model}`
  }

  [NATIVE_MODEL](): object {
    const { client, resource } = this.#connection
    return new Deployment(client, this.model, resource, this.#defaults)
  }

  /** What `providerOptions` and the vendor's own parts mean for the cache and for a fallback. */
  traits({ messages, providerOptions }: CompletionRequest): RequestTraits {
    const fields = { ...this.#defaults, ...extraFields(this.name, providerOptions) }
    const traits = traitsOf(this.#connection.protocol, fields, recordsIn(fields.tools))
    // Such as the id of a file that the vendor holds. Another provider would be asked without it.
    const isOwn = (part: Part): boolean => part.type === 'opaque' && owns(this.#endpoint, part.provider)
    if (messages.some(({ role, parts }) => parts !== undefined && role !== 'assistant' && parts.some(isOwn)))
      traits.fallback = false
    return traits
  }

  async complete(request: CompletionRequest, options: AttemptOptions = {}): Promise<CompletionResponse> {
    const body = this.#body(request, options, false)
    try {
      const { data, headers } = await this.#send(body, options)
      return this.#reply(checkReply(this.#endpoint, data), headers)
    } catch (error) {
      if (!this.#connection.protocol.demandsStream?.(error)) throw failureOf(this.#endpoint, error, options.signal)
    }
    const chunks = this.#chunks(request, options)
    for (;;) {
      const { done, value } = await chunks.next()
      if (done) return value
    }
  }

  /**
   * Text goes out as it comes, and all else once the reply is whole. An event without text gives an empty chunk, which
   * shows an idle timeout that the model is at work.
   */
  stream(request: CompletionRequest, options: AttemptOptions = {}): AsyncIterableIterator<StreamChunk> {
    return this.#chunks(request, options)
  }

  async *#chunks(request: CompletionRequest, options: AttemptOptions): AsyncGenerator<StreamChunk, CompletionResponse> {
    const body = this.#body(request, options, true)
    const reader = this.#connection.protocol.reader(this.#endpoint)
    let headers: Headers | undefined
    const open = async (): Promise<unknown> => {
      const sent = await this.#send(body, options)
      headers = sent.headers
      return sent.data
    }
    for await (const [, content] of readEvents(this.#endpoint, reader, open, options.signal)) {
      yield { id: reader.id, delta: content === '' ? {} : { content }, model: reader.model ?? this.model }
    }
    const reply = this.#reply(reader.whole(), headers)
    const { id, toolCalls, parts, finishReason, usage, model, requestId } = reply
    if (toolCalls || parts) yield { id, delta: present({ parts, toolCalls }), model }
    yield present({ id, delta: {}, finishReason, usage, model, requestId })
    return reply
  }

  #reply(whole: Fields, headers: Headers | undefined): CompletionResponse {
    const reply = this.#connection.protocol.reply(whole, this.#endpoint)
    return { model: this.model, ...reply, ...present({ requestId: requestIdOf(headers) }) }
  }

  async #send(body: Fields, options: AttemptOptions): ReturnType<typeof post> {
    const { signal, onHeaders } = options
    const { protocol, resource } = this.#connection
    const outgoing = { body, options: { signal, maxRetries: 0 } }
    const sent = await this.#refusals.send(
      protocol.remedies,
      outgoing,
      (each) => post(resource as Resource, each),
      Vendor.resendOf(options),
    )
    if (sent.headers) onHeaders?.(sent.headers)
    return sent
  }

  #body(given: CompletionRequest, options: AttemptOptions, stream: boolean): Fields {
    Check.request(this.name, given, options)
    const { protocol } = this.#connection
    const extra = extraFields(this.name, given.providerOptions)
    const request = { ...Messages.mend(given) }
    request.messages = withoutRefusedMedia(request.messages, protocol.takesMedia)
    // A format that was read from `providerOptions` goes as it was written there.
    if (request.responseFormat && Data.equals(request.responseFormat, this.traits(given).responseFormat))
      request.responseFormat = undefined
    const { tools, ...defaults } = this.#defaults
    const base = withFields(
      { model: this.model, ...(stream && protocol.streamFields), ...defaults },
      protocol.body(request, this.#endpoint),
    )
    const body = { ...withFields(base, tools === undefined ? extra : { tools, ...extra }), stream: stream || undefined }
    // The copy refuses data that is too deep to walk.
    const sendable = wellFormed(Data.copy(present(protocol.placeFoundTools?.(body, request) ?? body)))
    return protocol.fit?.(sendable) ?? sendable
  }
}
