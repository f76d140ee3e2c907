/** What the SDKs' `create` returns: a promise that can also give the HTTP response. */

import { Data } from '../../adapter/index.js'
import { requestIdOf } from './exchange.js'
import type { Fields } from './protocol.js'

/** What the SDKs' helpers know of a request. */
class Props {
  readonly options: Fields
  readonly controller: AbortController | undefined
  readonly #respond: () => Response
  #response: Response | undefined

  constructor(options: Fields, respond: () => Response, controller?: AbortController) {
    this.options = options
    this.controller = controller
    this.#respond = respond
  }

  /** Its body is the reply as the middleware has left it. */
  get response(): Response {
    this.#response ??= this.#respond()
    return this.#response
  }
}

export interface ClientResult<T> {
  data: T
  /** Those of the server's response. A cache hit has none. */
  headers: Headers | undefined
  props: Props
}

/** The SDKs keep the request's id on a reply, out of sight of `JSON.stringify`. */
function withRequestId<T>({ data, headers }: ClientResult<T>): T {
  if (!Data.isRecord(data) || Symbol.asyncIterator in data || Object.hasOwn(data, '_request_id')) return data
  return Object.defineProperty(data, '_request_id', { value: requestIdOf(headers) ?? null })
}

export class ClientPromise<T> extends Promise<T> {
  readonly #answer: Promise<ClientResult<T>>

  constructor(answer: Promise<ClientResult<T>>) {
    // Like the SDKs' own, it settles through `then` alone, so that a caller of `withResponse` has one promise to handle.
    super((resolve) => resolve(undefined as T))
    this.#answer = answer
  }

  static override get [Symbol.species](): PromiseConstructor {
    return Promise
  }

  // biome-ignore lint/suspicious/noThenProperty: it is a promise
  override then<A = T, B = never>(
    onValue?: ((value: T) => A | PromiseLike<A>) | null,
    onError?: ((reason: unknown) => B | PromiseLike<B>) | null,
  ): Promise<A | B> {
    return this.#answer.then(withRequestId).then(onValue, onError)
  }

  async asResponse(): Promise<Response> {
    return (await this.#answer).props.response
  }

  async withResponse(): Promise<{
    data: T
    response: Response
    request_id: string | null
    workspace_id?: string | null
  }> {
    const answer = await this.#answer
    const { headers } = answer
    const workspace_id = headers?.get('anthropic-workspace-id') ?? undefined
    return {
      data: withRequestId(answer),
      response: answer.props.response,
      request_id: requestIdOf(headers) ?? null,
      workspace_id,
    }
  }

  /** The SDKs' `parse` helpers call this. */
  _thenUnwrap<U>(transform: (data: T, props: Props) => U): ClientPromise<U> {
    const unwrap = (answer: ClientResult<T>): ClientResult<U> => ({
      ...answer,
      data: transform(withRequestId(answer), answer.props),
    })
    return new ClientPromise(this.#answer.then(unwrap))
  }

  /** Anthropic's tool runner calls this, and reads a stream from the response. */
  async _responseProps(): Promise<Fields> {
    const { response, options, controller } = (await this.#answer).props
    return { response, options, controller }
  }
}

function responseOf(body: string | ReadableStream, type: string, from: Headers | undefined): Response {
  const headers = new Headers(from)
  // They described the server's bytes.
  for (const name of ['content-length', 'content-encoding', 'transfer-encoding']) headers.delete(name)
  headers.set('content-type', type)
  return new Response(body, { headers })
}

/** `options` are the caller's, with the body. */
export function wholeResult<T>(data: T, headers: Headers | undefined, options: Fields): ClientResult<T> {
  return {
    data,
    headers,
    props: new Props(options, () => responseOf(JSON.stringify(data), 'application/json', headers)),
  }
}

/** The body of its response reads from `data`, and only when it is read itself. */
export function streamResult<T extends AsyncIterable<unknown>>(
  data: T,
  headers: Headers | undefined,
  options: Fields,
  controller: AbortController,
): ClientResult<T> {
  async function* frames(): AsyncGenerator<string> {
    let isNamed = false
    for await (const event of data) {
      const { type } = event as { type?: string }
      isNamed = type !== undefined
      yield `${isNamed ? `event: ${type}\n` : ''}data: ${JSON.stringify(event)}\n\n`
    }
    if (!isNamed && !controller.signal.aborted) yield 'data: [DONE]\n\n'
  }
  const respond = (): Response => {
    const source = frames()
    const pull = async (body: ReadableStreamDefaultController): Promise<void> => {
      const { done, value } = await source.next()
      if (done) body.close()
      else body.enqueue(Buffer.from(value))
    }
    const body = new ReadableStream({ pull, cancel: () => controller.abort() }, { highWaterMark: 0 })
    return responseOf(body, 'text/event-stream', headers)
  }
  return { data, headers, props: new Props(options, respond, controller) }
}
