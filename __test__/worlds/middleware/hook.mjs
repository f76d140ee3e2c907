/** Users' own middleware. Each takes its time, and some refuse one topic. @import { Kind } from '../types.js' */

import { currentTurn } from '../caller.mjs'
import { sleep } from '../clock.mjs'

/** @type {Record<string, (work: () => Promise<void>) => Partial<import('hookline').Middleware>>} */
const HOOKS = {
  beforeRequest: (work) => ({
    beforeRequest: (context) => work().then(() => ({ ...context, systemPrompt: 'Be brief.' })),
  }),
  wrapRequest: (work) => ({ streaming: 'live', wrapRequest: (_, next) => work().then(() => next()) }),
  wrapAttempt: (work) => ({ wrapAttempt: (_, next) => work().then(() => next()) }),
  afterResponse: (work) => ({ streaming: 'hold', afterResponse: work }),
  onChunk: (work) => ({ onChunk: work }),
  onError: (work) => ({ onError: work }),
  onToolCall: (work) => ({ onToolCall: work }),
  onToolResult: (work) => ({ onToolResult: work }),
  handle: (work) => ({ handle: (name, args, _, next) => work().then(() => next(name, { ...args })) }),
  handleTwice: () => ({ handle: (name, args, _, next) => next(name, { ...args }).then(() => next(name, { ...args })) }),
}
const MAY_REFUSE = ['beforeRequest', 'wrapRequest', 'afterResponse', 'onChunk']

/** @type {Kind} */
export const hook = {
  most: 3,
  draw(random) {
    const hook = random.pick(Object.keys(HOOKS))
    const refuses = MAY_REFUSE.includes(hook) && random.chance(0.2) ? random.below(3) : undefined
    return { hook, refuses, delayMs: hook === 'onChunk' ? 0 : random.pick([0, 50]) }
  },
  make: ({ hook, refuses, delayMs }) => ({
    name: hook,
    ...HOOKS[hook](async () => {
      if (delayMs > 0) await sleep(delayMs)
      if (currentTurn().topic === refuses) throw Object.assign(new Error('Not that topic'), { code: 'OFF_TOPIC' })
    }),
  }),
  codes: ['OFF_TOPIC'],
  explains: ({ refuses }, { turn, refused }) => refused && turn.topic === refuses,
}
