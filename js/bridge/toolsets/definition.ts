/** What typed and universal middleware share before they are installed: a name, a version and checked parameters. */

import { BRAND, MAKER } from '../../brand.js'
import { isRecord } from '../../data.js'
import { ConfigurationError } from '../../errors.js'
import { aListOf, aName, aString, required } from '../../options.js'
import type { Middleware } from '../../pipeline/middleware.js'
import { compile, describeSchema, type Issue, isStandardSchema, type Schema, validate } from '../../tools/schema.js'
import { aSchema, toJsonSchema } from '../../tools/tool.js'
import type { Family } from './command.js'
import type { MiddlewareDefinition, MiddlewareSpec } from './types.js'

export const DEFINITION: unique symbol = Symbol('hookline.definition')

export interface Definition {
  schema: Schema
  /** The toolset that an adapter shows to its callers. */
  presents?: Family
  /** The toolset that it calls. Universal middleware has none. */
  wraps?: Family
  /** `beneath` is the toolset that it will in fact call, where that is known. */
  install(parameters: unknown, beneath?: Family): Middleware
}

export const SPEC_RULES = {
  name: required(aName),
  version: aName,
  summary: aString,
  description: aString,
  aliases: aListOf(aName),
  parameters: aSchema,
}

const NO_PARAMETERS = { type: 'object', properties: {} }

/** Compiles a JSON Schema now, so that a mistake in it is named where it is made. */
export function checkSchema(where: string, schema: Schema | undefined): void {
  if (schema !== undefined && !isStandardSchema(schema)) compile(where, schema)
}

export function makeDefinition<S>(
  spec: MiddlewareSpec<Schema | undefined>,
  parts: Omit<Definition, 'schema'>,
): MiddlewareDefinition<S> {
  const { name, version = '0.0.0', summary, description, aliases = [], parameters: schema = NO_PARAMETERS } = spec
  const where = `Middleware "${name}"`
  checkSchema(`${where}: \`parameters\``, schema)
  const create = (given: unknown = {}): Middleware => {
    const { value, issues } = checkParameters(schema, given)
    if (issues.length === 0) return Object.assign(parts.install(value), { [MAKER]: BRAND })
    throw new ConfigurationError(`${where}: ${issues.map(describeIssue).join('; ')}`)
  }
  Object.defineProperties(create, {
    name: { value: name },
    parameters: { get: () => toJsonSchema({ name, parameters: schema }) },
  })
  const definition: Definition = { ...parts, schema }
  return Object.assign(create, { version, summary, description, aliases, [DEFINITION]: definition }) as never
}

export const describeIssue = ([path, message]: Issue): string =>
  path === '' ? `parameters: ${message}` : `parameter \`${path}\`: ${message}`

export function checkParameters(schema: Schema, given: unknown): { value?: unknown; issues: Issue[] } {
  const validation = validate(schema, given)
  if (validation instanceof Promise) {
    validation.catch(() => {})
    return { issues: [['', 'their schema must be synchronous']] }
  }
  const unknown = unknownKeys(describeSchema(schema), given, '')
  if (validation.problem === undefined) return { value: validation.value, issues: unknown }
  return { issues: [...unknown, ...validation.issues] }
}

/** Most schemas drop a key that they do not know, which would turn a misspelt limit into its default. */
function unknownKeys(schema: unknown, value: unknown, prefix: string): Issue[] {
  if (!isRecord(schema)) return []
  if (Array.isArray(value)) return value.flatMap((item, at) => unknownKeys(schema.items, item, `${prefix}${at}.`))
  const { properties } = schema
  if (!isRecord(value) || !isRecord(properties)) return []
  const isOpen = ['additionalProperties', 'patternProperties', 'allOf', 'anyOf', 'oneOf'].some((key) => key in schema)
  return Object.keys(value).flatMap((key): Issue[] => {
    if (Object.hasOwn(properties, key)) return unknownKeys(properties[key], value[key], `${prefix}${key}.`)
    const known = Object.keys(properties).join(', ')
    return isOpen ? [] : [[prefix + key, `there is no such parameter${known && `. The parameters are ${known}`}`]]
  })
}
