/** What `OpenAIProvider` and `AnthropicProvider` share. */

import {
  aBoolean,
  aName,
  anObject,
  type CallOptions,
  type CompletionRequest,
  type CompletionResponse,
  ConfigurationError,
  checkCallOptions,
  copy,
  invalidRequest,
  isRecord,
  kindOf,
  mendRequest,
  messageOf,
  messagesProblem,
  type Provider,
  type Rule,
  required,
  type StreamChunk,
} from '../../internal.js'
import { endpointOf, identityOf, type SdkClient } from './endpoint.js'
import { checkReply, extraFields, failureOf, readEvents } from './exchange.js'
import { present, wellFormed } from './fields.js'
import type { Endpoint, Fields, Protocol } from './protocol.js'

export interface SdkProviderOptions<Client> {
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
  model: required(aName),
  apiKey: aName,
  baseURL: aName,
  client: aClient,
  providerOptions: anObject,
  lenient: aBoolean,
  id: aName,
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
    throw new ConfigurationError(`${where}: ${messageOf(cause)}`, { cause })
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
  // Truly private, so that logging a provider does not log the client's key.
  readonly #connection: Connection
  readonly #endpoint: Endpoint
  readonly #defaults: Fields

  protected constructor(options: SdkProviderOptions<unknown>, connection: Connection) {
    const { where, name, client } = connection
    const { model, id, lenient, providerOptions, apiKey, baseURL, client: _, ...settings } = options
    this.#connection = connection
    this.#endpoint = endpointOf(where, name, client, lenient ? 'stop' : undefined)
    this.#defaults = copy(extraFields(name, providerOptions))
    this.name = name
    this.model = model
    const variant = { ...settings, lenient: lenient || undefined, providerOptions }
    this.id = `${id ?? identityOf(this.#endpoint, client, variant)} ${model}`
  }

  async complete(request: CompletionRequest, options: CallOptions = {}): Promise<CompletionResponse> {
    const body = this.#body(request, options, false)
    try {
      return this.#connection.protocol.reply(
        checkReply(this.#endpoint, await this.#send(body, options)),
        this.#endpoint,
      )
    } catch (error) {
      throw failureOf(this.#endpoint, error, options.signal)
    }
  }

  /**
   * Text goes out as it comes, and all else once the reply is whole. An event without text gives an empty chunk, which
   * shows an idle timeout that the model is at work.
   */
  async *stream(request: CompletionRequest, options: CallOptions = {}): AsyncIterableIterator<StreamChunk> {
    const body = this.#body(request, options, true)
    const { protocol } = this.#connection
    const reader = protocol.reader(this.#endpoint)
    const events = readEvents(this.#endpoint, reader, () => this.#send(body, options), options.signal)
    for await (const [, content] of events) yield { id: reader.id, delta: content === '' ? {} : { content } }
    const { id, toolCalls, parts, finishReason, usage } = protocol.reply(reader.whole(), this.#endpoint)
    if (toolCalls || parts) yield { id, delta: present({ parts, toolCalls }) }
    yield present({ id, delta: {}, finishReason, usage })
  }

  #send(body: Fields, { signal }: CallOptions): PromiseLike<unknown> {
    return this.#connection.resource.create(body as never, { signal, maxRetries: 0 })
  }

  #body(request: CompletionRequest, options: CallOptions, stream: boolean): Fields {
    const problem = isRecord(request)
      ? messagesProblem(request.messages)
      : `it must be an object, not ${kindOf(request)}`
    if (problem !== undefined) throw invalidRequest(problem)
    checkCallOptions(this.name, options)
    const { protocol } = this.#connection
    const body = {
      model: this.model,
      ...(stream && protocol.streamFields),
      ...this.#defaults,
      ...protocol.body(mendRequest(request), this.#endpoint),
      ...extraFields(this.name, request.providerOptions),
      stream: stream || undefined,
    }
    // The copy refuses data that is too deep to walk.
    return wellFormed(copy(present(body)))
  }
}
