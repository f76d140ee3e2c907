import { ConfigurationError } from '../errors.js'
import { aName, anInteger, checkOptions } from '../options.js'
import { aStore, handleOf, type Store } from '../stores/store.js'
import { type BuiltinMiddleware, makeBuiltin } from './builtin.js'
import { aLimit, type Limit, Limits } from './limits.js'
import { aPer, type Per, splitPer } from './per.js'
import { asToolPolicy, someTools } from './tool-policy.js'
import { aWait, boundsOf, type Wait } from './wait.js'

export interface ToolLimitOptions {
  /** Names or globs. These tools share the limits. Default: every tool. */
  tools?: readonly string[]
  /** Never more than this many in any 60 seconds. */
  maxCallsPerMinute?: Limit
  /** Never more than this many at once. */
  maxConcurrent?: Limit
  /** In one run of an agent, with its resumes. */
  maxCallsPerRun?: Limit
  /** Queues a call that is over `maxCallsPerMinute` or `maxConcurrent`, instead of refusing it. */
  wait?: Wait
  /** Gives each principal, or each key, a limit of its own. Default: one for all calls. */
  per?: Per
  /** Shares the state with other middleware and processes. Default: this middleware's own memory. */
  store?: Store
  /** Limits with one name on one store share their counts. Without a name, those with the same `tools` do. */
  name?: string
}

const aCount = anInteger(1)

/**
 * Limits how often tools run. A call over the limit does not run, and the model gets an error result.
 *
 * @example
 * toolLimit({ tools: ['web_*'], maxCallsPerMinute: 30, maxCallsPerRun: 5, per: 'principal' })
 */
export function toolLimit(options: ToolLimitOptions): BuiltinMiddleware {
  checkOptions('toolLimit', options, {
    tools: someTools,
    maxCallsPerMinute: aLimit(aCount),
    maxConcurrent: aLimit(aCount),
    maxCallsPerRun: aLimit(aCount),
    wait: aWait,
    per: aPer,
    store: aStore,
    name: aName,
  })
  const { store, tools = ['**'], name = 'tool-limit' } = options
  if (!(options.maxCallsPerMinute || options.maxConcurrent || options.maxCallsPerRun)) {
    throw new ConfigurationError('toolLimit: give `maxCallsPerMinute`, `maxConcurrent` or `maxCallsPerRun`')
  }
  const [per, scope] = splitPer(name, options.per)
  const limits = new Limits(name, options, { maxCallsPerMinute: aCount, maxConcurrent: aCount, maxCallsPerRun: aCount })
  const effects = { ...scope, ...limits.effects() }
  const settings = {
    ...options,
    ...limits.functions(),
    tools,
    per,
    wait: boundsOf('toolLimit', options.wait),
    store: undefined,
  }
  return asToolPolicy(name, { handle: makeBuiltin('toolLimit', settings, handleOf(store)), effects })
}
