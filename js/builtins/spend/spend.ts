import type { Call } from '../../driver/call.js'
import { runJob } from '../../driver/job.js'
import { ConfigurationError, messageOf } from '../../errors.js'
import { callNative } from '../../native.js'
import { aFunction, aName, anInteger, anObject, checkOptions, either, rule } from '../../options.js'
import type { MiddlewareContext } from '../../pipeline/middleware.js'
import type { SpendEffects } from '../../protocol.js'
import { aStore, memoryStore, type Store } from '../../stores/store.js'
import { asMiddleware, encodeOptions, MODEL_HOOKS, type ModelBuiltin } from '../builtin.js'
import { aTimeZone, zoneEffects } from '../calendar.js'
import { type Prices, pricesByName } from '../prices.js'
import { Book } from './book.js'
import { principalAsJson, type Tags, tagsAsJson } from './keys.js'
import { encodeQuery, MAX_DAYS, type SpendQuery, type SpendRow, unknownNames } from './report.js'

export interface SpendOptions {
  /** Without one, the record is in memory and ends with the process. */
  store?: Store
  /** Without them, those of the list's budget apply, and then the built-in catalogue's. */
  prices?: Prices
  /** What else to tell calls apart by, such as a feature or a team. A function is called when a call has ended. */
  tags?: Tags | ((context: MiddlewareContext) => Tags | undefined)
  /** Where a day starts and ends, such as `'Europe/Paris'`. Default UTC. */
  timeZone?: string
  /** How long a day is kept after it has ended. Default 400. */
  retentionDays?: number
  /** How many combinations of model and tags are kept apart in a day. Further ones' tags are `'(other)'`. Default 250. */
  maxTagSets?: number
  /** Default `'spend'`. Middleware with the same name on one store keep one record. */
  name?: string
}

export interface SpendMiddleware extends ModelBuiltin {
  /**
   * Adds up whole days of the record. It has every call of this process that has ended, and other processes' up to
   * about a second ago. The rows are in the order of their keys.
   *
   * @example
   * await spend.report({ from: '2027-01-01', to: '2027-01-31', principal: 'acme', by: ['day', 'model'] })
   */
  report<const By extends string = never>(query?: SpendQuery<By>): Promise<SpendRow<By>[]>
  /** Saves the calls that have ended now, in place of within a second. For a process that may be frozen. */
  flush(): Promise<void>
}

const WHERE = 'createSpendMiddleware'
const aCountUpTo = (max: number) =>
  rule(
    `a whole number from 1 to ${max.toLocaleString('en-US')}`,
    (value) => anInteger(1).test(value) && (value as number) <= max,
  )

/**
 * Records the tokens and cost of every request that a vendor may bill, and what caches saved. No call waits for it.
 *
 * @example
 * const spend = createSpendMiddleware({ store, tags: ({ metadata }) => ({ feature: metadata.feature as string }) })
 * const rows = await spend.report({ from: '2027-01-01', by: ['principal', 'feature'] })
 */
export function createSpendMiddleware(options: SpendOptions = {}): SpendMiddleware {
  checkOptions(WHERE, options, {
    store: aStore,
    prices: anObject,
    tags: either(anObject, aFunction),
    timeZone: aTimeZone,
    retentionDays: aCountUpTo(MAX_DAYS),
    maxTagSets: aCountUpTo(10_000),
    name: aName,
  })
  const { store = memoryStore(), name = 'spend', timeZone, retentionDays = 400, maxTagSets = 250 } = options
  const prices = pricesByName(WHERE, options.prices)
  const book = Book.of(store, name)
  const effects = { ...effectsOf(book, name, options.tags), ...zoneEffects(timeZone) }
  const settings = encodeOptions({ name: options.name, prices, timeZone, retentionDays, maxTagSets })
  return {
    ...asMiddleware(name, { handle: callNative(() => book.engine.builtin(settings)), effects }, MODEL_HOOKS),
    async report(query = {}) {
      const encoded = encodeQuery(query, timeZone, retentionDays)
      await book.save()
      const rows = JSON.parse(await runJob(callNative(() => book.engine.report(encoded))))
      // Not an error: a tag may be right, and only absent from these days or from this principal's calls.
      for (const unknown of unknownNames(query, rows)) {
        const message = `spend.report: \`by\` has '${unknown}', but no call in the report has such a tag. Besides tags, it takes 'principal', 'model' and 'day'`
        book.warn(`by ${unknown}`, 'HOOKLINE_SPEND_UNKNOWN_TAG', message)
      }
      return rows
    },
    flush: () => book.save(),
  }
}

function effectsOf(book: Book, name: string, tags: SpendOptions['tags']): SpendEffects<Call<unknown>> {
  const refuse = (problem: string): never => {
    throw new ConfigurationError(`${WHERE}: \`tags\` ${problem}`)
  }
  const fixed = tagsAsJson(typeof tags === 'function' ? undefined : tags, refuse)
  const warn = (problem: string): void =>
    book.warn(
      'tags',
      'HOOKLINE_SPEND_TAGS',
      `Middleware "${name}" recorded a call without some tags: \`tags\` ${problem}`,
    )
  function tagsOf(call: Call<unknown>): string {
    try {
      return typeof tags === 'function' ? tagsAsJson(tags(call.context), warn) : fixed
    } catch (error) {
      warn(`threw: ${messageOf(error)}`)
      return fixed
    }
  }
  return {
    describeSpender: (call) => ({ principal: principalAsJson(call.principal), tags: tagsOf(call) }),
    scheduleSave: (_, isUrgent) => book.schedule(isUrgent),
    warnUnpriced(_, model) {
      const message = `Middleware "${name}" has no price for "${model}", so its cost is not recorded. Add it to \`prices\``
      book.warn(`model ${model}`, 'HOOKLINE_SPEND_UNPRICED', message)
    },
  }
}
