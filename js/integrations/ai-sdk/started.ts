import { HooklineError } from '../../index.js'

interface Part {
  type: string
  error?: unknown
  reason?: unknown
}

/** The AI SDK keeps only the text of a signal's reason. */
function abortError(reason: unknown): DOMException {
  const text = typeof reason === 'string' ? reason : ''
  const message = `The call was aborted before the model began to answer${text && `: ${text}`}`
  return new DOMException(message, text.startsWith('TimeoutError') ? 'TimeoutError' : 'AbortError')
}

/**
 * Waits until the model of a `streamText` call has begun to answer, and throws what stopped it if it has not. A route
 * can then still choose its status. The result's streams stay whole.
 *
 * @example
 * const result = streamText({ model, prompt })
 * try {
 *   await streamStarted(result)
 * } catch (error) {
 *   if (error instanceof RateLimitError) return new Response(null, { status: 429, headers: rateLimitHeaders(error) })
 *   throw error
 * }
 * return result.toUIMessageStreamResponse()
 */
export async function streamStarted(result: { readonly fullStream: ReadableStream<Part> }): Promise<void> {
  const reader = result.fullStream.getReader()
  try {
    for (;;) {
      const { done, value } = await reader.read()
      if (done) throw new HooklineError('INCOMPLETE_STREAM', 'The stream ended before the model began to answer')
      if (value.type === 'start-step') return
      if (value.type === 'error') throw value.error
      if (value.type === 'abort') throw abortError(value.reason)
    }
  } finally {
    // This is one branch of a tee, whose cancellation ends only with the other's.
    reader.cancel().catch(() => {})
  }
}
