import * as second from '@modelcontextprotocol/client'
import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { Server } from '@modelcontextprotocol/sdk/server/index.js'
import { CallToolRequestSchema, ListToolsRequestSchema } from '@modelcontextprotocol/sdk/types.js'
import { Agent, ToolBridge } from 'hookline'
import { createMcpServer, mcpTools } from 'hookline/mcp'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { useServer, VENDORS } from '../providers/fixtures.js'
import { connect, INFO, text } from './connect.js'

const models = await useServer()

const USABLE = [
  { name: 'good', inputSchema: { type: 'object', properties: {} } },
  { name: 'open', inputSchema: { type: 'object', properties: { value: true } } },
  { name: 'empty', inputSchema: {} },
  { name: 'absent' },
  {
    name: 'nulls',
    inputSchema: {},
    description: null,
    outputSchema: null,
    annotations: { readOnlyHint: null },
    icons: [null],
  },
]
const UNUSABLE = [null, { name: 'scalar', inputSchema: { type: 'string' } }, { name: 'text', inputSchema: '{}' }]

describe.each([
  ['1', () => new Client(INFO)],
  ['2', () => new second.Client(INFO) as unknown as Client],
])('with a client of version %s', (_, newClient) => {
  async function toolsOf(tools: unknown) {
    const server = new Server(INFO, { capabilities: { tools: {} } })
    server.setRequestHandler(ListToolsRequestSchema, () => ({ tools }) as never)
    server.setRequestHandler(CallToolRequestSchema, ({ params }) => ({ content: [text(params.name)] }))
    return mcpTools(await connect(server, newClient()))
  }

  test('an odd tool is mended or left out, and the others stay', async () => {
    const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {})
    onTestFinished(() => warn.mockRestore())
    const bridge = new ToolBridge({ tools: await toolsOf([...UNUSABLE, ...USABLE]) })
    const names = USABLE.map(({ name }) => name)
    expect(await Promise.all(bridge.tools.map(({ name }) => bridge.call(name, { value: 1 })))).toEqual(names)
    expect(warn.mock.calls.map(([message]) => message)).toEqual(
      [/a tool: it has no name/, /"scalar"/, /"text"/].map((each) => expect.stringMatching(each)),
    )
    const { tools } = await (await connect(createMcpServer(bridge), newClient())).listTools()
    expect(tools.map(({ name }) => name)).toEqual(names)
  })

  test.each(VENDORS)('$vendor takes the mended tools', async ({ make }) => {
    models.script([{ toolCalls: [{ name: 'empty' }] }, 'Done.'])
    const agent = new Agent({ provider: make(models, { model: 'gpt-5' }), tools: await toolsOf(USABLE) })
    expect(await agent.run('Go')).toMatchObject({ content: 'Done.', toolResults: [{ result: 'empty' }] })
  })

  test('a list that is none is an error', () => expect(toolsOf('tools')).rejects.toMatchObject({ code: 'MCP_LISTING' }))
})
