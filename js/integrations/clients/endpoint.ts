/** Tells one server from another, without showing a secret. */

import { ConfigurationError, type FinishReason } from '../../internal.js'
import { configurationId, restOf } from '../kit/index.js'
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

export function endpointOf(where: string, name: string, client: SdkClient, unfinished?: FinishReason): Endpoint {
  return { name, tag: `${name}:${addressOf(where, client)}`, unfinished }
}

/** Headers in any of the forms that the SDKs take, less those in which they name their own helpers. */
export function plainHeaders(headers: unknown): Fields | undefined {
  if (headers == null) return undefined
  const { values } = headers as Fields
  const given = values instanceof Headers ? values : headers
  const entries = given instanceof Headers || Array.isArray(given) ? [...given] : Object.entries(given)
  const kept = entries.filter(([name]) => !/^x-stainless-/i.test(name))
  return kept.length > 0 ? { headers: kept } : undefined
}

/**
 * The endpoint, and a digest of whatever else can change its replies. Gateways choose the model behind them by headers
 * or query, Azure by the deployment, and a `fetch` of the user's own can lead anywhere.
 */
export function identityOf(endpoint: Endpoint, client: SdkClient, settings: Fields): string {
  const { _options: options = {}, deploymentName } = client as { _options?: Fields; deploymentName?: string }
  const variant = restOf({
    ...settings,
    ...plainHeaders(options.defaultHeaders),
    deploymentName,
    search: new URL(client.baseURL).search || undefined,
    query: options.defaultQuery ?? undefined,
    fetch: options.fetch === fetch ? undefined : options.fetch,
  })
  return variant === undefined ? endpoint.tag : `${endpoint.tag} ${configurationId(variant)}`
}
