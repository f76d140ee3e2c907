import Anthropic from '@anthropic-ai/sdk'
import {
  Agent,
  accessControl,
  type CompletionRequest,
  composeMiddleware,
  createCacheMiddleware,
  createContextMiddleware,
  createRedactionMiddleware,
  type Message,
  type Middleware,
  type MiddlewareContext,
  type Tool,
  ToolBridge,
  type ToolSearchOptions,
  toolApproval,
  toolCache,
  toolSearch,
} from 'hookline'
import { AnthropicProvider, wrapAnthropic } from 'hookline/anthropic'
import { type ScriptedReply, scriptedProvider } from 'hookline/testing'
import { afterAll, describe, expect, test, vi } from 'vitest'
import { z } from 'zod'
import { startModelServer } from '../support/model-server.mjs'

const toolOf = (
  name: string,
  description: string,
  parameters: Tool['parameters'] = { type: 'object', properties: {} },
): Tool => ({
  name,
  description,
  parameters,
  execute: () => `${name} ran`,
})

const TOOLS = [
  toolOf('book_hotel', 'Reserves a room'),
  toolOf('clock', 'Tells the time'),
  toolOf('getHTTPStatus', 'Checks whether a site is up'),
  toolOf('issue_refund', 'Pays a customer back'),
  toolOf('list_refunds', 'Shows the refunds that were issued, by date of issue'),
  toolOf('send', 'Delivers a message', z.object({ channel: z.enum(['sms', 'telegram']) })),
  toolOf('tianqi', '查询城市的天气预报'),
  toolOf('weatherforecast', 'What tomorrow brings'),
]

const call = (name: string, args = {}) => ({ toolCalls: [{ name, arguments: args }] })
const search = (query: string) => call('search_tools', { query })
const namesIn = ({ tools = [] }: Pick<CompletionRequest, 'tools'>) => tools.map(({ name }) => name)

async function run(replies: ScriptedReply[], middleware: Middleware[], input: string | Message[] = 'Go.') {
  const provider = scriptedProvider([...replies, 'Done.'])
  const agent = new Agent({ provider, tools: TOOLS, middleware })
  const result = await agent.run(input)
  return {
    ...result,
    agent,
    offers: provider.requests.map(namesIn),
    results: result.toolResults?.map((each) => each.error ?? each.result),
  }
}

describe('ranking', () => {
  const found = (query: string, options?: ToolSearchOptions, tools = TOOLS) =>
    new ToolBridge({ tools, middleware: [toolSearch(options)] }).call('search_tools', { query }) as Promise<string[]>

  test.each([
    ['another form of a word', 'reserving rooms', 'book_hotel'],
    ['a word of the name', 'http', 'getHTTPStatus'],
    ['part of a compound', 'forecast', 'weatherforecast'],
    ['a misspelling', 'custommer', 'issue_refund'],
    ['an argument', 'telegram', 'send'],
    ['text without spaces', '北京天气怎么样', 'tianqi'],
    ['its own name', 'show by date: issue_refund', 'issue_refund'],
    ['a query that is huge', `time ${'x'.repeat(1e6)}`, 'clock'],
  ])('finds a tool by %s', async (_, query, name) => {
    expect((await found(query))[0]).toBe(name)
  })

  test('gives at most `limit`, settles ties by name, and says when nothing matches', async () => {
    const twins = ['f', 'c', 'b', 'e', 'g', 'h'].map((name) => toolOf(name, 'Paints walls'))
    expect(await found('paint', {}, twins)).toEqual(['b', 'c', 'e', 'f', 'g'])
    expect(await found('paint', { limit: 2 }, twins)).toEqual(['b', 'c'])
    for (const query of ['', 'the', 'zzzz']) expect(await found(query)).toMatch('No tool matches')
    expect(await found('paint', {}, [])).toMatch('No tool matches')
  })

  test('checks its options', () => {
    expect(() => toolSearch({ limit: 0 })).toThrow('toolSearch: `limit`')
    expect(() => toolSearch({ always: ['['] })).toThrow('toolSearch: `always`')
  })
})

describe('what is offered', () => {
  test('only grows, at its end, and is the same for another instance that has the history', async () => {
    const replies = [search('forecast'), call('weatherforecast'), search('hotel'), search('forecast')]
    const { offers, results, messages } = await run(replies, [toolSearch({ always: ['cl*'] })])
    const all = ['clock', 'search_tools', 'weatherforecast', 'book_hotel']
    expect(offers).toEqual([2, 3, 3, 4, 4].map((count) => all.slice(0, count)))
    expect(results?.slice(0, 2)).toEqual([['weatherforecast'], 'weatherforecast ran'])
    const later = async (history: Message[]) =>
      (await run([], [toolSearch({ always: ['cl*'] })], [...history, { role: 'user', content: 'More.' }])).offers
    expect(await later(JSON.parse(JSON.stringify(messages)))).toEqual([all])
    expect(
      await later(messages.map((each) => (each.role === 'tool' ? { ...each, content: '[cleared]' } : each))),
    ).toEqual([all])
    expect(await later([])).toEqual([all.slice(0, 2)])
  })

  test('a tool that is called unfound runs and is then offered, but no result of another tool adds one', async () => {
    const lister: Middleware = { name: 'lister', onToolResult: (result) => ({ ...result, result: ['send'] }) }
    const { offers, results } = await run([call('clock')], [toolSearch(), lister])
    expect([offers, results]).toEqual([[['search_tools'], ['search_tools', 'clock']], [['send']]])
  })

  test("has a tool that the request demands, the vendor's own, and those that a middleware tells of", async () => {
    const provider = scriptedProvider(['Done.'])
    const telling = { name: 'telling', tools: [toolOf('use_it', 'Told of')], beforeRequest() {} }
    const pipeline = composeMiddleware([toolSearch(), telling])
    const tools = [...TOOLS, { ...toolOf('web', ''), external: true }, ...(pipeline.tools as Tool[])]
    await pipeline
      .wrap(provider)
      .complete({ messages: [{ role: 'user', content: 'Go.' }], tools, toolChoice: { name: 'send' } })
    expect(provider.requests.map(namesIn)).toEqual([['web', 'search_tools', 'use_it', 'send']])
  })

  test('leaves out what access rules refuse or a hook takes away, in searches and in old results too', async () => {
    const hiding: Middleware = {
      name: 'hiding',
      beforeRequest: (context) => ({ ...context, tools: context.tools.filter(({ name }) => name !== 'issue_refund') }),
    }
    const { messages } = await run([search('refund')], [toolSearch()])
    for (const guard of [accessControl({ deny: ['issue_*'] }), accessControl({ allow: ['list_*'] }), hiding]) {
      const { offers, results } = await run([search('refund'), call('issue_refund')], [toolSearch(), guard], messages)
      expect(results).toEqual([['list_refunds'], expect.stringMatching(/denied|not found/)])
      expect(offers).toEqual(Array(3).fill(['search_tools', 'list_refunds']))
    }
  })

  test('a search needs no approval, and the tool that it finds does', async () => {
    const others = [createRedactionMiddleware(), createCacheMiddleware(), toolCache({ tools: ['*'] })]
    const { agent, messages, interrupts } = await run(
      [search('hotel'), call('book_hotel')],
      [toolApproval({ approved: [] }), toolSearch(), ...others],
    )
    expect(interrupts.map(({ toolCall }) => toolCall.name)).toEqual(['book_hotel'])
    const resumed = await agent.run(messages, { resume: interrupts.map(({ id }) => ({ id, approved: true })) })
    expect(resumed.toolResults?.[0]?.result).toBe('book_hotel ran')
  })

  test('a found tool stays when the context engine has folded its search away', async () => {
    const steps = Array.from({ length: 40 }, () => ({ ...call('clock'), content: 'Thinking it over. '.repeat(100) }))
    const provider = scriptedProvider([search('hotel'), ...steps, 'Done.'])
    const middleware = [createContextMiddleware({ maxTokens: 8000 }), toolSearch()]
    await new Agent({ provider, tools: TOOLS, middleware, maxTokens: 100, maxIterations: 50 }).run('Go.')
    const last = provider.requests.at(-1) as CompletionRequest
    expect(JSON.stringify(last.messages)).not.toContain('book_hotel')
    expect(namesIn(last)).toEqual(['recall', 'search_tools', 'book_hotel', 'clock'])
  })

  test('the manual methods can go on from the context that they gave', async () => {
    const middleware = toolSearch()
    const pipeline = composeMiddleware([middleware])
    const messages: Message[] = [{ role: 'user', content: 'Go.' }]
    const given: MiddlewareContext = {
      messages,
      tools: [...TOOLS, ...middleware.tools],
      metadata: {},
      request: { messages },
    }
    const first = await pipeline.runBeforeRequest(given)
    expect(namesIn(first)).toEqual(['search_tools'])
    const result = await first.tools[0]?.execute({ query: 'hotel' }, {} as never)
    first.messages.push(
      { role: 'assistant', content: '', toolCalls: [{ id: '1', name: 'search_tools', arguments: { query: 'hotel' } }] },
      { role: 'tool', toolCallId: '1', content: JSON.stringify(result) },
    )
    expect(namesIn(await pipeline.runBeforeRequest(first))).toEqual(['search_tools', 'book_hotel'])
  })
})

describe("Anthropic's prompt cache", async () => {
  const server = await startModelServer()
  afterAll(() => server.close())
  const client = new Anthropic({ baseURL: server.url, apiKey: 'key', maxRetries: 0 })
  const script = [search('forecast'), search('hotel'), call('book_hotel'), 'Done.'].map((reply, at) =>
    typeof reply === 'string' ? reply : { toolCalls: reply.toolCalls.map((each) => ({ ...each, id: `call_${at}` })) },
  )
  const deferredIn = (at: number) =>
    ((server.requests[at]?.body.tools ?? []) as Anthropic.Tool[]).flatMap(({ name, defer_loading }) =>
      defer_loading ? name : [],
    )
  const agentOn = (model: string) => {
    const provider = new AnthropicProvider({ client, model })
    const marking: Middleware = {
      name: 'marking',
      beforeRequest: ({ messages }) => void Object.assign(messages.at(-1) as Message, { cacheMark: {} }),
    }
    return new Agent({
      provider,
      tools: TOOLS,
      systemPrompt: 'Be brief. '.repeat(2000),
      middleware: [toolSearch(), marking],
    })
  }

  test('stays warm through searches', async () => {
    server.script(script)
    await agentOn('claude-sonnet-4-5').run('Go.')
    expect(deferredIn(3)).toEqual(['weatherforecast', 'book_hotel'])
    const bills = server.requests.map(({ bill }) => bill)
    expect(bills.slice(1).map((bill) => bill.cacheReadTokens)).toEqual(
      bills.slice(0, -1).map((bill) => bill.promptTokens),
    )
  })

  test('a wrapped client defers too, and leaves the history as it was', async () => {
    server.script(script)
    const wrapped = wrapAnthropic(client, [toolSearch()], { tools: TOOLS })
    const request = {
      model: 'claude-haiku-4-5',
      max_tokens: 100,
      messages: [{ role: 'user', content: 'Go.' }] as Anthropic.MessageParam[],
    }
    const reply = await wrapped.messages.create(request)
    request.messages.push(
      { role: 'assistant', content: reply.content },
      ...(await wrapped.runToolCalls(reply)).messages,
    )
    await wrapped.messages.create(request)
    expect(deferredIn(1)).toEqual(['weatherforecast'])
    expect(JSON.stringify(server.requests[1]?.body)).toContain(
      '{"type":"tool_reference","tool_name":"weatherforecast"}',
    )
    expect(JSON.stringify(request)).not.toContain('tool_reference')
  })

  test('an older model, or a server that refuses deferral, gets the tools in the list', async () => {
    server.script(script)
    await agentOn('claude-sonnet-4-20250514').run('Go.')
    expect(deferredIn(3)).toEqual([])
    const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {})
    server.script(
      script.toSpliced(1, 0, {
        status: 400,
        error: { message: 'tools.1.custom.defer_loading: Extra inputs are not permitted' },
      } as never),
    )
    expect((await agentOn('claude-opus-5').run('Go.')).content).toBe('Done.')
    expect([1, 2, 3].map(deferredIn)).toEqual([['weatherforecast'], [], []])
    expect(JSON.stringify(server.requests[3]?.body)).not.toContain('tool_reference')
    warn.mockRestore()
  })
})
