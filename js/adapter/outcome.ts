/** How a reply ended, from the vendor's own words where a framework passes them on. */

import type { FinishReason } from '../types.js'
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
