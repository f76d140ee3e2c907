/** A call of an AI SDK embedding model. */

import type { EmbeddingModelV4, EmbeddingModelV4CallOptions, EmbeddingModelV4Result } from '@ai-sdk/provider'
import { type Adapter, Data } from '../../adapter/index.js'
import { targetOf } from './identity.js'

export async function embedValues(
  adapter: Adapter,
  model: EmbeddingModelV4,
  { values, abortSignal, headers, providerOptions, ...rest }: EmbeddingModelV4CallOptions,
  id: string | undefined,
): Promise<EmbeddingModelV4Result> {
  const given = Data.copy(headers)
  const exchange = {
    target: targetOf(model, id, headers),
    inputs: values,
    settings: {
      ...rest,
      providerOptions: Data.restOf(providerOptions ?? {}, 'hookline') as typeof providerOptions,
    },
    variant: Data.restOf(headers ?? {}, 'user-agent'),
    options: adapter.callOptions(providerOptions?.hookline, abortSignal),
  }
  const { vectors, reply } = await adapter.embed(exchange, async (inputs, settings, signal) => {
    const reply = await model.doEmbed({ ...settings, values: inputs, headers: given, abortSignal: signal })
    const requestId = reply.response?.headers?.['x-request-id']
    return { vectors: reply.embeddings, tokens: reply.usage?.tokens, requestId, reply }
  })
  const result = reply ?? { usage: { tokens: 0 }, warnings: [], providerMetadata: { hookline: { cached: true } } }
  return { ...result, embeddings: vectors }
}
