/** A refused call is written as text that does not parse, so that it cannot run. The model is told the reason instead. */

import type { AgentInputItem as Item } from '@openai/agents'
import { Tools } from '../../adapter/index.js'

const refusalIn = (item: Item): string | undefined =>
  item.type === 'function_call' ? Tools.refusalText(item.name, item.arguments) : undefined

export function withRefusalsTold(items: Item[]): Item[] {
  if (!items.some(refusalIn)) return items
  // Ids may repeat from step to step, so each call replaces the entry of an earlier one.
  const refusals = new Map<string, string | undefined>()
  return items.map((item) => {
    if (item.type === 'function_call') {
      refusals.set(item.callId, refusalIn(item))
      return refusals.get(item.callId) ? { ...item, arguments: '{}' } : item
    }
    if (item.type !== 'function_call_result') return item
    const text = refusals.get(item.callId)
    return text === undefined ? item : { ...item, output: { type: 'text' as const, text } }
  })
}
