import type {
  LanguageModelV4,
  LanguageModelV4CallOptions,
  LanguageModelV4Middleware,
  LanguageModelV4GenerateResult as Result,
  LanguageModelV4StreamPart as StreamPart,
  LanguageModelV4StreamResult as StreamResult,
} from '@ai-sdk/provider'
import { isRecord, type MiddlewareList, type Plan } from '../../internal.js'
import {
  type AdapterOptions,
  callOptions,
  checkToolsAreWrapped,
  complete,
  type Exchange,
  planFor,
  recordDenials,
  stream,
  type TranslatedRequest,
} from '../kit/index.js'
import { targetOf } from './identity.js'
import { CODEC } from './reply.js'
import { isWrapped, readRequest, settingsOf, writePrompt, writeRequest } from './request.js'
import { PartWriter, readStream } from './stream.js'

const WHERE = 'toAiSdkMiddleware'

class Call {
  private readonly exchange: Exchange<Result>
  private readonly model: LanguageModelV4
  private readonly params: LanguageModelV4CallOptions
  private readonly denials: Promise<void> | undefined

  constructor(plan: Plan, model: LanguageModelV4, params: LanguageModelV4CallOptions, id: string | undefined) {
    const own = params.tools?.filter((tool) => tool.type === 'function') ?? []
    checkToolsAreWrapped(plan, 'wrapAiSdkTools', own, isWrapped)
    const options = callOptions(WHERE, params.providerOptions?.hookline, params.abortSignal)
    this.exchange = { plan, codec: CODEC, target: targetOf(model, id), request: readRequest(params), options }
    this.model = model
    this.params = params
    this.denials = recordDenials(this.exchange)
  }

  async generate(): Promise<Result> {
    if (this.denials !== undefined) await this.denials
    try {
      return await complete(this.exchange, (request, signal) => this.model.doGenerate(this.write(request, signal)))
    } catch (error) {
      throw this.final(error)
    }
  }

  /**
   * The model's own errors arrive as they do without hookline: as a rejection, or as an `error` part. `textStream`
   * hides both, so a refusal or a hook's error breaks the stream instead.
   */
  async stream(): Promise<StreamResult> {
    if (this.denials !== undefined) await this.denials
    const { model } = this
    const write = this.write.bind(this)
    const ownErrors = new Map<unknown, 'rejection' | 'part'>()
    let opened: StreamResult | undefined
    async function* open(request: TranslatedRequest, signal: AbortSignal | undefined) {
      let kind: 'rejection' | 'part' = 'rejection'
      try {
        opened = await model.doStream(write(request, signal))
        kind = 'part'
        yield* readStream(opened)
      } catch (error) {
        ownErrors.set(error, kind)
        throw error
      }
    }
    const parts = stream(this.exchange, open, (emit: (part: StreamPart) => void) => new PartWriter(emit))
    let first: Promise<IteratorResult<StreamPart>> | undefined = parts.next()
    await first.catch((error: unknown) => {
      if (ownErrors.get(error) === 'rejection' || this.params.abortSignal?.aborted) throw this.final(error)
    })
    const pull = async (controller: ReadableStreamDefaultController<StreamPart>): Promise<void> => {
      const next = first ?? parts.next()
      first = undefined
      try {
        const { done, value } = await next
        return done ? controller.close() : controller.enqueue(value)
      } catch (error) {
        if (!ownErrors.has(error)) throw this.final(error)
        controller.enqueue({ type: 'error', error: this.final(error) })
        controller.close()
      }
    }
    const cancel = async (): Promise<void> => void (await parts.return?.())
    return { ...opened, stream: new ReadableStream({ pull, cancel }, { highWaterMark: 0 }) }
  }

  private write(request: TranslatedRequest, abortSignal: AbortSignal | undefined): LanguageModelV4CallOptions {
    const source = this.exchange.request
    const prompt = writePrompt(request.messages, source.messages) ?? this.params.prompt
    const { headers, includeRawChunks } = this.params
    return writeRequest(request, prompt, { ...settingsOf(source), headers, includeRawChunks, abortSignal })
  }

  /** The AI SDK's retry loop is round its middleware, and goes by this field. */
  private final(error: unknown): unknown {
    if (isRecord(error) && this.exchange.plan.order.retries && (error.isRetryable || !(error instanceof Error))) {
      Reflect.set(error, 'isRetryable', false)
    }
    return error
  }
}

/**
 * Puts hookline middleware round an AI SDK model. For tool calls, give the same list to `wrapAiSdkTools`.
 *
 * @example
 * const model = wrapLanguageModel({ model: openai('gpt-5'), middleware: toAiSdkMiddleware([createCacheMiddleware()]) })
 */
export function toAiSdkMiddleware(middleware: MiddlewareList, options: AdapterOptions = {}): LanguageModelV4Middleware {
  const plan = planFor(WHERE, middleware, options)
  const { id } = options
  return {
    specificationVersion: 'v4',
    wrapGenerate: ({ model, params }) => new Call(plan, model, params, id).generate(),
    wrapStream: ({ model, params }) => new Call(plan, model, params, id).stream(),
  }
}
