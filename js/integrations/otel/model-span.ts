/** The span and the measurements of one model call. Its figures are those of the engine's record. */

import { type Attributes, type Span, SpanKind, SpanStatusCode } from '@opentelemetry/api'
import {
  type CallRecord,
  type CompletionRequest,
  type CompletionResponse,
  type Draft,
  type MiddlewareContext,
  type Plan,
  requestOf,
} from '../../internal.js'
import { describeAttempt, describeCall, identify, type Named, type Operation, present } from './attributes.js'
import { replyContent, requestContent } from './content.js'
import type { Instruments } from './metrics.js'
import { withoutQuotations } from './quotations.js'
import { Recorder } from './recorder.js'
import { describeFailure, type Tracing, within } from './span.js'

const spanName = ({ model }: Named, operation: Operation): string => (model ? `${operation} ${model}` : operation)

const settingsOf = ({ temperature, maxTokens, stream }: CompletionRequest): Attributes => ({
  'gen_ai.request.temperature': temperature,
  'gen_ai.request.max_tokens': maxTokens,
  'gen_ai.request.stream': stream || undefined,
})

export interface ModelCallFacts {
  plan: Plan
  /** A call by hand has none. */
  draft: Draft | undefined
  provider: Named
  principal: string | undefined
  startedAt: number
}

export class ModelSpan {
  private readonly span: Span
  private readonly call: ModelCallFacts
  private readonly content: boolean
  private readonly recorder: Recorder
  private hasEnded = false

  constructor({ tracer, content, attributes }: Tracing, call: ModelCallFacts) {
    const { plan, draft, provider, principal, startedAt } = call
    this.call = call
    this.span = tracer.startSpan(spanName(provider, this.operation), {
      kind: SpanKind.CLIENT,
      startTime: new Date(startedAt),
      // The server is left for the end, because a fallback may have none.
      attributes: { ...identify({ name: provider.name, model: provider.model }, this.operation), ...attributes },
    })
    this.content = content
    this.recorder = new Recorder([plan], principal, () => draft?.source.messages)
  }

  async around(context: MiddlewareContext, next: () => Promise<CompletionResponse>): Promise<CompletionResponse> {
    const { span, recorder, content } = this
    // The conventions give an embedding's span no content.
    if (this.operation === 'embeddings') return within(span, next)
    span.setAttributes(settingsOf(context.request))
    const request = content && span.isRecording() ? (requestOf(context) ?? context.request) : undefined
    const { plan, draft } = this.call
    // A trace has only the messages that the guardrails have passed.
    const waits = plan.order.checksRequests
    if (request && !waits) span.setAttributes(requestContent(request, recorder))
    let reply: CompletionResponse
    try {
      reply = await within(span, next)
    } finally {
      if (request && waits) span.setAttributes(requestContent({ ...request, messages: draft?.checked ?? [] }, recorder))
    }
    if (span.isRecording()) {
      span.setAttributes({ 'gen_ai.response.id': reply.id, ...(content && replyContent(reply, recorder)) })
    }
    return reply
  }

  noteFailure(error: unknown): void {
    if (!this.span.isRecording()) return
    const { type, message } = describeFailure(error)
    const failure = { 'error.type': type, 'exception.message': this.errorText(message) }
    this.span.addEvent('hookline.attempt.failed', present({ ...identify(this.provider, this.operation), ...failure }))
  }

  end(record: CallRecord, instruments: Instruments): void {
    if (this.hasEnded) return
    this.hasEnded = true
    const { span, provider, call } = this
    const { outcome, timeline, times } = record
    const isAnswered = outcome === 'ok' || outcome === 'cached'
    const failure = isAnswered ? undefined : describeFailure(outcome === 'aborted' ? this.abortReason : record.error)
    const route = present({
      ...identify(provider, this.operation),
      'gen_ai.response.model': isAnswered ? record.model : undefined,
    })
    const labels = present({
      ...route,
      'error.type': failure?.type,
      'hookline.cached': outcome === 'cached' || undefined,
    })

    instruments.duration.record(times.totalMs / 1000, labels)
    if (times.firstChunkMs !== undefined) instruments.firstChunk.record(times.firstChunkMs / 1000, labels)
    for (const { provider: name, model, usage } of timeline) {
      const isOnRoute = name === record.provider && model === record.model
      instruments.count(usage, isOnRoute ? route : identify({ name, model }, this.operation))
    }

    if (span.isRecording()) {
      span.setAttributes({ ...labels, ...describeCall(record) })
      if (failure) span.setStatus({ code: SpanStatusCode.ERROR, message: this.errorText(failure.message) })
      if (provider !== call.provider) {
        span.updateName(spanName(provider, this.operation))
        span.setAttribute('hookline.fallback_from', String(call.provider.model ?? call.provider.name))
      }
      timeline.forEach((attempt, index) => {
        span.addEvent(
          'hookline.attempt',
          describeAttempt(attempt, index + 1, this.operation),
          new Date(call.startedAt + attempt.startMs),
        )
      })
    }
    span.end()
  }

  private errorText(message: string): string | undefined {
    const text = this.recorder.text(message)
    return this.content || text === undefined ? text : withoutQuotations(text, this.call.draft?.source.messages)
  }

  private get operation(): Operation {
    return this.call.plan.order.embeds ? 'embeddings' : 'chat'
  }

  /** The one that answered, or was tried last. */
  private get provider(): Named {
    return this.call.draft?.provider ?? this.call.provider
  }

  private get abortReason(): unknown {
    return this.call.draft?.options.signal?.reason ?? new DOMException('The caller gave up', 'AbortError')
  }
}
