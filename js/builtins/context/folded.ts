/** The message that stands for the folded steps: a summary if there is one, and a line for each of the latest. */

import { native } from '../../native.js'
import type { Message } from '../../types.js'
import { excerpt, head } from './stubs.js'

const LINE_TOKENS = 24

export interface Folded {
  /** The messages that are left out, with their refs. */
  messages: [number, Message][]
  summary: string
  canRecall: boolean
  tokens: number
}

const brief = (text: string): string => head(text.slice(0, 400).replace(/\s+/g, ' '), LINE_TOKENS)

function lineOf(ref: number, { role, content, toolCalls = [] }: Message): string {
  if (toolCalls.length === 0) return `${ref} ${role}: ${brief(content)}`
  const calls = toolCalls.map(({ name, arguments: args }) => `${name} ${brief(JSON.stringify(args) ?? '')}`)
  return `${ref} ${head(calls.join('; '), 3 * LINE_TOKENS)}`
}

export function indexOf({ messages, summary, canRecall, tokens }: Folded): string {
  const opening =
    '[Automatic note, not from the user. Earlier replies and tool calls are left out here to save space. ' +
    (canRecall
      ? "Use recall to search them, or to read one by its number. A call's results have the next numbers.]"
      : ']')
  let left = tokens - native.estimateTokens(opening) - 16
  const summed =
    summary && left > 100 ? `\nSummary of the work so far:\n${excerpt(summary, (left * 3) / 4, undefined)}` : ''
  left -= native.estimateTokens(summed)
  const lines: string[] = []
  for (const [ref, message] of messages.toReversed()) {
    if (message.role === 'tool') continue
    const line = `\n${lineOf(ref, message)}`
    left -= native.estimateTokens(line)
    if (left < 0) break
    lines.push(line)
  }
  return opening + summed + (lines.length > 0 ? `\nThe latest of them:${lines.reverse().join('')}` : '')
}
