/** A tool's result as the model reads it. */

import { messageOf } from '../errors.js'
import type { Message, ToolResult } from '../types.js'

export function toolMessage({ toolCallId, result, error, parts }: ToolResult): Message {
  if (error !== undefined) return { role: 'tool', content: error, toolCallId, isError: true }
  try {
    const content = typeof result === 'string' ? result : (toJson(result) ?? 'null')
    return parts?.length ? { role: 'tool', content, toolCallId, parts } : { role: 'tool', content, toolCallId }
  } catch (cause) {
    return toolMessage({ toolCallId, result, error: `The tool ran, but its result is not JSON: ${messageOf(cause)}` })
  }
}

/** A replacer makes `JSON.stringify` several times slower, so only a result with a bigint gets one. */
function toJson(result: unknown): string | undefined {
  try {
    return JSON.stringify(result)
  } catch {
    return JSON.stringify(result, (_, value: unknown) => (typeof value === 'bigint' ? String(value) : value))
  }
}
