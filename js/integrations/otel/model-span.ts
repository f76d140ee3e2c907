/** The span and the measurements of one model call, with all its attempts. */

import { type Attributes, type Span, SpanKind, SpanStatusCode } from '@opentelemetry/api'
import { type CompletionResponse, type MiddlewareContext, type Provider, providerOf } from '../../internal.js'
import { replyContent, requestContent } from './content.js'
import type { Instruments } from './metrics.js'
import { describeFailure, type Tracing, within } from './span.js'

/** The conventions' names, by the names that SDKs and frameworks give their providers. The first match counts. */
const PROVIDER_NAMES: [RegExp, string][] = [
  [/vertex/i, 'gcp.vertex_ai'],
  [/^(google|gemini)/i, 'gcp.gemini'],
  [/bedrock/i, 'aws.bedrock'],
  [/^azure/i, 'azure.ai.openai'],
  [/^openai(\.|$)/i, 'openai'],
  [/^anthropic(\.|$)/i, 'anthropic'],
  [/^mistral/i, 'mistral_ai'],
  [/^xai(\.|$)/i, 'x_ai'],
]

const spanName = (provider: Provider | undefined): string => (provider?.model ? `chat ${provider.model}` : 'chat')

function identify(provider: Provider | undefined): Attributes {
  const name = provider?.name ?? 'unknown'
  return {
    'gen_ai.operation.name': 'chat',
    'gen_ai.provider.name': PROVIDER_NAMES.find(([pattern]) => pattern.test(name))?.[1] ?? name,
    ...(provider?.model && { 'gen_ai.request.model': provider.model }),
  }
}

export class ModelSpan {
  private readonly span: Span
  private readonly instruments: Instruments
  private readonly context: MiddlewareContext
  private readonly content: boolean
  private readonly firstProvider: Provider | undefined
  private readonly startedAt = performance.now()
  private firstChunkSeconds: number | undefined

  constructor({ tracer, content, attributes }: Tracing, instruments: Instruments, context: MiddlewareContext) {
    const { temperature, maxTokens, stream } = context.request
    this.instruments = instruments
    this.context = context
    this.firstProvider = providerOf(context)
    this.span = tracer.startSpan(spanName(this.firstProvider), {
      kind: SpanKind.CLIENT,
      attributes: {
        ...identify(this.firstProvider),
        'gen_ai.request.temperature': temperature,
        'gen_ai.request.max_tokens': maxTokens,
        'gen_ai.request.stream': stream || undefined,
        ...attributes,
      },
    })
    this.content = content && this.span.isRecording()
  }

  async around(call: () => Promise<CompletionResponse>): Promise<CompletionResponse> {
    const { span } = this
    try {
      if (this.content) span.setAttributes(requestContent(this.context))
      const reply = await within(span, call)
      this.succeed(reply)
      return reply
    } catch (error) {
      const { type, message } = describeFailure(error)
      span.setStatus({ code: SpanStatusCode.ERROR, message })
      this.measure({ 'error.type': type })
      throw error
    } finally {
      span.end()
    }
  }

  noteChunk(): undefined {
    this.firstChunkSeconds ??= this.seconds()
  }

  noteFailure(error: unknown): void {
    if (!this.span.isRecording()) return
    const { type, message } = describeFailure(error)
    const attributes = { ...identify(providerOf(this.context)), 'error.type': type, 'exception.message': message }
    this.span.addEvent('hookline.attempt.failed', attributes)
  }

  private succeed(reply: CompletionResponse): void {
    const { span, instruments } = this
    span.setAttributes({ 'gen_ai.response.id': reply.id, 'gen_ai.response.finish_reasons': [reply.finishReason] })
    if (this.content) span.setAttributes(replyContent(reply))
    const labels = this.measure(reply.cached ? { 'hookline.cached': true } : {})
    // A hit carries the usage of the call that made it, which has been counted.
    if (reply.cached || reply.usage === undefined) return
    for (const [type, tokens] of Object.entries({
      input: reply.usage.promptTokens,
      output: reply.usage.completionTokens,
    })) {
      span.setAttribute(`gen_ai.usage.${type}_tokens`, tokens)
      instruments.tokens.record(tokens, { ...labels, 'gen_ai.token.type': type })
    }
  }

  /** Books the call on the provider that it ended at, and gives the attributes of its metrics. */
  private measure(outcome: Attributes): Attributes {
    const { span, instruments, firstChunkSeconds, firstProvider } = this
    const provider = providerOf(this.context)
    const labels = { ...identify(provider), ...outcome }
    span.setAttributes(labels)
    if (provider !== firstProvider) {
      span.updateName(spanName(provider))
      span.setAttribute('hookline.fallback_from', String(firstProvider?.model ?? firstProvider?.name))
    }
    instruments.duration.record(this.seconds(), labels)
    if (firstChunkSeconds !== undefined) {
      span.setAttribute('gen_ai.response.time_to_first_chunk', firstChunkSeconds)
      instruments.firstChunk.record(firstChunkSeconds, labels)
    }
    return labels
  }

  private seconds(): number {
    return (performance.now() - this.startedAt) / 1000
  }
}
