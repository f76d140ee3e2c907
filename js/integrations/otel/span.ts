/** What the spans of model calls and tool calls have in common. */

import { type Attributes, context, type Span, type Tracer, trace } from '@opentelemetry/api'
import { describeError, HooklineError, ToolError } from '../../internal.js'

export interface Tracing {
  tracer: Tracer
  content: boolean
  /** The user's own. */
  attributes: Attributes | undefined
}

/** Spans that begin in `work` become children of `span`. */
export const within = <T>(span: Span, work: () => T): T => context.with(trace.setSpan(context.active(), span), work)

/** A value for `error.type`, of which there are few, and a message that still has to pass a `Recorder`. */
export function describeFailure(error: unknown): { type: string; message: string } {
  const [{ name, message, status }] = JSON.parse(describeError(error)) as [
    { name: string; message: string; status?: number },
  ]
  const own = error instanceof ToolError ? error.kind : error instanceof HooklineError ? error.code : undefined
  return { type: own ?? String(status ?? (name || '_OTHER')), message: message }
}
