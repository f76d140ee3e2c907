import type { Rewritable } from '../../driver/request-call.js'
import { aListOf, aName, anInteger, checkOptions } from '../../options.js'
import type { Plan } from '../../pipeline/plan.js'
import { isRefused } from '../../pipeline/routes.js'
import type { ToolSearchEffects } from '../../protocol.js'
import { chainOf, noteSideOutput } from '../../tool-call/call-info.js'
import { checkTools, NEEDS_NO_APPROVAL } from '../../tools/tool.js'
import type { Tool } from '../../types.js'
import { asMiddleware, capped, MODEL_HOOKS, type ModelBuiltin, makeBuiltin } from '../builtin.js'
import { Ranking, SeenTools } from './catalogue.js'
import { OFFER, type OfferedTool, RECEIPT, readSearches, resultOf, SEARCH_TOOLS } from './searches.js'

export interface ToolSearchOptions {
  /** Names or globs of the tools that are offered from the start. */
  always?: readonly string[]
  /** The most tools that one search gives. Default 5. */
  limit?: number
}

export type ToolSearchMiddleware = ModelBuiltin & { tools: Tool[] }

const isSearch = ({ name }: Tool): boolean => name === SEARCH_TOOLS

/** The tools that a model could come to call. A request may have been prepared before, and then lacks some. */
function allOf(plan: Plan, tools: readonly OfferedTool[]): Tool[] {
  const waiting = tools.flatMap((tool) => tool[OFFER]?.waiting ?? [])
  const given = new Set(waiting.length > 0 ? tools.map(({ name }) => name) : [])
  return [...tools, ...waiting.filter(({ name }) => !given.has(name))].filter((tool) => !isRefused(plan, tool))
}

/** A vendor's own tool has no words to be found by. */
const isHosted = ({ external, description }: Tool): boolean => external === true && !description

const ANNOUNCED = new WeakMap<Plan, Set<string>>()

/** The tools of middleware that also work on the request, and so tell the model to call them: skills, sub-agents, `recall`. */
function announcedBy(plan: Plan): Set<string> {
  let names = ANNOUNCED.get(plan)
  if (names === undefined) {
    const tools = plan.list.flatMap((item) => (item.beforeRequest ? checkTools(item.name, item.tools ?? []) : []))
    names = new Set(tools.map(({ name }) => name))
    ANNOUNCED.set(plan, names)
  }
  return names
}

/**
 * Lets a model work with hundreds of tools. It is offered those in `always` and the tool `search_tools`, and then each tool
 * that a search has found.
 *
 * @example
 * new Agent({ provider, tools, middleware: [toolSearch({ always: ['read_file'] })] })
 */
export function toolSearch(options: ToolSearchOptions = {}): ToolSearchMiddleware {
  checkOptions('toolSearch', options, { always: aListOf(aName), limit: anInteger(1) })
  const ranking = new Ranking(capped(options.limit) ?? 5)
  const seen = new SeenTools()
  const searchIn = (tools: readonly Tool[]) => ranking.of(tools.filter((tool) => !isSearch(tool) && !isHosted(tool)))

  const tool: Tool = {
    name: SEARCH_TOOLS,
    description:
      'You have many more tools than are listed. This finds those that fit a task, and gives their names, best first. ' +
      'You can then call them. Search before you conclude that you cannot do something.',
    parameters: {
      type: 'object',
      properties: { query: { type: 'string', description: 'Keywords for what the tool should do, or its name.' } },
      required: ['query'],
    },
    // An `allow` list is about what the model may do, and would otherwise cut it off from the tools that it allows.
    role: 'infra',
    readOnly: true,
    execute({ query }, call) {
      // The answer depends on the tools, which no cache has in its key.
      noteSideOutput(call)
      const site = chainOf(call)?.whole.site
      const tools = site?.offered ? allOf(site.plan, site.offered()) : seen.of(call?.principal)
      return tools === undefined ? RECEIPT : resultOf(searchIn(tools)(query))
    },
    ...{ [NEEDS_NO_APPROVAL]: true },
  }

  const effects: ToolSearchEffects<Rewritable> = {
    listTools(call) {
      const { tools: given = [], messages, toolChoice } = call.request
      if (!given.some(isSearch)) return undefined
      const tools = allOf(call.plan, given)
      seen.note(call.principal, tools)
      let search: ReturnType<typeof searchIn> | undefined
      const searches = readSearches(messages, (query) => {
        search ??= searchIn(tools)
        return search(query)
      })
      if (searches.messages !== undefined) call.replaceMessages(searches.messages)
      if (typeof toolChoice === 'object') searches.used.add(toolChoice.name)
      const announced = announcedBy(call.plan)
      return {
        names: tools.map(({ name }) => name.toWellFormed()),
        needed: tools.flatMap((each, at) => (isHosted(each) || announced.has(each.name) ? at : [])),
        used: Array.from(searches.used, (name) => String(name).toWellFormed()),
      }
    },
    offerTools(call, { fixed, found }) {
      const tools = allOf(call.plan, call.request.tools ?? [])
      const places = new Set([...fixed, ...found])
      const waiting = tools.filter((_, at) => !places.has(at))
      const offer = { waiting, found: found.map((at) => (tools[at] as Tool).name) }
      const offered = Array.from(places, (at) => tools[at] as Tool)
      call.replaceTools(offered.map((each) => (isSearch(each) ? { ...each, [OFFER]: offer } : each)))
    },
  }

  const handle = makeBuiltin('toolSearch', { always: options.always })
  return { ...asMiddleware('tool-search', { handle, effects }, MODEL_HOOKS), tools: [tool] }
}
