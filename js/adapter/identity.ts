/** Tells models apart by their configuration, for cache keys, limits and circuit breakers. */

import { isPlain } from '../data.js'
import { identityOf } from '../driver/provider.js'
import { native } from '../native.js'

/** A name that only this object has, in any process. */
export const objectId: (object: object) => string = identityOf

/** These say who asks, which is the credential and no part of the id. */
const SECRET = /^(authorization|.*api[-_]?key)$/i

/** Digests of a configuration, and of the keys in it. Functions and instances count as the objects that they are. */
export function connectionOf(configuration: unknown): { id: string; credential: string | undefined } {
  const secrets = new Set<string>()
  const json = JSON.stringify(configuration, function (this: Record<string, unknown>, key: string, value: unknown) {
    const given = this[key]
    if (key.toLowerCase() === 'user-agent') return undefined
    if (given instanceof URL || Array.isArray(given)) return value
    const isOpaque = typeof given === 'function' || (typeof given === 'object' && given !== null && !isPlain(given))
    const plain = isOpaque ? objectId(given) : typeof given === 'bigint' ? String(given) : given
    if (!SECRET.test(key)) return plain
    if (plain) secrets.add(JSON.stringify(plain))
    return undefined
  })
  const credential = secrets.size > 0 ? native.digestText([...secrets].sort().join()) : undefined
  return { id: native.digestText(json), credential }
}

/** A call's own headers or settings for a member of a pool, which has its own key and must not be shown another. */
export const withoutKeys = <T extends object>(fields: T): Partial<T> =>
  Object.fromEntries(Object.entries(fields).filter(([name]) => !SECRET.test(name))) as Partial<T>

export const digest = (text: string): string => native.digestText(text)

/** An endpoint's address without a user name, password or query, which may hold a key. */
export function publicUrl(address: unknown): string | undefined {
  if (typeof address !== 'string' || !URL.canParse(address)) return undefined
  const { origin, pathname } = new URL(address)
  return origin + pathname.replace(/\/$/, '')
}
