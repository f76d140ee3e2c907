/**
 * Tools' schemas in the part of JSON Schema that the vendors take. What they refuse moves to the tool's description.
 * The arguments are still checked against the whole schema.
 */

import { Data, Identity, type Offer } from '../../adapter/index.js'
import type { Fields } from './protocol.js'
import type { Remedy } from './remedies.js'

const COMBINATORS = ['oneOf', 'anyOf', 'allOf']
const NOT_AT_ROOT = [...COMBINATORS, 'enum', 'not']

const described = (description: unknown, schema: unknown): string =>
  `${description ?? ''}\n\nThe arguments must fit this JSON Schema: ${JSON.stringify(schema)}`.trimStart()

/** The properties of the root and of all its branches. One that branches define differently may be any of those. */
function propertiesOf(schema: Fields): Fields {
  const branches = COMBINATORS.flatMap((key) => schema[key] ?? []).filter(Data.isRecord)
  const variants = new Map<string, unknown[]>()
  for (const [name, each] of branches.flatMap(({ properties }) => Object.entries(properties ?? {}))) {
    if (!variants.get(name)?.push(each)) variants.set(name, [each])
  }
  const merged = [...variants].map(([name, anyOf]) => [name, anyOf.length > 1 ? { anyOf } : anyOf[0]])
  return { ...Object.fromEntries(merged), ...(schema.properties as Fields) }
}

/** Both vendors want a plain object at the root. */
export function withPlainRoot(offer: Offer): Offer {
  const { name, description, parameters } = offer
  const schema = parameters as Fields
  const moved = NOT_AT_ROOT.filter((key) => schema[key] !== undefined)
  if (moved.length === 0)
    return schema.type === 'object' ? offer : { ...offer, parameters: { ...schema, type: 'object' } }
  return {
    name,
    description: described(description, Object.fromEntries(moved.map((key) => [key, schema[key]]))),
    parameters: {
      ...Data.restOf(schema, ...moved, 'unevaluatedProperties'),
      type: 'object',
      properties: propertiesOf(schema),
    },
  }
}

const SCHEMA_MAPS = ['properties', '$defs', 'definitions']
const SUBSCHEMAS = [...COMBINATORS, 'items', 'prefixItems', 'additionalProperties']

function withItems(schema: unknown): unknown {
  if (Array.isArray(schema)) return schema.map(withItems)
  if (!Data.isRecord(schema)) return schema
  const filled = { ...schema }
  for (const key in schema) {
    const value = schema[key]
    if (typeof value !== 'object' || value === null) continue
    if (SUBSCHEMAS.includes(key)) filled[key] = withItems(value)
    else if (SCHEMA_MAPS.includes(key))
      filled[key] = Object.fromEntries(Object.entries(value).map(([name, each]) => [name, withItems(each)]))
  }
  if (schema.type === 'array' || (Array.isArray(schema.type) && schema.type.includes('array'))) filled.items ??= {}
  return filled
}

/** OpenAI also wants `properties` at the root and `items` on every array, though empty ones say nothing. */
export function forOpenAi(given: Offer): Offer {
  const offer = withPlainRoot(given)
  const schema = withItems(offer.parameters) as Fields
  return { ...offer, parameters: { ...schema, properties: schema.properties ?? {} } }
}

/** How Anthropic, OpenAI and Gemini point at a tool's schema. */
const SCHEMA_PATH =
  /\btools\.(\d+)\.(?:custom\.)?input_schema|function_declarations\[(\d+)\]\.parameters|\btools\[(\d+)\]\.(?:function\.)?parameters/

const functionOf = (tool: Fields): Fields => (Data.isRecord(tool.function) ? tool.function : tool)
const nameOf = (tool: Fields): string => Identity.of(Data.restOf(tool, 'cache_control')).id

/** The tool with its whole schema in its description. */
export function withOpenSchema(tool: Fields): Fields {
  if (Data.isRecord(tool.function)) return { ...tool, function: withOpenSchema(tool.function) }
  const field = 'input_schema' in tool ? 'input_schema' : 'parameters'
  const open = { type: 'object', properties: {}, additionalProperties: true }
  return { ...tool, description: described(tool.description, tool[field]), [field]: open }
}

/** A `strict` schema is a promise to the caller, so its refusal stands. */
export const refusedSchema: Remedy = {
  notice: "a tool's schema is sent in its description",
  blame(reason, { tools }) {
    if (!Array.isArray(tools)) return []
    const at = SCHEMA_PATH.exec(reason)?.slice(1).find(Boolean)
    const name = /schema for function '([^']+)'/i.exec(reason)?.[1]
    const tool: Fields | undefined = tools.find((each) => name && functionOf(each).name === name) ?? tools[Number(at)]
    return tool === undefined || functionOf(tool).strict === true ? [] : [nameOf(tool)]
  },
  mend({ body, options }, blamed) {
    const tools = (body.tools as Fields[] | undefined)?.map((tool) =>
      blamed.has(nameOf(tool)) ? withOpenSchema(tool) : tool,
    )
    return { body: { ...body, tools }, options }
  },
}
