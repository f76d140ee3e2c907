// A policy proxy. It starts an MCP server and serves its tools on stdio, logs each call, and refuses any that deletes.
// Give it to an MCP client in place of the server's own command:
//
//   node examples/mcp-proxy.mjs <the server's command> [its arguments]...

import { Client } from '@modelcontextprotocol/client'
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio'
import { Server } from '@modelcontextprotocol/server'
import { StdioServerTransport } from '@modelcontextprotocol/server/stdio'
import { accessControl, loggingMiddleware, ToolBridge } from 'hookline'
import { createMcpServer, mcpTools } from 'hookline/mcp'

const [command, ...args] = process.argv.slice(2)
if (!command) throw new Error("Usage: node examples/mcp-proxy.mjs <the server's command> [its arguments]...")

const upstream = new Client({ name: 'hookline-proxy', version: '1.0.0' })
await upstream.connect(new StdioClientTransport({ command, args, env: process.env }))

const bridge = new ToolBridge({
  tools: await mcpTools(upstream),
  // The log goes to stderr, which leaves stdout to the protocol.
  middleware: [loggingMiddleware, accessControl({ deny: ['*delete*'] })],
})

const server = createMcpServer(bridge, { Server })
upstream.onclose = () => server.close()
process.stdin.on('end', () => upstream.close())
await server.connect(new StdioServerTransport())
