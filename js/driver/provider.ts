/** Tells one provider from another. */

import { native } from '../native.js'
import type { Provider as ProviderFacts } from '../protocol.js'
import type { CompletionRequest, Provider, RequestTraits } from '../types.js'

const IDENTITIES = new WeakMap<object, string>()

/** A name for an object that no other object has, in this process or another. */
export function identityOf(object: object): string {
  let identity = IDENTITIES.get(object)
  if (identity === undefined) {
    identity = `object:${native.randomId()}`
    IDENTITIES.set(object, identity)
  }
  return identity
}

/** Names a provider's endpoint and model. */
export function routeOf(provider: Provider): string {
  return IDENTITIES.get(provider) ?? (provider.id ? `id:${provider.id}` : identityOf(provider))
}

/** Keeps a pipeline's provider apart from the one that it wraps, whose `id` it shows. */
export function distinguish(wrapper: Provider, wrapped: Provider, hasUserCode: boolean): void {
  if (hasUserCode) identityOf(wrapper)
  else IDENTITIES.set(wrapper, `wrapped:${routeOf(wrapped)}`)
}

export const textOrNothing = (value: unknown): string | undefined => (typeof value === 'string' ? value : undefined)

export function factsOf(provider: Provider): ProviderFacts {
  const { credential, id, model, name, url } = provider
  return {
    route: routeOf(provider),
    credential: textOrNothing(credential),
    id: textOrNothing(id),
    model: textOrNothing(model),
    name: String(name),
    url: textOrNothing(url),
  }
}

/** What a request says of itself, or else what its provider says of it. */
export function traitsInForce(request: CompletionRequest, provider: Provider): RequestTraits {
  const given = provider.traits?.(request)
  if (given === undefined) return request
  const { cache = given.cache, fallback = given.fallback, responseFormat = given.responseFormat } = request
  return { cache, fallback, responseFormat }
}
