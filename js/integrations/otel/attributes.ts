/** A provider, and the record of a call, as attributes. */

import type { Attributes } from '@opentelemetry/api'
import type { AttemptRecord, CallRecord, Provider } from '../../internal.js'
import { TOKEN_COUNTS } from './metrics.js'

/** The conventions' names, by the names that SDKs and frameworks give their providers. The first match counts. */
const PROVIDER_NAMES: [RegExp, string][] = [
  [/vertex/i, 'gcp.vertex_ai'],
  [/^(google|gemini)/i, 'gcp.gemini'],
  [/bedrock/i, 'aws.bedrock'],
  [/^azure/i, 'azure.ai.openai'],
  [/^openai(\.|$)/i, 'openai'],
  [/^anthropic(\.|$)/i, 'anthropic'],
  [/^mistral/i, 'mistral'],
  [/^xai(\.|$)/i, 'x_ai'],
]

const PORTS: Record<string, number> = { 'http:': 80, 'https:': 443 }

export type Named = Pick<Provider, 'name' | 'model' | 'url'>

/** The exporters take a key without a value for an error, or for a series of its own. */
export const present = (attributes: Attributes): Attributes =>
  Object.fromEntries(Object.entries(attributes).filter(([, value]) => value !== undefined))

/** Only the host and the port: the rest of a URL may hold a key. */
function serverAt(url: string | undefined): Attributes {
  if (typeof url !== 'string' || !URL.canParse(url)) return {}
  const { hostname, port, protocol } = new URL(url)
  if (hostname === '') return {}
  return { 'server.address': hostname.replace(/^\[|\]$/g, ''), 'server.port': port ? Number(port) : PORTS[protocol] }
}

export type Operation = 'chat' | 'embeddings'

export function identify({ name, model, url }: Named, operation: Operation): Attributes {
  return present({
    'gen_ai.operation.name': operation,
    'gen_ai.provider.name': PROVIDER_NAMES.find(([pattern]) => pattern.test(name))?.[1] ?? name,
    'gen_ai.request.model': model || undefined,
    ...serverAt(url),
  })
}

function bill({ usage, cost, requestId }: CallRecord | AttemptRecord): Attributes {
  const attributes: Attributes = { 'hookline.request_id': requestId, 'hookline.cost': cost }
  for (const [field, name] of TOKEN_COUNTS) attributes[`gen_ai.usage.${name}`] = usage[field] || undefined
  attributes['hookline.usage.estimated'] = usage.estimated || undefined
  return attributes
}

export function describeCall(record: CallRecord): Attributes {
  const { finishReason, times, embeddings } = record
  return present({
    ...bill(record),
    'gen_ai.response.finish_reasons': finishReason && !embeddings ? [finishReason] : undefined,
    'gen_ai.response.time_to_first_chunk': times.firstChunkMs === undefined ? undefined : times.firstChunkMs / 1000,
    'hookline.call_id': record.callId,
    'hookline.outcome': record.outcome,
    'hookline.attempts': record.attempts,
    'hookline.cache_miss': record.cacheMiss,
    'hookline.embeddings.inputs': embeddings?.inputs,
    'hookline.embeddings.reused': embeddings?.reused,
    'hookline.time.hooks_ms': times.hooksMs,
    'hookline.time.queue_ms': times.queueMs,
    'hookline.time.backoff_ms': times.backoffMs,
    'hookline.time.provider_ms': times.providerMs,
  })
}

export function describeAttempt(attempt: AttemptRecord, number: number, operation: Operation): Attributes {
  return present({
    ...identify({ name: attempt.provider }, operation),
    ...bill(attempt),
    [attempt.outcome === 'ok' ? 'gen_ai.response.model' : 'gen_ai.request.model']: attempt.model,
    'hookline.attempt.number': number,
    'hookline.attempt.outcome': attempt.outcome,
    'hookline.attempt.duration_ms': attempt.durationMs,
  })
}
