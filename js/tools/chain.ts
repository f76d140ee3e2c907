/** The one way from a name and arguments to a tool: validate, the `handle` layers, validate again, built-ins, run. */

import { copy, equalsCopy, isPlain, isRecord } from '../data.js'
import { GuardedRun } from '../driver/guarded-run.js'
import type { Task } from '../driver/task.js'
import { HooklineError, kindOf } from '../errors.js'
import type { MiddlewareContext } from '../pipeline/middleware.js'
import type { Plan, Step } from '../pipeline/plan.js'
import type { ToolCall } from '../types.js'
import { type Validation, validate } from './schema.js'
import type { Role, Tool, ToolCallInfo } from './tool.js'
import { ToolError } from './tool-error.js'

type Args = Record<string, unknown>

/** On a middleware whose `handle` only watches. It then also sees calls with invalid arguments. */
export const WATCHES: unique symbol = Symbol('hookline.watches')
/** On a `ToolCallInfo`: the chain that it belongs to. */
export const CHAIN: unique symbol = Symbol('hookline.chain')

/** Where tool calls come from: a turn of an agent, a bridge, or a framework. */
export interface ToolSite {
  readonly plan: Plan
  readonly signal: AbortSignal | undefined
  readonly principal: string | undefined
  readonly metadata: Record<string, unknown>
  readonly context: MiddlewareContext
  /** People's answers to calls that were paused. */
  readonly resume?: readonly Decision[] | undefined
  /** The tool of that name, if it may run here. */
  find(name: string): Tool | undefined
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

/** For a call that nothing can abort. A signal costs microseconds, so it is made only for a tool that asks. */
class UnabortableInfo implements ToolCallInfo {
  readonly id: string
  readonly principal: string | undefined
  readonly metadata: Record<string, unknown>
  readonly role: Role
  readonly [CHAIN]: ToolChain
  #signal: AbortSignal | undefined

  constructor(chain: ToolChain) {
    this.id = chain.id
    this.principal = chain.site.principal
    this.metadata = chain.site.metadata
    this.role = chain.role
    this[CHAIN] = chain
  }

  get signal(): AbortSignal {
    this.#signal ??= new AbortController().signal
    return this.#signal
  }
}

export const chainOf = (call: ToolCallInfo | undefined): ToolChain | undefined =>
  (call as UnabortableInfo | undefined)?.[CHAIN]

export class ToolChain {
  readonly site: ToolSite
  readonly id: string
  readonly role: Role
  readonly info: ToolCallInfo
  /** The engine's task for the whole call, if it needs one. */
  readonly task: Task<unknown> | undefined
  /** Once set, the call is paused whatever the layers make of it. */
  paused: ToolPausedError | undefined
  private layers: readonly Step<'handle'>[]
  /** The first validation, so that arguments that come through unchanged are not transformed twice. */
  private checked: { tool: Tool; input: Args; output: unknown } | undefined
  /** Why the call cannot run, when only watchers see it. */
  private rejection: ToolError | undefined

  constructor(site: ToolSite, id: string, role: Role, task?: Task<unknown>) {
    this.site = site
    this.id = id
    this.role = role
    this.task = task
    this.layers = site.plan.layers
    this.info = this.infoWith(site.signal)
  }

  infoWith(signal: AbortSignal | undefined): ToolCallInfo {
    if (signal === undefined) return new UnabortableInfo(this)
    const { principal, metadata } = this.site
    return { id: this.id, signal, principal, metadata, role: this.role, [CHAIN]: this } as ToolCallInfo
  }

  /** Gives the tool's result or a promise of it, and may throw. `problem` says why the arguments are unreadable. */
  run(name: string, input: Args, problem?: string): unknown {
    const tool = this.site.find(name)
    if (tool === undefined && this.site.withholds?.(name)) return this.reject(name, input, notFound(name))
    if (problem !== undefined) return this.reject(name, {}, tool ? invalidArguments(name, problem) : notFound(name))
    // A layer may know a name that no tool has.
    if (tool === undefined || this.layers.length === 0) return this.through(0, name, input)
    return then(validate(tool.parameters, input), (validation) => {
      if (validation.problem !== undefined) return this.reject(name, input, invalidArguments(name, validation.problem))
      this.checked = { tool, input, output: validation.value }
      return this.through(0, name, copy(validation.value) as Args)
    })
  }

  private reject(name: string, input: Args, rejection: ToolError): unknown {
    this.rejection = rejection
    this.layers = this.layers.filter(({ owner }) => WATCHES in owner)
    return this.through(0, name, input)
  }

  private through(at: number, name: string, args: Args): unknown {
    const step = this.layers[at]
    if (step === undefined) return this.execute(name, args)
    let latest: Promise<unknown> | undefined
    const next = (nextName: string = name, nextArgs: Args = args): Promise<unknown> => {
      try {
        if (typeof nextName !== 'string' || !isRecord(nextArgs)) {
          const given = `${kindOf(nextName)} and ${kindOf(nextArgs)}`
          throw new HooklineError(
            'INVALID_HOOK_RESULT',
            `Middleware "${step.owner.name}": next takes a name and arguments, not ${given}`,
          )
        }
        latest = Promise.resolve(this.through(at + 1, nextName, nextArgs))
      } catch (error) {
        latest = Promise.reject(error)
      }
      return latest
    }
    const returned = step.hook.call(step.owner, name, args, this.role, next, this.info)
    if (returned === undefined || returned === latest) return latest
    return returned instanceof Promise ? returned.then((result) => (result === undefined ? latest : result)) : returned
  }

  private execute(name: string, args: Args): unknown {
    if (this.rejection ?? this.paused) throw this.rejection ?? this.paused
    this.site.signal?.throwIfAborted()
    const tool = this.site.find(name)
    if (tool === undefined) throw notFound(name)
    const { checked } = this
    if (checked?.tool === tool && equalsCopy(args, checked.output)) return this.invoke(tool, args)
    return then(
      validate(tool.parameters, checked ? untransformed(args, checked.input, checked.output) : args),
      (validation) => {
        if (validation.problem !== undefined) throw invalidArguments(name, validation.problem)
        return this.invoke(tool, validation.value as Args)
      },
    )
  }

  private invoke(tool: Tool, args: Args): unknown {
    if (!this.site.plan.order.guardsTools) return tool.execute(args, this.info)
    return new GuardedRun(this, tool, args).runOrPause()
  }
}

function then(validation: Validation | Promise<Validation>, use: (validation: Validation) => unknown): unknown {
  return validation instanceof Promise ? validation.then(use) : use(validation)
}

/** Rewritten arguments, with the fields that no layer touched as they were before the schema transformed them. */
function untransformed(args: Args, input: Args, output: unknown): Args {
  if (!isRecord(output) || !isPlain(args)) return args
  const isUntouched = (key: string): boolean => Object.hasOwn(input, key) && equalsCopy(args[key], output[key])
  return Object.fromEntries(Object.keys(args).map((key) => [key, isUntouched(key) ? input[key] : args[key]]))
}

const notFound = (name: string): ToolError => new ToolError('invalid-tool-name', `Tool "${name}" not found`)

const invalidArguments = (name: string, problem: string): ToolError =>
  ToolError.invalidInput(`Invalid arguments for tool "${name}": ${problem}`)
