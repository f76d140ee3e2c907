/** Picks out the headers in which vendors say what is left of a rate limit. The engine reads their values. */

import { causesOf, headersOf } from './describe-error.js'

const RATE_LIMIT = /^(x|anthropic)-ratelimit-[a-z-]{1,40}$/i
const MAX_VALUE = 64

/** `headers` are `Headers`, pairs or a plain object. Nothing else in them is kept, such as a cookie. */
export function rateLimitHeadersIn(headers: unknown): Record<string, string> | undefined {
  if (typeof headers !== 'object' || headers === null) return undefined
  let found: Record<string, string> | undefined
  try {
    const entries = Symbol.iterator in headers ? (headers as Iterable<[string, unknown]>) : Object.entries(headers)
    for (const [name, value] of entries) {
      if (!RATE_LIMIT.test(name)) continue
      found ??= {}
      found[name.toLowerCase()] = String(value).slice(0, MAX_VALUE).toWellFormed()
    }
  } catch {
    // Anything can be thrown, and what cannot be read of it teaches nothing.
  }
  return found
}

/** Those of an error, or of the first of its causes that has any. */
export const headersOfError = (error: unknown): Record<string, string> | undefined =>
  causesOf(error)
    .map((cause) => rateLimitHeadersIn(headersOf(cause)))
    .find(Boolean)
