/**
 * Marks built-ins and pipelines. The keys are strings, so that they survive any way of copying an object, and so that
 * another installed copy of hookline can see what it has been given.
 */

import { ConfigurationError } from './errors.js'

export const BUILTIN = 'hookline:builtin'
export const MEMBERS = 'hookline:members'
/** On other middleware that works only in the copy that made it: that copy's `BRAND`. */
export const MAKER = 'hookline:maker'

/** A built-in works only in the engine that made it. This object stands for ours; `version` is the brand's. */
export const BRAND: { readonly version: number } = Object.freeze({ version: 1 })

export function anotherCopy(what: string): ConfigurationError {
  return new ConfigurationError(
    `${what} comes from another installed copy of hookline, so it cannot work here. ` +
      'Import it from the same copy: `npm ls hookline` shows them, and `npm dedupe` may merge them',
  )
}

/** Whether `object` has a symbol of that description, other than `ours`. */
export function hasForeignSymbol(object: object, descriptions: readonly string[], ours?: symbol): boolean {
  return Object.getOwnPropertySymbols(object).some(
    (key) => key !== ours && descriptions.includes(key.description ?? ''),
  )
}
