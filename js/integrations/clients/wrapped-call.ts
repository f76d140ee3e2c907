/** One call of a wrapped client's `create`, through the pipeline. */

import {
  type Adapter,
  Data,
  type Exchange,
  Identity,
  type Readings,
  type ReplyCodec,
  type Target,
  type TranslatedRequest,
  Vendor,
  type Via,
} from '../../adapter/index.js'
import { type CallOptions, ConfigurationError, type Tool } from '../../index.js'
import { type ClientResult, streamResult, wholeResult } from './client-promise.js'
import { credentialHeaders, plainHeaders, type SdkClient } from './endpoint.js'
import { iteratorOf } from './event-iterator.js'
import { checkReply, failureOf, post, type Resource, requestIdOf } from './exchange.js'
import { inRequest } from './fields.js'
import { Deployment } from './members.js'
import type { Endpoint, Fields } from './protocol.js'
import type { Outgoing, Refusals } from './remedies.js'
import { type Route, readRequest, toolsIn, writeRequest } from './route.js'
import { showUnreadable } from './tool-calls.js'

export type Caller = Pick<CallOptions, 'principal' | 'metadata'>

/** What is known of one client. */
export interface Whereabouts {
  client: SdkClient
  endpoint: Endpoint
  id: string
  url: string
  /** A client's key can be replaced at any time. */
  credential(): string
  refusals: Refusals
}

/** What the calls of one wrapped client share. */
export interface Wrapping extends Whereabouts {
  where: string
  adapter: Adapter
  /** For the client of a pool's member. */
  whereaboutsOf(client: SdkClient): Whereabouts
  caller: Caller
  /** The tools that every call is offered, and that `runToolCalls` runs. */
  tools: Tool[]
  /** The SDK's own class. */
  Stream: new (
    iterator: () => AsyncIterator<Fields>,
    controller: AbortController,
  ) => AsyncIterable<unknown>
}

/** Request options that cannot change a reply. */
const UNKEYED = ['signal', 'timeout', 'streamIdleTimeout', 'maxRetries', 'idempotencyKey', 'headers', 'stream']
UNKEYED.push('onRetry', 'onCallFinished', 'openTelemetry', '__span', '__metadata')

function codecOf(route: Route, endpoint: Endpoint, model: unknown): ReplyCodec<Fields> {
  return {
    name: route.name,
    isRaw: true,
    read(whole) {
      const response = route.readReply(whole, endpoint)
      const requestId = REQUEST_IDS.get(whole)
      if (requestId !== undefined) response.requestId = requestId
      return response
    },
    write: (response, whole) =>
      route.writeReply(
        whole ? response : showUnreadable(response),
        whole ?? { model: response.model ?? model },
        endpoint,
      ),
    markCached: (whole) => ({ ...whole, hookline: { cached: true } }),
  }
}

/** Of the replies that have just come from the server. */
const REQUEST_IDS = new WeakMap<Fields, string | undefined>()

/** Anthropic's `wait` runs nothing: it tells the caller that the model is idle. */
const runsInCaller = (tool: Fields): boolean => !Vendor.runsTool(tool) && !/^wait_\d/.test(String(tool.type))

function refusalOf({ adapter, tools }: Wrapping, route: Route, body: Fields): string | undefined {
  const nameOf = (tool: Fields): string => String(route.readTool(tool).name ?? tool.type)
  const own = toolsIn(route, body)
  const twice = own.map(nameOf).find((name) => tools.some((tool) => tool.name === name))
  if (twice !== undefined) return `two tools are named "${twice}"`
  const bare = own.find(runsInCaller)
  if (bare === undefined || !adapter.actsOnTools) return route.problem?.(body)
  return `the middleware acts on tool calls, but tool "${nameOf(bare)}" would run without it. Give the tool in the \`tools\` option, and run its calls with \`runToolCalls\``
}

/** The call may wait in a queue, and what was keyed, counted and checked has to be what is sent. */
export function snapshotOf(params: unknown, given: Fields): Outgoing {
  // The SDKs let an option replace the whole body.
  const { body: replaced, ...options } = given
  if (options.query != null) options.query = Data.copy(options.query)
  if (options.headers != null)
    options.headers = options.headers instanceof Headers ? new Headers(options.headers) : Data.copy(options.headers)
  return { body: Data.copy({ ...inRequest.record(replaced ?? params, 'body') }), options }
}

/** A request's own headers and fields can name another key or account. */
function credentialFor({ credential }: Wrapping, { body, options }: Outgoing): string {
  const own = credentialHeaders(options.headers)
  return own.length === 0 && body.workspace_id == null
    ? credential()
    : Identity.of([credential(), own, body.workspace_id]).id
}

export function targetOf(wrapping: Wrapping, outgoing: Outgoing): Target {
  const { endpoint, id, url } = wrapping
  const model = typeof outgoing.body.model === 'string' ? outgoing.body.model : undefined
  return { name: endpoint.name, model, id: `${id} ${model}`, url, credential: credentialFor(wrapping, outgoing) }
}

/** The request options that can change a reply. */
export const keyedOptions = (options: Fields): unknown[] => [
  Data.restOf(options, ...UNKEYED),
  plainHeaders(options.headers),
]

export class WrappedCall {
  private readonly wrapping: Wrapping
  private readonly route: Route
  private readonly resourceOf: (client: SdkClient) => Resource | undefined
  private readonly body: Fields
  private readonly options: Fields
  private readonly exchange: Exchange<Fields>
  private headers: Headers | undefined

  constructor(
    wrapping: Wrapping,
    route: Route,
    resourceOf: WrappedCall['resourceOf'],
    params: unknown,
    given: Fields = {},
  ) {
    const { where, adapter, endpoint, tools } = wrapping
    const snapshot = snapshotOf(params, given)
    const { body, options } = snapshot
    const request = readRequest(route, endpoint, body, adapter.caches)
    const refusal = refusalOf(wrapping, route, body)
    if (refusal !== undefined) throw new ConfigurationError(`${where}: ${refusal}`)
    if (tools.length > 0) request.tools = [...(request.tools ?? []), ...tools]
    if (adapter.caches) request.native = [request.native, ...keyedOptions(options)]
    const target = targetOf(wrapping, snapshot)
    this.wrapping = wrapping
    this.route = route
    this.resourceOf = resourceOf
    this.body = body
    this.options = adapter.ownsAttempts ? { ...options, maxRetries: 0 } : options
    this.exchange = {
      codec: codecOf(route, endpoint, target.model),
      target,
      targetOfMember: (member) => this.targetOf(member),
      reportsHeaders: true,
      settings: () => [body],
      ownSettings: () => [Data.restOf(body, ...route.messageFields)],
      threadIsReply: true,
      hasOwnCarrier: true,
      adapterOf: (name) => (tools.some((tool) => tool.name === name) ? adapter : undefined),
      request,
      options: adapter.callOptions(wrapping.caller, options.signal as AbortSignal | undefined),
    }
  }

  run(): Promise<ClientResult<unknown>> {
    return this.body.stream ? this.streamed() : this.whole()
  }

  private async whole(): Promise<ClientResult<Fields>> {
    const { endpoint } = this.wrapping
    const data = await this.wrapping.adapter.complete(this.exchange, async (request, signal, via) => {
      try {
        const { data, headers } = await this.send(request, signal, via)
        const whole = checkReply(endpoint, data)
        REQUEST_IDS.set(whole, requestIdOf(headers))
        return whole
      } catch (error) {
        throw failureOf(endpoint, error, signal)
      }
    })
    return wholeResult(data, this.headers, { ...this.options, body: this.body })
  }

  /** Like the SDKs, it rejects for a failure before the stream begins, and ends in silence on `controller.abort()`. */
  private async streamed(): Promise<ClientResult<AsyncIterable<unknown>>> {
    const { route, body, exchange } = this
    const { endpoint, Stream } = this.wrapping
    const events = this.wrapping.adapter.stream<Fields, Fields>(
      exchange,
      (request, signal, via) => this.readings(request, signal, via),
      (emit) => route.writer(endpoint, body, emit),
    )
    const first = await events.next()
    const controller = new AbortController()
    const data = new Stream(iteratorOf(first, events, controller), controller)
    return streamResult(data, this.headers, { ...this.options, body, stream: true }, controller)
  }

  private readings(request: TranslatedRequest, signal: AbortSignal | undefined, via: Via): Readings<Fields, Fields> {
    let requestId: string | undefined
    const open = async (): Promise<unknown> => {
      const { data, headers } = await this.send(request, signal, via)
      requestId = requestIdOf(headers)
      return data
    }
    const identify = (whole: Fields): Fields => {
      REQUEST_IDS.set(whole, requestId)
      return whole
    }
    return this.route.readings(this.wrapping.endpoint, { open, identify, signal })
  }

  private targetOf(member: object): Target | undefined {
    const { wrapping, exchange } = this
    const deployment = Deployment.of(member)
    if (deployment === undefined || this.resourceOf(deployment.client) === undefined) return undefined
    const { client, model = exchange.target.model } = deployment
    if (client === wrapping.client && model === exchange.target.model) return exchange.target
    const { endpoint, id, url, credential } = wrapping.whereaboutsOf(client)
    return { name: endpoint.name, model, id: `${id} ${model}`, url, credential: credential() }
  }

  private async send(request: TranslatedRequest, signal: AbortSignal | undefined, via: Via): ReturnType<typeof post> {
    const { route, body, exchange, wrapping } = this
    const { endpoint } = wrapping
    const member = via.member && Deployment.of(via.member)
    const { client, refusals } = member ? wrapping.whereaboutsOf(member.client) : wrapping
    const resource = this.resourceOf(client) as Resource
    const plain = writeRequest(route, endpoint, body, exchange.request, request)
    const written = route.placeFoundTools?.(plain, request) ?? plain
    // Limits, budgets and the cache need the usage, whether or not the caller has asked for it.
    if (body.stream && this.wrapping.adapter.needsUsage) Object.assign(written, route.usageFields?.(written))
    const outgoing = {
      body: Vendor.redact(request, route.fit?.(written) ?? written),
      options: { ...this.options, signal },
    }
    const sent = await refusals.send(
      route.remedies,
      member?.adapt(outgoing, resource) ?? outgoing,
      (each) => post(resource, each),
      via.resend,
    )
    this.headers = sent.headers
    if (sent.headers) via.onHeaders?.(sent.headers)
    return sent
  }
}
