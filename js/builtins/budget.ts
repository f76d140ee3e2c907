import type { Call } from '../driver/call.js'
import { runJob } from '../driver/job.js'
import { ConfigurationError, messageOf } from '../errors.js'
import { callNative, native } from '../native.js'
import {
  aFunction,
  aListOf,
  aName,
  anAmount,
  anInteger,
  anObject,
  aPositiveDuration,
  checkOptions,
  oneOf,
  rule,
} from '../options.js'
import type { BudgetEffects, Crossing } from '../protocol.js'
import { aStore, handleOf, type Store } from '../stores/store.js'
import { asMiddleware, encodeOptions, MODEL_HOOKS, type ModelBuiltin } from './builtin.js'
import { aTimeZone, zoneEffects } from './calendar.js'
import {
  aLimit,
  type Limit,
  type LimitStatus,
  Limits,
  parseStandings,
  type Standing,
  type StatusContext,
} from './limits.js'
import { aPer, type Per, splitPer } from './per.js'
import { type Prices, pricesByName } from './prices.js'
import { aWait, boundsOf, type Wait } from './wait.js'

export interface BudgetOptions {
  /** Prompt and completion tokens together. */
  maxTokens?: Limit
  /** In US dollars, or in the currency of `prices`. */
  maxCost?: Limit
  /** Without one, a model is priced from the built-in catalogue. An unknown model is an error. */
  prices?: Prices
  /** The budget renews at the start of each. A week starts on Monday. Without this or `periodMs`, it never renews. */
  period?: 'day' | 'week' | 'month'
  /** That of `period`. Default `'UTC'`. */
  timeZone?: string
  /** The budget renews this long after a period's first call. */
  periodMs?: number
  /** Called once a period for each key, unit and threshold, in one of the processes that share the store. */
  onThreshold?(event: ThresholdEvent): unknown
  /** Shares of the limit. Default `[0.8, 1]`. From 90% on, a call that is refused for want of room reaches them all. */
  thresholds?: readonly number[]
  /** Gives each principal, or each key, a limit of its own. Default: one for all calls. */
  per?: Per
  /** Bounds the wait for what calls in flight have reserved. With it, a call also waits for a store that is down. */
  wait?: Wait
  /** Shares the state with other middleware and processes. Default: this middleware's own memory. */
  store?: Store
  /** Default `'budget'`. Different budgets on one store need different names. */
  name?: string
}

export interface ThresholdEvent extends Standing {
  /** Whose budget it is. Without `per`, there is none. */
  key: string | undefined
  threshold: number
  unit: 'cost' | 'tokens'
}

export interface BudgetMiddleware extends ModelBuiltin {
  /** What a key has used in this period. It spends nothing. Without `per`, there is no key. */
  status(key?: string, context?: StatusContext): Promise<LimitStatus>
  /** Adds to what a key has used in this period. A negative amount is a credit, and may exceed what was used. */
  adjust(
    key: string | undefined,
    change: { cost?: number; tokens?: number },
    context?: StatusContext,
  ): Promise<LimitStatus>
}

const LIMITS = { maxTokens: anInteger(0), maxCost: anAmount }
/** Every store holds these exactly. */
const CHANGES = {
  cost: rule('a number from -1,000,000 to 1,000,000', (cost) => typeof cost === 'number' && Math.abs(cost) <= 1e6),
  tokens: rule(
    'a whole number of at most 15 digits',
    (count) => Number.isInteger(count) && Math.abs(count as number) < 1e15,
  ),
}
const aShare = rule('a number above 0 and at most 1', (share) => typeof share === 'number' && share > 0 && share <= 1)

const WHERE = 'createBudgetMiddleware'

/**
 * Caps tokens or cost. A call that would pass the cap throws a `BudgetExceededError` before it is sent.
 *
 * @example
 * createBudgetMiddleware({ maxCost: ({ principal }) => planOf(principal).dollars, period: 'month', per: 'principal' })
 */
export function createBudgetMiddleware(options: BudgetOptions): BudgetMiddleware {
  checkOptions(WHERE, options, {
    maxTokens: aLimit(LIMITS.maxTokens),
    maxCost: aLimit(LIMITS.maxCost),
    prices: anObject,
    period: oneOf('day', 'week', 'month'),
    timeZone: aTimeZone,
    periodMs: aPositiveDuration,
    onThreshold: aFunction,
    thresholds: aListOf(aShare),
    per: aPer,
    wait: aWait,
    store: aStore,
    name: aName,
  })
  const { store, onThreshold, name = 'budget' } = options
  const prices = pricesByName(WHERE, options.prices)
  if (options.maxTokens === undefined && options.maxCost === undefined) {
    throw new ConfigurationError(`${WHERE}: give \`maxTokens\` or \`maxCost\``)
  }
  if (options.period && options.periodMs)
    throw new ConfigurationError(`${WHERE}: give \`period\` or \`periodMs\`, not both`)
  if (options.timeZone && !options.period) throw new ConfigurationError(`${WHERE}: \`timeZone\` needs a \`period\``)
  if (options.thresholds && !onThreshold) throw new ConfigurationError(`${WHERE}: \`thresholds\` needs \`onThreshold\``)

  const [per, scope] = splitPer(name, options.per)
  const limits = new Limits(name, options, LIMITS)
  const thresholds = onThreshold && (options.thresholds ?? [0.8, 1])
  const settings = { ...options, ...limits.functions(), per, prices, thresholds, wait: boundsOf(WHERE, options.wait) }
  const budget = callNative(() => new native.NativeBudget(encodeOptions(settings), handleOf(store)))

  /** The money is spent, so the callback can neither delay nor fail the call. */
  const tell = (key: string | undefined, crossings: Crossing[]): void => {
    const warn = (error: unknown): void =>
      process.emitWarning(`Middleware "${name}" threw in onThreshold: ${messageOf(error)}`, {
        code: 'HOOKLINE_ON_THRESHOLD_FAILED',
      })
    for (const { standing, ...crossing } of crossings) {
      new Promise((resolve) => resolve(onThreshold?.({ key, ...crossing, ...standing }))).catch(warn)
    }
  }
  const own: BudgetEffects<Call<unknown>> = {
    onThreshold: (call, crossings) =>
      tell(per === 'principal' ? call.principal : (scope.scopeKey(call) as string | undefined), crossings),
  }
  const effects = { ...scope, ...limits.effects(), ...zoneEffects(options.timeZone), ...own }

  async function adjust(
    method: string,
    key: string | undefined,
    change: object,
    context?: StatusContext,
  ): Promise<LimitStatus> {
    const { maxCost: cost, maxTokens: tokens } = await limits.of(method, key, context, ['maxCost', 'maxTokens'])
    const job = callNative(() => budget.adjust(key, JSON.stringify({ cost, tokens }), JSON.stringify(change)))
    const [status, crossings] = parseStandings<[LimitStatus, Crossing[]]>(await runJob(job, undefined, effects))
    tell(key, crossings)
    return status
  }

  return {
    ...asMiddleware(name, { handle: budget.builtin(), effects }, MODEL_HOOKS),
    status: (key, context) => adjust('status', key, {}, context),
    async adjust(key, change, context) {
      const where = `Middleware "${name}": adjust`
      checkOptions(where, change, CHANGES)
      const { cost, tokens } = change
      if (cost === undefined && tokens === undefined)
        throw new ConfigurationError(`${where}: give \`cost\` or \`tokens\``)
      const isLimited =
        (cost !== undefined && options.maxCost !== undefined) ||
        (tokens !== undefined && options.maxTokens !== undefined)
      if (!isLimited)
        throw new ConfigurationError(
          `${where}: the budget does not limit \`${cost === undefined ? 'tokens' : 'cost'}\``,
        )
      return adjust('adjust', key, { cost, tokens }, context)
    },
  }
}
