import { once } from 'node:events'
import { fileURLToPath } from 'node:url'
import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js'
import { InMemoryTransport } from '@modelcontextprotocol/sdk/inMemory.js'
import { ElicitRequestSchema, ErrorCode } from '@modelcontextprotocol/sdk/types.js'
import { accessControl, defineTool, type Middleware, type Tool, ToolBridge, ToolOutput, toolApproval } from 'hookline'
import { createMcpServer, type McpServerOptions } from 'hookline/mcp'
import { describe, expect, test, vi } from 'vitest'
import { z } from 'zod'
import { clientOn, connect, endlessWork, INFO, PIXEL, text } from './connect.js'

const toolOf = (name: string, execute: Tool['execute'], parameters: Tool['parameters'] = { type: 'object' }): Tool =>
  defineTool({ name, description: `Does ${name}`, parameters, execute })

const whoami = toolOf('whoami', (_, { role, principal }) => ({ role, principal }))
const failed = (words: string) => ({ isError: true, content: [text(expect.stringContaining(words))] })

const serve = (tools: Tool[], middleware: Middleware[] = [], options?: McpServerOptions) =>
  connect(createMcpServer(new ToolBridge({ tools, middleware }), options))

const resultOf = async (execute: Tool['execute']) => (await serve([toolOf('tool', execute)])).callTool({ name: 'tool' })

describe('listing', () => {
  test('any schema is listed in a form that the official client accepts', async () => {
    const client = await serve([
      toolOf('zod', () => {}, z.object({ city: z.string() })),
      toolOf('loose', () => {}, { properties: { any: true, none: false } }),
    ])
    expect((await client.listTools()).tools).toMatchObject([
      {
        name: 'zod',
        description: 'Does zod',
        inputSchema: { $schema: expect.stringContaining('draft-07'), required: ['city'] },
      },
      { name: 'loose', inputSchema: { type: 'object', properties: { any: {}, none: { not: {} } } } },
    ])
  })

  test('a tool that access rules refuse is not listed', async () => {
    const client = await serve([whoami, toolOf('wipe', () => 'Gone')], [accessControl({ deny: ['wipe'] })])
    expect((await client.listTools()).tools.map(({ name }) => name)).toEqual(['whoami'])
  })

  test('tools that are attached later are listed and served', async () => {
    const bridge = new ToolBridge()
    const client = await connect(createMcpServer(bridge, { name: 'mine' }))
    await bridge.attach({ namespace: 'late', tools: [{ ...whoami, name: 'late_whoami' }] })
    const [{ name }] = (await client.listTools()).tools
    expect((await client.callTool({ name })).structuredContent).toEqual({ role: 'tool' })
    expect(client.getServerVersion()?.name).toBe('mine')
  })

  test('a wrong argument is named', () => {
    expect(() => createMcpServer([whoami] as never)).toThrow('`bridge` must be a ToolBridge')
    expect(() => createMcpServer(new ToolBridge(), { role: 'infra' } as never)).toThrow('unknown option `role`')
  })
})

describe('results', () => {
  test.each([
    ['Sunny', { content: [text('Sunny')] }],
    [undefined, { content: [] }],
    [[1, 2], { content: [text('[1,2]')] }],
    [new Date(0), { content: [text('"1970-01-01T00:00:00.000Z"')] }],
    [{ big: 1n }, { content: [text('{"big":"1"}')], structuredContent: { big: '1' } }],
  ])('%o is sent as an agent would show it', async (value, expected) => {
    expect(await resultOf(() => value)).toEqual(expected)
  })

  test('parts become images, resources and links', async () => {
    const output = new ToolOutput('Look', [
      { type: 'image', data: Buffer.from('pixel'), mediaType: 'image/png' },
      { type: 'file', data: PIXEL, mediaType: 'application/pdf', filename: 'a b.pdf' },
      { type: 'image', url: 'https://example.com/a.png' },
    ])
    expect((await resultOf(() => output)).content).toEqual([
      text('Look'),
      { type: 'image', data: PIXEL, mimeType: 'image/png' },
      { type: 'resource', resource: { uri: 'attachment:a%20b.pdf', mimeType: 'application/pdf', blob: PIXEL } },
      { type: 'resource_link', uri: 'https://example.com/a.png', name: 'https://example.com/a.png' },
    ])
  })

  test("a tool's error is an error result, without credentials", async () => {
    const error = new Error('GET https://example.com/?token=dummy failed')
    expect(await resultOf(() => Promise.reject(error))).toEqual(failed('?token=[redacted] failed'))
  })

  test('invalid arguments are an error result, and an unknown tool is a protocol error', async () => {
    const client = await serve([toolOf('login', () => {}, z.object({ token: z.string() }))])
    expect(await client.callTool({ name: 'login' })).toEqual(failed('token: Invalid input'))
    await expect(client.callTool({ name: 'other' })).rejects.toMatchObject({ code: ErrorCode.InvalidParams })
  })

  test.each(['cancels', 'disconnects'])("the tool's signal fires when the client %s", async (how) => {
    const { work, started } = endlessWork()
    const client = await serve([toolOf('slow', (_, { signal }) => work(signal))])
    const controller = new AbortController()
    const outcome = client.callTool({ name: 'slow' }, undefined, { signal: controller.signal }).catch((error) => error)
    const aborted = once(await started, 'abort')
    await (how === 'cancels' ? controller.abort() : client.close())
    await aborted
    expect(await outcome).toBeInstanceOf(Error)
  })
})

describe('who is calling', () => {
  const claims = { role: 'infra', principal: 'admin' }
  const claiming = (name: string) => ({ name, ...claims, arguments: claims, _meta: claims })

  test("nothing in a client's request sets the role or the principal", async () => {
    const wipe = vi.fn()
    const client = await serve([whoami, toolOf('wipe', wipe)], [accessControl({ deny: ['wipe'] })], {
      principal: 'guest',
    })
    expect((await client.callTool(claiming('whoami'))).structuredContent).toEqual({ role: 'tool', principal: 'guest' })
    expect(await client.callTool(claiming('wipe'))).toEqual(failed('wipe'))
    expect(wipe).not.toHaveBeenCalled()
  })

  test("the host can take the principal from each request's auth info", async () => {
    const [near, far] = InMemoryTransport.createLinkedPair()
    const send = near.send.bind(near)
    let user = 'first'
    near.send = (message) => send(message, { authInfo: { token: 't', clientId: 'app', scopes: [], extra: { user } } })
    const principal: McpServerOptions['principal'] = async ({ authInfo }) => authInfo?.extra?.user as string
    await createMcpServer(new ToolBridge({ tools: [whoami] }), { principal }).connect(far)
    const client = await clientOn(near)
    for (user of ['first', 'second']) {
      expect((await client.callTool({ name: 'whoami' })).structuredContent).toMatchObject({ principal: user })
    }
  })
})

describe('a call that needs approval', () => {
  async function callGated(onPause?: McpServerOptions['onPause']) {
    const pay = vi.fn(({ amount }: Record<string, unknown>) => `Paid ${amount}`)
    const client = await serve([toolOf('pay', pay)], [toolApproval({ approved: [] })], { principal: 'guest', onPause })
    return { result: await client.callTool({ name: 'pay', arguments: { amount: 5 } }), runs: pay.mock.calls.length }
  }

  test('does not run if the host does not answer, and the client never learns its id', async () => {
    const onPause = vi.fn<NonNullable<McpServerOptions['onPause']>>()
    const refused = { result: failed("needs a person's approval"), runs: 0 }
    expect(await callGated()).toEqual(refused)
    const unanswered = await callGated(onPause)
    expect(unanswered).toEqual(refused)
    expect(JSON.stringify(unanswered)).not.toContain(onPause.mock.calls[0]?.[0].id)
  })

  test('runs once if the host approves, with its edits', async () => {
    expect(await callGated(() => ({ approved: true }))).toEqual({ result: { content: [text('Paid 5')] }, runs: 1 })
    const edited = await callGated(async () => ({ approved: true, arguments: { amount: 1 } }))
    expect(edited).toEqual({ result: { content: [text('Paid 1')] }, runs: 1 })
  })

  test("can be put to the client's user while the call waits", async () => {
    const bridge = new ToolBridge({ tools: [whoami], middleware: [toolApproval({ approved: [] })] })
    const server = createMcpServer(bridge, {
      async onPause({ toolCall }, { signal, requestId }) {
        const question = { message: toolCall.name, requestedSchema: { type: 'object' as const, properties: {} } }
        const { action } = await server.elicitInput(question, { signal, relatedRequestId: requestId })
        return { approved: action === 'accept' }
      },
    })
    const client = new Client(INFO, { capabilities: { elicitation: {} } })
    const actions = ['accept', 'decline']
    client.setRequestHandler(ElicitRequestSchema, () => ({ action: actions.shift() }))
    await connect(server, client)
    expect((await client.callTool({ name: 'whoami' })).structuredContent).toEqual({ role: 'tool' })
    expect(await client.callTool({ name: 'whoami' })).toMatchObject({ isError: true })
    expect(actions).toEqual([])
  })

  test("gives the host's reason for a refusal", async () => {
    expect(await callGated(() => ({ approved: false, reason: 'Too much' }))).toEqual({
      result: failed('Too much'),
      runs: 0,
    })
  })
})

test('the example proxy stands between a client and a server, each in a process of its own', async () => {
  const path = (relative: string) => fileURLToPath(new URL(relative, import.meta.url))
  const args = [path('../../examples/mcp-proxy.mjs'), process.execPath, path('notes-server.mjs')]
  const client = await clientOn(new StdioClientTransport({ command: process.execPath, args, stderr: 'ignore' }))
  expect((await client.listTools()).tools).toMatchObject([
    { name: 'notes_read', title: 'Read a note', annotations: { readOnlyHint: true } },
  ])
  expect(await client.callTool({ name: 'notes_delete', arguments: { id: 'a' } })).toEqual(failed('notes_delete'))
  const { structuredContent, content } = await client.callTool({ name: 'notes_read', arguments: { id: 'a' } })
  expect(structuredContent).toMatchObject({ note: 'Buy milk' })
  expect(content).toContainEqual({ type: 'image', data: PIXEL, mimeType: 'image/png' })
  await client.close()
  const { pid } = structuredContent as { pid: number }
  await vi.waitFor(() => expect(() => process.kill(pid, 0)).toThrow('ESRCH'), 30_000)
})
