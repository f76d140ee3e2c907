/**
 * Gets the headers of a model's response where its framework drops them.
 *
 * Node's `fetch` reports each request and response on diagnostics channels. A request that starts inside an attempt is
 * that attempt's. Nothing is subscribed to until a pool asks for headers.
 */

import { AsyncLocalStorage } from 'node:async_hooks'
import { subscribe } from 'node:diagnostics_channel'
import type { AttemptOptions } from '../types.js'

type Listener = NonNullable<AttemptOptions['onHeaders']>

interface Message {
  request: object
  /** Names and values in turn, or an object from a dispatcher that has parsed them. */
  response: { headers: (Buffer | string)[] | Record<string, string> }
}

const ATTEMPTS = new AsyncLocalStorage<Listener>()
const LISTENERS = new WeakMap<object, Listener>()
let isSubscribed = false

function onRequest(message: unknown): void {
  const listener = ATTEMPTS.getStore()
  if (listener !== undefined) LISTENERS.set((message as Message).request, listener)
}

function onResponse(message: unknown): void {
  const { request, response } = message as Message
  const listener = LISTENERS.get(request)
  if (listener === undefined) return
  const { headers } = response
  if (!Array.isArray(headers)) listener(headers)
  else
    listener(
      Object.fromEntries(headers.flatMap((name, at) => (at % 2 ? [] : [[String(name), String(headers[at + 1])]]))),
    )
}

export function overhearing<T>(listener: Listener | undefined, work: () => T): T {
  if (listener === undefined) return work()
  if (!isSubscribed) {
    isSubscribed = true
    subscribe('undici:request:create', onRequest)
    subscribe('undici:request:headers', onResponse)
  }
  return ATTEMPTS.run(listener, work)
}

/** A generator sends its request when it is pulled. */
export function overhearingStream<T>(listener: Listener | undefined, open: () => AsyncIterable<T>): AsyncIterable<T> {
  if (listener === undefined) return open()
  const iterator = overhearing(listener, open)[Symbol.asyncIterator]()
  const next = (): Promise<IteratorResult<T>> => overhearing(listener, () => iterator.next())
  return { [Symbol.asyncIterator]: () => ({ next, return: iterator.return?.bind(iterator) }) }
}
