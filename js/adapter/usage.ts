/** The token counts in the vendors' own replies. */

import { isRecord } from '../data.js'
import type { Usage } from '../types.js'
import { usageOf } from '../usage.js'

const field = (holder: unknown, key: string): unknown => (isRecord(holder) ? holder[key] : undefined)

function count(holder: unknown, ...path: string[]): number {
  const value = path.reduce(field, holder)
  return typeof value === 'number' ? value : 0
}

/** Anthropic bills these iterations, and leaves them out of the counts at the top. */
const BILLED_APART: readonly unknown[] = ['compaction', 'advisor_message']

export function anthropicUsage(usage: Record<string, unknown>): Usage | undefined {
  const iterations: unknown[] = Array.isArray(usage.iterations) ? usage.iterations : []
  const bills = [usage, ...iterations.filter((each) => BILLED_APART.includes(field(each, 'type')))]
  const sum = (...path: string[]): number => bills.reduce((total: number, bill) => total + count(bill, ...path), 0)
  const [cacheReadTokens, cacheWriteTokens] = [sum('cache_read_input_tokens'), sum('cache_creation_input_tokens')]
  return usageOf({
    promptTokens: sum('input_tokens') + cacheReadTokens + cacheWriteTokens,
    completionTokens: sum('output_tokens'),
    cacheReadTokens,
    cacheWriteTokens,
    cacheWriteHourTokens: sum('cache_creation', 'ephemeral_1h_input_tokens'),
    reasoningTokens: sum('output_tokens_details', 'thinking_tokens'),
  })
}

/** Chat Completions and Responses differ only in their words for the two counts. */
export type UsageWords = readonly [prompt: string, completion: string]

export const CHAT_WORDS: UsageWords = ['prompt_tokens', 'completion_tokens']
export const RESPONSES_WORDS: UsageWords = ['input_tokens', 'output_tokens']

export function openAiUsage(usage: Record<string, unknown>, [prompt, completion]: UsageWords): Usage | undefined {
  return usageOf({
    promptTokens: count(usage, prompt),
    completionTokens: count(usage, completion),
    totalTokens: count(usage, 'total_tokens'),
    // The other names are DeepSeek's, Moonshot's and those of gateways to Anthropic.
    cacheReadTokens:
      count(usage, `${prompt}_details`, 'cached_tokens') ||
      count(usage, 'prompt_cache_hit_tokens') ||
      count(usage, 'cached_tokens') ||
      count(usage, 'cache_read_input_tokens'),
    cacheWriteTokens:
      count(usage, `${prompt}_details`, 'cache_write_tokens') || count(usage, 'cache_creation_input_tokens'),
    reasoningTokens: count(usage, `${completion}_details`, 'reasoning_tokens'),
  })
}

/**
 * Reads the `usage` of Anthropic's Messages API or of Chat Completions, of which frameworks drop some counts. It gives
 * nothing for any other shape.
 */
export function vendorUsage(usage: unknown): Usage | undefined {
  if (!isRecord(usage)) return undefined
  if ('prompt_tokens' in usage) return openAiUsage(usage, CHAT_WORDS)
  const isAnthropic = 'input_tokens' in usage && ('cache_creation_input_tokens' in usage || 'iterations' in usage)
  return isAnthropic ? anthropicUsage(usage) : undefined
}
