import type { Usage } from '../../index.js'
import type { Fields } from '../clients/protocol.js'

/** The `usage` of a reply that a hook has changed, or that another provider gave. */
export function writeUsage(usage: Usage | undefined): Fields {
  const { promptTokens = 0, completionTokens = 0, cacheReadTokens = 0, cacheWriteTokens = 0 } = usage ?? {}
  const { cacheWriteHourTokens: hour, reasoningTokens } = usage ?? {}
  return {
    input_tokens: promptTokens - cacheReadTokens - cacheWriteTokens,
    cache_read_input_tokens: cacheReadTokens,
    cache_creation_input_tokens: cacheWriteTokens,
    cache_creation: hour
      ? { ephemeral_1h_input_tokens: hour, ephemeral_5m_input_tokens: cacheWriteTokens - hour }
      : null,
    output_tokens: completionTokens,
    output_tokens_details: reasoningTokens ? { thinking_tokens: reasoningTokens } : null,
  }
}
