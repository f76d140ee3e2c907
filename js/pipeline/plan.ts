/** A list of middleware with the engine's order applied to it. */

import type { Call } from '../driver/call.js'
import type { Answer } from '../driver/task.js'
import { ConfigurationError, kindOf } from '../errors.js'
import { callNative, type Handle, native } from '../native.js'
import { checkTools, type Tool, toolsByName } from '../tools/tool.js'
import type { Provider } from '../types.js'
import { checkMiddleware, HOOKS, type HookName, type Middleware, type MiddlewareContext } from './middleware.js'

/** These are enumerable, so that they survive a spread. */
export const BUILTIN: unique symbol = Symbol('hookline.builtin')
export const MEMBERS: unique symbol = Symbol('hookline.members')
/** On a middleware that keeps tools from running, which it can do only where hookline runs them. */
export const RESTRAINS: unique symbol = Symbol('hookline.restrains')

/** The engine's half of a built-in, and the user's objects that it decides about. */
export interface Builtin {
  handle: Handle<'builtin'>
  /** Its hooks exist for callers who use them directly. A plan leaves them out, and has the engine do the work. */
  directHooks?: Set<unknown>
  callbacks?: Record<string, (call: Call<unknown>, error: unknown, detail: never) => Answer | Promise<Answer>>
  /** The user's `keyFn` or `per`. */
  key?: (context: MiddlewareContext) => unknown
  providers?: readonly Provider[]
  log?: (line: string) => void
  scan?: (principal: string, texts: string) => { spans: Uint32Array; placeholders: string } | null
}

export type Listed = Middleware & { [BUILTIN]?: Builtin; [MEMBERS]?: readonly Middleware[] }

/** One hook of one middleware. */
export interface Step<Name extends HookName> {
  owner: Middleware
  hook: NonNullable<Middleware[Name]>
}

/** See `Order` in src/engine/plan.rs. */
type Order = Record<HookName | 'implicitHolders' | 'needProvider', number[]> &
  Record<
    | 'holdsStream'
    | 'decidesModel'
    | 'guardsTools'
    | 'surroundsTools'
    | 'sharesAttempts'
    | 'cancelsAttempts'
    | 'cancelsTools'
    | 'retries'
    | 'ownsAttempts',
    boolean
  >

/** A list, or a pipeline. */
export type MiddlewareList = readonly Middleware[] | (Middleware & { [MEMBERS]: readonly Middleware[] })

export class Plan {
  readonly list: readonly Listed[]
  readonly handle: Handle<'plan'>
  readonly order: Order
  readonly tools: readonly Tool[]
  readonly fallbacks: readonly Provider[]
  readonly hasBuiltins: boolean
  /** Whether any of the user's own code sees a model call. */
  readonly hasModelHooks: boolean
  readonly beforeRequest: Step<'beforeRequest'>[]
  readonly wrapRequest: Step<'wrapRequest'>[]
  readonly onChunk: Step<'onChunk'>[]
  readonly afterResponse: Step<'afterResponse'>[]
  readonly onError: Step<'onError'>[]
  readonly onToolCall: Step<'onToolCall'>[]
  readonly layers: Step<'handle'>[]
  readonly onToolResult: Step<'onToolResult'>[]

  constructor(where: string, middleware: MiddlewareList) {
    const list = flatten(where, middleware)
    this.list = list
    this.handle = callNative(() => native.compose(list.map(describe)))
    this.order = JSON.parse(native.orderOf(this.handle)) as Order
    const steps = <Name extends HookName>(name: Name): Step<Name>[] =>
      this.order[name].map((at) => ({ owner: list[at], hook: list[at]?.[name] }) as Step<Name>)
    this.beforeRequest = steps('beforeRequest')
    this.wrapRequest = steps('wrapRequest')
    this.onChunk = steps('onChunk')
    this.afterResponse = steps('afterResponse')
    this.onError = steps('onError')
    this.onToolCall = steps('onToolCall')
    this.layers = steps('handle')
    this.onToolResult = steps('onToolResult')
    this.tools = [
      ...toolsByName(
        where,
        list.flatMap(({ name, tools }) => checkTools(name, tools ?? [])),
      ).values(),
    ]
    this.fallbacks = list.flatMap((item) => item[BUILTIN]?.providers ?? [])
    this.hasBuiltins = list.some((item) => item[BUILTIN] !== undefined)
    const modelPhases = [this.beforeRequest, this.wrapRequest, this.onChunk, this.afterResponse, this.onError]
    this.hasModelHooks = modelPhases.some((phase) => phase.length > 0)
  }

  builtinAt(position: number): Builtin {
    return this.list[position]?.[BUILTIN] as Builtin
  }

  /** Warns about each of the middleware at `positions`, once in its life. */
  warn(positions: readonly number[], code: string, message: string): void {
    for (const at of positions) {
      const middleware = this.list[at] as Middleware
      if (WARNED.has(middleware)) continue
      WARNED.add(middleware)
      process.emitWarning(`Middleware "${middleware.name}" ${message}`, { type: 'HooklineWarning', code })
    }
  }
}

const WARNED = new WeakSet<Middleware>()

function flatten(where: string, middleware: MiddlewareList): Listed[] {
  const list: unknown = (middleware as Listed | undefined)?.[MEMBERS] ?? middleware
  if (!Array.isArray(list)) {
    throw new ConfigurationError(`${where}: \`middleware\` must be an array or a pipeline, not ${kindOf(list)}`)
  }
  return Array.from(list as Listed[]).flatMap((item, index) => {
    checkMiddleware(`${where}: middleware[${index}]`, item)
    return item[MEMBERS] ?? [item]
  })
}

function describe(item: Listed): [number, boolean | undefined, Handle<'builtin'> | undefined] {
  const builtin = item[BUILTIN]
  const isOwn = (name: HookName): boolean => item[name] !== undefined && !builtin?.directHooks?.has(item[name])
  const hooks = HOOKS.reduce((bits, name, bit) => (isOwn(name) ? bits | (1 << bit) : bits), 0)
  return [hooks, item.streaming && item.streaming === 'hold', builtin?.handle]
}
