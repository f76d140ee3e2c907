/** Principals and tags, as the record keeps them. */

import { isPromiseLike, isRecord } from '../../data.js'
import { kindOf } from '../../errors.js'
import { native } from '../../native.js'

/** A tag that is `undefined` or `null` is left out. Any other is kept as text. */
export type Tags = Record<string, string | number | boolean | undefined | null>

const MAX_TAGS = 16
const MAX_LENGTH = 256

/** The keys and sums of a report's row, beside which a tag of the same name could not stand. */
const SUM = /^(calls|cachedCalls|cost|costNanos|saved|savedByCache|savedByPromptCache|estimatedCost)$/
const COUNT =
  /^((prompt|completion|total|cacheRead|cacheWrite|reasoning|saved|estimated)Tokens|attempts|(estimated|unpriced)Attempts)$/
const KEY = /^(principal|model|day)$/

export const isSum = (name: string): boolean => SUM.test(name) || COUNT.test(name)

/** A long text is cut, and ends with a digest that keeps it apart from others. */
const bounded = (text: string): string =>
  text.length <= MAX_LENGTH ? text : `${text.slice(0, MAX_LENGTH - 33)}…${native.digestText(text).slice(0, 32)}`

export const principalAsJson = (principal: string | undefined | null): string =>
  principal ? JSON.stringify(bounded(principal)) : 'null'

export const tagName = (name: string): string => bounded(name).toWellFormed()

/** The JSON of the tags that can be kept. `complain` hears what is wrong with the others. */
export function tagsAsJson(tags: unknown, complain: (problem: string) => void): string {
  if (tags == null) return '{}'
  if (isPromiseLike(tags)) tags.then(undefined, () => {})
  if (!isRecord(tags) || isPromiseLike(tags)) {
    complain(`must be an object, not ${isPromiseLike(tags) ? 'a promise' : kindOf(tags)}`)
    return '{}'
  }
  const fields: string[] = []
  for (const name of Object.keys(tags).sort()) {
    const value = tags[name]
    if (value == null) continue
    if (KEY.test(name) || isSum(name)) complain(`cannot have one named \`${name}\`, which is a field of a report`)
    else if (typeof value !== 'string' && typeof value !== 'number' && typeof value !== 'boolean') {
      complain(`must hold strings, numbers or booleans, and \`${name}\` is ${kindOf(value)}`)
    } else if (fields.length === MAX_TAGS) complain(`cannot be more than ${MAX_TAGS}`)
    else fields.push(`${JSON.stringify(tagName(name))}:${JSON.stringify(tagName(String(value)))}`)
  }
  return `{${fields.join(',')}}`
}
