/** Checks the types of options, so that a mistake is named where it is made. */

import { isRecord } from './data.js'
import { ConfigurationError, kindOf } from './errors.js'

export interface Rule {
  /** Completes "must be …". */
  expected: string
  test(value: unknown): boolean
  required?: boolean
}

export const rule = (expected: string, test: (value: unknown) => boolean): Rule => ({ expected, test })
export const required = (optional: Rule): Rule => ({ ...optional, required: true })

const isAtLeast = (value: unknown, min: number): value is number => typeof value === 'number' && value >= min

export const aBoolean = rule('true or false', (value) => typeof value === 'boolean')
export const aFunction = rule('a function', (value) => typeof value === 'function')
export const aString = rule('a string', (value) => typeof value === 'string')
export const aName = rule('a non-empty string', (value) => typeof value === 'string' && value !== '')
export const anObject = rule('an object', isRecord)
export const aNumber = rule('a number', Number.isFinite)
export const anAmount = rule('a number, 0 or more', (value) => isAtLeast(value, 0) && value < Infinity)
export const aDuration = rule('a number of milliseconds, 0 or more', (value) => isAtLeast(value, 0))
export const aPositiveDuration = rule('a number of milliseconds above 0', (value) => isAtLeast(value, Number.MIN_VALUE))
export const aSignal = rule(
  'an AbortSignal',
  (value) => isRecord(value) && typeof value.addEventListener === 'function',
)

export const aProvider = rule(
  'a provider, with a `name` and a `complete` method',
  (provider) => isRecord(provider) && typeof provider.name === 'string' && typeof provider.complete === 'function',
)

/** `Infinity` counts as one. */
export const anInteger = (min: number): Rule =>
  rule(`a whole number, ${min} or more`, (value) => isAtLeast(value, min) && Math.floor(value) === value)

export const oneOf = (...choices: readonly string[]): Rule =>
  rule(`one of ${choices.map((choice) => `'${choice}'`).join(', ')}`, (value) => choices.includes(value as string))

export const aListOf = (item: Rule): Rule =>
  rule(`an array in which each item is ${item.expected}`, (value) => Array.isArray(value) && value.every(item.test))

export const either = (...rules: Rule[]): Rule =>
  rule(rules.map(({ expected }) => expected).join(' or '), (value) => rules.some(({ test }) => test(value)))

/** Throws a `ConfigurationError` for a wrong value or an unknown key. `undefined` stands for an option left out. */
export function checkOptions<T extends object>(where: string, options: T, rules: Record<keyof T, Rule>): void {
  if (!isRecord(options))
    throw new ConfigurationError(`${where}: the options must be an object, not ${kindOf(options)}`)
  const known: Record<string, Rule> = rules
  for (const key in options) {
    if (Object.hasOwn(known, key)) continue
    throw new ConfigurationError(
      `${where}: unknown option \`${key}\`. The options are ${Object.keys(known).join(', ')}`,
    )
  }
  for (const key in known) checkValue(where, key, options[key], known[key] as Rule)
}

export function checkValue(where: string, name: string, value: unknown, { expected, test, required }: Rule): void {
  if (value === undefined ? required : !test(value)) {
    throw new ConfigurationError(`${where}: \`${name}\` must be ${expected}, not ${kindOf(value)}`)
  }
}
