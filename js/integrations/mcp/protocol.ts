/** The parts of MCP that we use. They are declared here because a program may have either line of the SDK. */

import type { JsonSchema } from '../../internal.js'

export interface McpTool {
  name: string
  title?: string
  description?: string
  inputSchema: JsonSchema
  outputSchema?: JsonSchema
  annotations?: { readOnlyHint?: boolean; openWorldHint?: boolean }
  icons?: object[]
  execution?: { taskSupport?: string }
}

export type ContentBlock =
  | { type: 'text'; text: string }
  | { type: 'image' | 'audio'; data: string; mimeType: string }
  | { type: 'resource_link'; uri: string; name: string; mimeType?: string }
  | { type: 'resource'; resource: { uri: string; mimeType?: string } & ({ text: string } | { blob: string }) }

export interface CallToolResult {
  content: ContentBlock[]
  /** Any JSON value. Before the protocol's revision of 2026-07-28, only an object. */
  structuredContent?: unknown
  isError?: boolean
}

export interface CallParams {
  name: string
  arguments?: Record<string, unknown>
}

/** JSON-RPC's error code. */
export const INVALID_PARAMS = -32_602
