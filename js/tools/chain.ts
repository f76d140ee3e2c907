/** The one way from a name and arguments to a tool: validate, the `handle` layers, validate again, built-ins, run. */

import type { Outputs } from '../bridge/outputs/sink.js'
import { copy, equalsCopy, isRecord } from '../data.js'
import { GuardedRun } from '../driver/guarded-run.js'
import type { Task } from '../driver/task.js'
import { HooklineError, kindOf } from '../errors.js'
import type { MiddlewareContext } from '../pipeline/middleware.js'
import type { Plan, Step } from '../pipeline/plan.js'
import type { ToolCall } from '../types.js'
import { CHAIN, infoFor } from './call-info.js'
import { type Checked, inputBehind, recheck, sourceOf } from './checked.js'
import { Detour, NO_DETOUR } from './detour.js'
import { copyInto, isUnedited, type Snapshot } from './snapshot.js'
import type { Audience, Role, Tool, ToolCallInfo } from './tool.js'
import { ToolError } from './tool-error.js'

type Args = Record<string, unknown>

/** On a middleware whose `handle` only watches. It then also sees calls with invalid arguments. */
export const WATCHES: unique symbol = Symbol('hookline.watches')
/** On a tool that leads into another chain: shows that chain's watchers a call with invalid arguments, and rejects. */
export const REJECTS: unique symbol = Symbol('hookline.rejects')

export { CHAIN }

/** Where tool calls come from: a turn of an agent, a bridge, or a framework. */
export interface ToolSite {
  readonly plan: Plan
  readonly signal: AbortSignal | undefined
  readonly principal: string | undefined
  readonly metadata: Record<string, unknown>
  readonly context: MiddlewareContext
  /** People's answers to calls that were paused. */
  readonly resume?: readonly Decision[] | undefined
  /** The role that the host gave the call. Unlike one that a tool declares, it outlasts a rename. */
  readonly role?: Role | undefined
  readonly audience?: Audience | undefined
  /** The call whose tool makes this one. */
  readonly outer?: ToolChain | undefined
  /** What `outer` has validated already. Validating it again could give another value, such as a new default. */
  readonly checked?: Checked | undefined
  /** Where stdout and stderr go. Without it they are dropped. */
  readonly outputs?: Outputs | undefined
  /** The tool of that name, if it may run here. */
  find(name: string): Tool | undefined
  /** The toolset that would have a tool of that name, if it had such a command. */
  toolsetFor?(name: string): string | undefined
  /** Whether a tool of that name exists but was not offered, so that no layer may answer for it. */
  withholds?(name: string): boolean
}

/** A call that waits for a person. */
export interface Interrupt {
  id: string
  toolCall: ToolCall
}

/** A person's answer to an interrupt. */
export interface Decision {
  id: string
  approved: boolean
  /** Tells the model why. */
  reason?: string
  /** Runs the call with these in place of the model's. */
  arguments?: Record<string, unknown>
}

/** `TOOL_PAUSED`: what `next` rejects with when a call waits for a person. Catching it does not undo the pause. */
export class ToolPausedError extends HooklineError {
  override name = 'ToolPausedError'
  declare readonly interrupt: Interrupt

  constructor(interrupt: Interrupt) {
    super('TOOL_PAUSED', `The call to "${interrupt.toolCall.name}" is waiting for approval`)
    // Not enumerable: whoever holds the id can answer the call, so it stays out of logs.
    Object.defineProperty(this, 'interrupt', { value: interrupt })
  }
}

/** Says why a call of that name may not go on. */
export type Guard = (name: string, role: Role) => ToolError | undefined

type Relay = Tool & { [REJECTS]?(input: Args, problem: string, call: ToolCallInfo): unknown }

export const chainOf = (call: ToolCallInfo | undefined): ToolChain | undefined =>
  (call as { [CHAIN]?: ToolChain } | undefined)?.[CHAIN]

/**
 * A layer that passes on another name or other arguments continues on a branch, so that concurrent calls of `next` do
 * not disturb one another. Branches share `site`, `id`, `task`, `paused` and `root`.
 */
export class ToolChain {
  readonly site: ToolSite
  readonly id: string
  readonly role: Role
  readonly info: ToolCallInfo
  /** The engine's task for the whole call, if it needs one. */
  readonly task: Task<unknown> | undefined
  readonly root: ToolChain
  outputs: Outputs | undefined
  /** On the root: whether a layer may have put its own outcome in place of the tool's. */
  diverted = false
  private pause: ToolPausedError | undefined
  private layers: readonly Step<'handle'>[]
  private tools: ReadonlyMap<string, Tool> | undefined
  private guards: readonly Guard[] | undefined
  /** The latest validation, so that arguments that come through unchanged are not transformed twice. */
  private checked: Checked | undefined
  private snapshot: Snapshot | undefined
  /** Ends a call that cannot run, which only watchers see. */
  private rejection: (() => unknown) | undefined

  constructor(site: ToolSite, id: string, role: Role, task?: Task<unknown>, root?: ToolChain) {
    this.site = site
    this.id = id
    this.role = role
    this.task = task
    this.root = root ?? this
    this.outputs = site.outputs
    this.layers = site.plan.layers
    this.info = infoFor(this, site.signal)
  }

  /** Once set, the call is paused whatever the layers make of it. */
  get paused(): ToolPausedError | undefined {
    return this.root.pause
  }

  set paused(pause: ToolPausedError | undefined) {
    this.root.pause = pause
  }

  infoWith(signal: AbortSignal | undefined): ToolCallInfo {
    return infoFor(this, signal)
  }

  /** The tool that a name means at this point of the chain. */
  find(name: string): Tool | undefined {
    return this.tools?.get(name) ?? this.site.find(name)
  }

  /** Gives the tool's result or a promise of it, and may throw. `problem` says why the arguments are unreadable. */
  run(name: string, input: Args, problem?: string): unknown {
    const tool = this.site.find(name)
    if (tool !== undefined) {
      if (problem !== undefined) return this.rejectArguments(0, tool, {}, problem)
      const { checked } = this.site
      return checked !== undefined && checked.tool.parameters === tool.parameters && equalsCopy(input, checked.input)
        ? this.proceed(0, tool, input, { ...checked, tool })
        : this.enter(0, tool, input)
    }
    if (problem !== undefined) return this.reject(0, name, {}, notFound(this.site, name))
    // A layer may know a name that no tool has.
    return this.site.withholds?.(name)
      ? this.reject(0, name, input, notFound(this.site, name))
      : this.through(0, name, input)
  }

  /** Has `guard` check each name that the call is given from here on. */
  guardRenames(guard: Guard): void {
    if (!this.guards?.includes(guard)) this.guards = [...(this.guards ?? []), guard]
  }

  /** Ends the call at the layer whose `handle` is `hook`, in sight of the watchers beneath it. */
  refuse(hook: unknown, name: string, args: Args, refusal: ToolError): unknown {
    const at = this.layers.findIndex((step) => step.hook === hook)
    if (at < 0) throw refusal
    return this.branch(this.role).reject(at + 1, name, args, refusal)
  }

  /** Makes sure that `args` are valid for `tool`, whatever a layer has edited in place. It throws if they are not. */
  validate(tool: Tool, args: Args): Checked | Promise<Checked> {
    const take = (checked: Checked | string): Checked => {
      if (typeof checked === 'string') throw invalidArguments(tool.name, checked)
      return checked
    }
    const checked = recheck(tool, args, this.checked)
    return checked instanceof Promise ? checked.then(take) : take(checked)
  }

  /** The validation that the arguments of `tool` came from. */
  checkedFor(tool: Tool, args: Args): Checked | undefined {
    const checked = sourceOf(args) ?? this.checked
    return checked?.tool.parameters === tool.parameters ? checked : undefined
  }

  /** The arguments of `tool` as they were before its schema transformed them. */
  inputFor(tool: Tool, args: Args): Args {
    const checked = this.checkedFor(tool, args)
    return checked === undefined ? args : inputBehind(args, checked)
  }

  private enter(at: number, tool: Tool, input: Args): unknown {
    const checked = recheck(tool, input, this.checked)
    if (!(checked instanceof Promise)) return this.proceed(at, tool, input, checked)
    this.root.diverted = true
    return checked.then((settled) => this.proceed(at, tool, input, settled))
  }

  private proceed(at: number, tool: Tool, input: Args, checked: Checked | string): unknown {
    if (typeof checked === 'string') return this.rejectArguments(at, tool, input, checked)
    this.checked = checked
    if (at === this.layers.length) return this.invoke(tool, copy(checked.output))
    this.snapshot = []
    return this.through(at, tool.name, copyInto(this.snapshot, checked.output))
  }

  private rejectArguments(at: number, tool: Relay, input: Args, problem: string): unknown {
    const relay = tool[REJECTS]
    if (relay === undefined) return this.reject(at, tool.name, input, invalidArguments(tool.name, problem))
    return this.showWatchers(at, tool.name, input, () => relay(input, problem, this.info))
  }

  private reject(at: number, name: string, input: Args, error: ToolError): unknown {
    return this.showWatchers(at, name, input, () => {
      throw error
    })
  }

  private showWatchers(at: number, name: string, input: Args, rejection: () => unknown): unknown {
    this.rejection = rejection
    this.layers = this.layers.slice(at).filter(({ owner }) => WATCHES in owner)
    return this.through(0, name, input)
  }

  private through(at: number, name: string, args: Args): unknown {
    const step = this.layers[at]
    if (step === undefined) return this.execute(name, args)
    let latest: Promise<unknown> | undefined
    const next = (nextName: string = name, nextArgs: Args = args, detour?: unknown): Promise<unknown> => {
      if (nextName !== name || nextArgs !== args || detour !== undefined) {
        if (detour instanceof Detour) return this.attemptTurn(at, name, nextName, nextArgs, detour)
        latest = this.attemptTurn(at, name, nextName, nextArgs, NO_DETOUR)
        return latest
      }
      try {
        const outcome = this.through(at + 1, name, args)
        latest = outcome instanceof Promise ? outcome : Promise.resolve(outcome)
      } catch (error) {
        latest = Promise.reject(error)
      }
      return latest
    }
    const returned = step.hook.call(step.owner, name, args, this.role, next, this.info)
    if (returned === latest || returned === undefined) return latest
    this.root.diverted = true
    return returned instanceof Promise ? returned.then((result) => (result === undefined ? latest : result)) : returned
  }

  private attemptTurn(at: number, from: string, name: string, args: Args, detour: Detour): Promise<unknown> {
    try {
      return Promise.resolve(this.turn(at, from, name, args, detour))
    } catch (error) {
      return Promise.reject(error)
    }
  }

  /** Goes on beneath the layer at `at`, which has changed something. */
  private turn(at: number, from: string, name: string, args: Args, detour: Detour): unknown {
    if (typeof name !== 'string' || !isRecord(args)) {
      const given = `${kindOf(name)} and ${kindOf(args)}`
      const message = `Middleware "${this.layers[at]?.owner.name}": next takes a name and arguments, not ${given}`
      throw new HooklineError('INVALID_HOOK_RESULT', message)
    }
    if (this.rejection !== undefined) return this.through(at + 1, name, args)
    const { outputs = this.outputs, tools = this.tools, checked = this.checked } = detour
    const tool = tools?.get(name) ?? this.site.find(name)
    // The role that a tool declares is for calls of that tool, and does not pass to another.
    const losesRole = this.site.role !== 'infra' && this.checked?.tool.role === 'infra' && tool?.role !== 'infra'
    const branch = this.branch(losesRole ? 'tool' : this.role)
    branch.outputs = outputs
    branch.tools = tools
    branch.checked = checked
    for (const guard of (name !== from || losesRole ? this.guards : undefined) ?? []) {
      const refusal = guard(name, branch.role)
      if (refusal !== undefined) return branch.reject(at + 1, name, args, refusal)
    }
    if (tool !== undefined) return branch.enter(at + 1, tool, args)
    if (this.site.withholds?.(name)) return branch.reject(at + 1, name, args, notFound(this.site, name))
    return branch.through(at + 1, name, args)
  }

  private branch(role: Role): ToolChain {
    const branch = new ToolChain(this.site, this.id, role, this.task, this.root)
    branch.outputs = this.outputs
    branch.layers = this.layers
    branch.tools = this.tools
    branch.guards = this.guards
    branch.checked = this.checked
    return branch
  }

  private execute(name: string, args: Args): unknown {
    if (this.rejection !== undefined) return this.rejection()
    const { checked } = this
    if (checked?.tool.name !== name) throw notFound(this.site, name)
    // A layer may have edited the arguments in place.
    if (this.snapshot !== undefined && isUnedited(this.snapshot, args)) return this.invoke(checked.tool, args)
    return this.branch(this.role).enter(this.layers.length, checked.tool, args)
  }

  private invoke(tool: Tool, args: Args): unknown {
    if (this.root.pause !== undefined) throw this.root.pause
    this.site.signal?.throwIfAborted()
    if (!this.site.plan.order.guardsTools) return tool.execute(args, this.info)
    // A built-in may wait, and a layer that still holds the arguments must not change what it has let through.
    return new GuardedRun(this, tool, copy(args)).runOrPause()
  }
}

function notFound(site: ToolSite, name: string): ToolError {
  const toolset = site.toolsetFor?.(name)
  if (toolset === undefined) return new ToolError('invalid-tool-name', `Tool "${name}" not found`)
  return new ToolError('invalid-command-path', `Tool "${name}" not found: "${toolset}" has no such command`)
}

const invalidArguments = (name: string, problem: string): ToolError =>
  ToolError.invalidInput(`Invalid arguments for tool "${name}": ${problem}`)
