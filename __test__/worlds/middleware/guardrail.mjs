/** Guardrails that block one phrase at one stage. @import { Kind } from '../types.js' */

import * as hookline from 'hookline'
import { sleep } from '../clock.mjs'
import { replyTo } from '../vendor/model.mjs'

/** Some are in the middle of a reply, some at its end, and some in none. */
const PHRASES = {
  input: ['topic-1 ', 'topic-2 '],
  output: ['customer_', 'receipt-', 'never said'],
  toolResult: ['receipt-', 'never said'],
}

/** @type {Kind} */
export const guardrail = {
  most: 2,
  draw(random) {
    const stage = random.pick(['input', 'output', 'output', 'toolResult'])
    const settings = { holdChars: random.pick([undefined, 10]), parallel: stage === 'input' && random.chance(0.5) }
    return { stage, phrase: random.pick(PHRASES[stage]), delayMs: random.pick([0, 50]), ...settings }
  },
  make({ stage, phrase, delayMs, holdChars, parallel }) {
    const judge = (text) => (text.includes(phrase) ? { block: 'forbidden' } : undefined)
    const check = delayMs > 0 ? (text) => sleep(delayMs).then(() => judge(text)) : judge
    return hookline.guardrail({ [stage]: check, holdChars, parallel })
  },
  codes: ['BLOCKED'],
  explains({ stage, phrase }, { turn, refused }, { world, attempts }) {
    if (!refused || stage === 'toolResult') return false
    if (stage === 'input') return phrase === `topic-${turn.topic} `
    const own = attempts.filter(({ topic, principal }) => topic === turn.topic && principal === turn.principal)
    return own.some((attempt) => replyTo(world, attempt).text.includes(phrase))
  },
}
