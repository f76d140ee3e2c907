/**
 * Hooks for a pipeline or a built-in that has none of its own. A plan leaves them out. Release 0.1.0 knows no brand, so
 * it would list such an object and apply nothing of it: there they throw.
 */

import { anotherCopy, hasForeignSymbol } from '../brand.js'
import { PLAN } from './draft.js'
import type { Middleware } from './middleware.js'

function trip(carrier: object | undefined, ours: symbol, name: string | undefined): void {
  if (carrier && hasForeignSymbol(carrier, [ours.description as string], ours)) {
    throw anotherCopy(`The middleware "${name}"`)
  }
}

export const TRIPWIRES: Pick<Middleware, 'beforeRequest' | 'handle'> & ThisType<Middleware | undefined> = {
  beforeRequest(context) {
    trip(context, PLAN, this?.name)
  },
  handle(name, args, _role, next, call) {
    trip(call, Symbol.for('hookline.chain'), this?.name)
    return next(name, args)
  },
}

export const isTripwire = (hook: unknown): boolean => hook === TRIPWIRES.beforeRequest || hook === TRIPWIRES.handle
