/** Anthropic caches only what is marked. A request with tools is usually one of a run, whose next request repeats it. */

import { Marks } from '../../adapter/index.js'
import type { Fields } from '../clients/protocol.js'
import { recordsIn } from '../clients/traits.js'

const MARK = { cache_control: Marks.cacheControl({}) }

const isMarked = (fields: Fields): boolean => 'cache_control' in fields || recordsIn(fields.content).some(isMarked)

/** Marks the system prompt and the last turn, unless the caller has seen to the marks. */
export function withDefaultMarks(body: Fields): Fields {
  const [tools, turns] = [recordsIn(body.tools), recordsIn(body.messages)]
  if (tools.length === 0 || [body, ...tools, ...recordsIn(body.system), ...turns].some(isMarked)) return body
  const last = turns.at(-1)
  const content = last?.role === 'user' ? Marks.onContent(last.content, MARK) : undefined
  const system = Marks.onContent(body.system, MARK)
  return { ...body, ...(system && { system }), ...(content && { messages: turns.with(-1, { ...last, content }) }) }
}
