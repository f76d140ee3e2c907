/** The conformance suite for adapters, as a list that any test runner can take. */

import { aFunction, aListOf, checkOptions, oneOf, required } from '../internal.js'
import { REPLY_CHECKS, STREAM_CHECKS, STREAMED_TOOL_CHECKS, TOOL_CHECKS } from './guardrail-cases.js'
import * as model from './model-cases.js'
import { type AdapterFeature, type AdapterUnderTest, type Cases, Scene } from './scene.js'
import { APPROVAL, TOOLS } from './tool-cases.js'

export interface ConformanceCase {
  /** Such as `'cache'`. */
  topic: string
  /** Begins with the topic, and is unique. */
  name: string
  /** Rejects if the adapter or store does not conform. */
  run(): Promise<void>
}

const TOPICS: [topic: string, cases: Cases, ...needs: AdapterFeature[]][] = [
  ['hooks', model.HOOKS],
  ['cache', model.CACHE],
  ['limits', model.LIMITS],
  ['redaction', model.REDACTION],
  ['guardrails', REPLY_CHECKS],
  ['guardrails', STREAM_CHECKS, 'streaming'],
  ['guardrails', TOOL_CHECKS, 'tools'],
  ['guardrails', STREAMED_TOOL_CHECKS, 'streaming', 'tools'],
  ['fallback', model.FALLBACK],
  ['retry', model.RETRY],
  ['abort', model.ABORT],
  ['principal', model.PRINCIPAL],
  ['streaming', model.STREAMING, 'streaming'],
  ['tools', TOOLS, 'tools'],
  ['approval', APPROVAL, 'tools', 'approval'],
]

/**
 * The cases that an adapter must pass, each streamed and not. They need no network, and run one at a time.
 *
 * @example
 * for (const { name, run } of adapterConformance({ connect })) test(name, run)
 */
export function adapterConformance(adapter: AdapterUnderTest): ConformanceCase[] {
  const lacks = aListOf(oneOf('streaming', 'tools', 'approval'))
  checkOptions('adapterConformance', adapter, { connect: required(aFunction), lacks })
  const has = (feature: AdapterFeature): boolean => !adapter.lacks?.includes(feature)
  return TOPICS.flatMap(([topic, cases, ...needs]) => {
    const modes = [false, true].filter((stream) => (stream ? has('streaming') : !needs.includes('streaming')))
    return Object.entries(needs.every(has) ? cases : {}).flatMap(([title, check]) =>
      modes.map((stream) => ({
        topic,
        name: `${topic}${stream ? ', streamed' : ''}: ${title}`,
        run: () => check(new Scene(adapter, stream)),
      })),
    )
  })
}
