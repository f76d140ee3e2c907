/** Reads a server's list of tools, so that one odd tool costs only itself. */

import { HooklineError, isRecord } from '../../internal.js'
import type { Connection } from './connection.js'
import { INVALID_PARAMS, type McpTool } from './protocol.js'

/** Far above any real server. It ends a listing whose cursors never do. */
const MAX_PAGES = 1000

export function warnOfSkipped(name: unknown, reason: string): void {
  const warning = { type: 'HooklineWarning', code: 'HOOKLINE_MCP_TOOL_SKIPPED' }
  process.emitWarning(`mcpTools left out ${JSON.stringify(name) ?? 'a tool'}: ${reason}`, warning)
}

const textOf = (value: unknown): string | undefined => (typeof value === 'string' ? value : undefined)
const recordOf = (value: unknown): Record<string, unknown> | undefined => (isRecord(value) ? value : undefined)

/** Flags of the wrong type go, because a proxy's own clients would refuse its whole list for them. */
const annotationsOf = (given: Record<string, unknown>): object =>
  Object.fromEntries(
    Object.entries(given).filter(([key, value]) =>
      key === 'title' ? typeof value === 'string' : !key.endsWith('Hint') || typeof value === 'boolean',
    ),
  )

function readTool(item: unknown): McpTool | undefined {
  const { name, title, description, inputSchema, outputSchema, annotations, icons, execution } = recordOf(item) ?? {}
  if (typeof name !== 'string') return void warnOfSkipped(name, 'it has no name')
  const input = recordOf(inputSchema ?? {})
  if (!input || ![input.type ?? 'object'].flat().includes('object')) {
    return void warnOfSkipped(name, 'its input schema does not describe an object')
  }
  return {
    name,
    title: textOf(title),
    description: textOf(description),
    inputSchema: { ...input, type: 'object' },
    outputSchema: recordOf(outputSchema),
    annotations: isRecord(annotations) ? annotationsOf(annotations) : undefined,
    icons: Array.isArray(icons) ? icons.filter((icon) => typeof icon?.src === 'string') : undefined,
    execution: recordOf(execution),
  }
}

const unreadable = (why: string): HooklineError =>
  new HooklineError('MCP_LISTING', `The MCP server's list of tools ${why}`)

/**
 * An empty cursor is a cursor like any other. But some servers send one to mean the end, and then refuse it, or start
 * again from their first page.
 */
export async function listTools(connection: Connection, signal: AbortSignal | undefined): Promise<McpTool[]> {
  const items = new Map<unknown, unknown>()
  const tools = (): McpTool[] => [...items.values()].flatMap((item) => readTool(item) ?? [])
  let cursor: string | undefined
  for (let pages = 0; pages < MAX_PAGES; pages++) {
    const page = await connection.page(cursor, signal).catch((error) => {
      if (cursor === '' && error?.code === INVALID_PARAMS) return { tools: [], nextCursor: undefined }
      throw error
    })
    if (!Array.isArray(page.tools)) throw unreadable('is not a list')
    const known = items.size
    for (const item of page.tools) items.set(item?.name, item)
    const next = textOf(page.nextCursor)
    const startedAgain = cursor === '' && items.size === known && (page.tools.length > 0 || next === '')
    if (next === undefined || startedAgain) return tools()
    if (next === cursor && next !== '') break
    cursor = next
  }
  throw unreadable(`does not end: it repeats a cursor, or has over ${MAX_PAGES} pages`)
}
