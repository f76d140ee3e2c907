/** Spares the work on a request's tools while they are those of an earlier request, which they mostly are. */

import { isPlain, MAX_DEPTH, sameItems } from '../data.js'
import { isStandardSchema } from '../tools/schema.js'
import type { Tool } from '../tools/tool.js'

/** Tools that share parts can be far larger written out than in memory. */
const MAX_FIELDS = 1_000_000

/** Every field at every depth, in one flat list, which is far faster to check than a copy. */
class Witness {
  private readonly objects: Record<string, unknown>[] = []
  /** For each object its keys and values in turn, and then the object itself. */
  private readonly fields: unknown[] = []
  private readonly arrays: [array: unknown[], items: unknown[]][] = []
  private count = 0

  /** Tells whether it will see every edit of `value`, as it would not in a date or an instance of a class. */
  note(value: unknown, depth = 0): boolean {
    if (depth > MAX_DEPTH || ++this.count > MAX_FIELDS) return false
    if (typeof value !== 'object' || value === null) return true
    if (Array.isArray(value)) {
      this.arrays.push([value, value.slice()])
      return value.every((item) => this.note(item, depth + 1))
    }
    // A library's schema is described once, so only its identity counts.
    if (depth === 1 && isStandardSchema(value)) return true
    if (!isPlain(value)) return false
    this.objects.push(value)
    for (const key in value) this.fields.push(key, value[key])
    this.fields.push(value)
    return Object.values(value).every((field) => this.note(field, depth + 1))
  }

  holds(): boolean {
    const { fields } = this
    let at = 0
    for (const object of this.objects) {
      for (const key in object) if (fields[at++] !== key || fields[at++] !== object[key]) return false
      if (fields[at++] !== object) return false
    }
    return this.arrays.every(([array, items]) => sameItems(array, items))
  }
}

interface Memo<T> {
  tools: readonly Tool[]
  /** It is made when the tools come for a second time, and is `null` if they cannot be watched. */
  witness?: Witness | null
  value: T
}

/** `make`, for as long as the tools are the same objects and nothing in them has been edited. */
export function memoForTools<T>(make: (tools: readonly Tool[]) => T): (tools: readonly Tool[]) => T {
  const memos = new WeakMap<Tool, Memo<T>>()
  return (tools) => {
    const anchor = tools.at(-1)
    if (typeof anchor !== 'object' || anchor === null) return make(tools)
    const memo = memos.get(anchor)
    const isRepeat = memo !== undefined && sameItems(memo.tools, tools)
    if (isRepeat && memo.witness?.holds()) return memo.value
    const next: Memo<T> = { tools: tools.slice(), value: make(tools) }
    if (isRepeat) {
      const witness = new Witness()
      next.witness = memo.witness !== null && tools.every((tool) => witness.note(tool)) ? witness : null
    }
    memos.set(anchor, next)
    return next.value
  }
}
