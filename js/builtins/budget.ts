import { ConfigurationError } from '../errors.js'
import { aName, anAmount, anInteger, anObject, aPositiveDuration, checkOptions } from '../options.js'
import { aStore, handleOf, type Store } from '../stores/store.js'
import { asMiddleware, MODEL_HOOKS, type ModelBuiltin, makeBuiltin } from './builtin.js'
import { aPer, type Per, splitPer } from './per.js'
import { type Prices, pricesByName } from './prices.js'
import { aWait, boundsOf, type Wait } from './wait.js'

export interface BudgetOptions {
  maxTokens?: number
  /** In US dollars, or in the currency of `prices`. */
  maxCost?: number
  /** Without one, a model is priced from the built-in catalogue. An unknown model is an error. */
  prices?: Prices
  /** The budget renews this long after a period's first call. Without it, it never does. */
  periodMs?: number
  per?: Per
  /** Bounds the wait for what calls in flight have reserved. With it, a call also waits for a store that is down. */
  wait?: Wait
  store?: Store
  /** Default `'budget'`. Different budgets on one store need different names. */
  name?: string
}

const WHERE = 'createBudgetMiddleware'

/**
 * Caps tokens or cost. A call that would pass the cap throws a `BudgetExceededError` before it is sent.
 *
 * @example
 * createBudgetMiddleware({ maxTokens: 1_000_000, periodMs: 86_400_000, per: 'principal' })
 */
export function createBudgetMiddleware(options: BudgetOptions): ModelBuiltin {
  checkOptions(WHERE, options, {
    maxTokens: anInteger(0),
    maxCost: anAmount,
    prices: anObject,
    periodMs: aPositiveDuration,
    per: aPer,
    wait: aWait,
    store: aStore,
    name: aName,
  })
  const { store, name = 'budget' } = options
  const prices = pricesByName(WHERE, options.prices)
  if (options.maxTokens === undefined && options.maxCost === undefined) {
    throw new ConfigurationError(`${WHERE}: give \`maxTokens\` or \`maxCost\``)
  }
  const [per, effects] = splitPer(name, options.per)
  const handle = makeBuiltin(
    'budget',
    { ...options, per, prices, wait: boundsOf(WHERE, options.wait) },
    handleOf(store),
  )
  return asMiddleware(name, { handle, effects }, MODEL_HOOKS)
}
