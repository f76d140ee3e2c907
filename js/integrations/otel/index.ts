/** `hookline/otel`: spans and metrics by OpenTelemetry's GenAI conventions. */

import { type Attributes, type MeterProvider, type TracerProvider, trace } from '@opentelemetry/api'
import {
  aBoolean,
  aFunction,
  checkOptions,
  checkPeers,
  isRecord,
  type Middleware,
  type MiddlewareContext,
  type Rule,
  rule,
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
 * List it first, so that its spans cover the rest of the list.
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
  /** On the context that the inner layers get, which is also the one that `onChunk` and `onError` get. */
  const SPAN = Symbol('hookline.span')
  type TracedContext = MiddlewareContext & { [SPAN]?: ModelSpan }

  const handle: NonNullable<Middleware['handle']> = (name, args, _, next, call) =>
    traceTool(tracingOf(call), name, args, next, call)

  const middleware: Middleware = {
    name: 'tracing',
    streaming: 'live',
    wrapRequest(context, next) {
      const span = new ModelSpan(tracingOf(context), instrumentsOf(meterProvider), context)
      const traced: TracedContext = { ...context, [SPAN]: span }
      return span.around(() => next(traced))
    },
    onChunk: (_, context: TracedContext) => context[SPAN]?.noteChunk(),
    onError: (error, context: TracedContext) => context[SPAN]?.noteFailure(error),
    // The mark tells an adapter that a tool which is not wrapped escapes no policy.
    handle: Object.assign(handle, { [WATCHES]: true }),
  }
  return Object.assign(middleware, { [WATCHES]: true })
}
