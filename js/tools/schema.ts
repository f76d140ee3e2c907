/** Validates against a Standard Schema (Zod, Valibot, ArkType) or a JSON Schema, and describes either to a model. */

import { copy, isPlain, isPromiseLike, isRecord } from '../data.js'
import { ConfigurationError, messageOf } from '../errors.js'
import { callNative, type Handle, native } from '../native.js'
import type { JsonSchema, MaybePromise, Schema, StandardIssue, StandardResult, StandardSchema } from '../types.js'

export type { JsonSchema, Schema, StandardSchema }

type Converter = { input(options: { target: string; libraryOptions?: object }): JsonSchema }

/** What a schema gives once it has validated. A JSON Schema carries no type, so it gives `Otherwise`. */
export type Output<S, Otherwise = unknown> = S extends StandardSchema<unknown, infer Value> ? Value : Otherwise

/** What a schema accepts. */
export type Input<S, Otherwise = unknown> = S extends StandardSchema<infer Value, unknown> ? Value : Otherwise

/** The path has a dot between its keys. */
export type Issue = [path: string, message: string]

export type Validation = { value: unknown; problem?: undefined } | { problem: string; issues: Issue[] }

const MAX_PROBLEMS = 10
/** From here on, writing a string as JSON costs more than asking whether the schema looks at it. */
const LONG_TEXT = 1024
/** As `JSON.stringify` writes one. The engine cannot read it. */
const LONE_SURROGATE = /(?<!\\)(?:\\\\)*\\ud[89a-f]/
const DESCRIPTIONS = new WeakMap<object, JsonSchema | Error>()
const COMPILED = new WeakMap<object, Handle<'schema'>>()

export function isStandardSchema(schema: unknown): schema is StandardSchema {
  return (isRecord(schema) || typeof schema === 'function') && '~standard' in schema
}

/** The JSON Schema of a schema's input, or why there is none. */
export function describeSchema(schema: object): JsonSchema | Error {
  if (!isStandardSchema(schema)) return schema as JsonSchema
  let description = DESCRIPTIONS.get(schema)
  if (description === undefined) {
    description = convert(schema['~standard'])
    DESCRIPTIONS.set(schema, description)
  }
  return description
}

/** Stands in for the schema of a framework's tool, which `original` gives if it is known. */
export interface StandIn extends StandardSchema {
  original(): MaybePromise<Schema | undefined>
}

/** A JSON Schema by which another process can check arguments, if there is one that compiles. */
export async function portableSchema(schema: Schema | StandIn): Promise<JsonSchema | undefined> {
  try {
    const original = isStandardSchema(schema) && 'original' in schema ? await (schema as StandIn).original() : schema
    const described = original && describeSchema(original)
    if (described === undefined || described instanceof Error) return undefined
    compile('The schema', described)
    return described
  } catch {
    return undefined
  }
}

function convert(standard: StandardSchema['~standard'] & { jsonSchema?: Converter }): JsonSchema | Error {
  if (standard.jsonSchema === undefined) {
    const remedy = 'Use Zod 4.2 or later, wrap a Valibot schema in toStandardJsonSchema(), or give a JSON Schema'
    return new Error(`this ${standard.vendor} schema cannot describe itself as JSON Schema. ${remedy}`)
  }
  try {
    const { $schema, ...description } = standard.jsonSchema.input({ target: 'draft-07' })
    return description
  } catch (error) {
    return new Error(messageOf(error), { cause: error })
  }
}

/** Compiles a JSON Schema once. It throws if the schema is not valid. */
export function compile(where: string, schema: JsonSchema): Handle<'schema'> {
  let compiled = COMPILED.get(schema)
  if (compiled === undefined) {
    try {
      compiled = callNative(() => native.compileSchema(JSON.stringify(schema)))
    } catch (error) {
      throw new ConfigurationError(`${where} is ${messageOf(error)}`, { cause: error })
    }
    COMPILED.set(schema, compiled)
  }
  return compiled
}

/** Synchronous unless the schema is not. */
export function validate(schema: Schema, input: unknown): Validation | Promise<Validation> {
  if (!isStandardSchema(schema)) return validateJson(schema, input)
  const result = schema['~standard'].validate(input)
  return isPromiseLike(result) ? Promise.resolve(result).then(fromStandard) : fromStandard(result)
}

function fromStandard(result: StandardResult<unknown>): Validation {
  if (result.issues === undefined) return result
  const pathOf = ({ path = [] }: StandardIssue): string =>
    Array.from(path, (step) => String(isRecord(step) ? step.key : step)).join('.')
  return listProblems(Array.from(result.issues, (issue) => [pathOf(issue), issue.message]))
}

function validateJson(schema: JsonSchema, input: unknown): Validation {
  const value = withDefaults(schema, input)
  const compiled = compile('The schema', schema)
  let json: string
  try {
    const sent = withoutLongText(compiled, value)
    json = JSON.stringify(sent) ?? 'null'
    // The engine would judge a null, and the tool would get what a model's `1e999` is read as.
    if (json.includes('null') && hasNonFinite(sent)) return listProblems([['', 'a number is not finite']])
  } catch (error) {
    return listProblems([['', `not JSON: ${messageOf(error).split('\n')[0]}`]])
  }
  const problems = native.schemaProblems(compiled, json)
  if (problems === null) return { value }
  if (LONE_SURROGATE.test(json)) return listProblems([['', 'a string holds half of a surrogate pair']])
  return listProblems(JSON.parse(problems) as Issue[])
}

/** Empties the long strings among the fields of `value`, such as a file's content, if the schema does not read them. */
function withoutLongText(schema: Handle<'schema'>, value: unknown): unknown {
  if (!isRecord(value)) return value
  let short = value
  for (const key in value) {
    const field = value[key]
    if (typeof field !== 'string' || field.length < LONG_TEXT || !field.isWellFormed()) continue
    if (!isPlain(value) || native.schemaReadsText(schema)) return value
    if (short === value) short = { ...value }
    short[key] = ''
  }
  return short
}

function hasNonFinite(value: unknown): boolean {
  if (typeof value === 'number') return !Number.isFinite(value)
  if (Array.isArray(value)) return value.some(hasNonFinite)
  return isRecord(value) && isPlain(value) && Object.values(value).some(hasNonFinite)
}

function withDefaults({ properties }: JsonSchema, input: unknown): unknown {
  if (!isRecord(input) || !isRecord(properties)) return input
  let filled = input
  for (const key in properties) {
    const property = properties[key]
    if (input[key] !== undefined || !isRecord(property) || property.default == null) continue
    filled = { ...filled, [key]: copy(property.default) }
  }
  return filled
}

function listProblems(problems: Issue[]): Validation {
  const lines = problems.slice(0, MAX_PROBLEMS).map(([path, message]) => (path ? `${path}: ${message}` : message))
  return { problem: lines.join('; '), issues: problems }
}
