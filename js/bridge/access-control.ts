import { encodeOptions } from '../builtins/builtin.js'
import { callNative, native } from '../native.js'
import { aListOf, aName, checkOptions } from '../options.js'
import type { Middleware } from '../pipeline/middleware.js'
import { RESTRAINS } from '../pipeline/plan.js'
import { chainOf, type Guard, WATCHES } from '../tools/chain.js'
import { ToolError } from '../tools/tool-error.js'

export interface AccessControlOptions {
  /** Names or globs. If it is given, every other tool is refused. */
  allow?: readonly string[]
  /** Names or globs. It wins over `allow`. */
  deny?: readonly string[]
}

/**
 * Refuses calls by the tool's name, whatever a layer beneath renames them to. `'infra'` calls are exempt.
 *
 * @example
 * accessControl({ allow: ['file_*'], deny: ['file_delete'] })
 */
export function accessControl(options: AccessControlOptions): Middleware {
  checkOptions('accessControl', options, { allow: aListOf(aName), deny: aListOf(aName) })
  const rules = callNative(() => native.accessRules(encodeOptions(options)))
  const guard: Guard = (name, role) =>
    native.permits(rules, name, role === 'infra')
      ? undefined
      : ToolError.constraintViolation(`Access denied: tool "${name}" is not permitted`)
  const handle: Middleware['handle'] = (name, args, role, next, call) => {
    const chain = chainOf(call)
    const refusal = guard(name, role)
    if (refusal !== undefined) return chain ? chain.refuse(handle, name, args, refusal) : Promise.reject(refusal)
    chain?.guardRenames(guard)
    return next(name, args)
  }
  // As a watcher it also gets invalid calls, so a refused caller learns nothing of a tool's schema.
  return { name: 'access-control', handle, [WATCHES]: true, [RESTRAINS]: true } as Middleware
}
