/** Turns a replacement for a tool's result back into what the tool's own code expects, where it can. */

import { isPlain, isRecord, MAX_DEPTH } from '../../data.js'
import { toolMessage } from '../../tools/tool-message.js'

const textOf = (result: unknown): string => toolMessage({ toolCallId: '', result: [result] }).content

/** Dates and the like come back where the replacement has left their JSON alone. */
function revived(value: unknown, original: unknown, depth: number): unknown {
  if (typeof original !== 'object' || original === null || depth > MAX_DEPTH) return value
  if (!Array.isArray(original) && !isPlain(original)) return textOf(original) === textOf(value) ? original : value
  const inner = (item: unknown, key: string | number): unknown =>
    Object.hasOwn(original, key) ? revived(item, Reflect.get(original, key), depth + 1) : item
  if (Array.isArray(value)) return value.map(inner)
  if (!isRecord(value)) return value
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, inner(item, key)]))
}

/** JSON that has been edited as text is data again. */
export function asData(text: string, original: unknown): unknown {
  try {
    return typeof original === 'string' ? text : revived(JSON.parse(text), original, 0)
  } catch {
    return text
  }
}

/** Whether `value` has the type and all the fields of `original`. */
export function hasShapeOf(original: unknown, value: unknown, depth = 0): boolean {
  if (original === value || original === undefined || original === null || typeof original === 'function') return true
  if (typeof original !== 'object') return typeof value === typeof original
  if (depth > MAX_DEPTH) return false
  if (Array.isArray(original)) {
    return Array.isArray(value) && value.every((item, at) => hasShapeOf(original[at], item, depth + 1))
  }
  if (!isRecord(value)) return false
  return Object.entries(original).every(([key, field]) => hasShapeOf(field, value[key], depth + 1))
}
