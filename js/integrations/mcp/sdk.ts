/** Makes a `Server` of either line of the SDK. Neither is loaded until then, because a program may have only one. */

// The directives are in this form so that they stay in the declarations.
// biome-ignore-start lint/suspicious/noTsIgnore: there is an error only where the package is absent
/** @ts-ignore */
import type { Server as Server1 } from '@modelcontextprotocol/sdk/server/index.js'
/** @ts-ignore */
import type { RequestHandlerExtra } from '@modelcontextprotocol/sdk/shared/protocol.js'
/** @ts-ignore */
import type { ServerNotification, ServerRequest } from '@modelcontextprotocol/sdk/types.js'
/** @ts-ignore */
import type { Server as Server2, ServerContext } from '@modelcontextprotocol/server'
// biome-ignore-end lint/suspicious/noTsIgnore: see above
import { ConfigurationError, checkPeers } from '../../internal.js'
import type { CallParams, CallToolResult, McpTool } from './protocol.js'

type Extra = RequestHandlerExtra<ServerRequest, ServerNotification>

/** The types of a package that is absent are `any`, which takes `unknown`. */
export type InstalledServer = unknown extends Server1 ? Server2 : Server1

/** What the SDK knows of a request. In both lines it has `authInfo`, `sessionId`, `requestId` and `signal`. */
export type McpRequest<Server = InstalledServer> = Server extends { projectCallToolResult: unknown }
  ? ServerContext & {
      authInfo?: NonNullable<ServerContext['http']>['authInfo']
      requestId: string | number
      signal: AbortSignal
    }
  : Extra

export type ServerClass<Server> = new (info: { name: string; version: string }, options: never) => Server

export interface Handlers {
  list(): { tools: McpTool[] }
  call(params: CallParams, request: McpRequest<object>): Promise<CallToolResult>
}

/** Each `require` stands directly in a `try`, where bundlers let its package be absent. */
export function installedServerClass(): ServerClass<unknown> {
  const rethrowUnlessAbsent = (error: unknown): void => {
    if (!/Cannot find (module|package) ['"]@modelcontextprotocol\/(sdk|server)/.test(String(error))) throw error
  }
  try {
    checkPeers('hookline/mcp', '@modelcontextprotocol/sdk')
    return require('@modelcontextprotocol/sdk/server/index.js').Server
  } catch (error) {
    rethrowUnlessAbsent(error)
  }
  try {
    checkPeers('hookline/mcp', '@modelcontextprotocol/server')
    return require('@modelcontextprotocol/server').Server
  } catch (error) {
    rethrowUnlessAbsent(error)
  }
  throw new ConfigurationError('createMcpServer: install @modelcontextprotocol/server, or @modelcontextprotocol/sdk 1')
}

function requestSchemas(): typeof import('@modelcontextprotocol/sdk/types.js') {
  try {
    return require('@modelcontextprotocol/sdk/types.js')
  } catch (cause) {
    throw new ConfigurationError("createMcpServer: `Server` must be the MCP SDK's class of that name", { cause })
  }
}

export function setHandlers(server: object, { list, call }: Handlers): void {
  if ('projectCallToolResult' in server) {
    const set = (server as Server2).setRequestHandler.bind(server) as (method: string, handler: unknown) => void
    set('tools/list', list)
    set('tools/call', ({ params }: { params: CallParams }, context: ServerContext) => {
      const { id: requestId, signal } = context.mcpReq
      return call(params, { ...context, authInfo: context.http?.authInfo, requestId, signal } as never)
    })
    return
  }
  const { CallToolRequestSchema, ListToolsRequestSchema } = requestSchemas()
  const first = server as Server1
  first.setRequestHandler(ListToolsRequestSchema, list as never)
  first.setRequestHandler(CallToolRequestSchema, ({ params }, extra) => call(params, extra) as never)
}
