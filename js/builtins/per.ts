import { aFunction, either, oneOf } from '../options.js'
import type { MiddlewareContext } from '../pipeline/middleware.js'

/** Gives each principal, or each key, a share of its own. A call without one is refused. */
export type Per = 'principal' | ((context: MiddlewareContext) => string | undefined)

export const aPer = either(oneOf('principal'), aFunction)

/** The engine's name for `per`, and the function that the driver calls. */
export function splitPer(per: Per | undefined): [name: string | undefined, key: Exclude<Per, string> | undefined] {
  return typeof per === 'function' ? ['function', per] : [per, undefined]
}
