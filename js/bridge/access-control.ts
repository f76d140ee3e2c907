import { makeBuiltin } from '../builtins/builtin.js'
import { asToolPolicy } from '../builtins/tool-policy.js'
import { aListOf, aName, checkOptions } from '../options.js'
import type { Middleware } from '../pipeline/middleware.js'
import { Plan } from '../pipeline/plan.js'
import { ownChain } from '../tool-call/call-info.js'
import { isForbidden, rejectionError } from '../tool-call/chain.js'

export interface AccessControlOptions {
  /** Names or globs. If it is given, every other tool is refused. */
  allow?: readonly string[]
  /** Names or globs. It wins over `allow`. */
  deny?: readonly string[]
}

const NAME = 'access-control'

/**
 * Refuses calls by the tool's name, whatever a layer beneath renames them to, and keeps those tools from being offered
 * to a model. `'infra'` calls are exempt.
 *
 * @example
 * accessControl({ allow: ['file_*'], deny: ['file_delete'] })
 */
export function accessControl(options: AccessControlOptions): Middleware {
  checkOptions('accessControl', options, { allow: aListOf(aName), deny: aListOf(aName) })
  let alone: Plan | undefined
  /** For a layer of the user's that applies the rules to some calls only. */
  const handle: Middleware['handle'] = (name, args, givenRole, next, call) => {
    alone ??= new Plan('accessControl', [middleware])
    ownChain(call, `The middleware "${NAME}"`)?.addRules(alone)
    const route = alone.routes.ask({ name, layersPassed: 0, lookup: 'found', unreadable: false, givenRole })
    return route.rejection && isForbidden(route) ? Promise.reject(rejectionError(route.rejection)) : next(name, args)
  }
  const middleware = asToolPolicy(NAME, { handle: makeBuiltin('accessControl', options) }, handle)
  return middleware
}
