/** `hookline/mcp`: a server's tools as our tools, and a bridge as a server. */

export { type McpToolsOptions, mcpTools } from './client.js'
export type { McpRequest } from './sdk.js'
export { createMcpServer, type McpServerOptions } from './server.js'
