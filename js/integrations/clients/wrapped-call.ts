/** One call of a wrapped client's `create`, through the pipeline. */

import { type CallOptions, ConfigurationError, copy, type Plan, type Tool, unwatch, watch } from '../../internal.js'
import {
  actsOnTools,
  callOptions,
  complete,
  type Exchange,
  ownsAttempts,
  type ReplyCodec,
  restOf,
  STATEFUL,
  stream,
  type TranslatedRequest,
} from '../kit/index.js'
import { type Answer, streamAnswer, wholeAnswer } from './client-promise.js'
import { plainHeaders } from './endpoint.js'
import { checkReply, failureOf } from './exchange.js'
import { inRequest } from './fields.js'
import type { Endpoint, Fields } from './protocol.js'
import { type Route, readRequest, writeRequest } from './route.js'
import { showUnreadable } from './tool-calls.js'

export type Caller = Pick<CallOptions, 'principal' | 'metadata'>

/** What the calls of one wrapped client share. */
export interface Wrapping {
  where: string
  plan: Plan
  endpoint: Endpoint
  id: string
  caller: Caller
  /** The tools that every call is offered, and that `runToolCalls` runs. */
  tools: Tool[]
  /** The SDK's own class. */
  Stream: new (
    iterator: () => AsyncIterator<Fields>,
    controller: AbortController,
  ) => AsyncIterable<unknown>
}

export interface Resource {
  create(body: Fields, options: Fields): PromiseLike<unknown> & { withResponse?(): Promise<Fields> }
}

/** Request options that cannot change a reply. */
const UNKEYED = ['signal', 'timeout', 'streamIdleTimeout', 'maxRetries', 'idempotencyKey', 'headers', 'stream']
UNKEYED.push('onRetry', 'onCallFinished', 'openTelemetry', '__span', '__metadata')

/** The vendor runs these itself, out of any client's reach. */
const SERVER_TOOL = /^(web_search|web_fetch|code_|file_search|image_generation|mcp|tool_search)/

function codecOf(route: Route, endpoint: Endpoint, model: unknown): ReplyCodec<Fields> {
  return {
    name: route.name,
    read: (whole) => route.readReply(whole, endpoint),
    write: (response, whole) =>
      route.writeReply(whole ? response : showUnreadable(response), whole ?? { model }, endpoint),
    keep: (whole) => whole,
    restore: (kept) => copy(kept as Fields),
    markCached: (whole) => ({ ...whole, hookline: { cached: true } }),
  }
}

function refusalOf({ plan, tools }: Wrapping, route: Route, body: Fields, own: Tool[] = []): string | undefined {
  if (plan.alternatives.length > 0 && route.heldState?.(body)) {
    return 'a fallback cannot continue a conversation that the server holds. Send the whole history'
  }
  const twice = own.find(({ name }) => tools.some((tool) => tool.name === name))
  if (twice !== undefined) return `two tools are named "${twice.name}"`
  const bare = own.find((_, at) => !SERVER_TOOL.test(String((body.tools as Fields[])[at]?.type)))
  if (bare === undefined || !actsOnTools(plan)) return route.problem?.(body)
  return `the middleware acts on tool calls, but tool "${bare.name}" would run without it. Give the tool in the \`tools\` option, and run its calls with \`runToolCalls\``
}

export class WrappedCall {
  private readonly wrapping: Wrapping
  private readonly route: Route
  private readonly resource: Resource
  private readonly body: Fields
  private readonly options: Fields
  private readonly exchange: Exchange<Fields>
  private headers: Headers | undefined

  constructor(wrapping: Wrapping, route: Route, resource: Resource, params: unknown, given: Fields = {}) {
    const { where, plan, endpoint, id, tools } = wrapping
    // The SDKs let an option replace the whole body.
    const { body: replaced, ...options } = given
    const body = inRequest.record(replaced ?? params, 'body')
    const request = readRequest(route, endpoint, body, plan.order.sharesAttempts)
    const refusal = refusalOf(wrapping, route, body, request.tools)
    if (refusal !== undefined) throw new ConfigurationError(`${where}: ${refusal}`)
    if (tools.length > 0) request.tools = [...(request.tools ?? []), ...tools]
    if (plan.order.sharesAttempts) {
      const isChanging = route.heldState?.(body) === 'changing'
      request.native = isChanging
        ? STATEFUL
        : [request.native, restOf(options, ...UNKEYED), plainHeaders(options.headers)]
    }
    const model = typeof body.model === 'string' ? body.model : undefined
    this.wrapping = wrapping
    this.route = route
    this.resource = resource
    this.body = body
    this.options = ownsAttempts(plan) ? { ...options, maxRetries: 0 } : options
    this.exchange = {
      plan,
      codec: codecOf(route, endpoint, model),
      target: { name: endpoint.name, model, id: `${id} ${model}` },
      request,
      options: callOptions(where, wrapping.caller, options.signal as AbortSignal | undefined),
    }
  }

  run(): Promise<Answer<unknown>> {
    return this.body.stream ? this.streamed() : this.whole()
  }

  private async whole(): Promise<Answer<Fields>> {
    const { endpoint } = this.wrapping
    const data = await complete(this.exchange, async (request, signal) => {
      try {
        return checkReply(endpoint, await this.send(request, signal))
      } catch (error) {
        throw failureOf(endpoint, error, signal)
      }
    })
    return wholeAnswer(data, this.headers, { ...this.options, body: this.body })
  }

  /** Like the SDKs, it rejects for a failure before the stream begins, and ends in silence on `controller.abort()`. */
  private async streamed(): Promise<Answer<AsyncIterable<unknown>>> {
    const { route, body, exchange } = this
    const { endpoint, Stream } = this.wrapping
    const controller = new AbortController()
    const outer = exchange.options.signal
    if (outer !== undefined) watch(outer, controller)
    const release = (): void => outer && unwatch(outer, controller)
    const events = stream<Fields, Fields>(
      { ...exchange, options: { ...exchange.options, signal: controller.signal } },
      (request, signal) => route.readings(endpoint, () => this.send(request, signal), signal),
      (emit) => route.writer(endpoint, body, emit),
    )
    const first = await events.next().catch((error: unknown) => {
      release()
      throw error
    })
    let isConsumed = false
    async function* iterator(): AsyncGenerator<Fields> {
      if (isConsumed) throw new Error('Cannot iterate over a consumed stream, use `.tee()` to split the stream.')
      isConsumed = true
      try {
        if (!first.done) yield first.value
        yield* events
      } catch (error) {
        if (!controller.signal.aborted || outer?.aborted) throw error
      } finally {
        release()
        await events.return?.()
      }
    }
    return streamAnswer(
      new Stream(iterator, controller),
      this.headers,
      { ...this.options, body, stream: true },
      controller,
    )
  }

  private async send(request: TranslatedRequest, signal: AbortSignal | undefined): Promise<unknown> {
    const { route, body, exchange } = this
    const written = writeRequest(route, this.wrapping.endpoint, body, exchange.request, request)
    // Limits, budgets and the cache need the usage, whether or not the caller has asked for it.
    if (body.stream && exchange.plan.order.decidesModel) Object.assign(written, route.usageFields?.(written))
    const sent = this.resource.create(written, { ...this.options, signal })
    // A client that another library has wrapped may give a plain promise.
    if (sent.withResponse === undefined) return sent
    const { data, response } = await sent.withResponse()
    this.headers = (response as Response).headers
    return data
  }
}
