/** A run's typed `output`: what the vendor is asked for, and how its answer is read. */

import { isRecord } from '../data.js'
import { ConfigurationError, messageOf } from '../errors.js'
import { rule } from '../options.js'
import { compile, describeSchema, isStandardSchema, type Validation, validate } from '../tools/schema.js'
import type { JsonSchema, Message, ResponseFormat, Schema } from '../types.js'

export const aSchema = rule('a Standard Schema or a JSON Schema', (value) => isRecord(value) || isStandardSchema(value))

const FENCED = /^```(?:json)?\r?\n([\s\S]*)```$/i

/** Vendors want an object at the top, so any other schema becomes its field `value`. */
function wrapped({ $schema, definitions, $defs, ...value }: JsonSchema): JsonSchema {
  const repoint = (key: string, field: unknown): unknown =>
    key === '$ref' && typeof field === 'string'
      ? field.replace(/^#(?=$|\/(?!definitions\/|\$defs\/))/, '#/properties/value')
      : field
  const object = { type: 'object', properties: { value }, required: ['value'], additionalProperties: false }
  return JSON.parse(JSON.stringify({ ...object, definitions, $defs }, repoint))
}

export class TypedOutput {
  readonly format: ResponseFormat
  private readonly schema: Schema
  private readonly isWrapped: boolean

  constructor(schema: Schema) {
    const where = 'agent.run: `output`'
    const described = describeSchema(schema)
    if (described instanceof Error) throw new ConfigurationError(`${where}: ${described.message}`, { cause: described })
    if (!isStandardSchema(schema)) compile(where, schema)
    this.schema = schema
    this.isWrapped = described.type !== 'object'
    this.format = { name: 'output', schema: this.isWrapped ? wrapped(described) : described }
  }

  async read(content: string): Promise<Validation> {
    const text = content.trim()
    let json: unknown
    try {
      json = JSON.parse(FENCED.exec(text)?.[1] ?? text)
    } catch (error) {
      return { problem: `it is not JSON: ${messageOf(error)}`, issues: [['', 'not JSON']] }
    }
    const isWrapper = this.isWrapped && isRecord(json) && Object.keys(json).join() === 'value'
    return validate(this.schema, isWrapper ? (json as { value: unknown }).value : json)
  }

  /** It has the schema, because a provider may have passed over the request's format. */
  repair(problem: string): Message {
    const ask = 'Answer again, with nothing but JSON that fits this schema'
    const schema = JSON.stringify(this.format.schema)
    return { role: 'user', content: `Your answer cannot be used: ${problem}. ${ask}: ${schema}` }
  }
}
