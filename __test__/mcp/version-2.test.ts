/** Version 2 of the SDK, over its HTTP handler, in both revisions of the protocol that it speaks. */

import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client'
import { createMcpHandler, McpServer, Server } from '@modelcontextprotocol/server'
import { defineTool, type Tool, ToolBridge, toolApproval } from 'hookline'
import { createMcpServer, mcpTools } from 'hookline/mcp'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { z } from 'zod'
import { endlessWork, INFO, text } from './connect.js'

const authInfo = { token: 't', clientId: 'app', scopes: [], extra: { user: 'ann' } }
const toolOf = (execute: Tool['execute']) =>
  defineTool({ name: 'tool', description: 'A tool', parameters: { type: 'object' }, execute })

describe.each([
  ['legacy', 'legacy'],
  ['modern', 'auto'],
] as const)('in the %s revision', (era, mode) => {
  async function clientOf(factory: () => McpServer | Server): Promise<Client> {
    const handler = createMcpHandler(factory)
    const fetch = (url: string | URL, init?: RequestInit) => handler.fetch(new Request(url, init), { authInfo })
    const client = new Client(INFO, { versionNegotiation: { mode } })
    await client.connect(new StreamableHTTPClientTransport(new URL('http://127.0.0.1/mcp'), { fetch }))
    onTestFinished(() => client.close().then(handler.close))
    expect(client.getProtocolEra()).toBe(era)
    return client
  }

  async function bridgeTo(register: (server: McpServer) => unknown): Promise<ToolBridge> {
    const client = await clientOf(() => {
      const server = new McpServer(INFO)
      register(server)
      return server
    })
    return new ToolBridge({ tools: await mcpTools(client) })
  }

  test('an untrusted result counts for later requests, though each has a server of its own', async () => {
    const approval = toolApproval({ approved: ['tool'], afterUntrusted: true, untrusted: ['tool'] })
    const bridge = new ToolBridge({ tools: [toolOf(() => 'A page')], middleware: [approval] })
    const client = await clientOf(() => createMcpServer(bridge, { Server }))
    const results = [await client.callTool({ name: 'tool' }), await client.callTool({ name: 'tool' })]
    expect(results.map(({ isError }) => isError === true)).toEqual([false, true])
  })

  test.each([
    [[1, 2], z.array(z.number())],
    [0, z.number()],
    [false, z.boolean()],
    [null, z.null()],
  ])('a result may be %j', async (value, outputSchema) => {
    const bridge = await bridgeTo((server) =>
      server.registerTool('tool', { outputSchema }, () => ({ content: [text('In words')], structuredContent: value })),
    )
    // The older revision has only objects, so the server wraps anything else.
    expect(await bridge.call('tool')).toEqual(era === 'modern' ? value : { result: value })
  })

  test('an argument that the server wants in a header is sent there', async () => {
    const inputSchema = z.object({ region: z.string().meta({ 'x-mcp-header': 'Region' }) })
    const bridge = await bridgeTo((server) =>
      server.registerTool('tool', { inputSchema }, ({ region }) => ({ content: [text(region)] })),
    )
    expect(await bridge.call('tool', { region: 'north' })).toBe('north')
  })

  test("a bridge is served, with the principal from the request's auth info", async () => {
    const bridge = new ToolBridge({ tools: [toolOf((_, { principal }) => ({ principal }))] })
    const client = await clientOf(() =>
      createMcpServer(bridge, { Server, principal: ({ authInfo }) => authInfo?.extra?.user as string }),
    )
    expect(await new ToolBridge({ tools: await mcpTools(client) }).call('tool')).toEqual({ principal: 'ann' })
    await expect(client.callTool({ name: 'other' })).rejects.toMatchObject({ code: -32_602 })
  })

  test('a call that needs approval runs only if the host approves', async () => {
    const execute = vi.fn(() => 'Done')
    const bridge = new ToolBridge({ tools: [toolOf(execute)], middleware: [toolApproval({ approved: [] })] })
    const verdicts = [false, true]
    const client = await clientOf(() =>
      createMcpServer(bridge, { Server, onPause: () => ({ approved: verdicts.shift() === true }) }),
    )
    expect(await client.callTool({ name: 'tool' })).toMatchObject({ isError: true })
    expect(await client.callTool({ name: 'tool' })).toMatchObject({ content: [text('Done')] })
    expect(execute).toHaveBeenCalledOnce()
  })

  // Without a session, the older revision has no way to reach the request that it cancels.
  if (era === 'legacy') return
  test("an abort reaches the served tool's signal", async () => {
    const { work, started } = endlessWork()
    const served = new ToolBridge({ tools: [toolOf((_, { signal }) => work(signal))] })
    const bridge = new ToolBridge({ tools: await mcpTools(await clientOf(() => createMcpServer(served, { Server }))) })
    const controller = new AbortController()
    const refused = expect(bridge.call('tool', {}, { signal: controller.signal })).rejects.toThrow('Enough')
    const signal = await started
    controller.abort(new Error('Enough'))
    await refused
    await vi.waitFor(() => expect(signal.aborted).toBe(true))
  })
})
