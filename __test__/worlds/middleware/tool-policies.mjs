/** Limits, caching and retry of tool calls. @import { History, Holdup, Kind } from '../types.js' */

import * as hookline from 'hookline'
import { groupsOf, itemsOf, lasting, scopeOf } from '../attempts.mjs'
import { TICK_MS } from '../clock.mjs'
import { DRIFT_MS, drawWait, MINUTE_MS } from './rate-limit.mjs'

/**
 * Whether a turn may have had its first reply from the cache, and be waiting for runs that began within `ms`.
 *
 * @param {Holdup} holdup @param {History} history @param {number} ms
 */
const mayWaitForRuns = ({ turn, at, refused }, { world, attempts, runs }, ms) =>
  !refused &&
  itemsOf(world, 'cache').length > 0 &&
  attempts.some(
    ({ principal, topic, endedAt }) => principal === turn.principal && topic === turn.topic && endedAt <= at,
  ) &&
  runs.some((run) => run.name === 'lookup' && run.at <= at && at <= run.at + ms)

/** @type {Kind} */
export const toolLimit = {
  forTools: true,
  draw: (random, world) => ({
    ...random.pick([{ maxConcurrent: 1 }, { maxCallsPerMinute: 2 }, { maxConcurrent: 2, maxCallsPerMinute: 5 }]),
    per: random.pick([undefined, 'principal']),
    wait: drawWait(random, world),
  }),
  make: ({ kind, ...options }, { store }) => hookline.toolLimit({ ...options, tools: ['look*'], store }),
  explains: ({ wait }, holdup, history) =>
    wait && mayWaitForRuns(holdup, history, lasting(history.world, MINUTE_MS + DRIFT_MS)),
  *excesses(limit, { world, runs, turnOf }) {
    const limited = runs.filter(({ name }) => name === 'lookup')
    for (const group of groupsOf(limited, (run) => scopeOf(limit, turnOf(run)))) {
      for (const { at } of group) {
        const within = (msOf) => group.filter((run) => run.at <= at && at < run.at + msOf(run)).length
        const open = within((run) => world.topics[turnOf(run).topic].toolMs)
        const recent = within(() => MINUTE_MS - DRIFT_MS)
        if (open > limit.maxConcurrent) yield `${open} tools at once at ${at}, over ${limit.maxConcurrent}`
        if (recent > limit.maxCallsPerMinute)
          yield `${recent} tool runs in the minute to ${at}, over ${limit.maxCallsPerMinute}`
      }
    }
  },
}

/** An approved call must never be cached, so with approval in the list it covers the tools that act too. @type {Kind} */
export const toolCache = {
  forTools: true,
  draw: (random) => ({ ttlMs: random.pick([undefined, 3000]) }),
  make({ ttlMs }, { world, store }) {
    const alwaysAsks = (name) => itemsOf(world, 'toolApproval').some(({ approved }) => !approved.includes(name))
    const tools = ['lookup', ...['refund', 'wipe'].filter(alwaysAsks)]
    return hookline.toolCache({ tools, ttlMs, store })
  },
  explains: (_, holdup, history) =>
    mayWaitForRuns(holdup, history, history.world.topics[holdup.turn.topic].toolMs + 250),
}

/** @type {Kind} */
export const toolRetry = {
  forTools: true,
  draw: (random) => ({ maxRetries: 1 + random.below(2) }),
  make: ({ maxRetries }) =>
    hookline.toolRetry({ tools: ['lookup', 'refund', 'wipe'], maxRetries, baseDelayMs: TICK_MS / 2 }),
}
