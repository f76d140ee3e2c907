/** Pairs the results in a conversation with their calls. */

import type { Message, ToolCall } from '../types.js'

/** Gives the call that each message answers, by the message's place. Ids may repeat from step to step. */
export function answeredCalls(messages: readonly Message[]): (ToolCall | undefined)[] {
  const latest = new Map<string | undefined, ToolCall>()
  return messages.map(({ role, toolCalls, toolCallId }) => {
    if (role === 'tool') return latest.get(toolCallId)
    for (const call of toolCalls ?? []) latest.set(call.id, call)
    return undefined
  })
}
