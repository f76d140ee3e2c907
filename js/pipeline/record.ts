/** The record of a model call, as `onSettled` gets it. */

import { isPromiseLike } from '../data.js'
import { messageOf } from '../errors.js'
import type * as protocol from '../protocol.js'
import type { Metadata, Usage } from '../types.js'
import { usageOf } from '../usage.js'
import type { Draft } from './draft.js'
import type { Plan } from './plan.js'

export type { CacheMiss, CallOutcome, Times } from '../protocol.js'

export interface AttemptRecord extends Omit<protocol.AttemptRecord, 'usage'> {
  /** What the vendor may bill for it. */
  usage: Usage
}

export interface CallRecord extends Omit<protocol.CallRecord, 'usage' | 'timeline'> {
  principal: string | undefined
  /** The caller's own object. */
  metadata: Metadata
  /** What the vendor may bill for all the attempts. It is zero for a hit. */
  usage: Usage
  /** Each request that was sent. */
  timeline: AttemptRecord[]
  /** What the call failed with, or was refused with. */
  error?: unknown
}

/** The call that a record is of. A call by hand has no draft. */
export interface RecordSource {
  plan: Plan
  draft: Draft | undefined
}

const SOURCES = new WeakMap<CallRecord, RecordSource>()

/** For a middleware that finishes in `onSettled` what it began in `wrapRequest`. Other lists do not pay for it. */
export const sourceOf = (record: CallRecord): RecordSource | undefined => SOURCES.get(record)

const whole = (usage: protocol.Usage): Usage =>
  usageOf(usage) ?? { promptTokens: 0, completionTokens: 0, totalTokens: 0 }

/** No hook is waited for, and none can fail the call or change what the next one gets. */
export function runOnSettled(
  plan: Plan,
  record: protocol.CallRecord,
  ofCaller: Pick<CallRecord, 'principal' | 'metadata' | 'error'>,
  draft: Draft | undefined,
): void {
  plan.onSettled.forEach(({ owner, hook }, index) => {
    const warn = (error: unknown): void =>
      plan.warn(
        plan.order.onSettled.slice(index, index + 1),
        'HOOKLINE_ON_SETTLED_FAILED',
        `threw in onSettled: ${messageOf(error)}`,
      )
    const timeline = record.timeline.map((attempt) => ({ ...attempt, usage: whole(attempt.usage) }))
    try {
      const own = { ...record, ...ofCaller, usage: whole(record.usage), timeline, times: { ...record.times } }
      if (plan.wrapRequest.length > 0) SOURCES.set(own, { plan, draft })
      if (own.embeddings !== undefined) own.embeddings = { ...own.embeddings }
      const returned = hook.call(owner, own)
      if (isPromiseLike(returned)) returned.then(undefined, warn)
    } catch (error) {
      warn(error)
    }
  })
}
