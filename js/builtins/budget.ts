import { ConfigurationError } from '../errors.js'
import { aName, anAmount, anInteger, anObject, aPositiveDuration, checkOptions, required } from '../options.js'
import { aStore, handleOf, type Store } from '../stores/store.js'
import { asMiddleware, MODEL_HOOKS, type ModelBuiltin, makeBuiltin } from './builtin.js'
import { aPer, type Per, splitPer } from './per.js'

/** What a million tokens cost, in the currency of `maxCost`. */
export interface Price {
  inputPerMillion: number
  outputPerMillion: number
}

export interface BudgetOptions {
  maxTokens?: number
  /** Needs `prices`. */
  maxCost?: number
  /** One price for all, or prices by a provider's `id`, `model` or `name`, with `'*'` for the rest. */
  prices?: Price | Record<string, Price>
  /** The budget renews this long after a period's first call. Without it, it never does. */
  periodMs?: number
  per?: Per
  store?: Store
  /** Default `'budget'`. */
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
    store: aStore,
    name: aName,
  })
  const { store, name = 'budget', prices: given = {}, ...limits } = options
  const isOnePrice = Object.values(given).some((value) => typeof value === 'number')
  const prices = (isOnePrice ? { '*': given } : given) as Record<string, Price>
  for (const [provider, price] of Object.entries(prices)) {
    const where = `${WHERE}: \`prices\`${isOnePrice ? '' : `["${provider}"]`}`
    checkOptions(where, price, { inputPerMillion: required(anAmount), outputPerMillion: required(anAmount) })
  }
  if (limits.maxCost === undefined ? limits.maxTokens === undefined : Object.keys(prices).length === 0) {
    throw new ConfigurationError(`${WHERE}: give \`maxTokens\`, or \`maxCost\` with \`prices\``)
  }
  const [per, effects] = splitPer(name, options.per)
  const handle = makeBuiltin('budget', { ...limits, name, per, prices }, handleOf(store))
  return asMiddleware(name, { handle, effects }, MODEL_HOOKS)
}
