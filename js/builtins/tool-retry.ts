import { checkOptions, required } from '../options.js'
import { type BuiltinMiddleware, capped, makeBuiltin } from './builtin.js'
import { RETRY_RULES, type RetryOptions, retryEffects } from './retry.js'
import { asToolPolicy, someTools } from './tool-policy.js'

export interface ToolRetryOptions extends RetryOptions {
  /** Names or globs of tools that are safe to run twice. */
  tools: readonly string[]
}

/**
 * Runs a tool again after a transient failure, so that the model sees only the last outcome. A call that a person has
 * approved runs once.
 *
 * @example
 * toolRetry({ tools: ['web_search'], maxRetries: 2 })
 */
export function toolRetry(options: ToolRetryOptions): BuiltinMiddleware {
  checkOptions('toolRetry', options, { tools: required(someTools), ...RETRY_RULES })
  const handle = makeBuiltin('toolRetry', { ...options, maxRetries: capped(options.maxRetries) })
  return asToolPolicy('tool-retry', { handle, effects: retryEffects(options) })
}
