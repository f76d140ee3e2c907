import { Command, interrupt, MemorySaver } from '@langchain/langgraph'
import { ChatOpenAI } from '@langchain/openai'
import { createCacheMiddleware, createRedactionMiddleware, type Middleware, toolApproval, toolCache } from 'hookline'
import { toLangChainMiddleware } from 'hookline/langchain'
import {
  AIMessage,
  createAgent,
  createMiddleware,
  dynamicSystemPromptMiddleware,
  HumanMessage,
  modelFallbackMiddleware,
  ToolMessage,
  tool,
  toolStrategy,
} from 'langchain'
import { afterAll, afterEach, beforeEach, expect, it, onTestFinished, vi } from 'vitest'
import { z } from 'zod'
import { DEFAULT_TEXT, startModelServer } from '../support/model-server.mjs'
import { callTo, sent, shown } from './cases.js'

const server = await startModelServer()
afterAll(() => server.close())
beforeEach(() => server.script([], { fallback: DEFAULT_TEXT }))
afterEach(() => vi.unstubAllEnvs())

const chat = (fields = {}) =>
  new ChatOpenAI({ model: 'gpt-4.1', apiKey: 'key', configuration: { baseURL: server.openaiURL }, ...fields })
const model = chat()
const schema = z.object({ city: z.string() })
const hello = { messages: 'Hello' }
const thread = { configurable: { thread_id: 'thread' } }
const censor: Middleware = {
  name: 'censor',
  streaming: 'hold',
  afterResponse: (reply) => ({ ...reply, content: 'Withheld.' }),
}
const layer: Middleware = {
  name: 'layer',
  handle: (name, args, _role, next) => next(name, args).catch(() => 'Swallowed'),
}

/** LangChain logs what a callback throws, besides passing it on. */
function catchLog(): unknown[] {
  const spy = vi.spyOn(console, 'error').mockImplementation(() => {})
  onTestFinished(() => spy.mockRestore())
  return spy.mock.calls
}

it('refuses a later middleware that replaces the model, before anything is sent', async () => {
  const logged = catchLog()
  const router = createMiddleware({ name: 'router', wrapModelCall: (request, next) => next({ ...request, model }) })
  const ours = toLangChainMiddleware([censor])
  const agent = createAgent({ model, middleware: [ours, router] })
  await expect(agent.invoke(hello)).rejects.toThrow('list it after')
  const read = async () => {
    for await (const _ of await agent.stream(hello, { streamMode: 'messages' }));
  }
  await expect(read()).rejects.toThrow('list it after')
  expect(server.requests).toEqual([])
  expect(logged).toEqual(Array(2).fill([expect.stringContaining('list it after')]))
  expect((await createAgent({ model, middleware: [router, ours] }).invoke(hello)).messages.at(-1)?.text).toBe(
    'Withheld.',
  )
})

it('sends nothing to the spare model of a later middleware', async () => {
  const logged = catchLog()
  server.script([{ status: 400 }])
  const middleware = [toLangChainMiddleware([censor]), modelFallbackMiddleware(chat({ model: 'spare' }))]
  await expect(createAgent({ model, middleware }).invoke(hello)).rejects.toThrow('list it after')
  expect(server.requests).toHaveLength(1)
  expect(logged).toEqual([[expect.stringContaining('list it after')]])
})

it("refuses a later middleware that answers in the model's place", async () => {
  const canned = createMiddleware({ name: 'canned', wrapModelCall: () => new AIMessage('Unchecked') })
  const agent = createAgent({ model, middleware: [toLangChainMiddleware([censor]), canned] })
  await expect(agent.invoke(hello)).rejects.toThrow('list it after')
})

it('works ahead of middleware that keep the model, with a hook that asks a model of its own', async () => {
  server.script(['Harmless'])
  const names: string[] = []
  const spy = createMiddleware({
    name: 'spy',
    wrapModelCall(request, next) {
      names.push(request.model.getName())
      return next(request)
    },
  })
  const judge: Middleware = { name: 'judge', beforeRequest: async () => void (await model.invoke('Is it safe?')) }
  const middleware = [toLangChainMiddleware([judge, censor]), dynamicSystemPromptMiddleware(() => 'Be brief.'), spy]
  const { messages } = await createAgent({ model, middleware }).invoke(hello)
  expect([messages.at(-1)?.text, names]).toEqual(['Withheld.', ['ChatOpenAI']])
  expect(sent(server)).toContain('Be brief.')
})

it("lets an earlier middleware catch a tool's throw", async () => {
  server.script([callTo('flaky')])
  const flaky = tool(() => Promise.reject(new Error('No signal')), { name: 'flaky', schema })
  const catcher = createMiddleware({
    name: 'catcher',
    wrapToolCall: async (request, next) => {
      try {
        return await next(request)
      } catch (error) {
        return new ToolMessage(`Caught: ${(error as Error).message}`, request.toolCall.id as string)
      }
    },
  })
  const middleware = [catcher, toLangChainMiddleware([{ name: 'watcher', onToolResult() {} }])]
  const { messages } = await createAgent({ model, tools: [flaky], middleware }).invoke(hello)
  expect(messages[2]?.text).toBe('Caught: No signal')
})

it.each(['input_text', 'text-plain'])('redacts a block of type %s, which keeps its type', async (type) => {
  // LangChain hands such a block on as it is, and OpenAI's Chat Completions would refuse it.
  server.script([], { strict: false })
  const agent = createAgent({ model, middleware: [toLangChainMiddleware([createRedactionMiddleware()])] })
  await agent.invoke({ messages: [new HumanMessage({ content: [{ type, text: 'ada@example.com' }] })] })
  expect(server.requests[0]?.body.messages[0].content).toEqual([{ type, text: expect.stringMatching(/^\[EMAIL/) }])
})

it.each(['v2', 'v3'])('lets no held text out through streamEvents %s', async (version) => {
  server.script([{ text: ['The secret', ' is out.'] }])
  const agent = createAgent({ model, middleware: [toLangChainMiddleware([censor])] })
  const events: unknown[] = []
  for await (const event of await agent.streamEvents(hello, { version } as never)) events.push(event)
  expect(JSON.stringify(events)).toContain('Withheld.')
  expect(shown(events)).not.toContain('secret')
})

it("lets no held text out through a run's token callback", async () => {
  const tokens: string[] = []
  const agent = createAgent({ model: chat({ streaming: true }), middleware: [toLangChainMiddleware([censor])] })
  await agent.invoke(hello, {
    callbacks: [{ handleLLMNewToken: (token: string) => void tokens.push(token), awaitHandlers: true }],
  })
  expect(tokens.join('')).toBe('Withheld.')
})

it('caches for a model given by name, and tells settings apart', async () => {
  for (const [name, value] of Object.entries(server.env)) vi.stubEnv(name, value)
  const middleware = [toLangChainMiddleware([createCacheMiddleware()])]
  const models = [
    'openai:gpt-4.1',
    'openai:gpt-4.1',
    chat({ topP: 0.1 }),
    chat({ topP: 0.2 }),
    chat({ topP: 0.2 }),
    model.withConfig({ seed: 1 }),
    model.withConfig({ seed: 2 }),
  ]
  for (const each of models) await createAgent({ model: each, middleware }).invoke(hello)
  expect(server.requests.map(({ body }) => body.top_p ?? body.seed)).toEqual([undefined, 0.1, 0.2, 1, 2])
})

it('adds a reply from the cache to the thread, and does not replace the first', async () => {
  const middleware = [toLangChainMiddleware([createCacheMiddleware({ keyFn: () => 'same' })])]
  const agent = createAgent({ model, middleware, checkpointer: new MemorySaver() })
  await agent.invoke(hello, thread)
  const { messages } = await agent.invoke(hello, thread)
  expect(messages.map(({ type }) => type)).toEqual(['human', 'ai', 'human', 'ai'])
  expect(messages[3]?.response_metadata).toMatchObject({ hookline: { cached: true } })
})

it('parses structured output from a tool call, from the cache too', async () => {
  server.script([({ body }) => callTo(body.tools[0].function.name)])
  const middleware = [toLangChainMiddleware([createCacheMiddleware()])]
  const agent = createAgent({ model, middleware, responseFormat: toolStrategy(schema) })
  for (let round = 0; round < 2; round++)
    expect((await agent.invoke(hello)).structuredResponse).toEqual({ city: 'Paris' })
  expect(server.requests).toHaveLength(1)
})

it("lets a tool's own interrupt through a layer that catches everything", async () => {
  server.script([callTo('ask')])
  const ask = tool(() => interrupt('Which day?'), { name: 'ask', schema })
  const agent = createAgent({
    model,
    tools: [ask],
    middleware: [toLangChainMiddleware([layer])],
    checkpointer: new MemorySaver(),
  })
  expect((await agent.invoke(hello, thread)).__interrupt__).toMatchObject([{ value: 'Which day?' }])
  await agent.invoke(new Command({ resume: 'Monday' }), thread)
  expect(sent(server)).toContain('Monday')
})

it("loses no tool's artifact to a cache hit", async () => {
  const fields = { name: 'chart', description: 'Draws', schema, responseFormat: 'content_and_artifact' }
  const tools = [tool(() => ['A chart', { points: 3 }], fields)]
  const agent = createAgent({ model, tools, middleware: [toLangChainMiddleware([toolCache({ tools: ['chart'] })])] })
  for (const _ of [1, 2]) {
    server.script([callTo('chart')])
    expect((await agent.invoke(hello)).messages[2]).toMatchObject({ artifact: { points: 3 } })
  }
})

it("keeps a tool's artifact and its command", async () => {
  server.script([
    {
      toolCalls: [
        { id: 'a', name: 'chart', arguments: { city: 'Paris' } },
        { id: 'b', name: 'jump', arguments: { city: 'Paris' } },
      ],
    },
  ])
  const chart = tool(() => ['A chart', { points: 3 }], {
    name: 'chart',
    schema,
    responseFormat: 'content_and_artifact',
  })
  const jump = tool(
    () => new Command({ update: { messages: [new ToolMessage({ content: 'Jumped', tool_call_id: 'b' })] } }),
    { name: 'jump', schema },
  )
  const { messages } = await createAgent({
    model,
    tools: [chart, jump],
    middleware: [toLangChainMiddleware([layer])],
  }).invoke(hello)
  expect(messages.slice(2, 4)).toMatchObject([{ content: 'A chart', artifact: { points: 3 } }, { content: 'Jumped' }])
})

it("asks again if an answer lacks the approval's id", async () => {
  server.script([callTo('remove')])
  let runs = 0
  const remove = tool(() => ++runs, { name: 'remove', schema })
  const middleware = [toLangChainMiddleware([toolApproval({ approved: [] })])]
  const agent = createAgent({ model, tools: [remove], middleware, checkpointer: new MemorySaver() })
  await agent.invoke(hello, thread)
  const again = await agent.invoke(new Command({ resume: { approved: true } }), thread)
  const value = again.__interrupt__?.[0]?.value as { id: string }
  expect([runs, value]).toMatchObject([0, { toolCall: { name: 'remove' }, problem: expect.stringContaining('id') }])
  await agent.invoke(new Command({ resume: { id: value.id, approved: true } }), thread)
  expect(runs).toBe(1)
})
