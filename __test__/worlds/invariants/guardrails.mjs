import { itemsOf } from '../attempts.mjs'

/**
 * No blocked text reached a caller, and no blocked input or tool result the vendor.
 *
 * @param {import('../types.js').History} history
 */
export function* guardrails({ world, attempts, runs, turns }) {
  for (const { stage, phrase, parallel } of itemsOf(world, 'guardrail')) {
    if (stage !== 'output' && !parallel) {
      for (const { id, body } of attempts) if (body.includes(phrase)) yield `attempt ${id} had "${phrase}"`
    }
    for (const { id, topic, heard, pause } of turns) {
      if (stage === 'output' && heard.includes(phrase)) yield `turn ${id} heard "${phrase}"`
      const wasServed = heard !== '' || pause !== undefined || runs.some((run) => run.turn === id)
      if (phrase === `topic-${topic} ` && wasServed) yield `turn ${id} was served although its input was blocked`
    }
  }
}
