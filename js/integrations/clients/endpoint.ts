/** Tells one server from another, without showing a secret. */

import { ConfigurationError, native } from '../../internal.js'
import type { Endpoint, Fields } from './protocol.js'

/** What the vendors' clients have in common. */
export interface SdkClient {
  baseURL: string
}

/** Leaves out a user name, password and query, which may hold a key. */
function addressOf(where: string, { baseURL }: SdkClient): string {
  const url = URL.canParse(baseURL) ? new URL(baseURL) : undefined
  if (url?.protocol !== 'http:' && url?.protocol !== 'https:') {
    throw new ConfigurationError(`${where}: \`baseURL\` must be a URL that starts with http:// or https://`)
  }
  return url.origin + url.pathname.replace(/\/$/, '')
}

export function endpointOf(
  where: string,
  name: string,
  client: SdkClient,
  mode: Pick<Endpoint, 'exact' | 'lenient'>,
): Endpoint {
  return { name, tag: `${name}:${addressOf(where, client)}`, ...mode }
}

/** Headers in any of the forms that the SDKs take, as plain data. */
export function plainHeaders(headers: unknown): unknown {
  if (headers instanceof Headers) return [...headers]
  const { values, nulls } = (headers ?? {}) as Fields
  return values instanceof Headers && nulls instanceof Set ? [[...values], [...nulls]] : headers
}

/**
 * The end of a provider's `id`: a digest of whatever else can change its replies, or nothing if there is no such
 * thing. Gateways choose the model behind them by headers or query, and Azure by the deployment.
 */
export function variantOf(client: SdkClient, settings: Fields): string {
  const { _options: options = {}, deploymentName } = client as { _options?: Fields; deploymentName?: string }
  const text = JSON.stringify({
    ...settings,
    deploymentName,
    search: new URL(client.baseURL).search || undefined,
    query: options.defaultQuery ?? undefined,
    headers: plainHeaders(options.defaultHeaders) ?? undefined,
  })
  return text === '{}' ? '' : ` ${native.digestText(text)}`
}
