import { wouldDropSetting } from '../driver/dropped-settings.js'
import { factsOf, traitsInForce } from '../driver/provider.js'
import type { ProviderCall } from '../driver/provider-call.js'
import { aFunction, aProvider, checkOptions, required, rule } from '../options.js'
import type { FallbackEffects } from '../protocol.js'
import type { MaybePromise, Provider } from '../types.js'
import { asMiddleware, type BuiltinMiddleware, makeBuiltin } from './builtin.js'

export interface FallbackOptions {
  /** Tried in order, each with its own retries. */
  providers: readonly Provider[]
  /** By default, every failure of a provider falls back except a request that it calls invalid. */
  shouldFallback?(error: Error): MaybePromise<boolean>
}

/**
 * Turns to other providers when one fails. If all fail, the caller gets the last one's error.
 *
 * @example
 * createFallbackMiddleware({ providers: [new AnthropicProvider({ model: 'claude-sonnet-4-5' })] })
 */
export function createFallbackMiddleware(options: FallbackOptions): BuiltinMiddleware {
  const someProviders = (list: unknown): boolean => Array.isArray(list) && list.length > 0 && list.every(aProvider.test)
  checkOptions('createFallbackMiddleware', options, {
    providers: required(rule('an array of one or more providers', someProviders)),
    shouldFallback: aFunction,
  })
  const { shouldFallback } = options
  const providers = [...options.providers]
  const handle = makeBuiltin('fallback', { providers: providers.map(factsOf), shouldFallback })
  const effects: FallbackEffects<ProviderCall> = {
    shouldFallback: async (_, error) => Boolean(await shouldFallback?.(error as Error)),
    isBound: (call) =>
      traitsInForce(call.request, call.providerAt(0)).fallback === false || wouldDropSetting(call, providers),
    isSameObject: (call, one, other) => call.providerAt(one) === call.providerAt(other),
  }
  return asMiddleware('fallback', { handle, providers, effects }, [])
}
