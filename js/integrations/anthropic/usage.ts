/** Anthropic's token counts. */

import { type Usage, usageOf } from '../../internal.js'
import type { FieldReader } from '../clients/fields.js'
import type { Fields } from '../clients/protocol.js'

/** These iterations are billed, and are not among the counts at the top. */
const APART = new Set<unknown>(['compaction', 'advisor_message'])

export function readUsage(read: FieldReader, given: unknown): Usage | undefined {
  if (given == null) return undefined
  const usage = read.record(given, 'usage')
  const bills = [
    usage,
    ...read.records(usage.iterations ?? [], 'usage.iterations').filter(({ type }) => APART.has(type)),
  ]
  const sum = (key: string, within?: string): number =>
    bills.reduce((total, bill) => {
      const holder = (within === undefined ? bill : bill[within]) as Fields | null | undefined
      return total + read.count(holder?.[key], within === undefined ? `usage.${key}` : `usage.${within}.${key}`)
    }, 0)
  const [cacheReadTokens, cacheWriteTokens] = [sum('cache_read_input_tokens'), sum('cache_creation_input_tokens')]
  return usageOf({
    promptTokens: sum('input_tokens') + cacheReadTokens + cacheWriteTokens,
    completionTokens: sum('output_tokens'),
    cacheReadTokens,
    cacheWriteTokens,
    cacheWriteHourTokens: sum('ephemeral_1h_input_tokens', 'cache_creation'),
    reasoningTokens: sum('thinking_tokens', 'output_tokens_details'),
  })
}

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
