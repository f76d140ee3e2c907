/** A request for JSON, in Anthropic's API. */

import { Data } from '../../adapter/index.js'
import type { ResponseFormat } from '../../index.js'
import type { Fields } from '../clients/protocol.js'
import { schemaHelper } from './schema-helper.js'
import { asBlocks } from './turns.js'

export function readFormat({ output_config: config, output_format: older }: Fields): ResponseFormat | undefined {
  const format = (config as Fields | undefined)?.format ?? older
  return Data.isRecord(format) && Data.isRecord(format.schema) ? { schema: format.schema } : undefined
}

/** The API enforces only closed objects, so a map of free keys would come back empty. */
const OPEN_OBJECT = /"(additionalProperties":(true|\{)|patternProperties":)/

/** The SDK's helper cuts a schema down to what the API enforces, and throws for one that it cannot. */
function enforceable(schema: ResponseFormat['schema']): unknown {
  if (schema === undefined || OPEN_OBJECT.test(JSON.stringify(schema))) return undefined
  const { jsonSchemaOutputFormat } = schemaHelper()
  try {
    return jsonSchemaOutputFormat(schema as { type: 'object' }).schema
  } catch {
    return undefined
  }
}

/** The fields that change in `body`. What the API cannot enforce is asked for in the system prompt. */
export function writeFormat(format: ResponseFormat | undefined, { system, output_config: config }: Fields): Fields {
  const schema = enforceable(format?.schema)
  const fields = { output_format: undefined, output_config: config && { ...config, format: undefined } }
  if (format === undefined) return fields
  if (schema !== undefined)
    return { ...fields, output_config: { ...(config as Fields), format: { type: 'json_schema', schema } } }
  const fits = format.schema ? ` It must fit this JSON Schema: ${JSON.stringify(format.schema)}` : ''
  const text = `Answer with JSON and nothing else, not even a code fence.${fits}`
  return { ...fields, system: [...asBlocks((system || []) as Fields[]), { type: 'text', text }] }
}
