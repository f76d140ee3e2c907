/** Carries what a server says about a tool through a bridge, so that a proxy's clients see it too. */

import type { Schema } from '../../internal.js'
import type { McpTool } from './protocol.js'

type Hints = Pick<McpTool, 'title' | 'annotations' | 'icons'>

/** On the schema, which is the one object that a tool keeps however it is wrapped or renamed. */
const HINTS = Symbol.for('hookline.mcp.hints')

export function schemaWithHints({ inputSchema, title, annotations, icons }: McpTool): Schema {
  return Object.defineProperty(inputSchema, HINTS, { value: { title, annotations, icons } })
}

export const hintsOf = (schema: Schema): Hints | undefined => (schema as { [HINTS]?: Hints })[HINTS]
