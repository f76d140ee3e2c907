/** What a request costs. */

import { tokensIn, tokensOfText } from './prompts.mjs'

/** @typedef {import('../model-server.mjs').Bill} Bill */

/** @type {Bill} */
export const NOTHING = Object.freeze({
  promptTokens: 0,
  completionTokens: 0,
  totalTokens: 0,
  cacheReadTokens: 0,
  cacheWriteTokens: 0,
  cacheWriteHourTokens: 0,
  reasoningTokens: 0,
})

/** @type {(bills: Bill[]) => Bill} */
export const sumOf = (bills) =>
  Object.fromEntries(Object.keys(NOTHING).map((key) => [key, bills.reduce((sum, bill) => sum + bill[key], 0)]))

const outputOf = (blocks) => tokensOfText(blocks.map(({ text, name, json }) => text ?? name + json).join(''))

/** The usage of a reply whose script gives none. */
export function meter({ protocol, headers, body }, prompt, { blocks }, cache) {
  const owner = JSON.stringify([headers['x-api-key'] ?? headers.authorization, body.model, body.prompt_cache_key])
  return {
    promptTokens: tokensIn(prompt),
    completionTokens: outputOf(blocks),
    reasoningTokens: outputOf(blocks.filter(({ kind }) => kind === 'reasoning')),
    ...(protocol === 'messages' ? cache.marked(owner, prompt) : cache.automatic(owner, prompt, body.model)),
  }
}

/** The tokens of a reply up to and with its first `count` fragments of text. */
export function outputUpTo({ blocks, usage }, count) {
  const sent = []
  let left = count
  for (const block of blocks) {
    if (left === 0) break
    const fragments = block.fragments?.slice(0, left)
    sent.push(fragments ? { text: fragments.join('') } : block)
    left -= fragments?.length ?? 0
  }
  return Math.round((usage.completionTokens * outputOf(sent)) / (outputOf(blocks) || 1))
}

/** @returns {Bill} The whole prompt is billed, however little of the reply was made. */
export function billOf({ cachedTokens, ...usage }, completionTokens = usage.completionTokens) {
  return {
    ...usage,
    completionTokens,
    totalTokens: usage.promptTokens + completionTokens,
    cacheReadTokens: cachedTokens,
    reasoningTokens: Math.min(usage.reasoningTokens, completionTokens),
  }
}
