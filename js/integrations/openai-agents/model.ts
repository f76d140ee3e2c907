import type { Model } from '@openai/agents'
import { aName, checkValue, isRecord, type MiddlewareList, required, rule } from '../../internal.js'
import {
  type AdapterOptions,
  callOptions,
  checkToolsAreWrapped,
  complete,
  configurationId,
  objectId,
  ownsAttempts,
  planFor,
  recordDenials,
  stream,
  type Target,
  type TranslatedRequest,
} from '../kit/index.js'
import { CODEC, eventWriter, readStream } from './reply.js'
import { type Request, readRequest, writeRequest } from './request.js'
import { isWrapped } from './tools.js'

const WHERE = 'wrapModel'

export interface ModelOptions extends AdapterOptions {
  /** The model's name, for prices and traces. `OpenAIResponsesModel` tells its own, and other models do not. */
  model?: string
}

const aModel = rule(
  "a Model object, such as new OpenAIResponsesModel(client, 'gpt-5')",
  (model) => isRecord(model) && typeof model.getResponse === 'function',
)

/** Of the SDK's models, only the one for the Responses API shows its client. */
function targetOf(model: Model, options: ModelOptions): Target {
  const { _client: client, _model: known } = model as {
    _client?: { baseURL?: string; _options?: object }
    _model?: string
  }
  const { defaultHeaders, defaultQuery, fetch } = (client?._options ?? {}) as Record<string, unknown>
  const connection =
    client?.baseURL && known ? configurationId([client.baseURL, defaultHeaders, defaultQuery, fetch]) : undefined
  const name = model.constructor.name
  return {
    name,
    model: options.model ?? known,
    id: `${options.id ?? connection ?? objectId(model)}:${name}:${known ?? options.model}`,
  }
}

/**
 * Puts hookline middleware round a model of the OpenAI Agents SDK. For tool calls, give the same list to `wrapTools`.
 *
 * @example
 * const model = wrapModel(new OpenAIResponsesModel(new OpenAI(), 'gpt-5'), [createCacheMiddleware()])
 * await run(new Agent({ name: 'Assistant', model }), 'Hello')
 */
export function wrapModel(model: Model, middleware: MiddlewareList, options: ModelOptions = {}): Model {
  checkValue(WHERE, 'model', model, required(aModel))
  const plan = planFor(WHERE, middleware, options, { model: aName })
  const target = targetOf(model, options)
  const prepare = (native: Request) => {
    const functions = native.tools.filter((tool) => tool.type === 'function')
    checkToolsAreWrapped(plan, 'wrapTools', functions, isWrapped)
    const source = readRequest(native)
    const call = callOptions(WHERE, native.modelSettings.providerData?.hookline, native.signal)
    // This is how the SDK's runner stops the client's retries. The runner knows the object by its identity.
    const _internal = ownsAttempts(plan)
      ? Object.assign(native._internal ?? {}, { runnerManagedRetry: true })
      : native._internal
    return {
      exchange: { plan, codec: CODEC, target, request: source, options: call },
      write: (request: TranslatedRequest, signal?: AbortSignal) => ({
        ...writeRequest(request, source, native),
        signal,
        _internal,
      }),
    }
  }
  return {
    supportsPromptModelSelection: model.supportsPromptModelSelection,
    getRetryAdvice: model.getRetryAdvice?.bind(model),
    async getResponse(native) {
      const { exchange, write } = prepare(native)
      const denials = recordDenials(exchange)
      if (denials !== undefined) await denials
      return complete(exchange, (request, signal) => model.getResponse(write(request, signal)))
    },
    async *getStreamedResponse(native) {
      const { exchange, write } = prepare(native)
      await recordDenials(exchange)
      yield* stream(
        exchange,
        (request, signal) => readStream(model.getStreamedResponse(write(request, signal))),
        eventWriter,
      )
    },
  }
}
