/** Asks the engine how a tool call of some name goes on (`route` in src/engine/tool_call.rs), and remembers. */

import { native } from '../native.js'
import type { Naming, Route } from '../protocol.js'
import type { Role, Tool } from '../tools/tool.js'
import type { CompletionRequest } from '../types.js'
import type { Plan } from './plan.js'

/** On a tool that leads into a bridge: the plans on the way to the tool itself. */
export const PLANS: unique symbol = Symbol('hookline.plans')

export const plansOf = (tool: Tool): readonly Plan[] => (tool as { [PLANS]?: Plan[] })[PLANS] ?? []

/** Frameworks can offer new names without end. */
const MAX_NAMES = 10_000

const digitOf = (role: Role | undefined): number => (role === undefined ? 0 : role === 'tool' ? 1 : 2)

export class Routes {
  private readonly plan: Plan
  /** For the names of tools. A model can make up any number of others. */
  private readonly known = new Map<string, Route[]>()

  constructor(plan: Plan) {
    this.plan = plan
  }

  /** For a name that `tool` has. The roles are the one that the host gave the call, and the one that it had so far. */
  toTool(name: string, tool: Tool, layersPassed: number, givenRole?: Role, earlierRole?: Role): Route {
    const declaredRole = tool.role
    const at = ((layersPassed * 3 + digitOf(givenRole)) * 3 + digitOf(earlierRole)) * 3 + digitOf(declaredRole)
    let routes = this.known.get(name)
    if (routes === undefined) {
      if (this.known.size === MAX_NAMES) this.known.clear()
      routes = []
      this.known.set(name, routes)
    }
    routes[at] ??= this.ask({
      name,
      layersPassed,
      lookup: 'found',
      unreadable: false,
      givenRole,
      earlierRole,
      declaredRole,
    })
    return routes[at]
  }

  ask(naming: Naming): Route {
    const json = JSON.stringify({ ...naming, name: naming.name.toWellFormed() })
    return JSON.parse(native.routeToolCall(this.plan.handle, json)) as Route
  }
}

const refuses = (plan: Plan, tool: Tool): boolean =>
  plan.order.screensTools && plan.routes.toTool(tool.name, tool, 0).rejection !== undefined

/** Whether access rules, of `plan` or of a bridge on the way, refuse a model's every call of `tool`. */
export function isRefused(plan: Plan | undefined, tool: Tool): boolean {
  if (plan !== undefined && refuses(plan, tool)) return tool.external !== true
  return PLANS in tool && plansOf(tool).some((inner) => refuses(inner, tool))
}

/** The request without the tools that would be refused, and without a choice that only they could meet. */
export function withoutRefusedTools(plan: Plan, request: CompletionRequest): CompletionRequest {
  if (!request.tools?.some((tool) => isRefused(plan, tool))) return request
  const { toolChoice, ...rest } = request
  const tools = request.tools.filter((tool) => !isRefused(plan, tool))
  const isChosen = ({ name }: Tool): boolean => typeof toolChoice === 'object' && name === toolChoice.name
  const isMoot = tools.length === 0 || (request.tools.some(isChosen) && !tools.some(isChosen))
  return isMoot ? { ...rest, tools } : { ...request, tools }
}
