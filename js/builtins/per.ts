import type { Call } from '../driver/call.js'
import { HooklineError, kindOf } from '../errors.js'
import { aFunction, either, oneOf } from '../options.js'
import type { MiddlewareContext } from '../pipeline/middleware.js'
import type { ScopeEffects } from '../protocol.js'

/** Gives each principal, or each key, a share of its own. A call without one is refused. */
export type Per = 'principal' | ((context: MiddlewareContext) => string | undefined)

export const aPer = either(oneOf('principal'), aFunction)

/** The engine's name for `per`, and the effect that calls it if it is a function. */
export function splitPer(
  owner: string,
  per: Per | undefined,
): [string | object | undefined, ScopeEffects<Call<unknown>>] {
  const scopeKey = ({ context }: Call<unknown>): string | undefined =>
    typeof per === 'function' ? checkKey(owner, 'per', per(context)) : undefined
  return [typeof per === 'function' ? { function: String(per) } : per, { scopeKey }]
}

/** Checks what the user's function `option` gave as a key. */
export function checkKey(owner: string, option: string, key: unknown): string | undefined {
  if (key == null || typeof key === 'string') return key ?? undefined
  const message = `Middleware "${owner}": ${option} must return a string, not ${kindOf(key)}`
  throw new HooklineError('INVALID_HOOK_RESULT', message)
}
