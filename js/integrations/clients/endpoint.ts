/** Tells one server from another, without showing a secret. */

import { Data, Identity } from '../../adapter/index.js'
import { ConfigurationError, type FinishReason } from '../../index.js'
import type { Endpoint, Fields } from './protocol.js'

/** What the vendors' clients have in common. */
export interface SdkClient {
  baseURL: string
}

/** Leaves out a user name, password and query, which may hold a key. */
export function addressOf(where: string, { baseURL }: SdkClient): string {
  const url = URL.canParse(baseURL) ? new URL(baseURL) : undefined
  if (url?.protocol !== 'http:' && url?.protocol !== 'https:') {
    throw new ConfigurationError(`${where}: \`baseURL\` must be a URL that starts with http:// or https://`)
  }
  return Identity.publicUrl(baseURL) as string
}

export function endpointOf(where: string, name: string, client: SdkClient, unfinished?: FinishReason): Endpoint {
  return { name, tag: `${name}:${addressOf(where, client)}`, unfinished }
}

/** Headers in any of the forms that the SDKs take. */
export function headerEntries(headers: unknown): [string, unknown][] {
  if (headers == null) return []
  const { values } = headers as Fields
  const given = values instanceof Headers ? values : headers
  return given instanceof Headers || Array.isArray(given) ? [...given] : Object.entries(given)
}

/** Leaves out the headers in which the SDKs name their own helpers. */
export function plainHeaders(headers: unknown): Fields | undefined {
  const kept = headerEntries(headers).filter(([name]) => !/^x-stainless-/i.test(name))
  return kept.length > 0 ? { headers: kept } : undefined
}

/** What the client was made with. */
export const optionsOf = (client: SdkClient): Fields => (client as { _options?: Fields })._options ?? {}

/** Whose files, stored prompts and limits a request meets: OpenAI's two fields, and Vertex's. */
function accountOf(client: SdkClient): Fields | undefined {
  const { organization, project, projectId } = client as SdkClient & Fields
  // Anthropic's client has a resource named `organization`.
  const names = Object.entries({ organization, project, projectId }).filter(([, name]) => typeof name === 'string')
  return Data.restOf(Object.fromEntries(names))
}

/**
 * The endpoint, and a digest of whatever else can change its replies. Gateways choose the model behind them by headers
 * or query, Azure by the deployment, and a `fetch` or `middleware` of the user's own can lead anywhere.
 */
export function identityOf(endpoint: Endpoint, client: SdkClient, settings: Fields): string {
  const options = optionsOf(client)
  const { deploymentName, middleware } = client as SdkClient & Fields
  const variant = Data.restOf({
    ...settings,
    ...plainHeaders(options.defaultHeaders),
    ...accountOf(client),
    deploymentName,
    search: new URL(client.baseURL).search || undefined,
    query: options.defaultQuery ?? undefined,
    fetch: options.fetch === fetch ? undefined : options.fetch,
    middleware: Array.isArray(middleware) && middleware.length > 0 ? middleware : undefined,
  })
  return variant === undefined ? endpoint.tag : `${endpoint.tag} ${Identity.of(variant).id}`
}

const CREDENTIAL_HEADER = /authorization|api[-_]?key|^openai-(organization|project)$|^anthropic-workspace-id$/i

/** The options that stand for a key, or fetch one. */
const CREDENTIAL_OPTIONS = [
  'apiKey',
  'azureADTokenProvider',
  'workloadIdentity',
  'provider',
  'credentials',
  'config',
  'profile',
]

export const credentialHeaders = (headers: unknown): unknown[] =>
  headerEntries(headers).filter(([name]) => CREDENTIAL_HEADER.test(name))

/**
 * A digest that names the client's key and account. A function that fetches keys counts as the object that it is, unless
 * the user has given the client an `id`, which has to hold across processes.
 */
export function credentialOf(client: SdkClient, isNamed: boolean): string {
  const options = optionsOf(client)
  const { apiKey, authToken, awsAccessKey } = client as SdkClient & Fields
  const { username, password } = new URL(client.baseURL)
  const sources = CREDENTIAL_OPTIONS.map((key) => options[key]).filter((each) => !isNamed || typeof each === 'string')
  // The SDK keeps the latest key that it has fetched in `apiKey`.
  const key = typeof options.apiKey === 'function' ? undefined : apiKey
  const headers = credentialHeaders(options.defaultHeaders)
  return Identity.of([key, authToken, awsAccessKey, username, password, sources, headers, accountOf(client)]).id
}
