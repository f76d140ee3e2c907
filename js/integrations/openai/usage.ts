/** The token counts of Chat Completions and Responses, which differ only in their words. */

import { type Usage, usageOf } from '../../internal.js'
import type { FieldReader } from '../clients/fields.js'
import type { Fields } from '../clients/protocol.js'

type Words = readonly [prompt: string, completion: string]

export const CHAT_WORDS: Words = ['prompt_tokens', 'completion_tokens']
export const RESPONSES_WORDS: Words = ['input_tokens', 'output_tokens']

export function readUsage(read: FieldReader, given: unknown, [prompt, completion]: Words): Usage | undefined {
  if (given == null) return undefined
  const usage = read.record(given, 'usage')
  const count = (key: string): number => read.count(usage[key], `usage.${key}`)
  const detail = (of: string, key: string): number =>
    read.count((usage[`${of}_details`] as Fields | null | undefined)?.[key], `usage.${of}_details.${key}`)
  return usageOf({
    promptTokens: count(prompt),
    completionTokens: count(completion),
    totalTokens: count('total_tokens'),
    // The other names are DeepSeek's, Moonshot's and those of gateways to Anthropic.
    cacheReadTokens:
      detail(prompt, 'cached_tokens') ||
      count('prompt_cache_hit_tokens') ||
      count('cached_tokens') ||
      count('cache_read_input_tokens'),
    cacheWriteTokens: detail(prompt, 'cache_write_tokens') || count('cache_creation_input_tokens'),
    reasoningTokens: detail(completion, 'reasoning_tokens'),
  })
}

export function writeUsage(usage: Usage, [prompt, completion]: Words): Fields {
  const { cacheReadTokens = 0, cacheWriteTokens = 0, reasoningTokens = 0 } = usage
  return {
    [prompt]: usage.promptTokens,
    [`${prompt}_details`]: { cached_tokens: cacheReadTokens, cache_write_tokens: cacheWriteTokens },
    [completion]: usage.completionTokens,
    [`${completion}_details`]: { reasoning_tokens: reasoningTokens },
    total_tokens: usage.totalTokens,
  }
}
