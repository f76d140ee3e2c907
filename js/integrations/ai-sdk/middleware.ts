import type {
  LanguageModelV4,
  LanguageModelV4CallOptions,
  LanguageModelV4Message,
  LanguageModelV4GenerateResult as Result,
  LanguageModelV4StreamPart as StreamPart,
  LanguageModelV4StreamResult as StreamResult,
} from '@ai-sdk/provider'
import type { EmbeddingModelMiddleware, LanguageModelMiddleware } from 'ai'
import {
  Adapter,
  type AdapterOptions,
  Data,
  type Exchange,
  Identity,
  Messages,
  type Readings,
  type Snapshot,
  type TranslatedRequest,
  type Via,
} from '../../adapter/index.js'
import type { MiddlewareList } from '../../index.js'
import { withApproval } from './approval.js'
import { embedValues } from './embeddings.js'
import { memberModel, targetOf } from './identity.js'
import { withRefusalsTold } from './refusals.js'
import { CODEC } from './reply.js'
import { FORM, isWrapped, readRequest, settingsOf, writePrompt, writeRequest } from './request.js'
import { metadataOf, withRuns } from './runs.js'
import { PartWriter, readStream } from './stream.js'
import { RUNNERS } from './tools.js'
import { optionsFor, vendorOf } from './vendors.js'

const WHERE = 'toAiSdkMiddleware'

const writerFor = (emit: (part: StreamPart) => void): PartWriter => new PartWriter(emit)

class Call {
  private readonly adapter: Adapter
  private readonly exchange: Exchange<Result>
  private readonly model: LanguageModelV4
  private readonly params: LanguageModelV4CallOptions
  private readonly prompt: Snapshot<LanguageModelV4Message>
  /** What came with the latest attempt's stream. */
  private opened: Omit<StreamResult, 'stream'> | undefined
  /** What the model has sent as an `error` part, and so goes out as one. */
  private streamError: { error: unknown } | undefined

  constructor(adapter: Adapter, model: LanguageModelV4, given: LanguageModelV4CallOptions, id: string | undefined) {
    this.adapter = adapter
    this.prompt = Messages.snapshot(withRefusalsTold(given.prompt), FORM)
    const params = { ...given, prompt: this.prompt.messages }
    if (given.providerOptions !== undefined) params.providerOptions = Data.copy(given.providerOptions)
    const own = params.tools?.filter((tool) => tool.type === 'function') ?? []
    adapter.checkToolsAreWrapped('wrapAiSdkTools', own, isWrapped)
    const options = adapter.callOptions(params.providerOptions?.hookline, params.abortSignal)
    options.metadata = metadataOf(given) ?? options.metadata
    const target = targetOf(model, id, params.headers)
    this.exchange = {
      codec: CODEC,
      target,
      targetOfMember(member) {
        const other = memberModel(member)
        return other && (other === model ? target : targetOf(other, undefined))
      },
      reportsHeaders: true,
      settings: () => [params, ...Object.values(params.providerOptions ?? {})],
      ownSettings: () => optionsFor(model.provider, params.providerOptions),
      keepsSettings: (other) => vendorOf(memberModel(other)?.provider ?? '') === vendorOf(model.provider),
      hasOwnCarrier: true,
      adapterOf: (name) => RUNNERS.get(own.find((tool) => tool.name === name)?.providerOptions?.hookline as object),
      request: readRequest(params),
      options,
    }
    this.model = model
    this.params = params
  }

  async generate(): Promise<Result> {
    try {
      return await this.adapter.complete(this.exchange, async (request, signal, via) => {
        const result = await this.modelFor(via).doGenerate(this.write(request, signal, via))
        if (result.response?.headers) via.onHeaders?.(result.response.headers)
        return result
      })
    } catch (error) {
      throw this.final(error)
    }
  }

  /** A failure arrives as a provider's does: as a rejection before the stream begins, and then as an `error` part. */
  async stream(): Promise<StreamResult> {
    const parts = this.adapter.stream(this.exchange, this.open.bind(this), writerFor)
    const first = parts.next()
    await first.catch((error: unknown) => {
      if (this.streamError?.error !== error || this.params.abortSignal?.aborted) throw this.final(error)
    })
    return { ...this.opened, stream: this.readable(parts, first) }
  }

  /** One attempt. The running call holds it, so it must not close over the stream, which could then never be collected. */
  private async *open(
    request: TranslatedRequest,
    signal: AbortSignal | undefined,
    via: Via,
  ): Readings<Result, StreamPart> {
    const { stream, ...opened } = await this.modelFor(via).doStream(this.write(request, signal, via))
    if (opened.response?.headers) via.onHeaders?.(opened.response.headers)
    this.opened = opened
    try {
      yield* readStream({ ...opened, stream })
    } catch (error) {
      this.streamError = { error }
      throw error
    }
  }

  private readable(
    parts: AsyncIterator<StreamPart>,
    first: Promise<IteratorResult<StreamPart>> | undefined,
  ): ReadableStream<StreamPart> {
    const pull = async (controller: ReadableStreamDefaultController<StreamPart>): Promise<void> => {
      const next = first ?? parts.next()
      first = undefined
      try {
        const { done, value } = await next
        return done ? controller.close() : controller.enqueue(value)
      } catch (error) {
        if (this.params.abortSignal?.aborted) throw error
        controller.enqueue({ type: 'error', error: this.final(error) })
        controller.close()
      }
    }
    const cancel = async (): Promise<void> => void (await parts.return?.())
    return new ReadableStream({ pull, cancel }, { highWaterMark: 0 })
  }

  private modelFor({ member }: Via): LanguageModelV4 {
    return (member && memberModel(member)) ?? this.model
  }

  private write(
    request: TranslatedRequest,
    abortSignal: AbortSignal | undefined,
    via: Via,
  ): LanguageModelV4CallOptions {
    const source = this.exchange.request
    const written = writePrompt(request.messages, source.messages, this.modelFor(via).modelId)
    const prompt = this.prompt.settle(written ?? this.params.prompt)
    const { headers: own, includeRawChunks } = this.params
    const headers = via.member && own ? Identity.withoutKeys(own) : own
    return writeRequest(request, prompt, { ...settingsOf(source), headers, includeRawChunks, abortSignal })
  }

  private final(error: unknown): unknown {
    return final(this.adapter, error)
  }
}

/** The AI SDK's retry loop is round its middleware, and goes by this field. */
function final(adapter: Adapter, error: unknown): unknown {
  if (Data.isRecord(error) && adapter.retries && (error.isRetryable || !(error instanceof Error))) {
    Reflect.set(error, 'isRetryable', false)
  }
  return error
}

/**
 * Puts hookline middleware round an AI SDK language model or embedding model. For tool calls, give the same list to
 * `wrapAiSdkTools`.
 *
 * @example
 * const model = wrapLanguageModel({ model: openai('gpt-5'), middleware: toAiSdkMiddleware([createCacheMiddleware()]) })
 */
export function toAiSdkMiddleware(
  middleware: MiddlewareList,
  options: AdapterOptions = {},
): LanguageModelMiddleware & EmbeddingModelMiddleware {
  const adapter = new Adapter(WHERE, middleware, options)
  const { id } = options
  const forModels = withApproval(adapter, {
    specificationVersion: 'v4',
    wrapGenerate: ({ model, params }) => new Call(adapter, model, params, id).generate(),
    wrapStream: ({ model, params }) => new Call(adapter, model, params, id).stream(),
  })
  const wrapEmbed: EmbeddingModelMiddleware['wrapEmbed'] = ({ model, params }) =>
    embedValues(adapter, model, params, id).catch((error: unknown) => Promise.reject(final(adapter, error)))
  return { ...withRuns(adapter, forModels), wrapEmbed } as LanguageModelMiddleware & EmbeddingModelMiddleware
}
