/** A list of middleware with the engine's order applied to it. */

import { anotherCopy, BRAND, BUILTIN, hasForeignSymbol, MAKER, MEMBERS } from '../brand.js'
import { isPlain } from '../data.js'
import { ConfigurationError, kindOf } from '../errors.js'
import { callNative, type Handle, native } from '../native.js'
import type { Order } from '../protocol.js'
import { checkTools, type Tool, toolsByName } from '../tools/tool.js'
import type { Provider } from '../types.js'
import { checkMiddleware, HOOKS, type HookName, type Middleware } from './middleware.js'
import { Routes } from './routes.js'
import { isTripwire } from './tripwires.js'

/** The engine's half of a built-in, and the user's objects that it decides about. */
export interface Builtin {
  handle: Handle<'builtin'>
  /** How many agents, wrapped providers and adapters have it. */
  uses?: number
  brand?: typeof BRAND
  /** Its hooks exist for callers who use them directly. A plan leaves them out, and has the engine do the work. */
  directHooks?: Set<unknown>
  /** Performs the effects that its Rust file declares. */
  effects?: object
  providers?: readonly Provider[]
  /** Set on a cache whose entries other processes can read. */
  sharesEntries?: boolean
  /** Set on a redaction whose placeholders no other process makes. */
  lacksSecret?: boolean
}

export type Listed = Middleware & { [BUILTIN]?: Builtin; [MEMBERS]?: readonly Middleware[] }

/** One hook of one middleware. */
export interface Step<Name extends HookName> {
  owner: Middleware
  hook: NonNullable<Middleware[Name]>
}

/** A list, or a pipeline. */
export type MiddlewareList = readonly Middleware[] | (Middleware & { [MEMBERS]: readonly Middleware[] })

export class Plan {
  readonly list: readonly Listed[]
  readonly handle: Handle<'plan'>
  readonly order: Order
  readonly routes = new Routes(this)
  readonly tools: readonly Tool[]
  /** The providers that built-ins bring, in the engine's order. */
  readonly alternatives: readonly Provider[]
  /** Whether a call may go to a provider other than its own. */
  readonly reroutes: boolean
  private readonly builtins: readonly Builtin[]
  readonly hasBuiltins: boolean
  /** Whether any of the user's own code sees a model call. */
  readonly hasModelHooks: boolean
  readonly beforeRequest: Step<'beforeRequest'>[]
  readonly wrapRequest: Step<'wrapRequest'>[]
  readonly wrapAttempt: Step<'wrapAttempt'>[]
  readonly onSettled: Step<'onSettled'>[]
  readonly onChunk: Step<'onChunk'>[]
  readonly afterResponse: Step<'afterResponse'>[]
  readonly onError: Step<'onError'>[]
  readonly onToolCall: Step<'onToolCall'>[]
  readonly layers: Step<'handle'>[]
  readonly onToolResult: Step<'onToolResult'>[]

  /** With `embeds`, it holds the parts of the list that apply to embedding calls. */
  constructor(where: string, middleware: MiddlewareList, embeds = false) {
    const list = flatten(where, middleware)
    this.list = list
    this.handle = callNative(() => native.compose(list.map(describe), embeds))
    this.order = JSON.parse(native.orderOf(this.handle)) as Order
    const steps = <Name extends HookName>(name: Name): Step<Name>[] =>
      this.order[name].map((at) => ({ owner: list[at], hook: list[at]?.[name] }) as Step<Name>)
    this.beforeRequest = steps('beforeRequest')
    this.wrapRequest = steps('wrapRequest')
    this.wrapAttempt = steps('wrapAttempt')
    this.onSettled = steps('onSettled')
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
    this.alternatives = embeds ? [] : list.flatMap((item) => item[BUILTIN]?.providers ?? [])
    this.reroutes = this.order.reroutes
    this.builtins = list.flatMap((item) => item[BUILTIN] ?? [])
    this.hasBuiltins = this.builtins.length > 0
    const modelPhases = [
      this.beforeRequest,
      this.wrapRequest,
      this.wrapAttempt,
      this.onChunk,
      this.afterResponse,
      this.onError,
    ]
    this.hasModelHooks = modelPhases.some((phase) => phase.length > 0)
    if (this.builtins.some(({ sharesEntries }) => sharesEntries)) {
      this.warn(
        list.flatMap((item, at) => (item[BUILTIN]?.lacksSecret ? at : [])),
        'HOOKLINE_REDACTION_WITHOUT_SECRET',
        "has no `secret`, so a redacted request never hits what another process, or this one before a restart, has put in the cache's store. Give createRedactionMiddleware the same `secret` in every process",
      )
    }
  }

  /** Notes one more place where its built-ins stand round a provider. */
  noteUse(): void {
    for (const builtin of this.builtins) builtin.uses = (builtin.uses ?? 0) + 1
  }

  /** Whether one of its built-ins stands in several places, which may be inside one another. */
  get mayMeetItself(): boolean {
    return this.builtins.some(({ uses = 0 }) => uses > 1)
  }

  builtinAt(position: number): Builtin {
    return this.list[position]?.[BUILTIN] as Builtin
  }

  /** Warns about each of the middleware at `positions`, once in its life for each code. */
  warn(positions: readonly number[], code: string, message: string): void {
    for (const at of positions) {
      const middleware = this.list[at] as Middleware
      const codes = WARNED.get(middleware) ?? new Set()
      if (codes.has(code)) continue
      WARNED.set(middleware, codes.add(code))
      process.emitWarning(`Middleware "${middleware.name}" ${message}`, { type: 'HooklineWarning', code })
    }
  }
}

const WARNED = new WeakMap<Middleware, Set<string>>()

/** The first release marked its built-ins and pipelines with these symbols. */
const OLD_BRANDS = ['hookline.builtin', 'hookline.members', 'hookline.restrains']

function flatten(where: string, middleware: MiddlewareList): Listed[] {
  const list: unknown = (middleware as Listed | undefined)?.[MEMBERS] === undefined ? middleware : [middleware]
  if (!Array.isArray(list)) {
    throw new ConfigurationError(`${where}: \`middleware\` must be an array or a pipeline, not ${kindOf(list)}`)
  }
  return Array.from(list as Listed[]).flatMap((item, index) => {
    checkMiddleware(`${where}: middleware[${index}]`, item)
    const items: readonly Listed[] = item[MEMBERS] === undefined ? [item] : [...additionsTo(item), ...item[MEMBERS]]
    const foreign = items.find(isForeign)
    if (foreign !== undefined) throw anotherCopy(`${where}: the middleware "${foreign.name}"`)
    return items
  })
}

function isForeign(item: Listed): boolean {
  if (MAKER in item) return item[MAKER] !== BRAND
  // All that is left of 0.1.0's approval, once it has been rebuilt from its entries.
  if (item.name === 'tool-approval' && Reflect.ownKeys(item).length === 1 && isPlain(item)) return true
  return item[BUILTIN] === undefined ? hasForeignSymbol(item, OLD_BRANDS) : item[BUILTIN].brand !== BRAND
}

/** The hooks and tools that have been added to a pipeline, as a middleware that goes ahead of its members. */
export function additionsTo(pipeline: Listed): Listed[] {
  const { name, streaming, embeddings, [MEMBERS]: members = [] } = pipeline
  const hooks = HOOKS.flatMap((hook) =>
    pipeline[hook] && !isTripwire(pipeline[hook]) ? [[hook, (pipeline[hook] as () => unknown).bind(pipeline)]] : [],
  )
  const brought = new Set(
    members.flatMap((member) => checkTools(member.name, member.tools ?? []).map((tool) => tool.name)),
  )
  const tools = checkTools(name, pipeline.tools ?? []).filter((tool) => !brought.has(tool.name))
  return hooks.length + tools.length > 0 || streaming
    ? [{ name, streaming, embeddings, tools, ...Object.fromEntries(hooks) }]
    : []
}

function describe(item: Listed): Parameters<typeof native.compose>[0][number] {
  const builtin = item[BUILTIN]
  const isOwn = (name: HookName): boolean =>
    item[name] !== undefined && !isTripwire(item[name]) && !builtin?.directHooks?.has(item[name])
  const hooks = HOOKS.reduce((bits, name, bit) => (isOwn(name) ? bits | (1 << bit) : bits), 0)
  return [hooks, item.streaming && item.streaming === 'hold', item.embeddings, builtin?.handle]
}
