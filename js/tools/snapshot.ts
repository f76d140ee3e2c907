/** Gives layers their own copy of the arguments, and tells afterwards whether they have edited it in place. */

import { copy, isPlain, MAX_DEPTH } from '../data.js'

/**
 * Each array and object of the copy, followed by its items, or its keys and values, and then `END`. Every call checks
 * one, and a flat list is much faster to check than two trees are to compare.
 */
export type Snapshot = unknown[]

const END = Symbol('end')
/** Ahead of a value that the copy shares with the original, such as a date. */
const SHARED = Symbol('shared')

/** Like `copy`, and notes the copy in `snapshot`. */
export function copyInto<T>(snapshot: Snapshot, value: T, depth = 0): T {
  if (depth > MAX_DEPTH) return copy(value, depth)
  if (Array.isArray(value)) {
    const items = value.slice()
    snapshot.push(items)
    for (let at = 0; at < items.length; at++) items[at] = copyInto(snapshot, items[at], depth + 1)
    snapshot.push(END)
    return items as T
  }
  // Reading `constructor` is far cheaper than asking for the prototype.
  if (typeof value !== 'object' || value === null || (value.constructor !== Object && !isPlain(value))) {
    snapshot.push(SHARED, value)
    return value
  }
  const twin: Record<string, unknown> = { ...(value as object) }
  snapshot.push(twin)
  for (const key in twin) {
    const field = twin[key]
    snapshot.push(key)
    if (typeof field === 'object') twin[key] = copyInto(snapshot, field, depth + 1)
    else snapshot.push(field)
  }
  snapshot.push(END)
  return twin as T
}

export const isUnedited = (snapshot: Snapshot, value: unknown): boolean => skip(snapshot, 0, value) > 0

/** Where the notes on `value` end, if they start at `at`, or -1 if it no longer matches them. */
function skip(snapshot: Snapshot, at: number, value: unknown): number {
  const noted = snapshot[at++]
  if (noted === SHARED) return Object.is(snapshot[at], value) ? at + 1 : -1
  if (noted !== value) return -1
  if (typeof value !== 'object') return at
  if (Array.isArray(value)) {
    for (let index = 0; index < value.length && at > 0; index++) at = skip(snapshot, at, value[index])
  } else {
    for (const key in value) {
      if (snapshot[at++] !== key) return -1
      const field = (value as Record<string, unknown>)[key]
      if (typeof field !== 'object' && field === snapshot[at]) at++
      else at = skip(snapshot, at, field)
      if (at < 0) return -1
    }
  }
  return at > 0 && snapshot[at] === END ? at + 1 : -1
}
