import type { UsageWords } from '../../adapter/index.js'
import type { Usage } from '../../index.js'
import type { Fields } from '../clients/protocol.js'

/** The `usage` of a reply that a hook has changed, or that another provider gave. */
export function writeUsage(usage: Usage, [prompt, completion]: UsageWords): Fields {
  const { cacheReadTokens = 0, cacheWriteTokens = 0, reasoningTokens = 0 } = usage
  return {
    [prompt]: usage.promptTokens,
    [`${prompt}_details`]: { cached_tokens: cacheReadTokens, cache_write_tokens: cacheWriteTokens },
    [completion]: usage.completionTokens,
    [`${completion}_details`]: { reasoning_tokens: reasoningTokens },
    total_tokens: usage.totalTokens,
  }
}
