/** LangChain's `Embeddings`, through the pipeline. */

import { Embeddings, type EmbeddingsInterface } from '@langchain/core/embeddings'
import { chunkArray } from '@langchain/core/utils/chunk_array'
import { Adapter, type AdapterOptions, Check, Data, type Embedded, Identity, type Target } from '../../adapter/index.js'
import type { MiddlewareList } from '../../index.js'
import type { Content } from './blocks.js'
import { withoutRetries } from './retries.js'

const WHERE = 'wrapLangChainEmbeddings'

type Model = EmbeddingsInterface & Content
type Method = 'embedDocuments' | 'embedQuery'
type Result = Embedded<number[], undefined>

interface OpenAiModel {
  clientConfig: Content
  embeddingWithRetry(request: object): Promise<{ model?: string; _request_id?: string; usage?: Content }>
}

/** The fields by which LangChain's packages choose what kind of vector they get. */
const SETTING = /dimension|task|type|strip|truncat|normali|encoding|title|prefix|instruction|pooling/i

const fieldsOf = (model: Content, names: RegExp): Content =>
  Object.fromEntries(Object.entries(model).filter(([key, value]) => names.test(key) && typeof value !== 'object'))

/** A subclass may have state that its fields do not show. */
const isOpenAi = (model: Model): model is Model & OpenAiModel =>
  /^(Azure)?OpenAIEmbeddings$/.test(model.constructor.name) && typeof model.embeddingWithRetry === 'function'

/** Other packages keep their endpoint inside a client, so such a model is known only as the object that it is. */
function targetOf(model: Model, id: string | undefined): Target {
  const named = [model.model, model.modelName].find((each) => typeof each === 'string')
  const name = isOpenAi(model) ? 'openai' : model.constructor.name
  if (!isOpenAi(model)) return { name, model: named, id: `${id ?? Identity.ofObject(model)}:${named}` }
  const baseURL = model.clientConfig.baseURL ?? process.env.OPENAI_BASE_URL
  const known = Identity.of([baseURL, model.clientConfig, fieldsOf(model, /^azure/)])
  return { ...known, name, model: named, id: `${id ?? known.id}:${named}`, url: Identity.publicUrl(baseURL) }
}

async function send(model: Model, method: Method, texts: string[]): Promise<Result> {
  const result: Result = { vectors: [] }
  let sender = model
  // The interface drops the usage, so it is read where OpenAI's model gets it.
  if (isOpenAi(model)) {
    const embeddingWithRetry = async (request: object): Promise<object> => {
      const reply = await model.embeddingWithRetry(request)
      result.tokens = (result.tokens ?? 0) + Number(reply.usage?.prompt_tokens ?? 0)
      result.model = reply.model
      result.requestId = reply._request_id
      return reply
    }
    sender = Object.create(model, { embeddingWithRetry: { value: embeddingWithRetry } })
  }
  const vectors = method === 'embedQuery' ? [await sender[method](texts[0] as string)] : await sender[method](texts)
  return { ...result, vectors }
}

class WrappedEmbeddings extends Embeddings {
  readonly #adapter: Adapter
  readonly #model: Model
  readonly #id: string | undefined

  constructor(adapter: Adapter, model: Model, id: string | undefined) {
    super({})
    this.#adapter = adapter
    this.#model = model
    this.#id = id
  }

  /** The model sends a request for each `batchSize` texts, so each is a call, to be counted and retried by itself. */
  async embedDocuments(texts: string[]): Promise<number[][]> {
    if (!Array.isArray(texts)) throw Check.invalidRequest(`its inputs must be an array, not ${Check.kindOf(texts)}`)
    const { batchSize } = this.#model
    const vectors: number[][][] = []
    for (const batch of chunkArray(texts, Number(batchSize) >= 1 ? Number(batchSize) : texts.length + 1)) {
      vectors.push(await this.#embed('embedDocuments', batch))
    }
    return vectors.flat()
  }

  async embedQuery(text: string): Promise<number[]> {
    return (await this.#embed('embedQuery', [text]))[0] as number[]
  }

  async #embed(method: Method, inputs: string[]): Promise<number[][]> {
    const [adapter, model] = [this.#adapter, this.#model]
    const exchange = {
      target: targetOf(model, this.#id),
      inputs,
      settings: undefined,
      // Most vendors embed a query and a document differently. OpenAI does not.
      variant: [isOpenAi(model) || method, fieldsOf(model, SETTING)],
      options: adapter.callOptions(undefined),
    }
    const { vectors } = await adapter.embed(exchange, (texts) =>
      adapter.ownsEmbeddingAttempts
        ? withoutRetries(model, () => send(model, method, texts))
        : send(model, method, texts),
    )
    return vectors
  }
}

const anEmbeddings = Check.rule(
  'an object with `embedDocuments` and `embedQuery` methods',
  (value) =>
    Data.isRecord(value) && [value.embedDocuments, value.embedQuery].every((each) => typeof each === 'function'),
)

/**
 * Gives `Embeddings` whose calls go through `middleware`, for a vector store or a retriever. `withPrincipal` names the caller.
 *
 * @example
 * const embeddings = wrapLangChainEmbeddings(new OpenAIEmbeddings(), [createCacheMiddleware(), createRetryMiddleware()])
 * const vectors = await embeddings.embedDocuments(['First page', 'Second page'])
 */
export function wrapLangChainEmbeddings(
  embeddings: EmbeddingsInterface,
  middleware: MiddlewareList,
  options: AdapterOptions = {},
): Embeddings {
  Check.value(WHERE, 'embeddings', embeddings, Check.required(anEmbeddings))
  return new WrappedEmbeddings(new Adapter(WHERE, middleware, options), embeddings as Model, options.id)
}
