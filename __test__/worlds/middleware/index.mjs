/**
 * Every kind of middleware that a world can hold. A new built-in joins the draw with an entry here.
 *
 * @import { Kind } from '../types.js'
 */

import * as hookline from 'hookline'
import { toolApproval } from './approval.mjs'
import { budget } from './budget.mjs'
import { cache } from './cache.mjs'
import { guardrail } from './guardrail.mjs'
import { hook } from './hook.mjs'
import { pool } from './pool.mjs'
import { rateLimit } from './rate-limit.mjs'
import { record } from './record.mjs'
import { circuitBreaker, fallback, retry } from './resilience.mjs'
import { spend } from './spend.mjs'
import { toolCache, toolLimit, toolRetry } from './tool-policies.mjs'

const ignore = () => {}
const logger = { debug: ignore, info: ignore, warn: ignore, error: ignore }

/** @type {Record<string, Kind>} */
export const KINDS = {
  cache,
  retry,
  fallback,
  pool,
  circuitBreaker,
  rateLimit,
  budget,
  hook,
  record,
  spend,
  toolLimit,
  toolCache,
  toolRetry,
  toolSearch: {
    forTools: true,
    draw: (random) => ({ always: random.pick([undefined, ['look*']]) }),
    make: ({ always }) => hookline.toolSearch({ always }),
  },
  loopGuard: {
    draw: () => ({}),
    make: () => hookline.loopGuard(),
  },
  timeout: {
    draw: (random) =>
      random.pick([{ requestMs: 1000 }, { requestMs: 2000, toolMs: 1000 }, { requestMs: 5000, idleMs: 500 }]),
    make: ({ kind, ...options }) => hookline.createTimeoutMiddleware(options),
  },
  redaction: {
    draw: (random) => ({ secret: random.pick([undefined, 'the same in every process of a world']) }),
    make: ({ secret }) => hookline.createRedactionMiddleware({ secret }),
  },
  guardrail,
  context: {
    draw: (random) => ({ maxTokens: random.pick([undefined, 20_000]) }),
    make: ({ maxTokens }, { store }) => hookline.createContextMiddleware({ maxTokens, store }),
  },
  logging: {
    draw: (random) => ({ content: random.chance(0.5) }),
    make: ({ content }) => hookline.createLoggingMiddleware({ logger, content, level: 'debug' }),
  },
  toolApproval,
  accessControl: {
    forTools: true,
    draw: (random) => random.pick([{ deny: ['wi*'] }, { allow: ['lookup', 'refund', 'delegate_*'] }]),
    make: ({ kind, ...rules }) => hookline.accessControl(rules),
  },
  agents: {
    draw: () => ({}),
    make: (_, { world: { maxTokens }, provider }) =>
      hookline.agents({ agents: [new hookline.Agent({ name: 'helper', provider: provider('helper'), maxTokens })] }),
  },
}
