/** Runs the hooks of one phase, in the order that the engine gave them. Only real promises are awaited. */

import { isPromiseLike, isRecord } from '../data.js'
import { HooklineError } from '../errors.js'
import type { HookName, Middleware, MiddlewareContext } from './middleware.js'
import type { Step } from './plan.js'
import {
  type Check,
  chunkProblem,
  contextProblem,
  responseProblem,
  toolCallProblem,
  toolResultProblem,
} from './shapes.js'

const CHECKS = {
  beforeRequest: contextProblem,
  afterResponse: responseProblem,
  wrapRequest: responseProblem,
  wrapAttempt: responseProblem,
  onChunk: chunkProblem,
  onToolCall: toolCallProblem,
  onToolResult: toolResultProblem,
} satisfies Partial<Record<HookName, Check>>

type Phase = keyof typeof CHECKS
type AnyStep = { owner: Middleware; hook: (...args: never[]) => unknown }
type Hook = (this: Middleware, value: unknown, context: unknown) => unknown

/** Says that the call has been given up, so that no further hook starts. */
export interface Stoppable {
  readonly stopped: boolean
}

export const NEVER_STOPPED: Stoppable = { stopped: false }

export function misuse(owner: Middleware, what: string): HooklineError {
  return new HooklineError('INVALID_HOOK_RESULT', `Middleware "${owner.name}": ${what}`)
}

/** A context that is built without the principal keeps it, or the call would share the cache with anonymous ones. */
export function keepPrincipal(next: MiddlewareContext, previous: MiddlewareContext | undefined): MiddlewareContext {
  const principal = previous?.principal
  return principal === undefined || next.principal !== undefined ? next : { ...next, principal }
}

export function accept<T>(phase: Phase, owner: Middleware, returned: unknown, previous?: T): T {
  const problem = CHECKS[phase](returned)
  if (problem !== undefined) throw misuse(owner, `${phase} returned the wrong kind of value: ${problem}`)
  if (phase !== 'beforeRequest') return returned as T
  return keepPrincipal(returned as MiddlewareContext, previous as MiddlewareContext) as T
}

/** Passes `value` through the hooks. It stays synchronous for as long as they do. */
export function runHooks<T>(
  phase: Phase,
  steps: readonly AnyStep[],
  value: T,
  context: MiddlewareContext | undefined,
  call: Stoppable,
): T | Promise<T> {
  for (let at = 0; at < steps.length && !call.stopped; at++) {
    const { owner, hook } = steps[at] as AnyStep
    const returned = (hook as Hook).call(owner, value, context)
    if (returned === undefined || returned === value) continue
    if (isPromiseLike(returned)) return finishHooks(phase, steps, at, returned, value, context, call)
    value = accept(phase, owner, returned, value)
  }
  return value
}

async function finishHooks<T>(
  phase: Phase,
  steps: readonly AnyStep[],
  at: number,
  promise: PromiseLike<unknown>,
  value: T,
  context: MiddlewareContext | undefined,
  call: Stoppable,
): Promise<T> {
  let returned = await promise
  for (;;) {
    if (returned !== undefined && returned !== value)
      value = accept(phase, (steps[at] as AnyStep).owner, returned, value)
    if (++at === steps.length || call.stopped) return value
    const { owner, hook } = steps[at] as AnyStep
    returned = (hook as Hook).call(owner, value, context)
    if (returned instanceof Promise || isPromiseLike(returned)) returned = await returned
  }
}

/** Runs every hook. One that throws replaces the error for the later ones, and the last replacement is thrown. */
export async function runOnError(
  steps: Step<'onError'>[],
  error: unknown,
  context: MiddlewareContext,
): Promise<undefined> {
  let replaced = false
  for (const { owner, hook } of steps) {
    try {
      await hook.call(owner, error as Error, context)
    } catch (thrown) {
      if (thrown !== error && isRecord(thrown) && thrown.cause === undefined) {
        Reflect.defineProperty(thrown, 'cause', { value: error, writable: true, configurable: true })
      }
      error = thrown
      replaced = true
    }
  }
  if (replaced) throw error
}
