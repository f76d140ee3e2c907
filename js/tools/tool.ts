import { anotherCopy, hasForeignSymbol } from '../brand.js'
import { isRecord } from '../data.js'
import { ConfigurationError, kindOf } from '../errors.js'
import { aBoolean, aFunction, aString, checkOptions, checkValue, oneOf, required, rule } from '../options.js'
import type { Audience, Part, Role, Tool, ToolCallInfo } from '../types.js'
import { compile, describeSchema, isStandardSchema, type JsonSchema, type Output, type Schema } from './schema.js'

export type { Audience, Role, Tool, ToolCallInfo }

export interface ToolDefinition<S extends Schema, Result> extends Tool<Output<S, Record<string, unknown>>, Result> {
  parameters: S
}

/** On an item of a `tools` list that stands for several tools, such as a toolset. */
export const TOOLS: unique symbol = Symbol('hookline.tools')

/** On a tool that leads into another chain: shows that chain's watchers a call with invalid arguments, and rejects. */
export const REJECTS: unique symbol = Symbol('hookline.rejects')

/** On a tool of hookline's own that acts on nothing, so that no person is asked about it. */
export const NEEDS_NO_APPROVAL: unique symbol = Symbol('hookline.needsNoApproval')

/** On a tool whose results depend on more than its name and description show, such as a directory: a text that names that. */
export const SOURCE: unique symbol = Symbol.for('hookline.source')

export type ToolList = readonly (Tool | { readonly [TOOLS]: readonly Tool[] })[]

const OUTPUT: unique symbol = Symbol.for('hookline.toolOutput')

/** A result with images or files for the model to look at. Return one from a tool's `execute`. */
export class ToolOutput {
  readonly result: unknown
  readonly parts: Part[]

  constructor(result: unknown, parts: Part[]) {
    this.result = result
    this.parts = parts
  }

  get [OUTPUT](): true {
    return true
  }

  /** A tool may have been written against another installed copy of hookline. */
  static [Symbol.hasInstance](value: unknown): boolean {
    return typeof value === 'object' && value !== null && OUTPUT in value
  }
}

/** The names that OpenAI, Anthropic and Gemini all accept. */
export const aToolName = rule(
  'at most 64 letters, digits, _ and -, starting with a letter or _',
  (name) => typeof name === 'string' && /^[A-Za-z_][\w-]{0,63}$/.test(name),
)

export const aSchema = rule(
  'a Standard Schema or a JSON Schema',
  (schema) => isStandardSchema(schema) || isRecord(schema),
)

const RULES = {
  name: required(aToolName),
  description: required(aString),
  parameters: required(aSchema),
  execute: required(aFunction),
  role: oneOf('tool', 'infra'),
  readOnly: aBoolean,
  untrusted: aBoolean,
  sequence: aString,
  precondition: aFunction,
  external: aBoolean,
}

/**
 * Defines a tool. With a Standard Schema, the type of `args` is inferred.
 *
 * @example
 * const weather = defineTool({
 *   name: 'weather',
 *   description: 'The weather in a city',
 *   parameters: z.object({ city: z.string() }),
 *   execute: ({ city }) => `Sunny in ${city}`,
 * })
 */
export function defineTool<S extends Schema, Result>(definition: ToolDefinition<S, Result>): ToolDefinition<S, Result> {
  const where = typeof definition?.name === 'string' ? `defineTool("${definition.name}")` : 'defineTool'
  checkOptions(where, definition, RULES)
  if (!isStandardSchema(definition.parameters)) compile(`${where}: \`parameters\``, definition.parameters)
  return definition
}

/**
 * The JSON Schema of a tool's arguments, as a provider sends it.
 *
 * @example
 * const definition = { name: weather.name, parameters: toJsonSchema(weather) }
 */
export function toJsonSchema(tool: Pick<Tool, 'name' | 'parameters'>): JsonSchema {
  const schema = describeSchema(tool.parameters)
  if (schema instanceof Error)
    throw new ConfigurationError(`Tool "${tool.name}": ${schema.message}`, { cause: schema.cause })
  return schema
}

/** Checks a `tools` list, and spells out the items that stand for several. */
export function checkTools(where: string, tools: ToolList): Tool[] {
  if (!Array.isArray(tools)) throw new ConfigurationError(`${where}: \`tools\` must be an array, not ${kindOf(tools)}`)
  return Array.from(tools as ToolList).flatMap((tool, index) => {
    if (!isRecord(tool)) throw new ConfigurationError(`${where}: tools[${index}] must be a tool, not ${kindOf(tool)}`)
    if (TOOLS in tool) return tool[TOOLS] as Tool[]
    // Another copy's toolset is no tool, and its bridge could not pause a call.
    if (hasForeignSymbol(tool, ['hookline.tools', 'hookline.rejects'], REJECTS))
      throw anotherCopy(`${where}: tools[${index}]`)
    for (const [key, each] of Object.entries(RULES)) checkValue(`${where}: tools[${index}]`, key, tool[key], each)
    return [tool as unknown as Tool]
  })
}

/** On a toolset's tools: the toolset's name and, on those that an adapter presents, that adapter. */
export const FAMILY: unique symbol = Symbol('hookline.family')

export type FamilyTool = Tool & { [FAMILY]?: { name: string; adapter?: object } }

/**
 * Refuses two tools of one name, where one would silently shadow the other. The first adapter that presents a toolset
 * stands in for every toolset of that name.
 */
export function toolsByName(where: string, tools: Iterable<Tool>): Map<string, Tool> {
  const all: FamilyTool[] = [...tools]
  const adapters = new Map<string, object>()
  for (const { [FAMILY]: family } of all) {
    if (family?.adapter && !adapters.has(family.name)) adapters.set(family.name, family.adapter)
  }
  const byName = new Map<string, Tool>()
  for (const tool of all) {
    const family = tool[FAMILY]
    if (family !== undefined && family.adapter !== adapters.get(family.name)) continue
    if ((byName.get(tool.name) ?? tool) !== tool)
      throw new ConfigurationError(`${where}: two tools are named "${tool.name}"`)
    byName.set(tool.name, tool)
  }
  return byName
}
