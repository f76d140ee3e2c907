/**
 * Virtual time for a whole process. It moves only when Node has nothing else to do, so the I/O of a real store takes
 * none of it. Nothing else may keep the process alive.
 */

import { AsyncResource } from 'node:async_hooks'

/** Timers fire on the next multiple of this. That makes events collide, and hides the jitter of short backoffs. */
export const TICK_MS = 50
const EPOCH = Date.UTC(2030, 0, 1)

/** @type {Map<number, Set<Timer>>} */
const timers = new Map()
let elapsedMs = 0

class Timer {
  keepsAlive = true

  /** @param {() => void} fire @param {number} delayMs */
  constructor(fire, delayMs) {
    this.fire = fire
    this.delayMs = delayMs
    this.refresh()
  }

  refresh() {
    this.clear()
    this.dueAt = elapsedMs + Math.ceil(this.delayMs / TICK_MS) * TICK_MS
    this.batch = timers.get(this.dueAt) ?? new Set()
    timers.set(this.dueAt, this.batch.add(this))
    return this
  }

  clear() {
    this.batch?.delete(this)
    if (this.batch?.size === 0 && timers.get(this.dueAt) === this.batch) timers.delete(this.dueAt)
  }

  ref() {
    this.keepsAlive = true
    return this
  }

  unref() {
    this.keepsAlive = false
    return this
  }
}

/** Replaces `Date.now`, `setTimeout` and `clearTimeout` for good. */
export function install() {
  const clearRealTimeout = clearTimeout
  Date.now = () => EPOCH + elapsedMs
  globalThis.setTimeout = (callback, delayMs, ...args) => {
    const context = new AsyncResource('timer')
    return new Timer(() => context.runInAsyncScope(callback, undefined, ...args), Math.max(0, delayMs || 0))
  }
  globalThis.clearTimeout = (timer) => (timer instanceof Timer ? timer.clear() : clearRealTimeout(timer))
}

export function reset() {
  timers.clear()
  elapsedMs = 0
}

export const now = () => elapsedMs

/** @param {number} delayMs @param {() => void} fire */
export const after = (delayMs, fire) => new Timer(fire, delayMs)

/** @param {number} delayMs @returns {Promise<void>} */
export const sleep = (delayMs) => new Promise((resolve) => after(delayMs, resolve))

/** When the next timer is due, if any would keep a process alive. Otherwise `Infinity`. */
export function nextDueAt() {
  for (const batch of timers.values()) {
    for (const timer of batch) if (timer.keepsAlive) return Math.min(...timers.keys())
  }
  return Number.POSITIVE_INFINITY
}

/** Moves to a time, and resolves once its timers have fired and all that they started has come to rest. */
export function advanceTo(/** @type {number} */ at) {
  elapsedMs = at
  const batch = timers.get(at) ?? new Set()
  timers.delete(at)
  for (const timer of batch) setImmediate(() => batch.has(timer) && timer.fire())
  if (batch.size === 0) setImmediate(() => {})
  return new Promise((resolve) => process.once('beforeExit', resolve))
}
