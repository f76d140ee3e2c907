/** Tells models apart by their configuration, for cache keys and circuit breakers. */

import { identityOf, isPlain, native } from '../../internal.js'

/** A name that only this object has, in any process. */
export const objectId: (object: object) => string = identityOf

/** Who asks, and with which SDK, does not change the answer. */
const IRRELEVANT = /^(user-agent|authorization|.*api[-_]?key)$/i

/** A digest of a configuration. Functions and instances in it count as the objects that they are. */
export function configurationId(configuration: unknown): string {
  const json = JSON.stringify(configuration, function (this: Record<string, unknown>, key: string, value: unknown) {
    const given = this[key]
    if (IRRELEVANT.test(key)) return undefined
    if (given instanceof URL || Array.isArray(given)) return value
    const isOpaque = typeof given === 'function' || (typeof given === 'object' && given !== null && !isPlain(given))
    return isOpaque ? objectId(given) : typeof given === 'bigint' ? String(given) : given
  })
  return native.digestText(json)
}
