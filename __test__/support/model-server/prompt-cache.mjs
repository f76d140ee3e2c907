/** The vendors' prompt caches. Each account has one for each model, and time is `Date.now()`. */

import { tokensIn } from './prompts.mjs'

/** Both vendors cache nothing shorter. */
const MIN_TOKENS = 1024
const LIFE_MS = { '5m': 300_000, '1h': 3_600_000 }
/** Anthropic looks for an entry at a mark and in the blocks before it, this many in all. */
const LOOK_BACK = 20
/** OpenAI's hits are multiples of this. */
const STEP_TOKENS = 128

/** @typedef {import('./prompts.mjs').Block} Block */

export class PromptCache {
  /** @type {Map<string, { lifeMs: number, usedAt: number }>} */
  #entries = new Map()

  /** The longest of these prefixes that is cached. Reading it renews it. */
  #read(owner, candidates) {
    const entryOf = ({ digest }) => this.#entries.get(owner + digest)
    const hit = candidates.findLast(
      (block) => entryOf(block) && Date.now() - entryOf(block).usedAt < entryOf(block).lifeMs,
    )
    if (hit) entryOf(hit).usedAt = Date.now()
    return hit?.through ?? 0
  }

  #write(owner, { digest }, ttl = '5m') {
    this.#entries.set(owner + digest, { lifeMs: LIFE_MS[ttl], usedAt: Date.now() })
  }

  /**
   * Anthropic writes only at marks, and reads only where it has written.
   * @param {string} owner
   * @param {Block[]} prompt
   */
  marked(owner, prompt) {
    const nearMark = (_, index) => prompt.slice(index, index + LOOK_BACK).some(({ marks }) => marks.length > 0)
    const cachedTokens = this.#read(owner, prompt.filter(nearMark))
    const written = prompt.filter(
      ({ marks, through }) => marks.length > 0 && through >= MIN_TOKENS && through > cachedTokens,
    )
    for (const block of written) this.#write(owner, block, block.marks.at(-1).ttl)
    const beyondHit = (blocks) => Math.max(0, tokensIn(blocks) - cachedTokens)
    const forAnHour = written.filter(({ marks }) => marks.at(-1).ttl === '1h')
    return { cachedTokens, cacheWriteTokens: beyondHit(written), cacheWriteHourTokens: beyondHit(forAnHour) }
  }

  /**
   * OpenAI caches every prompt that is long enough. It charges for the write from GPT-5.6 on.
   * @param {string} owner
   * @param {Block[]} prompt
   * @param {string} model
   */
  automatic(owner, prompt, model) {
    const long = prompt.filter(({ through }) => through >= MIN_TOKENS)
    const inSteps = (tokens) => tokens - (tokens % STEP_TOKENS)
    const cachedTokens = inSteps(this.#read(owner, long))
    for (const block of long) this.#write(owner, block)
    const charges = Number(/^gpt-(\d+(\.\d)?)/.exec(model)?.[1]) >= 5.6
    return { cachedTokens, cacheWriteTokens: charges ? inSteps(tokensIn(long)) - cachedTokens : 0 }
  }
}
