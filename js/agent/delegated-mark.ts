/** The mark on the result of a delegation whose sub-agent waits for approval. See delegated.ts. */

import { isRecord } from '../data.js'
import type { Message } from '../types.js'

const KEY = 'hookline.delegated'

/** On a tool that, in a turn with `continued`, does nothing but go on with that task. */
export const CONTINUES = Symbol('continues')

/** It says where to look, and holds no secret. */
export interface DelegatedPause {
  taskId: string
  /** The ids of the sub-agent's pauses. */
  pauses: string[]
  steps: number
  counts: Record<string, number> | undefined
}

export function markDelegated(message: Message, pause: DelegatedPause): void {
  message.metadata = { ...message.metadata, [KEY]: pause }
}

/** The marked results of the latest reply, by call id. */
export function delegatedIn(messages: readonly Message[]): Map<string, DelegatedPause> {
  const found = new Map<string, DelegatedPause>()
  for (let at = messages.length - 1; at >= 0 && messages[at]?.role !== 'assistant'; at--) {
    const { metadata, toolCallId } = messages[at] as Message
    const mark = metadata?.[KEY]
    if (toolCallId !== undefined && isRecord(mark) && typeof mark.taskId === 'string' && Array.isArray(mark.pauses)) {
      found.set(toolCallId, mark as unknown as DelegatedPause)
    }
  }
  return found
}

/** Whether the latest reply has such a result. Most runs begin without one, and this is all that they pay. */
export function hasDelegated(messages: readonly Message[]): boolean {
  return messages.length > 2 && delegatedIn(messages).size > 0
}
