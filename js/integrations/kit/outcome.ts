/** How a reply ended and what it cost, from the vendor's own words where a framework passes them on. */

import { type FinishReason, isRecord, type Usage, usageOf } from '../../internal.js'
import type { Body } from './blocks.js'

/** LangChain joins the words of a stream that gives its reason twice. */
const REASONS: [RegExp, FinishReason][] = [
  [/^(stop|stop_sequence|end_turn|eos|complete|completed|tool[-_]calls?|tool_use|function_call)+$/i, 'stop'],
  [/filter|refusal|safety|guardrail|block|recitation|prohibited|spii/i, 'content_filter'],
  [/error|fail|malformed|insufficient/i, 'error'],
]

/**
 * Any other word, such as `max_tokens` or `pause_turn`, is `'length'`: the caller gets the reply, and no cache keeps it.
 * So is no word at all, unless the reply is empty too.
 */
export function finishReasonOf(word: unknown, { content, toolCalls, parts }: Body): FinishReason {
  if (typeof word !== 'string' || word === '') return content || toolCalls || parts ? 'length' : 'error'
  const reason = REASONS.find(([words]) => words.test(word))?.[1] ?? 'length'
  return reason === 'stop' && toolCalls?.length ? 'tool_calls' : reason
}

const field = (holder: unknown, key: string): unknown => (isRecord(holder) ? holder[key] : undefined)

function count(holder: unknown, ...path: string[]): number {
  const value = path.reduce(field, holder)
  return typeof value === 'number' ? value : 0
}

/** Anthropic bills these iterations, and leaves them out of the counts at the top. */
const BILLED_APART: readonly unknown[] = ['compaction', 'advisor_message']

function anthropicUsage(usage: Record<string, unknown>): Usage | undefined {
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

function chatUsage(usage: Record<string, unknown>): Usage | undefined {
  return usageOf({
    promptTokens: count(usage, 'prompt_tokens'),
    completionTokens: count(usage, 'completion_tokens'),
    totalTokens: count(usage, 'total_tokens'),
    cacheReadTokens: count(usage, 'prompt_tokens_details', 'cached_tokens') || count(usage, 'prompt_cache_hit_tokens'),
    cacheWriteTokens: count(usage, 'prompt_tokens_details', 'cache_write_tokens'),
    reasoningTokens: count(usage, 'completion_tokens_details', 'reasoning_tokens'),
  })
}

/**
 * Reads the `usage` of Anthropic's Messages API or of Chat Completions, of which frameworks drop some counts. It gives
 * nothing for any other shape.
 */
export function vendorUsage(usage: unknown): Usage | undefined {
  if (!isRecord(usage)) return undefined
  if ('prompt_tokens' in usage) return chatUsage(usage)
  const isAnthropic = 'input_tokens' in usage && ('cache_creation_input_tokens' in usage || 'iterations' in usage)
  return isAnthropic ? anthropicUsage(usage) : undefined
}
