/** One request to a vendor's server, and the reading of its reply. */

import { Check, Data } from '../../adapter/index.js'
import { type CompletionRequest, HooklineError, type Usage } from '../../index.js'
import { inRequest } from './fields.js'
import type { Endpoint, Fields, StreamReader } from './protocol.js'
import type { Outgoing } from './remedies.js'

/** Keys of `providerOptions` whose fields are for one vendor alone, so that a fallback does not get them. */
const NAMESPACES = new Set(['openai', 'anthropic'])

/** The fields that `providerOptions` add to the body. */
export function extraFields(name: string, providerOptions: CompletionRequest['providerOptions']): Fields {
  if (providerOptions === undefined) return {}
  const options = inRequest.record(providerOptions, 'providerOptions')
  const shared = Object.entries(options).filter(([key]) => !NAMESPACES.has(key))
  return { ...Object.fromEntries(shared), ...inRequest.record(options[name] ?? {}, `providerOptions.${name}`) }
}

/** `body` with `extra` laid over it. Tools are added to those that it has, and an output's settings to its format. */
export function withFields(body: Fields, extra: Fields): Fields {
  const merged = { ...body, ...extra }
  if (Array.isArray(body.tools) && Array.isArray(extra.tools)) {
    const nameOf = (tool: Fields): unknown => (tool?.function as Fields | undefined)?.name ?? tool?.name ?? tool
    const added = new Set(extra.tools.map(nameOf))
    merged.tools = [...body.tools.filter((tool) => !added.has(nameOf(tool))), ...extra.tools]
  }
  if (Data.isRecord(body.output_config) && Data.isRecord(extra.output_config))
    merged.output_config = { ...body.output_config, ...extra.output_config }
  return merged
}

export const requestIdOf = (headers: Headers | undefined): string | undefined =>
  headers?.get('x-request-id') ?? headers?.get('request-id') ?? undefined

export interface Resource {
  create(body: Fields, options: Fields): PromiseLike<unknown> & { withResponse?(): Promise<Fields> }
}

/** The SDK's reply or stream, with the headers that it came with. */
export async function post(
  resource: Resource,
  { body, options }: Outgoing,
): Promise<{ data: unknown; headers?: Headers }> {
  const sent = resource.create(body, options)
  // A client that another library has wrapped may give a plain promise.
  if (sent.withResponse === undefined) return { data: await sent }
  const { data, response } = await sent.withResponse()
  return { data, headers: (response as Response).headers }
}

/** What to throw for an SDK's error. The SDKs have errors of their own for an abort, and none for unreadable JSON. */
export function failureOf(endpoint: Endpoint, error: unknown, signal: AbortSignal | undefined): unknown {
  if (signal?.aborted) return signal.reason
  if (!(error instanceof SyntaxError)) return error
  return Object.assign(Check.invalidReply(endpoint, 'it is not valid JSON'), { cause: error })
}

export function checkReply(endpoint: Endpoint, whole: unknown): Fields {
  if (!Data.isRecord(whole)) {
    throw Check.invalidReply(endpoint, `it must be a JSON object, not ${Check.kindOf(whole)}. Check \`baseURL\``)
  }
  throwIfFailed(endpoint, whole)
  return whole
}

/** Gateways send the failure of the server behind them with status 200, in a reply, an event or a choice. */
export function throwIfFailed(endpoint: Endpoint, { error }: Fields, usage?: Usage): void {
  if (typeof error === 'string' && error !== '') throw failedReply(endpoint, { message: error }, usage)
  if (Data.isRecord(error) && Object.values(error).some(Boolean)) throw failedReply(endpoint, error, usage)
}

/** `error` is kept under the name that the SDKs use, where the retry policy looks for it. `usage` is what was billed. */
export function failedReply(endpoint: Endpoint, error: Fields, usage?: Usage): HooklineError {
  const reason = typeof error.message === 'string' ? error.message : 'it gave no reason'
  const failure = new HooklineError('REPLY_FAILED', `Provider "${endpoint.name}" failed: ${reason}`)
  return Object.assign(failure, { error }, usage && { usage })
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
      if (!Data.isRecord(event))
        throw Check.invalidReply(endpoint, `an event must be a JSON object, not ${Check.kindOf(event)}`)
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
