import type { Model } from '@openai/agents'
import {
  Adapter,
  type AdapterOptions,
  Check,
  Data,
  Identity,
  Messages,
  type Target,
  type TranslatedRequest,
  type Via,
} from '../../adapter/index.js'
import type { MiddlewareList } from '../../index.js'
import type { MarkedModel } from './marks.js'
import { withRefusalsTold } from './refusals.js'
import { CODEC, eventWriter, readStream } from './reply.js'
import { FORM, type Request, readHandoffs, readRequest, writeRequest } from './request.js'
import { isWrapped, RUNNERS } from './tools.js'

const WHERE = 'wrapModel'

export interface ModelOptions extends AdapterOptions {
  /** The model's name, for prices and traces. `OpenAIResponsesModel` tells its own, and other models do not. */
  model?: string
  /** The vendor's name, for prices and traces. The default is `'openai'` for the SDK's own models. */
  provider?: string
}

/** Requests on their way from one wrapped model, which tells the tools their principal, to another. */
const PASSED_ON = new WeakSet<object>()

const aModel = Check.rule(
  "a Model object, such as new OpenAIResponsesModel(client, 'gpt-5')",
  (model) => Data.isRecord(model) && typeof model.getResponse === 'function',
)

interface Client {
  baseURL?: string
  apiKey?: unknown
  organization?: unknown
  project?: unknown
  deploymentName?: unknown
  _options?: Record<string, unknown>
}

/** Of the SDK's models, only the one for the Responses API shows its client. */
function targetOf(model: Model, options: ModelOptions): Target {
  const { _client: client = {}, _model: known } = model as { _client?: Client; _model?: string }
  const { baseURL, organization, project, deploymentName, _options: given = {} } = client
  const { defaultHeaders, defaultQuery, fetch, apiKey = client.apiKey } = given
  const settings = [baseURL, organization, project, deploymentName, defaultHeaders, defaultQuery, fetch, { apiKey }]
  const connection = baseURL && known ? Identity.of(settings) : undefined
  const kind = model.constructor.name
  const isOpenAI = connection !== undefined || kind.includes('OpenAI')
  return {
    name: options.provider ?? (isOpenAI ? 'openai' : 'openai-agents'),
    model: options.model ?? known,
    id: `${options.id ?? connection?.id ?? Identity.ofObject(model)}:${kind}:${known ?? options.model}`,
    credential: connection?.credential,
    url: Identity.publicUrl(baseURL),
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
  Check.value(WHERE, 'model', model, Check.required(aModel))
  const adapter = new Adapter(WHERE, middleware, options, { model: Check.aName, provider: Check.aName })
  const target = targetOf(model, options)
  const targetOfMember = (member: object): Target | undefined => {
    if (member === model) return target
    // The SDK's model for Chat Completions does not tell its name.
    const named = { provider: options.provider, model: (member as { _model?: string })._model ?? options.model }
    return aModel.test(member) ? targetOf(member as Model, named) : undefined
  }
  const modelFor = ({ member }: Via): Model => (member as Model | undefined) ?? model
  const markedFor = (via: Via): MarkedModel => ({
    kind: modelFor(via).constructor.name,
    model: (modelFor(via) as { _model?: string })._model ?? options.model,
  })
  const prepare = (given: Request) => {
    const { input, modelSettings, prompt } = given
    const history = Messages.snapshot(typeof input === 'string' ? [] : withRefusalsTold(input), FORM)
    const native = {
      ...given,
      input: typeof input === 'string' ? input : history.messages,
      modelSettings: Data.copy(modelSettings),
      prompt: Data.copy(prompt),
    }
    const functions = native.tools.filter((tool) => tool.type === 'function')
    adapter.checkToolsAreWrapped('wrapTools', functions, isWrapped)
    const source = readRequest(native)
    const call = adapter.callOptions(native.modelSettings.providerData?.hookline, native.signal)
    // This is how the SDK's runner stops the client's retries. The runner knows the object by its identity.
    const _internal = adapter.ownsAttempts
      ? Object.assign(native._internal ?? {}, { runnerManagedRetry: true })
      : native._internal
    return {
      exchange: {
        codec: CODEC,
        target,
        targetOfMember,
        request: source,
        unlistedTools: readHandoffs(native),
        options: call,
        settings: () => [native.modelSettings, native.modelSettings.providerData],
        hasOwnCarrier: true,
        adapterOf: (name: string) =>
          PASSED_ON.has(given)
            ? undefined
            : RUNNERS.get(functions.find((tool) => tool.name === name)?.parameters as object),
      },
      write: (request: TranslatedRequest, signal: AbortSignal | undefined, via: Via) => {
        const written = { ...writeRequest(request, source, native, history, markedFor(via)), signal, _internal }
        PASSED_ON.add(written)
        return written
      },
    }
  }
  return {
    supportsPromptModelSelection: model.supportsPromptModelSelection,
    getRetryAdvice: model.getRetryAdvice?.bind(model),
    async getResponse(native) {
      const { exchange, write } = prepare(native)
      return adapter.complete(exchange, (request, signal, via) =>
        modelFor(via).getResponse(write(request, signal, via)),
      )
    },
    async *getStreamedResponse(native) {
      const { exchange, write } = prepare(native)
      yield* adapter.stream(
        exchange,
        (request, signal, via) => readStream(modelFor(via).getStreamedResponse(write(request, signal, via))),
        eventWriter,
      )
    },
  }
}
