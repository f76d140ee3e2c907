/** Reads a history for untrusted results, and marks its messages so that they keep telling. */

import type { Message, ToolCall } from '../../types.js'
import type { Reading } from './recollection.js'

const KEY = 'hookline.untrusted'

/** An empty mark on a result says that the tools which its own tool called were all trusted. */
export function markWith(message: Message, sources: readonly string[]): void {
  message.metadata = { ...message.metadata, [KEY]: [...sources] }
}

/** `recall` gives the sources that are known of a call by other means. */
export function read(messages: readonly Message[], recall?: (call: ToolCall) => readonly string[]): Reading {
  const [tools, sources] = [new Set<string>(), new Set<string>()]
  const calls = new Map<string | undefined, ToolCall>()
  for (const { role, toolCalls, toolCallId, metadata } of messages) {
    for (const call of toolCalls ?? []) calls.set(call.id, call)
    const mark = metadata?.[KEY]
    if (Array.isArray(mark)) for (const source of mark) sources.add(String(source))
    const call = role === 'tool' && !Array.isArray(mark) ? calls.get(toolCallId) : undefined
    if (call === undefined) continue
    tools.add(call.name)
    for (const source of recall?.(call) ?? []) sources.add(source)
  }
  return { tools, sources }
}
