/** A vendor's error may quote the request, which a span has no business with unless it records content. */

import type { Message } from '../../internal.js'

const MAX_MESSAGE = 2000
/** Long enough that an error and a conversation seldom share as much by chance. */
const PROBE = 16
const STRIDE = 8

/** `text` with `[content]` for each stretch that is also in `messages`. It finds every one of 24 characters or more. */
export function withoutQuotations(given: string, messages: readonly Message[] = []): string {
  const text = given.slice(0, MAX_MESSAGE)
  // An error may quote a text as it is, or as JSON.
  const source = messages
    .flatMap(({ content, toolCalls = [] }) => [content, JSON.stringify(content), ...toolCalls.map(argumentsOf)])
    .join('\0')
  let [result, end] = ['', 0]
  for (let at = 0; at + PROBE <= text.length; at += STRIDE) {
    const found = at < end ? -1 : source.indexOf(text.slice(at, at + PROBE))
    if (found < 0) continue
    let [from, to] = [at, at + PROBE]
    while (from > end && text[from - 1] === source[found + from - 1 - at]) from--
    while (to < text.length && text[to] === source[found + to - at]) to++
    result += `${text.slice(end, from)}[content]`
    end = to
  }
  return result + text.slice(end)
}

function argumentsOf(toolCall: { arguments: unknown }): string {
  try {
    return JSON.stringify(toolCall.arguments)
  } catch {
    return ''
  }
}
