/** The `toolApproval`s with `afterUntrusted`, and what they make of tools. See src/toolkit/approval/provenance.rs. */

import type { NativeApproval } from '../../binding.js'
import { BUILTIN } from '../../brand.js'
import type { MiddlewareContext } from '../../pipeline/middleware.js'
import type { Builtin, Plan } from '../../pipeline/plan.js'
import { plansOf } from '../../pipeline/routes.js'
import type { Trust } from '../../protocol.js'
import type { Tool } from '../../tools/tool.js'
import { Recollection } from './recollection.js'

/** The source that stands for a part of a conversation that cannot be seen. */
export const HIDDEN_HISTORY = 'hidden history'

/** On a tool that calls others, such as a delegation: a function that gives them, and the plans that they run under. */
export const REACH: unique symbol = Symbol('hookline.reach')

export type Reaching = Tool & { [REACH]?(): { tools: readonly Tool[]; plans?: readonly Plan[] } }

export class Watcher {
  readonly engine: NativeApproval
  /** The user's option `conversation`. */
  readonly nameOf: ((context: MiddlewareContext) => unknown) | undefined
  readonly recollection = new Recollection()

  constructor(engine: NativeApproval, nameOf: Watcher['nameOf']) {
    this.engine = engine
    this.nameOf = nameOf
  }
}

const WATCHERS = new WeakMap<Builtin, Watcher>()
let isInUse = false

export function register(builtin: Builtin, watcher: Watcher): void {
  WATCHERS.set(builtin, watcher)
  isInUse = true
}

/** A process that never asks for `afterUntrusted` pays for nothing but this. */
export const hasWatchers = (): boolean => isInUse

/** Those of a plan, and of every bridge and sub-agent that `tools` lead to. */
export function watchersOf(plan: Plan, tools: Iterable<Tool>): Watcher[] {
  const plans = new Set([plan])
  const all = new Set<Reaching>(tools)
  for (const tool of all) {
    const reach = tool[REACH]?.()
    for (const each of [...plansOf(tool), ...(reach?.plans ?? [])]) plans.add(each)
    for (const each of reach?.tools ?? []) all.add(each)
  }
  const found = [...plans].flatMap(({ list }) => list.flatMap((item) => WATCHERS.get(item[BUILTIN] as Builtin) ?? []))
  return [...new Set(found)]
}

/** A name that no tool has can still be marked. */
export type Named = Pick<Reaching, 'name' | 'untrusted' | typeof REACH>

/** The most wary of the watchers' verdicts. */
export function trustIn(watchers: readonly Watcher[], { name, untrusted }: Named): Trust {
  const verdicts = watchers.map(({ engine }) => engine.trust(name, untrusted === true))
  return (['untrusted', 'unmarked'] as const).find((trust) => verdicts.includes(trust)) ?? 'trusted'
}

/** The sources that results of `tools` may have, when nothing is known of what those called. */
export function possibleSources(watchers: readonly Watcher[], tools: Iterable<Named>): string[] {
  const [all, sources] = [new Set(tools), [] as string[]]
  for (const tool of all) {
    const trust = trustIn(watchers, tool)
    if (trust === 'untrusted') sources.push(tool.name)
    if (trust === 'unmarked') for (const each of tool[REACH]?.().tools ?? []) all.add(each)
  }
  return sources
}
