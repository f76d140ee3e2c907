/** One request to a vendor's server, and the reading of its reply. */

import {
  type CompletionRequest,
  type CompletionResponse,
  HooklineError,
  invalidReply,
  isRecord,
  kindOf,
  type StreamChunk,
} from '../../internal.js'
import { inRequest } from './fields.js'
import type { Endpoint, Fields, Protocol } from './protocol.js'

/** Keys of `providerOptions` whose fields are for one protocol alone, so that a fallback does not get them. */
const NAMESPACES = new Set(['openai', 'openaiResponses', 'anthropic'])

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

export function readReply(protocol: Protocol, endpoint: Endpoint, whole: unknown): CompletionResponse {
  if (!isRecord(whole))
    throw invalidReply(endpoint, `it must be a JSON object, not ${kindOf(whole)}. Check \`baseURL\``)
  if (isRecord(whole.error) && whole.choices === undefined && whole.output === undefined) {
    // Gateways send the failure of the server behind them with status 200.
    throw failedReply(endpoint, whole.error)
  }
  return protocol.reply(whole, endpoint)
}

/** `error` is kept under the name that the SDKs use, where the retry policy looks for it. */
export function failedReply(endpoint: Endpoint, error: Fields): HooklineError {
  const reason = typeof error.message === 'string' ? error.message : 'it gave no reason'
  return Object.assign(new HooklineError('REPLY_FAILED', `Provider "${endpoint.name}" failed: ${reason}`), { error })
}

/**
 * Text goes out as it comes, and all else once the reply is whole. An event without text gives an empty chunk, which
 * shows an idle timeout that the model is at work. `mark` may add to the chunk of each event.
 */
export async function* readStream(
  protocol: Protocol,
  endpoint: Endpoint,
  open: () => PromiseLike<unknown>,
  signal: AbortSignal | undefined,
  mark?: (chunk: StreamChunk, event: Fields) => void,
): AsyncGenerator<StreamChunk, CompletionResponse> {
  const reader = protocol.reader(endpoint)
  let events = 0
  try {
    for await (const event of (await open()) as AsyncIterable<unknown>) {
      if (!isRecord(event)) throw invalidReply(endpoint, `an event must be a JSON object, not ${kindOf(event)}`)
      events++
      const content = reader.add(event)
      const chunk = { id: reader.id, delta: content === '' ? {} : { content } }
      mark?.(chunk, event)
      yield chunk
    }
  } catch (error) {
    throw failureOf(endpoint, error, signal)
  }
  // The SDKs end the loop in silence, both on an abort and when the server closes early.
  signal?.throwIfAborted()
  if (!reader.finished && !(endpoint.lenient && events > 0)) {
    const advice = 'If this server never sends one, set `lenient: true`'
    const problem = `The stream of provider "${endpoint.name}" is incomplete: it closed without a finish reason`
    throw new HooklineError('INCOMPLETE_STREAM', `${problem}. ${advice}`)
  }
  const reply = protocol.reply(reader.whole(), endpoint)
  const { id, toolCalls, parts, finishReason, usage } = reply
  if (toolCalls || parts) yield { id, delta: { ...(parts && { parts }), ...(toolCalls && { toolCalls }) } }
  yield { id, delta: {}, finishReason, ...(usage && { usage }) }
  return reply
}
