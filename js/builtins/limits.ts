/** Limits whose numbers may depend on the call, and how a key stands against them. */

import { ConfigurationError, HooklineError, kindOf } from '../errors.js'
import { aFunction, aName, anObject, checkValue, either, type Rule, required } from '../options.js'
import type { MiddlewareContext } from '../pipeline/middleware.js'
import type { LimitEffects, LimitOption } from '../protocol.js'
import type { Later } from '../wire.js'
import { LARGEST } from './builtin.js'
import type { Per } from './per.js'

/** A number, or a function that gives it for each call. From a function, `Infinity` is no limit and 0 refuses all. */
export type Limit = number | ((context: MiddlewareContext) => number | PromiseLike<number>)

/** How a key stands against one limit. */
export interface Standing {
  limit: number
  /** Without what calls in flight have only reserved. A credit can make it negative. */
  used: number
  remaining: number
  /** When `used` is back at 0, in milliseconds since the epoch. A budget with no period running has none. */
  resetAt?: number
}

/** Has a field for each unit that the middleware limits. */
export interface LimitStatus {
  cost?: Standing
  tokens?: Standing
  requests?: Standing
}

/** What a limit's function needs to know of a key. Its `principal` is the key, unless you give another. */
export type StatusContext = Partial<MiddlewareContext>

export const aLimit = (number: Rule): Rule => either(number, aFunction)

type Options = { [option in LimitOption]?: Limit } & { per?: Per }
type Numbers = { [option in LimitOption]?: number }

/** The limits of one middleware. */
export class Limits {
  private readonly owner: string
  private readonly options: Options
  private readonly rules: { [option in LimitOption]?: Rule }

  constructor(owner: string, options: Options, rules: { [option in LimitOption]?: Rule }) {
    this.owner = owner
    this.options = { ...options }
    this.rules = rules
  }

  /** The engine's form of the options that are functions. */
  functions(): object {
    const given = Object.keys(this.rules).map((option) => [option, this.options[option as LimitOption]] as const)
    const functions = given.filter(([, limit]) => typeof limit === 'function')
    return Object.fromEntries(functions.map(([option, limit]) => [option, { function: String(limit) }]))
  }

  effects(): LimitEffects<{ context: MiddlewareContext }> {
    return { readLimit: (call, option) => this.read(option, call.context) }
  }

  /** The numbers of some options for a key, outside a call. */
  async of(method: string, key: unknown, given: StatusContext | undefined, wanted: LimitOption[]): Promise<Numbers> {
    const where = `Middleware "${this.owner}": ${method}`
    const { per } = this.options
    if (per !== undefined) checkValue(where, 'key', key, required(aName))
    else if (key !== undefined) throw new ConfigurationError(`${where}: it has no \`per\`, so there is no \`key\``)
    checkValue(where, 'context', given, anObject)

    const blank = { messages: [], tools: [], metadata: {}, request: { messages: [] } }
    const context = { ...blank, principal: key as string | undefined, ...given }
    const options = wanted.filter((option) => this.options[option] !== undefined)
    const needsContext = options.some((option) => typeof this.options[option] === 'function')
    if (needsContext && typeof per === 'function' && per(context) !== key) {
      throw new ConfigurationError(
        `${where}: its limits are functions, so pass a \`context\` for which \`per\` gives the key`,
      )
    }
    const numbers: Numbers = {}
    for (const option of options) numbers[option] = await this.read(option, context)
    return numbers
  }

  private read(option: LimitOption, context: MiddlewareContext): Later<number> {
    const limit = this.options[option]
    const given: unknown = typeof limit === 'function' ? limit(context) : limit
    if (typeof given === 'number') return this.checked(option, given)
    return Promise.resolve(given).then((value) => this.checked(option, value))
  }

  private checked(option: LimitOption, value: unknown): number {
    const { expected, test } = this.rules[option] as Rule
    if (value === Infinity || value === 0 || test(value)) return Math.min(value as number, LARGEST)
    const message = `Middleware "${this.owner}": ${option} must return ${expected}, not ${kindOf(value)}`
    throw new HooklineError('INVALID_HOOK_RESULT', message)
  }
}

/** Reads the engine's JSON of standings, in which a very large limit stands for none. */
export function parseStandings<T>(json: string): T {
  return JSON.parse(json, (_, value) =>
    value?.limit >= LARGEST ? { ...value, limit: Infinity, remaining: Infinity } : value,
  )
}
