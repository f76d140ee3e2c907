import { callNative, native } from '../native.js'
import { checkOptions, required } from '../options.js'
import { handleOf, type Store } from '../stores/store.js'
import { type BuiltinMiddleware, encodeOptions } from './builtin.js'
import { CACHE_RULES, type CacheControls, controlsOf } from './cache.js'
import { asToolPolicy, someTools } from './tool-policy.js'

export interface ToolCacheOptions {
  /** Names or globs of tools that only read, and whose result depends only on their arguments and principal. */
  tools: readonly string[]
  /** From when a result is stored. Default 300,000 (5 minutes). */
  ttlMs?: number
  /** The most results to keep. Default 100. */
  maxSize?: number
  /** The most bytes of results to keep. Default 64 MiB. */
  maxBytes?: number
  /** Shares the state with other middleware and processes. Default: this middleware's own memory. */
  store?: Store
  /** Caches with one name on one store share their results. Without a name, those with the same `tools` do. */
  name?: string
}

export interface ToolCacheMiddleware extends BuiltinMiddleware, CacheControls {}

/**
 * Answers a repeated call of a tool without running it, for the same principal, role and validated arguments.
 *
 * @example
 * toolCache({ tools: ['get_*'], ttlMs: 60_000 })
 */
export function toolCache(options: ToolCacheOptions): ToolCacheMiddleware {
  checkOptions('toolCache', options, { tools: required(someTools), ...CACHE_RULES })
  const { store, ...settings } = options
  const cache = callNative(() => new native.NativeToolCache(encodeOptions(settings), handleOf(store)))
  return { ...asToolPolicy(options.name ?? 'tool-cache', { handle: cache.builtin() }), ...controlsOf(cache) }
}
