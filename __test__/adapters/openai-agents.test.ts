import { Agent, OpenAIResponsesModel, Runner, RunState, shellTool, tool, Usage, withTrace } from '@openai/agents'
import {
  createCacheMiddleware,
  createFallbackMiddleware,
  createRedactionMiddleware,
  type Middleware,
  type ToolResult,
  toolApproval,
  toolCache,
  toolRetry,
  withPrincipal,
} from 'hookline'
import { wrapModel, wrapTools } from 'hookline/openai-agents'
import { scriptedProvider } from 'hookline/testing'
import OpenAI from 'openai'
import { afterAll, beforeEach, expect, it } from 'vitest'
import { z } from 'zod'
import { DEFAULT_TEXT, startModelServer } from '../support/model-server.mjs'
import { callTo } from './cases.js'

const server = await startModelServer()
afterAll(() => server.close())
beforeEach(() => server.script([], { fallback: DEFAULT_TEXT }))

const bare = () =>
  new OpenAIResponsesModel(new OpenAI({ baseURL: server.openaiURL, apiKey: 'key' }) as never, 'gpt-4.1')
const runner = new Runner({ tracingDisabled: true })
const weather = { name: 'weather', description: 'Weather', parameters: z.object({ city: z.string() }) }

const agentWith = (list: Middleware[], tools: Parameters<typeof wrapTools>[0] = []) =>
  new Agent({ name: 'Assistant', model: wrapModel(bare(), list), tools: wrapTools(tools, list) })

it('shares entries between Responses models with one endpoint, but not within a stored conversation', async () => {
  const list = [createCacheMiddleware()]
  await runner.run(agentWith(list), 'Hello')
  const { rawResponses, state } = await runner.run(agentWith(list), 'Hello')
  expect([rawResponses[0]?.providerData?.hookline, state.usage.totalTokens]).toEqual([
    { cached: true },
    server.bill().totalTokens,
  ])
  for (let round = 0; round < 2; round++) await runner.run(agentWith(list), 'Hello', { conversationId: 'conv_1' })
  expect(server.requests).toHaveLength(3)
})

it.each([false, true])('keeps principals apart in a model that is wrapped twice (stream: %s)', async (stream) => {
  const model = wrapModel(wrapModel(bare(), [createCacheMiddleware()]), [])
  for (const principal of ['ada', 'bob', 'ada']) {
    const agent = new Agent({ name: 'Assistant', model, modelSettings: { providerData: { hookline: { principal } } } })
    await (stream ? (await runner.run(agent, 'Hello', { stream })).completed : runner.run(agent, 'Hello'))
  }
  expect(server.requests).toHaveLength(2)
})

it("caches no answer of a tool's own errorFunction, and retries a tool that has none", async () => {
  let runs = 0
  const execute = async () => (++runs % 2 ? Promise.reject(new Error('503 Service Unavailable')) : 'Sunny')
  const runsAfter = async (errorFunction: (() => string) | null, list: Middleware[]) => {
    server.script([callTo('weather')])
    await runner.run(agentWith(list, [tool({ ...weather, execute, errorFunction })]), 'Hello')
    return runs
  }
  const cache = [toolCache({ tools: ['weather'] })]
  for (const expected of [1, 2, 2]) expect(await runsAfter(() => 'Sorry', cache)).toBe(expected)
  expect(await runsAfter(null, [toolRetry({ tools: ['weather'], baseDelayMs: 1 })])).toBe(4)
})

it('follows a handoff from the cache', async () => {
  server.script([callTo('transfer_to_Assistant', {})])
  const list = [createCacheMiddleware(), toolApproval({ approved: [] })]
  const triage = new Agent({ name: 'Triage', model: wrapModel(bare(), list), handoffs: [agentWith(list)] })
  for (let round = 0; round < 2; round++) expect((await runner.run(triage, 'Hello')).lastAgent?.name).toBe('Assistant')
  expect(server.requests).toHaveLength(2)
})

it('offers a fallback the handoffs', async () => {
  server.script([{ status: 500 }])
  const spare = scriptedProvider([{ toolCalls: [{ name: 'transfer_to_Assistant' }] }])
  const model = wrapModel(bare(), [createFallbackMiddleware({ providers: [spare] })])
  const { lastAgent } = await runner.run(new Agent({ name: 'Triage', model, handoffs: [agentWith([])] }), 'Hello')
  expect(spare.requests[0]?.tools?.map(({ name }) => name)).toEqual(['transfer_to_Assistant'])
  expect(lastAgent?.name).toBe('Assistant')
})

it('shares no entries between projects', async () => {
  const list = [createCacheMiddleware()]
  for (const project of ['a', 'b', 'a']) {
    const client = new OpenAI({ baseURL: server.openaiURL, apiKey: 'key', project })
    const model = wrapModel(new OpenAIResponsesModel(client as never, 'gpt-4.1'), list)
    await runner.run(new Agent({ name: 'Assistant', model }), 'Hello')
  }
  expect(server.requests.map(({ headers }) => headers['openai-project'])).toEqual(['a', 'b'])
})

it("redacts a stored prompt's variables", async () => {
  const prompt = { promptId: 'pmpt_1', variables: { customer: 'ada@example.com' } }
  const model = wrapModel(bare(), [createRedactionMiddleware()])
  await runner.run(new Agent({ name: 'Assistant', model, prompt }), 'Hello')
  expect(server.requests[0]?.body.prompt.variables.customer).toMatch(/^\[EMAIL_\w+\]$/)
})

it('sends the input as it was at the call', async () => {
  const input = [{ role: 'user' as const, content: 'First' }]
  function meddle(): void {
    for (const item of input) item.content = 'Changed'
    input.push({ role: 'user', content: 'Late' })
  }
  const meddler: Middleware = { name: 'meddler', beforeRequest: meddle }
  const request = { input, modelSettings: {}, tools: [], handoffs: [], outputType: 'text' as const, tracing: false }
  await withTrace('test', () => wrapModel(bare(), [meddler]).getResponse(request))
  expect(server.requests[0]?.body.input).toMatchObject([{ content: 'First' }])
})

it('lets alwaysApprove cover later calls', async () => {
  server.script([callTo('weather'), callTo('weather', { city: 'Rome' }, 'call_2')])
  const cities: string[] = []
  const agent = agentWith(
    [toolApproval({ approved: [] })],
    [tool({ ...weather, execute: ({ city }) => cities.push(city) })],
  )
  const { state, interruptions } = await runner.run(agent, 'Hello')
  for (const each of interruptions) state.approve(each, { alwaysApprove: true })
  expect((await runner.run(agent, state)).finalOutput).toBe(DEFAULT_TEXT)
  expect(cities).toEqual(['Paris', 'Rome'])
})

it('keeps a denial final if only model calls have a principal', async () => {
  server.script([callTo('weather')])
  let runs = 0
  const agent = agentWith([toolApproval({ approved: [] })], [tool({ ...weather, execute: () => ++runs })]).clone({
    modelSettings: { providerData: { hookline: { principal: 'ada' } } },
  })
  const saved = (await runner.run(agent, 'Hello')).state.toString()
  const resume = async (answer: 'approve' | 'reject') => {
    const state = await RunState.fromString(agent, saved)
    for (const each of state.getInterruptions()) state[answer](each)
    return runner.run(agent, state)
  }
  await expect(resume('approve')).rejects.toThrow('withPrincipal')
  await withPrincipal('ada', () => resume('reject'))
  await expect(withPrincipal('ada', () => resume('approve'))).rejects.toThrow('denied')
  expect(runs).toBe(0)
})

it("keeps a tool's own needsApproval beside toolApproval", async () => {
  server.script([callTo('weather')])
  let runs = 0
  const agent = agentWith(
    [toolApproval({ approved: ['weather'] })],
    [tool({ ...weather, needsApproval: true, execute: () => ++runs })],
  )
  const { state, interruptions } = await runner.run(agent, 'Hello')
  expect([runs, interruptions.length]).toEqual([0, 1])
  for (const each of interruptions) state.approve(each)
  await runner.run(agent, state)
  expect(runs).toBe(1)
})

it('shows hooks the error of a tool without an errorFunction', async () => {
  server.script([callTo('weather')])
  const seen: ToolResult[] = []
  const failing = tool({ ...weather, errorFunction: null, execute: () => Promise.reject(new Error('No signal')) })
  await expect(
    runner.run(agentWith([{ name: 'watcher', onToolResult: (result) => void seen.push(result) }], [failing]), 'Hello'),
  ).rejects.toThrow('No signal')
  expect(seen).toMatchObject([{ error: 'No signal' }])
})

it('refuses tools that would run without the policies in the list', async () => {
  const list = [toolApproval({ approved: [] })]
  const agent = new Agent({
    name: 'Assistant',
    model: wrapModel(bare(), list),
    tools: [tool({ ...weather, execute: () => '' })],
  })
  await expect(runner.run(agent, 'Hello')).rejects.toThrow(/"weather".*wrapTools/)
  expect(() => wrapTools([shellTool({ shell: { run: async () => ({ output: [] }) } })], list)).toThrow('shell tool')
})

it("refuses a model's name", () => {
  expect(() => wrapModel('gpt-5' as never, [])).toThrow('`model` must be a Model object')
})

it('wraps a mock model that cannot stream', async () => {
  const output = [
    { type: 'message', role: 'assistant', status: 'completed', content: [{ type: 'output_text', text: 'Hi' }] },
  ]
  const mock = { getResponse: async () => ({ usage: new Usage(), output }) }
  const loud: Middleware = { name: 'loud', afterResponse: (reply) => ({ ...reply, content: `${reply.content}!` }) }
  const agent = new Agent({ name: 'Assistant', model: wrapModel(mock as never, [loud]) })
  expect((await runner.run(agent, 'Hello')).finalOutput).toBe('Hi!')
})
