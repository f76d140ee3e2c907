/** Copies, compares and saves plain data. Instances of classes, such as dates, are never taken apart. */

import { HooklineError } from './errors.js'

/** Far deeper than any real message, and shallow enough for the stack. A cycle reaches it too. */
export const MAX_DEPTH = 256

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value)
}

/** An object literal, from this realm or another. */
export function isPlain(value: object): value is Record<string, unknown> {
  const prototype = Object.getPrototypeOf(value)
  return prototype === Object.prototype || prototype === null || Object.getPrototypeOf(prototype) === null
}

export function isPromiseLike(value: unknown): value is PromiseLike<unknown> {
  return typeof value === 'object' && value !== null && typeof (value as PromiseLike<unknown>).then === 'function'
}

/** Copies arrays and object literals at every depth, and shares everything else. */
export function copy<T>(value: T, depth = 0): T {
  if (typeof value !== 'object' || value === null) return value
  if (depth > MAX_DEPTH) {
    throw new HooklineError('TOO_DEEP', `A value is nested more than ${MAX_DEPTH} levels deep, or contains itself`)
  }
  if (Array.isArray(value)) return value.map((item) => copy(item, depth + 1)) as T
  if (!isPlain(value)) return value
  const twin: Record<string, unknown> = { ...value }
  for (const key in twin) {
    const field = twin[key]
    if (typeof field === 'object' && field !== null) twin[key] = copy(field, depth + 1)
  }
  return twin as T
}

/** Reading `constructor` is far cheaper than asking for the prototype. */
const hasOnlyFields = (value: unknown): value is Record<string, unknown> =>
  isRecord(value) && (value.constructor === Object || isPlain(value))

/** Whether `value` still equals a `copy` that was made of it. */
export function equalsCopy(value: unknown, twin: unknown): boolean {
  if (Object.is(value, twin)) return true
  if (Array.isArray(twin)) {
    if (!Array.isArray(value) || value.length !== twin.length) return false
    for (let at = 0; at < twin.length; at++) if (!equalsCopy(value[at], twin[at])) return false
    return true
  }
  if (!hasOnlyFields(value) || !hasOnlyFields(twin)) return false
  let surplus = 0
  for (const key in twin) {
    const field = twin[key]
    if (value[key] !== field && !equalsCopy(value[key], field)) return false
    surplus--
  }
  for (const _ in value) surplus++
  return surplus === 0
}

export function sameItems(a: readonly unknown[], b: readonly unknown[]): boolean {
  if (a.length !== b.length) return false
  for (let at = 0; at < a.length; at++) if (a[at] !== b[at]) return false
  return true
}

/** Marks the values that JSON has no form for. */
const TAG = '\0'

type Fit = 'json' | 'tagged' | 'lossy'

function fitOf(value: unknown, depth: number): Fit {
  if (typeof value === 'number') return Number.isFinite(value) ? 'json' : 'lossy'
  if (typeof value === 'function' || typeof value === 'symbol' || typeof value === 'bigint') return 'lossy'
  if (typeof value !== 'object' || value === null) return 'json'
  if (depth > MAX_DEPTH) return 'lossy'
  if (!Array.isArray(value) && !isPlain(value)) {
    return value instanceof Uint8Array || value instanceof Date || value instanceof URL ? 'tagged' : 'lossy'
  }
  if (Array.isArray(value)) return value.reduce((fit: Fit, item) => worse(fit, item, depth), 'json')
  let fit: Fit = 'json'
  for (const key in value) fit = key === TAG ? 'lossy' : worse(fit, value[key], depth)
  return fit
}

function worse(fit: Fit, field: unknown, depth: number): Fit {
  const fieldFit = fit === 'lossy' || typeof field === 'string' ? fit : fitOf(field, depth + 1)
  return fieldFit === 'json' ? fit : fieldFit
}

function tag(this: Record<string, unknown>, key: string, json: unknown): unknown {
  const value = this[key]
  if (value instanceof Uint8Array) {
    return { [TAG]: Buffer.isBuffer(value) ? 'buffer' : 'bytes', value: Buffer.from(value).toString('base64') }
  }
  if (value instanceof Date) return { [TAG]: 'date', value: json }
  return value instanceof URL ? { [TAG]: 'url', value: json } : json
}

function untag(_key: string, json: unknown): unknown {
  if (!isRecord(json) || !(TAG in json)) return json
  const text = String(json.value)
  if (json[TAG] === 'date') return new Date(text)
  if (json[TAG] === 'url') return new URL(text)
  return json[TAG] === 'buffer' ? Buffer.from(text, 'base64') : new Uint8Array(Buffer.from(text, 'base64'))
}

/** JSON that also keeps bytes, dates and URLs. It gives nothing for a value that would not come back the same. */
export function save(value: unknown): string | undefined {
  const fit = fitOf(value, 0)
  return fit === 'json' ? JSON.stringify(value) : fit === 'tagged' ? TAG + JSON.stringify(value, tag) : undefined
}

export function load(saved: string): unknown {
  return saved.startsWith(TAG) ? JSON.parse(saved.slice(1), untag) : JSON.parse(saved)
}
