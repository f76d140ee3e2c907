/** Walks a call through the user's `handle` layers and the tools' schemas, on the route that the engine gives it. */

import { anotherCopy, BRAND } from '../brand.js'
import { copy, equalsCopy, isRecord } from '../data.js'
import type { Task } from '../driver/task.js'
import { HooklineError, kindOf } from '../errors.js'
import type { Plan } from '../pipeline/plan.js'
import type { Rejection, Route } from '../protocol.js'
import { REJECTS, type Role, type Tool, type ToolCallInfo } from '../tools/tool.js'
import { ToolError } from '../tools/tool-error.js'
import type { Review } from './approval/review.js'
import type { Artifact } from './artifacts.js'
import { infoFor } from './call-info.js'
import { type Checked, inputBehind, recheck, sourceOf } from './checked.js'
import { Detour, NO_DETOUR } from './detour.js'
import { GuardedRun } from './guarded-run.js'
import { Trail } from './provenance/conversation.js'
import type { Outputs } from './sink.js'
import type { ToolPausedError, ToolSite } from './site.js'

type Args = Record<string, unknown>

/** On a middleware whose `handle` only watches. It then also sees calls that cannot run. */
export const WATCHES: unique symbol = Symbol('hookline.watches')

type Relay = Tool & { [REJECTS]?(input: Args, problem: string, call: ToolCallInfo): unknown }

/** What the branches of a chain share, and with them the chains of the bridges that it leads into. */
export interface WholeCall {
  readonly site: ToolSite
  review?: Review | undefined
  artifacts?: Artifact[]
  trail?: Trail | undefined
  /** Counts what it has given besides its result and artifacts, such as writes to stdout. */
  sideOutputs?: number
  /** Whether a cache has answered for its tool. */
  isCached?: boolean
}

/**
 * A layer that passes on another name or other arguments continues on a branch, so that concurrent calls of `next` do
 * not disturb one another.
 */
export class ToolChain {
  readonly site: ToolSite
  readonly id: string
  /** The engine's task for the whole call, if it needs one. */
  readonly task: Task<unknown> | undefined
  outputs: Outputs | undefined
  /** The names that hooks and layers have replaced. */
  earlierNames: readonly string[] | undefined
  /** The tool that it has taken through the built-ins. */
  guarded: Tool | undefined
  /** The tools at work in the bridges that that tool leads into. A bridge gives up at an abort, and they may not. */
  beneath: Set<Promise<unknown>> | undefined
  private readonly root: ToolChain
  private route!: Route
  private ownInfo: ToolCallInfo | undefined
  private shared: WholeCall | undefined
  private pause: ToolPausedError | undefined
  private tools: ReadonlyMap<string, Tool> | undefined
  /** Access rules that a layer has applied by hand, and that go on to judge each new name. */
  private rules: readonly Plan[] | undefined
  /** The latest validation, so that arguments that come through unchanged are not transformed twice. */
  private checked: Checked | undefined
  /** Ends a call that cannot run, which only watchers see. */
  private rejection: (() => unknown) | undefined

  constructor(site: ToolSite, id: string, task?: Task<unknown>, root?: ToolChain) {
    this.site = site
    this.id = id
    this.task = task
    this.root = root ?? this
    this.outputs = site.outputs
  }

  get brand(): object {
    return BRAND
  }

  get role(): Role {
    return this.route.role
  }

  get info(): ToolCallInfo {
    this.ownInfo ??= infoFor(this, this.site.signal)
    return this.ownInfo
  }

  get whole(): WholeCall {
    const { root, site } = this
    root.shared ??= site.outer?.whole ?? { site, review: site.review }
    return root.shared
  }

  /** Once set, the call is paused whatever the layers make of it. */
  get paused(): ToolPausedError | undefined {
    return this.root.pause
  }

  set paused(pause: ToolPausedError | undefined) {
    this.root.pause = pause
  }

  /** The tool that a name means at this point of the chain. */
  find(name: string): Tool | undefined {
    return this.tools?.get(name) ?? this.site.find(name)
  }

  /** Finds the call's way under `name`. `earlierRole` is the role that it had under another name, or in another chain. */
  aim(name: string, earlierRole?: Role, layersPassed = 0, unreadable = false): Tool | undefined {
    const { site } = this
    const tool = this.find(name)
    if (site.conversation !== undefined) {
      this.whole.trail ??= site.trail ?? new Trail()
      this.whole.trail.tools.add(tool ?? { name })
    }
    if (tool !== undefined) {
      this.route = site.plan.routes.toTool(name, tool, layersPassed, site.role, earlierRole)
    } else {
      const [lookup, toolset] = [site.withholds?.(name) ? 'withheld' : 'unknown', site.toolsetFor?.(name)] as const
      this.route = site.plan.routes.ask({ name, layersPassed, lookup, toolset, unreadable, givenRole: site.role })
    }
    if (this.rules !== undefined) this.route = this.refusalBy(this.rules, name, layersPassed) ?? this.route
    return tool
  }

  /** Gives the tool's result or a promise of it, and may throw. `problem` says why the arguments are unreadable. */
  run(name: string, input: Args, problem?: string, earlierRole?: Role): unknown {
    const tool = this.aim(name, earlierRole, 0, problem !== undefined)
    if (tool === undefined) return this.through(0, name, problem === undefined ? input : {})
    if (problem !== undefined) return this.proceed(0, tool, {}, problem)
    const { checked } = this.site
    return checked !== undefined && checked.tool.parameters === tool.parameters && equalsCopy(input, checked.input)
      ? this.proceed(0, tool, input, { ...checked, tool })
      : this.enter(0, tool, input)
  }

  /** Has the access rules of `plan` judge each name that the call is given from here on. */
  addRules(plan: Plan): void {
    if (!this.rules?.includes(plan)) this.rules = [...(this.rules ?? []), plan]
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

  private refusalBy(rules: readonly Plan[], name: string, layersPassed: number): Route | undefined {
    const naming = { name, layersPassed, lookup: 'found', unreadable: false, givenRole: this.role } as const
    return rules.map(({ routes }) => routes.ask(naming)).find(isForbidden)
  }

  /** Tells the chains whose built-ins stand round this one that its tool is at work, until `outcome` settles. */
  noteWork<T>(outcome: T): T {
    for (let { outer } = this.site; outer !== undefined; outer = outer.site.outer) {
      if (outer.guarded === undefined || !(outcome instanceof Promise)) continue
      outer.beneath ??= new Set()
      const beneath = outer.beneath.add(outcome)
      const forget = (): boolean => beneath.delete(outcome)
      outcome.then(forget, forget)
    }
    return outcome
  }

  private enter(at: number, tool: Tool, input: Args): unknown {
    if (this.route.rejection !== undefined && at >= this.route.openLayers) return this.through(at, tool.name, input)
    const checked = recheck(tool, input, this.checked)
    if (!(checked instanceof Promise)) return this.proceed(at, tool, input, checked)
    return checked.then((settled) => this.proceed(at, tool, input, settled))
  }

  private proceed(at: number, tool: Relay, input: Args, checked: Checked | string): unknown {
    const { rejection } = this.route
    if (typeof checked === 'string') {
      this.rejection = () => {
        if (rejection !== undefined) throw rejectionError(rejection)
        if (tool[REJECTS] === undefined) throw invalidArguments(tool.name, checked)
        return tool[REJECTS](input, checked, this.info)
      }
      return this.through(at, tool.name, input)
    }
    this.checked = checked
    const args = copy(checked.output)
    const isAtTool = at === this.site.plan.layers.length && rejection === undefined
    return isAtTool ? this.invoke(tool, args) : this.through(at, tool.name, args)
  }

  private through(at: number, name: string, args: Args): unknown {
    const step = this.site.plan.layers[at]
    if (step === undefined) return this.execute(name, args)
    if (this.isRejectedAt(at) && !(WATCHES in step.owner)) return this.through(at + 1, name, args)
    let latest: Promise<unknown> | undefined
    const next = (nextName: string = name, nextArgs: Args = args, detour?: unknown): Promise<unknown> => {
      if (nextName !== name || nextArgs !== args || detour !== undefined) {
        if (detour instanceof Detour) return this.attemptTurn(at, name, nextName, nextArgs, detour)
        // Typed middleware of 0.1.0 would think that it had the outputs, and they would pass it by.
        if (isRecord(detour) && 'outputs' in detour) throw anotherCopy(`The middleware "${step.owner.name}"`)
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
    const returned = step.hook.call(step.owner, name, args, this.route.role, next, this.info)
    if (returned === latest || returned === undefined) return latest
    return returned instanceof Promise ? returned.then((result) => (result === undefined ? latest : result)) : returned
  }

  private isRejectedAt(layer: number): boolean {
    return this.rejection !== undefined || layer >= this.route.openLayers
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
      const layer = this.site.plan.layers[at]?.owner.name
      throw new HooklineError(
        'INVALID_HOOK_RESULT',
        `Middleware "${layer}": next takes a name and arguments, not ${given}`,
      )
    }
    if (this.isRejectedAt(at)) return this.through(at + 1, name, args)
    const branch = this.branch(detour)
    if (name !== from) branch.earlierNames = [...(this.earlierNames ?? []), from]
    const isSameTool = name === from && branch.tools === this.tools
    const tool = isSameTool ? branch.find(name) : branch.aim(name, this.role, at + 1)
    return tool === undefined ? branch.through(at + 1, name, args) : branch.enter(at + 1, tool, args)
  }

  private branch({ outputs = this.outputs, tools = this.tools, checked = this.checked }: Detour): ToolChain {
    const branch = new ToolChain(this.site, this.id, this.task, this.root)
    branch.route = this.route
    branch.outputs = outputs
    branch.tools = tools
    branch.rules = this.rules
    branch.earlierNames = this.earlierNames
    branch.checked = checked
    return branch
  }

  private execute(name: string, args: Args): unknown {
    if (this.rejection !== undefined) return this.rejection()
    if (this.route.rejection !== undefined) throw rejectionError(this.route.rejection)
    const { tool, output } = this.checked as Checked
    // A layer may have edited the arguments in place.
    if (equalsCopy(args, output)) return this.invoke(tool, args)
    return this.branch(NO_DETOUR).enter(this.site.plan.layers.length, this.find(name) ?? tool, args)
  }

  private invoke(tool: Tool, args: Args): unknown {
    if (this.root.pause !== undefined) throw this.root.pause
    this.site.signal?.throwIfAborted()
    if (!this.site.plan.order.guardsTools) return this.noteWork(tool.execute(args, this.info))
    this.guarded = tool
    // A built-in may wait, and a layer that still holds the arguments must not change what it has let through.
    return new GuardedRun(this, tool, copy(args)).runOrPause()
  }
}

export const isForbidden = ({ rejection }: Route): boolean => rejection?.kind === 'constraint-violation'

export const rejectionError = ({ kind, message }: Rejection): ToolError => new ToolError(kind, message)

const invalidArguments = (name: string, problem: string): ToolError =>
  ToolError.invalidInput(`Invalid arguments for tool "${name}": ${problem}`)
