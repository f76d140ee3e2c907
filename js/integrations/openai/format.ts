/** A request for JSON, as Responses writes it. Chat Completions has the same fields, one level down. */

import type { ResponseFormat } from '../../index.js'
import { present } from '../clients/fields.js'
import type { Fields } from '../clients/protocol.js'

export function readFormat({ type, name, description, schema, strict }: Fields): ResponseFormat | undefined {
  if (type === 'json_object') return {}
  return type === 'json_schema' ? (present({ name, description, schema, strict }) as ResponseFormat) : undefined
}

export function writeFormat({ name = 'response', description, schema, strict }: ResponseFormat): Fields {
  return schema === undefined
    ? { type: 'json_object' }
    : present({ type: 'json_schema', name, description, schema, strict })
}
