/** Prompt-cache marks, as the vendors write them on a block of content. */

import { isRecord, type Message } from '../../internal.js'
import { type CacheMark, recordsIn } from './traits.js'

/** In one request, for both vendors. */
export const MAX_MARKS = 4

const READ = new WeakSet<CacheMark>()

/** Whether the mark came from the caller's own block, which still has it. */
export const isReadMark = (mark: CacheMark): boolean => READ.has(mark)

export const isLong = ({ ttl }: CacheMark): boolean => ttl === '1h'

/** Gives `message` the last mark among the `blocks` that it was read from. */
export function withMarkOf<T extends Message>(blocks: unknown, message: T): T {
  for (const block of recordsIn(blocks)) {
    const native = block.cache_control ?? block.prompt_cache_breakpoint
    if (!isRecord(native)) continue
    message.cacheMark = /h$/.test(String(native.ttl)) ? { ttl: '1h' } : {}
    READ.add(message.cacheMark)
  }
  return message
}
