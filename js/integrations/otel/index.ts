/** `hookline/otel`: spans and metrics by OpenTelemetry's GenAI conventions. */

import { type Attributes, type MeterProvider, type TracerProvider, trace } from '@opentelemetry/api'
import {
  aBoolean,
  aFunction,
  checkOptions,
  checkPeers,
  type Draft,
  draftOf,
  isRecord,
  type Middleware,
  type MiddlewareContext,
  type Rule,
  rule,
  sourceOf,
  WATCHES,
} from '../../internal.js'
import { instrumentsOf } from './metrics.js'
import { ModelSpan } from './model-span.js'
import { traceTool } from './tool-span.js'

checkPeers('hookline/otel', '@opentelemetry/api')

export interface TracingOptions {
  /** Also record messages, replies, tool definitions, arguments and results. Default `false`. */
  content?: boolean
  /** Further attributes for each span, such as `gen_ai.conversation.id`. Metrics do not get them. */
  attributes?(call: Pick<MiddlewareContext, 'principal' | 'metadata'>): Attributes | undefined
  /** Default: the global one. */
  tracerProvider?: TracerProvider
  /** Default: the global one. */
  meterProvider?: MeterProvider
}

const having = (method: string): Rule =>
  rule(`an object with a \`${method}\` method`, (value) => isRecord(value) && typeof value[method] === 'function')

/**
 * Gives each model call and tool call a span, under the caller's own, and records durations and token usage.
 * List it first, so that the span is active in the rest of the list.
 *
 * @example
 * new Agent({ provider, middleware: [createTracingMiddleware(), createRetryMiddleware()] })
 */
export function createTracingMiddleware(options: TracingOptions = {}): Middleware {
  checkOptions('createTracingMiddleware', options, {
    content: aBoolean,
    attributes: aFunction,
    tracerProvider: having('getTracer'),
    meterProvider: having('getMeter'),
  })
  const { content = false, attributes, tracerProvider = trace, meterProvider } = options
  const tracingOf = ({ principal, metadata }: Pick<MiddlewareContext, 'metadata'> & { principal?: string }) => ({
    tracer: tracerProvider.getTracer('hookline'),
    content,
    attributes: attributes?.({ principal, metadata }),
  })
  /** By the draft, which is the one object that every hook of a call can reach. */
  const spans = new WeakMap<Draft, ModelSpan>()

  const handle: NonNullable<Middleware['handle']> = (name, args, _, next, call) =>
    traceTool(tracingOf(call), name, args, next, call)

  const middleware: Middleware = {
    name: 'tracing',
    streaming: 'live',
    embeddings: true,
    wrapRequest(context, next) {
      const draft = draftOf(context)
      if (draft?.provider === undefined) return next(context)
      const { plan, provider, startedAt = Date.now() } = draft
      const call = { plan, draft, provider, principal: context.principal, startedAt }
      // A layer further out may call `next` again, and that is still the same call.
      const span = spans.get(draft) ?? new ModelSpan(tracingOf(context), call)
      spans.set(draft, span)
      return span.around(context, () => next(context))
    },
    onError(error, context) {
      const draft = draftOf(context)
      if (draft !== undefined) spans.get(draft)?.noteFailure(error)
    },
    onSettled(record) {
      const source = sourceOf(record)
      if (source === undefined) return
      const { plan, draft } = source
      const provider = draft?.provider ?? { name: record.provider, model: record.model }
      const call = { plan, draft, provider, principal: record.principal, startedAt: Date.now() - record.times.totalMs }
      // A call that ended before it reached the layer, or that was made by hand, gets its span now.
      const span = (draft && spans.get(draft)) ?? new ModelSpan(tracingOf(record), call)
      span.end(record, instrumentsOf(meterProvider))
    },
    // The mark tells an adapter that a tool which is not wrapped escapes no policy.
    handle: Object.assign(handle, { [WATCHES]: true }),
  }
  return Object.assign(middleware, { [WATCHES]: true })
}
