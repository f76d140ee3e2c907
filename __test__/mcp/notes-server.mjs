// An MCP server on stdio that knows nothing of hookline.
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js'
import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js'
import { z } from 'zod'

const notes = new Map([['a', 'Buy milk']])
const inputSchema = { id: z.string() }
const server = new McpServer({ name: 'notes', version: '1.0.0' })

server.registerTool(
  'notes.read',
  { title: 'Read a note', annotations: { readOnlyHint: true }, inputSchema },
  ({ id }) => ({
    structuredContent: { note: notes.get(id), pid: process.pid },
    content: [{ type: 'image', data: Buffer.from('pixel').toString('base64'), mimeType: 'image/png' }],
  }),
)
server.registerTool('notes.delete', { inputSchema }, ({ id }) => ({
  content: [{ type: 'text', text: `${notes.delete(id)}` }],
}))

await server.connect(new StdioServerTransport())
