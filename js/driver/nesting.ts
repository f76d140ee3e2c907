/**
 * Finds the call inside whose attempt another call is made, so that a limit which stands round both counts them once.
 *
 * Following the async context slows every promise of the process on Node 20. That is needed only for a built-in that is
 * in several places. Otherwise an inner call is known by starting at once, or by the options that it is passed.
 */

import { AsyncLocalStorage } from 'node:async_hooks'
import type { Plan } from '../pipeline/plan.js'
import type { CallOptions } from '../types.js'
import type { Task } from './task.js'

/** On the options that a provider gets. It survives a spread. */
const ATTEMPT: unique symbol = Symbol('hookline.attempt')
type Marked = CallOptions & { [ATTEMPT]?: Task<unknown> }

const CONTEXT = new AsyncLocalStorage<Task<unknown>>()
let current: Task<unknown> | undefined

export const enclosingCall = (options: Marked): Task<unknown> | undefined =>
  current ?? options[ATTEMPT] ?? CONTEXT.getStore()

/** Runs `work`, which calls a provider with `options`, as part of `task`'s attempt. */
export function withinAttempt<T>(task: Task<unknown>, plan: Plan, options: Marked, work: () => T): T {
  const outer = current
  options[ATTEMPT] = current = task
  try {
    return plan.mayMeetItself ? CONTEXT.run(task, work) : work()
  } finally {
    current = outer
  }
}
