/** Which requests the cache may answer, and which another provider may. */

import { isRecord } from '../data.js'
import { cacheMarkIn } from '../driver/cache-marks.js'
import type { Message, Part, RequestTraits } from '../types.js'
import { vendorActs } from './hosted.js'

/** The vendor acts on these, or holds something under them that changes. */
const CHANGING = /^(conversation(_?id)?|container|mcp_?servers|code_?execution|background)$/i
/** These stand for content or abilities that only this vendor has. */
const FIXED = /^(previous_?(response|interaction)_?id|cached_?content|prompt|web_?search_?options|google_?search.*)$/i

const HELD_HISTORY = /^(conversation(_?id)?|previous_?(response|interaction)_?id)$/i

/** On the traits of a request that continues a history which the vendor holds. */
export const HOLDS_HISTORY: unique symbol = Symbol.for('hookline.holdsHistory')

/** Google's tools have no `type`, and are named by their only key. */
export function acts(tool: Record<string, unknown>): boolean {
  return vendorActs(tool.type === undefined && tool.name === undefined ? { type: Object.keys(tool)[0] } : tool)
}

/** What follows from a vendor's own settings, such as `previousResponseId`, in either spelling. */
export function traitsOf(...settings: unknown[]): RequestTraits {
  const traits: RequestTraits = {}
  for (const each of settings) {
    if (!isRecord(each)) continue
    for (const key in each) {
      const value = each[key]
      if (!value || (Array.isArray(value) && value.length === 0)) continue
      const tools = key === 'tools' && Array.isArray(value) ? value.filter(isRecord) : undefined
      if (CHANGING.test(key) || tools?.some(acts)) traits.cache = false
      if (HELD_HISTORY.test(key)) Object.assign(traits, { [HOLDS_HISTORY]: true })
      if (traits.cache === false || FIXED.test(key) || tools) traits.fallback = false
    }
  }
  return traits
}

/** What stands for a stretch of the conversation. Any other block of the model's own can be done without. */
const HISTORY = /compaction|item_reference/

function isNeeded(part: Part, role: Message['role']): boolean {
  if (part.type !== 'opaque' || !isRecord(part.data) || 'cachePoint' in part.data) return false
  return role !== 'assistant' || HISTORY.test(`${part.data.type} ${part.data.kind}`)
}

/** Whether another provider would be asked without something, such as a file that the vendor holds. */
export const needsOwnVendor = ({ role, parts }: Message): boolean =>
  parts?.some((part) => isNeeded(part, role)) ?? false

/** A mark among a request's settings stands for one after its last message. */
export function markLast(messages: Message[], settings: unknown): Message[] {
  const [mark, last] = [cacheMarkIn(settings, 2), messages.at(-1)]
  if (mark !== undefined && last !== undefined) last.cacheMark ??= mark
  return messages
}
