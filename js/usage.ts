/** One rule for reading what any vendor, SDK or framework reports of its tokens. */

import type { Usage } from './types.js'

export const DETAILS = ['cacheReadTokens', 'cacheWriteTokens', 'cacheWriteHourTokens', 'reasoningTokens'] as const

/** A vendor's counts under the names of `Usage`. Any may be missing. */
export type UsageCounts = { [Name in Exclude<keyof Usage, 'estimated'>]?: number | null } & Pick<Usage, 'estimated'>

const count = (given: unknown): number => (Number.isFinite(given) && (given as number) > 0 ? (given as number) : 0)

/**
 * Makes the counts consistent. No tokens at all means that the vendor did not count, and gives nothing. Tokens that are
 * only in the total are reasoning, which is how Gemini reports its thoughts.
 *
 * @example
 * usageOf({ promptTokens: usage.input_tokens, completionTokens: usage.output_tokens })
 */
export function usageOf(counts: UsageCounts | null | undefined): Usage | undefined {
  if (counts == null) return undefined
  const cached = count(counts.cacheReadTokens) + count(counts.cacheWriteTokens)
  const promptTokens = Math.max(count(counts.promptTokens), cached)
  const stated = count(counts.completionTokens)
  const surplus = Math.max(0, count(counts.totalTokens) - promptTokens - stated)
  const completionTokens = Math.max(stated + surplus, count(counts.reasoningTokens))
  if (promptTokens + completionTokens === 0) return undefined
  const usage: Usage = { promptTokens, completionTokens, totalTokens: promptTokens + completionTokens }
  if (surplus > 0 && promptTokens > 0) usage.reasoningTokens = surplus
  if (count(counts.cacheReadTokens) > 0) usage.cacheReadTokens = count(counts.cacheReadTokens)
  if (count(counts.cacheWriteTokens) > 0) usage.cacheWriteTokens = count(counts.cacheWriteTokens)
  if (count(counts.cacheWriteHourTokens) > 0) usage.cacheWriteHourTokens = count(counts.cacheWriteHourTokens)
  if (count(counts.reasoningTokens) > 0) usage.reasoningTokens = count(counts.reasoningTokens)
  if (counts.estimated) usage.estimated = true
  return usage
}
