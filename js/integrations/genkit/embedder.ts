/** Genkit's embedders, through the pipeline. Genkit has no middleware for them. */

import { Document, type EmbedderAction, type EmbedderArgument, type Genkit, type z } from 'genkit'
import { embedder as makeEmbedder } from 'genkit/plugin'
import { Adapter, type AdapterOptions, Check, Data, type Embedded } from '../../adapter/index.js'
import { ConfigurationError, type MiddlewareList } from '../../index.js'
import { attempt, reachClients } from './clients.js'
import { aGenkit, instanceId, targetOf } from './target.js'

const WHERE = 'wrapGenkitEmbedder'

type Fields = Record<string, unknown>

function nameOf(embedder: unknown): unknown {
  if (typeof embedder === 'function') return (embedder as EmbedderAction).__action?.name
  return Data.isRecord(embedder) ? embedder.name : embedder
}

const anEmbedder = Check.rule('an embedder, a reference to one, or its name', (given) =>
  Check.aName.test(nameOf(given)),
)

function textOf(document: Document, at: number): string {
  if (document.media.length === 0) return document.text
  throw Check.invalidRequest(`document ${at} has media, and ${WHERE} takes only text`)
}

/** An embedder may read a document's metadata, such as its title. Where they differ, the batch is sent whole. */
function metadataOf(documents: Document[]): { shared?: Fields; each?: (Fields | undefined)[] } {
  const each = documents.map(({ metadata }) => metadata)
  return each.every((metadata) => Data.equals(metadata, each[0])) ? { shared: each[0] } : { each }
}

type Billed = Pick<Embedded<number[], undefined>, 'tokens' | 'model' | 'requestId'>

/** Genkit's reply has no usage, so it is read where OpenAI's client gets it. Any other is estimated. */
function addUsage(billed: Billed, reply: unknown): void {
  if (!Data.isRecord(reply) || !Data.isRecord(reply.usage) || typeof reply.usage.prompt_tokens !== 'number') return
  billed.tokens = (billed.tokens ?? 0) + reply.usage.prompt_tokens
  if (typeof reply.model === 'string') billed.model = reply.model
  if (typeof reply._request_id === 'string') billed.requestId = reply._request_id
}

/**
 * Gives an embedder whose calls go through `middleware`, for `ai.embed`, `ai.embedMany` or a vector store.
 *
 * @example
 * const embedder = wrapGenkitEmbedder(ai, 'openai/text-embedding-3-small', [createCacheMiddleware()])
 * const vectors = await ai.embedMany({ embedder, content: ['First page', 'Second page'] })
 */
export function wrapGenkitEmbedder<Options extends z.ZodTypeAny = z.ZodTypeAny>(
  ai: Genkit,
  embedder: EmbedderArgument<Options>,
  middleware: MiddlewareList,
  options: AdapterOptions = {},
): EmbedderAction<Options> {
  Check.value(WHERE, 'ai', ai, Check.required(aGenkit))
  Check.value(WHERE, 'embedder', embedder, Check.required(anEmbedder))
  const adapter = new Adapter(WHERE, middleware, options)
  const name = nameOf(embedder) as string
  const { config, version } = (Data.isRecord(embedder) ? embedder : {}) as { config?: Fields; version?: string }
  return makeEmbedder<Options>({ name }, async (request, { abortSignal }) => {
    const action = (typeof embedder === 'function' ? embedder : await ai.registry.lookupAction(`/embedder/${name}`)) as
      | EmbedderAction
      | undefined
    if (action === undefined) throw new ConfigurationError(`${WHERE}: Genkit has no embedder "${name}"`)
    const given: Fields = { ...config, ...request.options, version: request.options?.version ?? version }
    const { apiKey, ...rest } = given
    const exchange = {
      target: targetOf(options.id ?? instanceId(ai), name, given),
      inputs: request.input.map(textOf),
      settings: { options: rest, ...metadataOf(request.input) },
      options: adapter.callOptions(ai.currentContext(), abortSignal),
    }
    if (adapter.needsUsage) await reachClients()
    const { vectors } = await adapter.embed(exchange, async (texts, { options, shared, each }, signal) => {
      const input = texts.map((text, at) => Document.fromText(text, each?.[at] ?? shared))
      const send = () => action({ input, options: apiKey ? { ...options, apiKey } : options }, { abortSignal: signal })
      const billed: Billed = {}
      const listeners = {
        onReply: (reply: unknown) => addUsage(billed, reply),
        keepsRetries: !adapter.ownsEmbeddingAttempts,
      }
      const { embeddings } = await attempt(listeners, send)
      return { ...billed, vectors: embeddings.map(({ embedding }) => embedding) }
    })
    return { embeddings: vectors.map((embedding) => ({ embedding })) }
  })
}
