import type { Fields } from './protocol.js'

/**
 * What the SDK's `Stream` reads from. It is no generator, whose `return` would do nothing before its first `next`. Only
 * the stream and its controller hold `events`, so a stream that is dropped can be collected.
 */
export function iteratorOf(
  first: IteratorResult<Fields>,
  events: AsyncIterator<Fields>,
  controller: AbortController,
): () => AsyncIterator<Fields> {
  let unread: IteratorResult<Fields> | undefined = first
  let isConsumed = false
  const leave = async (): Promise<IteratorResult<Fields>> => {
    unread = undefined
    await events.return?.()
    return { done: true, value: undefined }
  }
  controller.signal.addEventListener('abort', leave)
  const iterator: AsyncIterableIterator<Fields> = {
    next() {
      const result = unread
      unread = undefined
      return result === undefined ? events.next() : Promise.resolve(result)
    },
    return: leave,
    [Symbol.asyncIterator]: () => iterator,
  }
  return () => {
    if (isConsumed) throw new Error('Cannot iterate over a consumed stream, use `.tee()` to split the stream.')
    isConsumed = true
    return iterator
  }
}
