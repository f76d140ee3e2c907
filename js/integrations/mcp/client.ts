import type { Client } from '@modelcontextprotocol/sdk/client/index.js'
import type { RequestOptions } from '@modelcontextprotocol/sdk/shared/protocol.js'
import { CallToolResultSchema, ListToolsResultSchema, type Tool as McpTool } from '@modelcontextprotocol/sdk/types.js'
import {
  aPositiveDuration,
  aSignal,
  aToolName,
  checkOptions,
  checkValue,
  defineTool,
  HooklineError,
  isRecord,
  messageOf,
  required,
  rule,
  type Tool,
  ToolError,
  unwatch,
  validate,
  watch,
} from '../../internal.js'
import { schemaWithHints } from './hints.js'
import { toolNames } from './names.js'
import { fromMcpResult } from './results.js'

export interface McpToolsOptions {
  /** Names each tool `<prefix>_<name>`, to keep servers apart. */
  prefix?: string
  /** How long a request may go without an answer or a report of progress. Default 60,000. */
  timeoutMs?: number
  /** Aborts the listing. Each call has a signal of its own. */
  signal?: AbortSignal
}

/** Far above any real server. It ends a listing whose cursors never do. */
const MAX_PAGES = 1000
/** A longer timer would fire at once. */
const MAX_TIMER_MS = 2 ** 31 - 1

const aClient = rule('an MCP Client', (client) => isRecord(client) && typeof client.request === 'function')

/**
 * The tools that a connected MCP client's server has now, for an agent or a bridge.
 *
 * @example
 * const agent = new Agent({ provider, tools: await mcpTools(client, { prefix: 'github' }) })
 */
export async function mcpTools(client: Client, options: McpToolsOptions = {}): Promise<Tool[]> {
  checkValue('mcpTools', 'client', client, required(aClient))
  checkOptions('mcpTools', options, { prefix: aToolName, timeoutMs: aPositiveDuration, signal: aSignal })
  const { prefix, signal, timeoutMs = 60_000 } = options
  const timeout = Math.min(timeoutMs, MAX_TIMER_MS)
  const listed = await listTools(client, timeout, signal)
  const names = toolNames(listed.map(({ name }) => (prefix ? `${prefix}_${name}` : name)))
  return listed.flatMap((tool, at) => {
    try {
      return [toTool(client, tool, names[at] as string, timeout)]
    } catch (error) {
      const warning = { type: 'HooklineWarning', code: 'HOOKLINE_MCP_TOOL_SKIPPED' }
      process.emitWarning(`mcpTools left out ${JSON.stringify(tool.name)}: ${messageOf(error)}`, warning)
      return []
    }
  })
}

/**
 * Gives a request a signal of its own. The SDK never removes its listener, so a signal that outlives requests would
 * collect them, and on abort cancel requests that ended long ago.
 */
async function send<T>(
  timeout: number,
  signal: AbortSignal | undefined,
  request: (options: RequestOptions) => Promise<T>,
): Promise<T> {
  signal?.throwIfAborted()
  const controller = new AbortController()
  if (signal) watch(signal, controller)
  try {
    return await request({ signal: controller.signal, timeout, resetTimeoutOnProgress: true, onprogress() {} })
  } catch (error) {
    // The SDK reports an abort as a timeout.
    signal?.throwIfAborted()
    throw error
  } finally {
    if (signal) unwatch(signal, controller)
  }
}

async function listTools(client: Client, timeout: number, signal: AbortSignal | undefined): Promise<McpTool[]> {
  const capabilities = client.getServerCapabilities()
  if (capabilities !== undefined && capabilities.tools === undefined) return []
  const tools = new Map<string, McpTool>()
  let cursor: string | undefined
  for (let pages = 0; pages < MAX_PAGES; pages++) {
    const request = { method: 'tools/list', params: { cursor } } as const
    const page = await send(timeout, signal, (options) => client.request(request, ListToolsResultSchema, options))
    for (const tool of page.tools) tools.set(tool.name, tool)
    if (!page.nextCursor) return [...tools.values()]
    if (page.nextCursor === cursor) break
    cursor = page.nextCursor
  }
  throw new HooklineError(
    'MCP_LISTING',
    `The MCP server's list of tools does not end: it repeats a cursor, or has over ${MAX_PAGES} pages`,
  )
}

/** It checks structured content itself, because `client.callTool` knows the schemas of the last page only. */
function toTool(client: Client, tool: McpTool, name: string, timeout: number): Tool {
  const { outputSchema } = tool
  if (tool.execution?.taskSupport === 'required') throw new Error('it runs only as an MCP task')
  // This compiles the schema, so that a broken one is found before the tool has had any effect.
  if (outputSchema) validate(outputSchema, {})
  return defineTool({
    name,
    description: tool.description ?? tool.title ?? '',
    parameters: schemaWithHints(tool),
    async execute(args: Record<string, unknown>, call) {
      const request = { method: 'tools/call', params: { name: tool.name, arguments: args } } as const
      const result = await send(timeout, call?.signal, (options) =>
        client.request(request, CallToolResultSchema, options),
      )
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
