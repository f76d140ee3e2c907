import type { NativeCache } from '../binding.js'
import { copy, load, save } from '../data.js'
import { fingerprint } from '../driver/fingerprint.js'
import { runJob } from '../driver/job.js'
import type { ModelCall } from '../driver/model-call.js'
import { routeOf, textOrNothing, traitsInForce } from '../driver/provider.js'
import { taskAt } from '../driver/task.js'
import { callNative, native } from '../native.js'
import { aDuration, aFunction, aName, anInteger, anObject, checkOptions, required } from '../options.js'
import type { MiddlewareContext } from '../pipeline/middleware.js'
import type { CacheEffects } from '../protocol.js'
import { aStore, handleOf, reachOf, type Store } from '../stores/store.js'
import { validate } from '../tools/schema.js'
import type { CompletionResponse, ResponseFormat } from '../types.js'
import { asMiddleware, encodeOptions, MODEL_HOOKS, type ModelBuiltin } from './builtin.js'
import { checkKey } from './per.js'

export interface CacheOptions {
  /** From when a reply is stored. Default 300,000 (5 minutes). */
  ttlMs?: number
  /** The most replies to keep. Default 100. */
  maxSize?: number
  /** The most bytes of replies to keep. Default 64 MiB. */
  maxBytes?: number
  /** Replaces the request's part of the key; provider and principal still count. Return nothing to bypass the cache. */
  keyFn?(context: MiddlewareContext): string | undefined
  /**
   * Vectors are kept apart from replies, one for each input, and `maxSize` does not count them. These are their bounds,
   * by default the same numbers as the replies'. `maxBytes: 0` caches none.
   */
  embeddings?: { ttlMs?: number; maxBytes?: number }
  /** Shares the state with other middleware and processes. Default: this middleware's own memory. */
  store?: Store
  /** Default `'cache'`. */
  name?: string
}

export interface CacheStats {
  /** Calls through this middleware that were answered from the store, or by an identical call in flight. */
  hits: number
  misses: number
  /** Replies held, and their bytes. Only a memory store tells. */
  size?: number
  bytes?: number
  /** The same for embeddings, counted in inputs. It is there from the first embedding call. */
  embeddings?: Omit<CacheStats, 'embeddings'>
}

export interface CacheControls {
  /** Removes one principal's entries, or all. In memory it takes effect at once. */
  clear(options?: { principal: string }): Promise<void>
  stats(): CacheStats
}

export interface CacheMiddleware extends ModelBuiltin, CacheControls {}

export const CACHE_RULES = {
  ttlMs: aDuration,
  maxSize: anInteger(0),
  maxBytes: anInteger(0),
  store: aStore,
  name: aName,
}

/**
 * Answers a repeated request without calling the provider. Identical calls in flight share one provider call.
 *
 * @example
 * createCacheMiddleware({ ttlMs: 60_000, maxSize: 1000 })
 */
export function createCacheMiddleware(options: CacheOptions = {}): CacheMiddleware {
  checkOptions('createCacheMiddleware', options, { ...CACHE_RULES, keyFn: aFunction, embeddings: anObject })
  checkOptions('createCacheMiddleware: embeddings', options.embeddings ?? {}, {
    ttlMs: aDuration,
    maxBytes: anInteger(0),
  })
  const { store, keyFn, name = 'cache', ...bounds } = options
  const cache = callNative(
    () => new native.NativeCache(encodeOptions({ ...bounds, name: options.name }), handleOf(store)),
  )
  const sharesEntries = store !== undefined && reachOf(store) !== 'memory'
  return {
    ...asMiddleware(name, { handle: cache.builtin(), effects: effectsOf(name, keyFn), sharesEntries }, MODEL_HOOKS),
    ...controlsOf(cache),
  }
}

export function controlsOf(cache: Pick<NativeCache, 'clear' | 'stats'>): CacheControls {
  return {
    async clear(options) {
      // A principal that turns out to be undefined must not clear everyone's entries.
      if (options !== undefined) checkOptions('clear', options, { principal: required(aName) })
      await runJob(cache.clear(options?.principal))
    },
    stats: () => JSON.parse(cache.stats(Date.now())) as CacheStats,
  }
}

/** A call by hand is no `ModelCall`, but it never follows or lands. */
function effectsOf(name: string, keyFn: CacheOptions['keyFn']): CacheEffects<ModelCall> {
  return {
    fingerprint(call) {
      const provider = call.providerAt(0)
      const { cache, fallback } = traitsInForce(call.request, provider)
      const isCacheable = cache !== false
      const keyed = (): string | undefined =>
        keyFn ? checkKey(name, 'keyFn', keyFn(call.context)) : call.fingerprint()
      const request = isCacheable ? keyed() : undefined
      return {
        route: routeOf(provider),
        account: fallback === false ? textOrNothing(provider.credential) : undefined,
        principal: call.principal,
        request,
        isCustom: keyFn !== undefined,
        isCacheable,
      }
    },
    describeRequest(call) {
      const { messages, tools = [] } = call.request
      return {
        question: JSON.stringify([call.principal, messages.length, messages.at(-1)?.content]),
        route: routeOf(call.providerAt(0)),
        system: messages[0]?.role === 'system' ? messages[0].content : '',
        tools: fingerprint({ messages: [], tools }, []) ?? '',
      }
    },
    saveReply({ request, reply, provider }) {
      const { cache, responseFormat } = traitsInForce(request, provider)
      return cache !== false && fits(reply, responseFormat) ? save(reply) : undefined
    },
    loadReply: (call, saved) => call.takeReply({ ...(load(saved) as CompletionResponse), cached: true }),
    follow: (call, leader) => call.follow(taskAt(leader) as ModelCall),
    unfollow: (call) => call.unfollow(),
    relieve: (call, leader) => (taskAt(leader) as ModelCall).relieve(copy(call.reply)),
    land: (call, failure) => call.land(failure ?? { reply: copy(call.reply) }),
  }
}

function fits({ content, toolCalls }: CompletionResponse, format: ResponseFormat | undefined): boolean {
  if (format === undefined || toolCalls?.length) return true
  try {
    return 'value' in validate(format.schema ?? {}, JSON.parse(content))
  } catch {
    return false
  }
}
