import { AsyncLocalStorage } from 'node:async_hooks'
import { aFunction, aName, checkValue, required } from '../options.js'

/** Every installed copy of hookline shares one, so that none takes a principal's call for an anonymous one. */
const SHARED = Symbol.for('hookline.principals.1')
const world = globalThis as { [SHARED]?: AsyncLocalStorage<string> }
world[SHARED] ??= new AsyncLocalStorage()
const PRINCIPALS = world[SHARED]

/**
 * Runs `work` on behalf of `principal`. Every model call and tool call that it starts has that principal,
 * unless the call names one itself.
 *
 * @example
 * const result = await withPrincipal(user.id, () => run(agent, 'Hello'))
 */
export function withPrincipal<T>(principal: string, work: () => T): T {
  checkValue('withPrincipal', 'principal', principal, required(aName))
  checkValue('withPrincipal', 'work', work, required(aFunction))
  return PRINCIPALS.run(principal, work)
}

export const currentPrincipal = (): string | undefined => PRINCIPALS.getStore()
