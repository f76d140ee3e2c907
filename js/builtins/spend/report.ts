/** What a report is asked, and what it gives. */

import { ConfigurationError } from '../../errors.js'
import { aListOf, aName, checkOptions, either, rule } from '../../options.js'
import { zoneEffects } from '../calendar.js'
import { isSum, principalAsJson, tagName } from './keys.js'

export interface SpendQuery<By extends string = string> {
  /** The first day, as `'2027-01-01'`, or a time in it. Default: as far back as the record is kept. */
  from?: string | Date | number
  /** The last day, as `'2027-01-31'`, or the time at which the period ends. Default: today. */
  to?: string | Date | number
  /** Only this principal's calls. `null` stands for the calls without one. */
  principal?: string | null
  /** What the rows are told apart by: `'principal'`, `'model'`, `'day'` and names of tags. Without any, there is one. */
  by?: By | readonly By[]
}

/** Money is in US dollars, or in the currency of `prices`. */
export interface SpendTotals {
  /** Those that may be billed, and those that the cache answered. */
  calls: number
  cachedCalls: number
  /** The requests that a vendor may bill. The token counts are theirs. */
  attempts: number
  promptTokens: number
  completionTokens: number
  totalTokens: number
  /** Among the prompt tokens: read from the vendor's prompt cache, and written to it. */
  cacheReadTokens: number
  cacheWriteTokens: number
  /** Among the completion tokens. */
  reasoningTokens: number
  /** Of the attempts that have a price. It is absent if none has. */
  cost?: number
  /** The same in billionths, a whole number, for adding rows up. */
  costNanos?: number
  /** Attempts at a model without a price. Their tokens are counted, and their cost is not. */
  unpricedAttempts: number
  /** The part of `attempts`, `totalTokens` and `cost` that the vendor did not report. */
  estimatedAttempts: number
  estimatedTokens: number
  estimatedCost: number
  /** The sum of the next two. */
  saved: number
  /** What the cached calls would have cost. */
  savedByCache: number
  /** The discount on reads of the vendor's prompt cache, less the surcharge on writes. It can be below 0. */
  savedByPromptCache: number
  /** The tokens that the cached calls would have used. */
  savedTokens: number
}

/** A principal or tag that its calls did not have is `null`. */
export type SpendRow<By extends string = never> = SpendTotals & {
  [Name in By]: Name extends 'model' | 'day' ? string : string | null
}

const WHERE = 'spend.report'
const DAY_MS = 86_400_000
/** Ten years. */
export const MAX_DAYS = 3660

const FIELDS = ['principal', 'model', 'day']
const DAY_FORM = /^\d{4}-\d\d-\d\d$/

const isDate = (text: string): boolean => new Date(text).toJSON()?.startsWith(text) === true
const aDay = rule(
  "a day such as '2027-01-31', or a valid Date",
  (value) =>
    typeof value === 'string' ||
    ((value instanceof Date || typeof value === 'number') && Math.abs(Number(value)) < 8e15),
)

/** The names in `by` that are neither a field nor a tag of any call in the report. */
export function unknownNames({ by = [] }: SpendQuery, rows: readonly Record<string, unknown>[]): string[] {
  const isUnknown = (name: string): boolean =>
    !FIELDS.includes(name) && rows.every((row) => row[name] === null || row[name] === '(other)')
  return [by].flat().filter((name) => rows.some((row) => row[name] === null) && isUnknown(name))
}

/** The query as the engine takes it. */
export function encodeQuery(query: SpendQuery, timeZone: string | undefined, retentionDays: number): string {
  for (const name of ['from', 'to'] as const) {
    const given = query?.[name]
    if (typeof given === 'string' && DAY_FORM.test(given) && !isDate(given)) {
      throw new ConfigurationError(`${WHERE}: \`${name}\` is '${given}', and the calendar has no such day`)
    }
    if (typeof given === 'string' && !DAY_FORM.test(given)) {
      throw new ConfigurationError(`${WHERE}: \`${name}\` must be a day written as '2027-01-31'. Give a time as a Date`)
    }
  }
  checkOptions(WHERE, query, {
    from: aDay,
    to: aDay,
    principal: either(
      aName,
      rule('null', (value) => value === null),
    ),
    by: either(aName, aListOf(aName)),
  })
  const by = [...new Set([query.by ?? []].flat())]
  const sum = by.find(isSum)
  if (sum !== undefined) throw new ConfigurationError(`${WHERE}: \`by\` cannot hold '${sum}', which is a sum`)
  const { zoneOffset } = zoneEffects(timeZone)
  const dayAt = (time: number): number => Math.floor((time + (zoneOffset(undefined, time) as number)) / DAY_MS)
  const dayOf = (given: string | Date | number, shiftMs: number): number =>
    typeof given === 'string' ? Date.parse(given) / DAY_MS : dayAt(Number(given) + shiftMs)
  const today = dayAt(Date.now())
  const from = query.from === undefined ? today - retentionDays : dayOf(query.from, 0)
  // A period that ends at midnight has nothing of the next day.
  const to = query.to === undefined ? today : dayOf(query.to, -1)
  if (query.from !== undefined && query.to !== undefined && to < from - Number(typeof query.to !== 'string')) {
    throw new ConfigurationError(`${WHERE}: \`to\` is before \`from\``)
  }
  const principal = query.principal === undefined ? undefined : principalAsJson(query.principal)
  // No record reaches further back, or beyond the day of a machine whose clock is ahead.
  const [first, last] = [Math.max(from, today - MAX_DAYS, 0), Math.min(to, today + 1)]
  return JSON.stringify({ from: Math.min(first, today + 2), to: Math.max(last, 0), principal, by: by.map(tagName) })
}
