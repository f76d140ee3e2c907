/** Chooses which messages of a long history to send. */

import { textOf } from '../driver/request-size.js'
import { native } from '../native.js'
import type { Message } from '../types.js'

export interface MemoryOptions {
  /** System messages count. */
  maxMessages?: number
  /** By estimate, without the tools' definitions. */
  maxTokens?: number
}

/**
 * Drops the oldest messages first, and a tool call only together with its results. System messages, the latest user
 * message and the latest step are always sent, even where they alone pass a limit.
 */
export function trim(messages: Message[], { maxMessages = Infinity, maxTokens = Infinity }: MemoryOptions): Message[] {
  const latestUser = messages.findLastIndex(({ role }) => role === 'user')
  const isPinned = (message: Message, at: number): boolean => message.role === 'system' || at === latestUser
  let messagesLeft = maxMessages
  let tokensLeft = maxTokens
  const fits = (group: Message[]): boolean => {
    messagesLeft -= group.length
    if (maxTokens !== Infinity) tokensLeft -= native.estimateTokens(group.map(textOf).join(''))
    return messagesLeft >= 0 && tokensLeft >= 0
  }
  fits(messages.filter(isPinned))
  let from = messages.length
  while (from > 0) {
    let start = from - 1
    while (start > 0 && messages[start]?.role === 'tool') start--
    const isCounted = isPinned(messages[start] as Message, start)
    if (!isCounted && !fits(messages.slice(start, from)) && from < messages.length) break
    from = start
  }
  if (from === 0) return messages
  // Some providers refuse a conversation that the model opens.
  while (from < latestUser && messages[from]?.role !== 'user') from++
  return messages.filter((message, at) => at >= from || isPinned(message, at))
}
