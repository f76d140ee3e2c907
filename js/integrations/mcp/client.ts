import {
  aBoolean,
  aPositiveDuration,
  aSignal,
  aToolName,
  checkOptions,
  checkValue,
  defineTool,
  isRecord,
  messageOf,
  required,
  rule,
  type Tool,
  ToolError,
  validate,
} from '../../internal.js'
import { Connection, type McpClient } from './connection.js'
import { schemaWithHints } from './hints.js'
import { listTools, warnOfSkipped } from './listing.js'
import { toolNames } from './names.js'
import type { McpTool } from './protocol.js'
import { fromMcpResult } from './results.js'

export interface McpToolsOptions {
  /** Names each tool `<prefix>_<name>`, to keep servers apart. */
  prefix?: string
  /** How long a request may go without an answer or a report of progress. Default 60,000. */
  timeoutMs?: number
  /** For `afterUntrusted`: whether the results may hold a stranger's words. Default `true`. */
  untrusted?: boolean
  /** Lets the server's `readOnlyHint: true` make a tool `readOnly`, and its `openWorldHint: false` make one trusted. */
  trustAnnotations?: boolean
  /** Aborts the listing. Each call has a signal of its own. */
  signal?: AbortSignal
}

/** A longer timer would fire at once. */
const MAX_TIMER_MS = 2 ** 31 - 1

const aClient = rule('an MCP Client', (client) => isRecord(client) && typeof client.request === 'function')

/**
 * The tools that a connected MCP client's server has now, for an agent or a bridge.
 *
 * @example
 * const agent = new Agent({ provider, tools: await mcpTools(client, { prefix: 'github' }) })
 */
export async function mcpTools(client: McpClient, options: McpToolsOptions = {}): Promise<Tool[]> {
  checkValue('mcpTools', 'client', client, required(aClient))
  checkOptions('mcpTools', options, {
    prefix: aToolName,
    timeoutMs: aPositiveDuration,
    signal: aSignal,
    untrusted: aBoolean,
    trustAnnotations: aBoolean,
  })
  const { prefix, signal, timeoutMs = 60_000 } = options
  const capabilities = client.getServerCapabilities()
  if (capabilities !== undefined && capabilities.tools === undefined) return []
  const connection = new Connection(client, Math.min(timeoutMs, MAX_TIMER_MS))
  const listed = await listTools(connection, signal)
  const names = toolNames(listed.map(({ name }) => (prefix ? `${prefix}_${name}` : name)))
  return listed.flatMap((tool, at) => {
    try {
      return [toTool(connection, tool, names[at] as string, options)]
    } catch (error) {
      warnOfSkipped(tool.name, messageOf(error))
      return []
    }
  })
}

/** It checks structured content itself, because the SDK knows only the schemas that it has listed. */
function toTool(
  connection: Connection,
  tool: McpTool,
  name: string,
  { untrusted, trustAnnotations }: McpToolsOptions,
): Tool {
  const hints = trustAnnotations ? tool.annotations : undefined
  const { outputSchema } = tool
  if (tool.execution?.taskSupport === 'required') throw new Error('it runs only as an MCP task')
  // This compiles the schema, so that a broken one is found before the tool has had any effect.
  if (outputSchema) validate(outputSchema, {})
  return defineTool({
    name,
    description: tool.description ?? tool.title ?? '',
    parameters: schemaWithHints(tool),
    readOnly: hints?.readOnlyHint === true,
    untrusted: untrusted ?? hints?.openWorldHint !== false,
    async execute(args: Record<string, unknown>, call) {
      const result = await connection.call(tool, args, call?.signal)
      const { problem } = outputSchema && !result.isError ? await validate(outputSchema, result.structuredContent) : {}
      if (problem !== undefined) {
        throw new ToolError(
          'invalid-result',
          `Tool "${name}" ran, but its result does not fit its output schema: ${problem}`,
        )
      }
      return fromMcpResult(result, outputSchema !== undefined)
    },
  })
}
