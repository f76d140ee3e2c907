/** Prompt-cache marks in Chat Completions. */

import { type CacheMark, Marks } from '../../adapter/index.js'
import type { Fields } from '../clients/protocol.js'

/** Writes the latest `marks`. A message without content, such as one that only calls tools, has no place for one. */
export function withMarks(messages: Fields[], marks: Map<number, CacheMark>, model: string): Fields[] {
  if (marks.size === 0) return messages
  const marked = [...messages]
  let lastsLong = false
  for (const [at, mark] of [...marks].slice(-Marks.MAX).reverse()) {
    lastsLong ||= mark.ttl === '1h'
    const fields = Marks.fieldsFor(model, lastsLong ? { ttl: '1h' } : {})
    const content = fields && Marks.onContent(messages[at]?.content, fields)
    if (content !== undefined) marked[at] = { ...messages[at], content }
  }
  return marked
}
