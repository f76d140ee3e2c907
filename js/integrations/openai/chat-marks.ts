/** Prompt-cache marks in Chat Completions. Most models cache by themselves, and refuse a mark. */

import type { Fields } from '../clients/protocol.js'
import { type CacheMark, MAX_MARKS, recordsIn } from '../clients/traits.js'

/** The fields that mark a block. */
type MarkStyle = (lastsLong: boolean) => Fields

export function markStyleFor(model: string): MarkStyle | undefined {
  if (/^gpt-(5\.[6-9]|[6-9])/.test(model)) return () => ({ prompt_cache_breakpoint: { mode: 'explicit' } })
  // Claude through a gateway, such as OpenRouter or LiteLLM.
  if (!model.startsWith('anthropic/')) return undefined
  return (lastsLong) => ({ cache_control: { type: 'ephemeral', ...(lastsLong && { ttl: '1h' }) } })
}

/** Writes the latest `marks`. A message without content, such as one that only calls tools, has no place for one. */
export function withMarks(messages: Fields[], marks: Map<number, CacheMark>, style: MarkStyle | undefined): Fields[] {
  if (style === undefined) return messages
  const marked = [...messages]
  let lastsLong = false
  for (const [at, mark] of [...marks].slice(-MAX_MARKS).reverse()) {
    const { content } = messages[at] as Fields
    const blocks =
      typeof content === 'string' && content !== '' ? [{ type: 'text', text: content }] : recordsIn(content)
    lastsLong ||= mark.ttl === '1h'
    if (blocks.length > 0)
      marked[at] = { ...messages[at], content: blocks.with(-1, { ...blocks.at(-1), ...style(lastsLong) }) }
  }
  return marked
}
