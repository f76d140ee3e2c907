/** The mark on an assistant message whose calls wait for approval. It says where to look, and holds no secret. */

import { isRecord } from '../data.js'
import type { Message } from '../types.js'
import type { Run } from './run.js'

const KEY = 'hookline.paused'
const FORMAT = 1

export interface Mark {
  format: typeof FORMAT
  replyId: string
  /** `case` is the id of the call's pause. */
  waiting: { toolCallId: string; case: string; expiresAt: number }[]
  counts?: Record<string, number>
}

export function markOf({ metadata }: Message): Mark | undefined {
  const mark = metadata?.[KEY]
  const isMark = isRecord(mark) && mark.format === FORMAT && Array.isArray(mark.waiting) && mark.waiting.every(isRecord)
  return isMark ? (mark as unknown as Mark) : undefined
}

/** Makes the mark on the run's message at `at` say what is waiting now. With nothing waiting, the mark goes. */
export function markPaused({ messages, waiting, counts }: Run, at: number, replyId: string): void {
  const { metadata: given, ...message } = messages[at] as Message
  const { [KEY]: _, ...metadata } = given ?? {}
  if (waiting?.size) {
    const calls = Array.from(waiting, ([toolCallId, { pause, expiresAt }]) => ({
      toolCallId,
      case: pause,
      expiresAt,
    }))
    metadata[KEY] = { format: FORMAT, replyId, waiting: calls, ...(counts && { counts: { ...counts } }) } satisfies Mark
  }
  messages[at] = Object.keys(metadata).length > 0 ? { ...message, metadata } : message
}
