import { getEventListeners, once } from 'node:events'
import { Server } from '@modelcontextprotocol/sdk/server/index.js'
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js'
import {
  CallToolRequestSchema,
  type CallToolResult,
  ErrorCode,
  ListToolsRequestSchema,
  type ListToolsResult,
  McpError,
} from '@modelcontextprotocol/sdk/types.js'
import { Agent, accessControl, ToolBridge, ToolOutput } from 'hookline'
import { type McpToolsOptions, mcpTools } from 'hookline/mcp'
import { scriptedProvider } from 'hookline/testing'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { z } from 'zod'
import { connect, endlessWork, INFO, PIXEL, text } from './connect.js'

const named = (name: string, more = {}) => ({ name, inputSchema: { type: 'object' as const }, ...more })
const COUNT = { outputSchema: { type: 'object', properties: { count: { type: 'number' } }, required: ['count'] } }

/** A client of a server that lists what `list` says, and answers each call with `result` or else the tool's name. */
function serving(list: (cursor?: string) => ListToolsResult, result?: CallToolResult) {
  const server = new Server(INFO, { capabilities: { tools: {} } })
  server.setRequestHandler(ListToolsRequestSchema, ({ params }) => list(params?.cursor))
  server.setRequestHandler(CallToolRequestSchema, ({ params }) => result ?? { content: [text(params.name)] })
  return connect(server)
}

async function resultOf(result: CallToolResult, more = {}): Promise<unknown> {
  const tools = await mcpTools(await serving(() => ({ tools: [named('tool', more)] }), result))
  return new ToolBridge({ tools }).call('tool')
}

test("an agent calls a server's tools through its chain, and what it refuses never reaches the server", async () => {
  const server = new McpServer(INFO)
  const add = vi.fn(({ a, b }: { a: number; b: number }) => ({ content: [text(String(a + b))] }))
  const wipe = vi.fn(() => ({ content: [] }))
  server.registerTool('add', { description: 'Adds', inputSchema: { a: z.number(), b: z.number() } }, add)
  server.registerTool('wipe', {}, wipe)
  const toolCalls = [
    { name: 'add', arguments: { a: 1, b: 2 } },
    { name: 'add', arguments: { a: 'one' } },
    { name: 'wipe' },
  ]
  const provider = scriptedProvider([{ toolCalls }, 'Done'])
  const tools = await mcpTools(await connect(server))
  const { toolResults } = await new Agent({ provider, tools, middleware: [accessControl({ deny: ['wipe'] })] }).run(
    'Go',
  )
  expect(provider.requests[0]?.tools?.[0]).toMatchObject({ description: 'Adds', parameters: { required: ['a', 'b'] } })
  expect(toolResults).toMatchObject([
    { result: '3' },
    { error: expect.stringContaining('Invalid') },
    { error: expect.any(String) },
  ])
  expect([add.mock.calls.length, wipe.mock.calls.length]).toEqual([1, 0])
})

describe('listing', () => {
  test('it follows every page, empty ones too', async () => {
    const pages = [[named('a'), named('b')], [], [named('b'), named('c')]]
    const client = await serving((cursor = '0') => ({
      tools: pages[+cursor] ?? [],
      nextCursor: +cursor < 2 ? `${+cursor + 1}` : undefined,
    }))
    expect((await mcpTools(client)).map(({ name }) => name)).toEqual(['a', 'b', 'c'])
  })

  test.each([
    ['repeats', () => 'same'],
    ['never ends', (cursor = '0') => `${+cursor + 1}`],
  ])('a cursor that %s is an error', async (_, next) => {
    const client = await serving((cursor) => ({ tools: [], nextCursor: next(cursor) }))
    await expect(mcpTools(client)).rejects.toMatchObject({ code: 'MCP_LISTING' })
  })

  test('an empty cursor leads to the next page', async () => {
    const client = await serving((cursor) =>
      cursor === '' ? { tools: [named('b')] } : { tools: [named('a')], nextCursor: '' },
    )
    expect((await mcpTools(client)).map(({ name }) => name)).toEqual(['a', 'b'])
  })

  test.each(['starts again', 'refuses it'])('an empty cursor ends the list of a server that then %s', async (how) => {
    const client = await serving((cursor) => {
      if (cursor === '' && how === 'refuses it') throw new McpError(ErrorCode.InvalidParams, 'Invalid cursor')
      return cursor ? { tools: [named('b')], nextCursor: '' } : { tools: [named('a')], nextCursor: 'more' }
    })
    expect((await mcpTools(client)).map(({ name }) => name)).toEqual(['a', 'b'])
  })

  test('a server without tools has none', async () => {
    expect(await mcpTools(await connect(new McpServer(INFO)))).toEqual([])
  })

  test.each<McpToolsOptions>([{}, { prefix: 'git' }])(
    'with %o, any name becomes a valid one of its own that reaches its tool',
    async (options) => {
      const originals = [
        'a_b',
        'a.b',
        'a/b',
        'files.read',
        '3d',
        '天気',
        '地図',
        'x'.repeat(128),
        `${'x'.repeat(127)}y`,
        '__proto__',
      ]
      const namesFor = async (listed: string[]) =>
        mcpTools(await serving(() => ({ tools: listed.map((name) => named(name)) })), options)
      const tools = await namesFor(originals)
      const names = tools.map(({ name }) => name)
      const bridge = new ToolBridge({ tools })
      expect(await Promise.all(names.map((name) => bridge.call(name)))).toEqual(originals)
      expect([names[0], names[3]]).toEqual(options.prefix ? ['git_a_b', 'git_files_read'] : ['a_b', 'files_read'])
      expect((await namesFor(originals.toReversed())).map(({ name }) => name)).toEqual(names.toReversed())
    },
  )

  test('a tool that cannot be used is left out with a warning, and the others stay', async () => {
    const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {})
    onTestFinished(() => warn.mockRestore())
    const broken = { type: 'object', properties: { a: { type: 'text' } } }
    const listed = [
      named('input', { inputSchema: broken }),
      named('output', { outputSchema: broken }),
      named('task', { execution: { taskSupport: 'required' } }),
      named('fine'),
    ]
    expect(await mcpTools(await serving(() => ({ tools: listed })))).toMatchObject([{ name: 'fine' }])
    expect(warn.mock.calls.map(([message]) => message)).toEqual(
      [/"input".*not a valid JSON Schema/, /"output".*not a valid JSON Schema/, /"task".*MCP task/].map((each) =>
        expect.stringMatching(each),
      ),
    )
  })

  test('a wrong argument is named', async () => {
    await expect(mcpTools({} as never)).rejects.toThrow('`client` must be an MCP Client')
    await expect(mcpTools(await connect(new McpServer(INFO)), { prefix: 'a b' })).rejects.toThrow('`prefix` must be')
  })
})

describe('results', () => {
  test('text is joined, and images, audio and files become parts', async () => {
    const link = { type: 'resource_link' as const, uri: 'file:///c.txt', name: 'c' }
    const output = (await resultOf({
      content: [
        text('One'),
        { type: 'image', data: PIXEL, mimeType: 'image/png' },
        { type: 'audio', data: PIXEL, mimeType: 'audio/wav' },
        { type: 'resource', resource: { uri: 'file:///a.txt', text: 'Two' } },
        { type: 'resource', resource: { uri: 'file:///b.pdf', blob: PIXEL, mimeType: 'application/pdf' } },
        link,
      ],
    })) as ToolOutput
    expect(output).toBeInstanceOf(ToolOutput)
    const [one, two, third = ''] = (output.result as string).split('\n')
    expect([one, two, JSON.parse(third)]).toEqual(['One', 'Two', link])
    expect(output.parts).toEqual([
      { type: 'image', data: PIXEL, mediaType: 'image/png' },
      { type: 'file', data: PIXEL, mediaType: 'audio/wav' },
      { type: 'file', data: PIXEL, mediaType: 'application/pdf', filename: 'b.pdf' },
    ])
  })

  test('structured content is the result, beside any text that no schema says it replaces', async () => {
    const structuredContent = { count: 2 }
    expect(await resultOf({ structuredContent, content: [] })).toEqual({ count: 2 })
    expect(await resultOf({ structuredContent, content: [text('{ "count": 2 }')] })).toEqual({ count: 2 })
    expect(await resultOf({ structuredContent, content: [text('Two')] }, COUNT)).toEqual({ count: 2 })
    expect(await resultOf({ structuredContent, content: [text('Two')] })).toEqual({ text: 'Two', structuredContent })
  })

  test.each([{ count: 'two' }, undefined])(
    'structured content of %o does not pass the output schema',
    async (structuredContent) => {
      await expect(resultOf({ structuredContent, content: [] }, COUNT)).rejects.toMatchObject({
        kind: 'invalid-result',
      })
    },
  )

  test("an error result is thrown, with the server's words", async () => {
    const failed = resultOf({ isError: true, content: [text('No such file')] }, COUNT)
    await expect(failed).rejects.toMatchObject({ name: 'ToolError', kind: 'custom-error', message: 'No such file' })
  })
})

describe('giving up', () => {
  async function slowServer(options?: McpToolsOptions) {
    const { work, started } = endlessWork()
    const server = new McpServer(INFO)
    let report = async () => {}
    server.registerTool('quick', {}, () => ({ content: [] }))
    server.registerTool('slow', {}, ({ signal, sendNotification, _meta }) => {
      const params = { progressToken: _meta?.progressToken as number, progress: 1 }
      report = () => sendNotification({ method: 'notifications/progress', params })
      return work(signal)
    })
    const bridge = new ToolBridge({ tools: await mcpTools(await connect(server), options) })
    return { server, bridge, started, report: () => report() }
  }

  test('an abort cancels the call at the server', async () => {
    const { bridge, started } = await slowServer()
    const controller = new AbortController()
    const outcome = bridge.call('slow', {}, { signal: controller.signal }).catch((error) => error)
    const cancelled = once(await started, 'abort')
    controller.abort(new Error('Enough'))
    expect(await outcome).toBe(controller.signal.reason)
    await cancelled
  })

  test('finished calls leave no listener on a long-lived signal', async () => {
    const { bridge } = await slowServer()
    const { signal } = new AbortController()
    for (let call = 0; call < 20; call++) await bridge.call('quick', {}, { signal })
    expect(getEventListeners(signal, 'abort')).toEqual([])
  })

  test('a call times out only after a silence', async () => {
    const { bridge, started, report } = await slowServer({ timeoutMs: 100_000 })
    vi.useFakeTimers()
    onTestFinished(() => void vi.useRealTimers())
    const outcome = bridge.call('slow').catch((error) => error)
    const signal = await started
    await vi.advanceTimersByTimeAsync(90_000)
    await report()
    await vi.advanceTimersByTimeAsync(90_000)
    expect(signal.aborted).toBe(false)
    await vi.advanceTimersByTimeAsync(10_000)
    expect((await outcome).message).toMatch(/timed out.*outcome of this call is unknown/)
  })

  test('a server that goes away fails the call', async () => {
    const { server, bridge, started } = await slowServer()
    const outcome = bridge.call('slow').catch((error) => error)
    await started
    await server.close()
    expect((await outcome).message).toContain('Connection closed')
  })
})
