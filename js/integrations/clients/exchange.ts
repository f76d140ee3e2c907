/** One request to a vendor's server, and the reading of its reply. */

import { type CompletionRequest, HooklineError, invalidReply, isRecord, kindOf } from '../../internal.js'
import { inRequest } from './fields.js'
import type { Endpoint, Fields, StreamReader } from './protocol.js'

/** Keys of `providerOptions` whose fields are for one vendor alone, so that a fallback does not get them. */
const NAMESPACES = new Set(['openai', 'anthropic'])

/** The fields that `providerOptions` add to the body. */
export function extraFields(name: string, providerOptions: CompletionRequest['providerOptions']): Fields {
  if (providerOptions === undefined) return {}
  const options = inRequest.record(providerOptions, 'providerOptions')
  const shared = Object.entries(options).filter(([key]) => !NAMESPACES.has(key))
  return { ...Object.fromEntries(shared), ...inRequest.record(options[name] ?? {}, `providerOptions.${name}`) }
}

/** What to throw for an SDK's error. The SDKs have errors of their own for an abort, and none for unreadable JSON. */
export function failureOf(endpoint: Endpoint, error: unknown, signal: AbortSignal | undefined): unknown {
  if (signal?.aborted) return signal.reason
  if (!(error instanceof SyntaxError)) return error
  return Object.assign(invalidReply(endpoint, 'it is not valid JSON'), { cause: error })
}

export function checkReply(endpoint: Endpoint, whole: unknown): Fields {
  if (!isRecord(whole)) {
    throw invalidReply(endpoint, `it must be a JSON object, not ${kindOf(whole)}. Check \`baseURL\``)
  }
  // Gateways send the failure of the server behind them with status 200.
  if (isRecord(whole.error) && whole.choices === undefined) throw failedReply(endpoint, whole.error)
  return whole
}

/** `error` is kept under the name that the SDKs use, where the retry policy looks for it. */
export function failedReply(endpoint: Endpoint, error: Fields): HooklineError {
  const reason = typeof error.message === 'string' ? error.message : 'it gave no reason'
  return Object.assign(new HooklineError('REPLY_FAILED', `Provider "${endpoint.name}" failed: ${reason}`), { error })
}

/** Adds each event to `reader`, and gives it with its text. It throws unless the stream is complete. */
export async function* readEvents(
  endpoint: Endpoint,
  reader: StreamReader,
  open: () => PromiseLike<unknown>,
  signal: AbortSignal | undefined,
): AsyncGenerator<[event: Fields, text: string]> {
  let isEmpty = true
  try {
    for await (const event of (await open()) as AsyncIterable<unknown>) {
      if (!isRecord(event)) throw invalidReply(endpoint, `an event must be a JSON object, not ${kindOf(event)}`)
      isEmpty = false
      yield [event, reader.add(event)]
    }
  } catch (error) {
    throw failureOf(endpoint, error, signal)
  }
  // The SDKs end the loop in silence, both on an abort and when the server closes early.
  signal?.throwIfAborted()
  if (reader.finished || (endpoint.unfinished === 'stop' && !isEmpty)) return
  const problem = `The stream of provider "${endpoint.name}" is incomplete: it closed without a finish reason`
  throw new HooklineError('INCOMPLETE_STREAM', `${problem}. If this server never sends one, set \`lenient: true\``)
}
