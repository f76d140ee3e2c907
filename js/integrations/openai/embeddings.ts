/** `embeddings.create` of a wrapped client. */

import { Check, Data, type EmbeddingInput, type Vector, Vendor } from '../../adapter/index.js'
import { type ClientResult, wholeResult } from '../clients/client-promise.js'
import { checkReply, failureOf, post, type Resource, requestIdOf } from '../clients/exchange.js'
import type { Endpoint, Fields } from '../clients/protocol.js'
import { keyedOptions, snapshotOf, targetOf, type Wrapping } from '../clients/wrapped-call.js'

/** A list of numbers is the tokens of one input. */
const isSingle = (input: unknown): boolean => !Array.isArray(input) || typeof input[0] === 'number'

function isBrokenBase64(vector: Vector): boolean {
  const bytes = typeof vector === 'string' ? Buffer.from(vector, 'base64').length : undefined
  return bytes !== undefined && (bytes === 0 || bytes % Float32Array.BYTES_PER_ELEMENT !== 0)
}

/** The API promises each item an `index`, and no order. Some servers leave it out, or give every item 0. */
function vectorsIn(endpoint: Endpoint, { data }: Fields): Vector[] {
  if (!Array.isArray(data) || !data.every(Data.isRecord)) {
    throw Check.invalidReply(endpoint, `\`data\` must be an array of objects, not ${Check.kindOf(data)}`)
  }
  return data.toSorted((a, b) => Number(a.index ?? 0) - Number(b.index ?? 0)).map((item) => item.embedding as Vector)
}

export async function createEmbeddings(
  wrapping: Wrapping,
  resource: Resource,
  params: unknown,
  given: Fields = {},
): Promise<ClientResult<Fields>> {
  const { adapter, endpoint, caller } = wrapping
  const snapshot = snapshotOf(params, given)
  const { body, options } = snapshot
  const { input, ...rest } = body
  const exchange = {
    target: targetOf(wrapping, snapshot),
    inputs: (isSingle(input) ? [input] : input) as EmbeddingInput[],
    // The SDK asks for base64 unless told otherwise, and decodes it. That is left to the end, so a cache keeps it as it is.
    settings: { ...rest, encoding_format: body.encoding_format || 'base64' },
    variant: keyedOptions(options),
    options: adapter.callOptions(caller, options.signal as AbortSignal | undefined),
  }
  const { vectors, reply } = await adapter.embed(exchange, async (inputs, settings, signal) => {
    try {
      const { data, headers } = await post(resource, {
        body: { ...settings, input: isSingle(input) ? inputs[0] : inputs },
        options: { ...options, ...(adapter.ownsEmbeddingAttempts && { maxRetries: 0 }), signal },
      })
      const whole = checkReply(endpoint, data)
      const { prompt_tokens, total_tokens } = (whole.usage ?? {}) as Record<string, number | undefined>
      const vectors = vectorsIn(endpoint, whole)
      // This comes ahead of the cache, which must not keep what cannot be decoded.
      const broken = body.encoding_format ? -1 : vectors.findIndex(isBrokenBase64)
      if (broken >= 0) throw Check.invalidReply(endpoint, `embedding ${broken} is not base64 of floats`)
      return {
        vectors,
        tokens: prompt_tokens || total_tokens,
        model: typeof whole.model === 'string' ? whole.model : undefined,
        requestId: requestIdOf(headers),
        reply: { whole, headers },
      }
    } catch (error) {
      throw failureOf(endpoint, error, signal)
    }
  })
  const data = vectors.map((vector, index) => {
    const embedding = body.encoding_format || typeof vector !== 'string' ? vector : Vendor.decodeVector(vector)
    return { object: 'embedding', index, embedding }
  })
  const usage = { prompt_tokens: 0, total_tokens: 0 }
  const whole = reply?.whole ?? { object: 'list', model: body.model, usage, hookline: { cached: true } }
  return wholeResult({ ...whole, data }, reply?.headers, { ...options, body })
}
