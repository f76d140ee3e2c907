/** Dresses a built-in of the tool call as a middleware object that cannot be listed somewhere and then do nothing. */

import { BUILTIN } from '../brand.js'
import { ConfigurationError } from '../errors.js'
import { aListOf, aName, rule } from '../options.js'
import type { Middleware } from '../pipeline/middleware.js'
import type { Builtin } from '../pipeline/plan.js'
import { ownChain } from '../tool-call/call-info.js'
import { asMiddleware, type BuiltinMiddleware } from './builtin.js'

/** The option `tools`. An empty list would make a policy that does nothing. */
export const someTools = rule(
  'an array of one or more names or globs',
  (value) => aListOf(aName).test(value) && (value as string[]).length > 0,
)

/**
 * A plan leaves these hooks out, and has the engine do the work. They run only where the engine does not know the
 * built-in: in 0.1.0, or when something has taken the hooks from the object. There they throw.
 */
export function asToolPolicy(name: string, builtin: Builtin, handle?: Middleware['handle']): BuiltinMiddleware {
  const what = `The middleware "${name}"`
  const refuse: Middleware['handle'] = (tool, args, _role, next, call) => {
    const isApplied = ownChain(call, what)?.site.plan.list.some((item) => item[BUILTIN] === builtin)
    if (isApplied) return next(tool, args)
    throw new ConfigurationError(`${what} works only as an item of a middleware list. Do not call its \`handle\``)
  }
  const middleware = { ...asMiddleware(name, builtin, ['beforeRequest', 'onToolCall']), handle: handle ?? refuse }
  builtin.directHooks?.add(middleware.handle)
  return middleware
}
