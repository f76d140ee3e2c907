/** What a tool call, or another provider, gets of the model call that it comes from. */

import { AsyncLocalStorage } from 'node:async_hooks'
import { createOpenAI } from '@ai-sdk/openai'
import { generateText, type ModelMessage, stepCountIs, streamText, tool, wrapLanguageModel } from 'ai'
import {
  Agent,
  accessControl,
  agents,
  createBudgetMiddleware,
  createFallbackMiddleware,
  createPoolMiddleware,
  createTimeoutMiddleware,
  defineTool,
  type Middleware,
  type Provider,
  toolApproval,
  toolCache,
  withPrincipal,
} from 'hookline'
import { AiSdkProvider, toAiSdkMiddleware, wrapAiSdkTools } from 'hookline/ai-sdk'
import { AnthropicProvider } from 'hookline/anthropic'
import { OpenAIProvider } from 'hookline/openai'
import { scriptedProvider } from 'hookline/testing'
import { afterAll, beforeEach, describe, expect, it } from 'vitest'
import { z } from 'zod'
import { DEFAULT_TEXT, startModelServer } from '../support/model-server.mjs'
import { catchWarnings } from '../support/warnings.js'
import { callTo, sent, weatherTool } from './cases.js'
import { loadDrivers } from './driver.js'

const server = await startModelServer()
afterAll(() => server.close())

/** Every run gets the very same call, as from vendors that number calls from `call_0`. */
beforeEach(() => {
  server.script([], {
    fallback: ({ body }) =>
      JSON.stringify(body).includes('call_0') ? DEFAULT_TEXT : callTo('weather', undefined, 'call_0'),
  })
})

const session = new AsyncLocalStorage<string>()
const NAMERS: Record<string, () => Middleware> = {
  beforeRequest: () => ({ name: 'auth', beforeRequest: (context) => ({ ...context, principal: session.getStore() }) }),
  wrapRequest: () => ({
    name: 'auth',
    streaming: 'hold',
    wrapRequest: (context, next) => next({ ...context, principal: session.getStore() }),
  }),
}

const drivers = (await loadDrivers()).flatMap((driver) => [false, true].map((stream) => ({ ...driver, stream })))

describe.each(drivers.filter(({ protocol }) => protocol !== 'responses'))(
  '$adapter on $protocol (stream: $stream)',
  ({ connect, stream }) => {
    it.each(Object.keys(NAMERS))('a tool call runs for the principal that %s has named', async (hook) => {
      const seen: unknown[] = []
      const spy: Middleware = {
        name: 'spy',
        onToolCall: (_, { principal }) => void seen.push([session.getStore(), principal].join()),
      }
      const { cities, tools } = weatherTool()
      const run = connect(server, {
        middleware: [NAMERS[hook]?.() as Middleware, spy, toolCache({ tools: ['weather'] })],
        tools,
      })
      for (const user of ['ann', 'ann', 'bob']) await session.run(user, () => run({ stream }))
      await Promise.all(['cy', 'di'].map((user) => session.run(user, () => run({ stream }))))
      expect(seen.sort()).toEqual(['ann,ann', 'ann,ann', 'bob,bob', 'cy,cy', 'di,di'])
      expect(cities).toHaveLength(4)
    })

    it.each(Object.keys(NAMERS))('only the principal that %s has named can approve', async (hook) => {
      catchWarnings('HOOKLINE_APPROVAL_NOT_FOUND')
      const { cities, tools } = weatherTool()
      const run = connect(server, {
        middleware: [NAMERS[hook]?.() as Middleware, toolApproval({ approved: [] })],
        tools,
      })
      const stolen = await session.run('ann', () => run({ stream }))
      await session.run('bob', () => stolen.resume?.({ approved: true }).catch(() => {}))
      await stolen.resume?.({ approved: true }).catch(() => {})
      expect(cities).toEqual([])
      const own = await session.run('ann', () => run({ stream }))
      await session.run('ann', () => own.resume?.({ approved: true }))
      expect(cities).toEqual(['Paris'])
    })

    it('the model hears that an approved tool that timed out may have taken effect, on a replay too', async () => {
      const { cities, tools } = weatherTool(() => new Promise(() => {}))
      const middleware = [toolApproval({ approved: [] }), createTimeoutMiddleware({ toolMs: 20 })]
      const { resume } = await connect(server, { middleware, tools })({ stream })
      for (const _ of [1, 2]) {
        await resume?.({ approved: true })
        expect(sent(server)).toMatch(/outcome of this call is unknown.*whether it took effect/)
      }
      expect(cities).toHaveLength(1)
    })
  },
)

it.each(Object.keys(NAMERS))("an Agent's approval belongs to the principal that %s has named", async (hook) => {
  const execute = (_: object, { principal }: { principal?: string | undefined }) => `Run for ${principal}`
  const agent = new Agent({
    provider: scriptedProvider([{ toolCalls: [{ name: 'refund', arguments: {} }] }, 'Done.']),
    tools: [defineTool({ name: 'refund', description: 'Refunds', parameters: z.object({}), execute })],
    middleware: [NAMERS[hook]?.() as Middleware, toolApproval({ approved: [] })],
  })
  const { messages, interrupts = [] } = await session.run('ann', () => agent.run('Refund'))
  const resume = () => agent.run(messages, { resume: interrupts.map(({ id }) => ({ id, approved: true })) })
  await expect(session.run('bob', resume)).rejects.toMatchObject({ code: 'APPROVAL_NOT_FOUND' })
  expect(JSON.stringify((await session.run('ann', resume)).messages)).toContain('Run for ann')
})

describe("a principal in the AI SDK's providerOptions", () => {
  const model = createOpenAI({ baseURL: server.openaiURL, apiKey: 'key' }).chat('gpt-4.1')
  const as = (principal: string) => ({ providerOptions: { hookline: { principal } } })

  function setUp(list: Middleware[]) {
    const runs: unknown[] = []
    const spy: Middleware = {
      name: 'spy',
      handle(name, args, _role, next, call) {
        return Promise.resolve(next(name, args)).then((result) => {
          runs.push(call.principal)
          return result
        })
      },
    }
    const weather = tool({ inputSchema: z.object({ city: z.string() }), execute: () => 'Sunny' })
    const call = {
      model: wrapLanguageModel({ model, middleware: toAiSdkMiddleware(list) }),
      tools: wrapAiSdkTools({ weather }, [spy, ...list]),
      stopWhen: stepCountIs(3),
    }
    return { runs, call }
  }

  it('reaches the tool calls, and wins over withPrincipal', async () => {
    const { runs, call } = setUp([])
    await generateText({ ...call, prompt: 'Hi', ...as('ann') })
    await streamText({ ...call, prompt: 'Hi', ...as('bob') }).consumeStream()
    await withPrincipal('ann', () => generateText({ ...call, prompt: 'Hi', ...as('cy') }))
    await generateText({ ...call, prompt: 'Hi' })
    expect(runs).toEqual(['ann', 'bob', 'cy', undefined])
  })

  it('is never guessed where two runs have asked for the very same call', async () => {
    const { runs, call } = setUp([])
    const prompt = [{ role: 'user' as const, content: [{ type: 'text' as const, text: 'Hi' }] }]
    const { providerOptions } = call.tools.weather
    const tools = [
      { type: 'function' as const, name: 'weather', inputSchema: { type: 'object' as const }, providerOptions },
    ]
    await call.model.doGenerate({ prompt, tools, ...as('ann') })
    await generateText({ ...call, prompt: 'Something else', ...as('cy') })
    await generateText({ ...call, prompt: 'Hi', ...as('bob') })
    expect(runs).toEqual(['cy'])
    expect(sent(server)).toContain('withPrincipal')
  })

  it('has to be shown again by whoever resumes', async () => {
    const { runs, call } = setUp([toolApproval({ approved: [] })])
    const { content, responseMessages } = await generateText({ ...call, prompt: 'Hi', ...as('ann') })
    const { approvalId } = content.find((part) => part.type === 'tool-approval-request') as { approvalId: string }
    const messages: ModelMessage[] = [
      { role: 'user', content: 'Hi' },
      ...responseMessages,
      { role: 'tool', content: [{ type: 'tool-approval-response', approvalId, approved: true }] },
    ]
    await expect(generateText({ ...call, messages, ...as('bob') })).rejects.toThrow('withPrincipal')
    await withPrincipal('bob', () => generateText({ ...call, messages }))
    expect(runs).toEqual([])
    await withPrincipal('ann', () => generateText({ ...call, messages }))
    expect(runs).toEqual(['ann'])
  })

  it('is not taken for none where an outer middleware has copied the tools', async () => {
    const { runs, call } = setUp([toolCache({ tools: ['weather'] })])
    const model = wrapLanguageModel({
      model: call.model,
      middleware: { transformParams: async ({ params }) => ({ ...params, tools: structuredClone(params.tools) }) },
    })
    await generateText({ ...call, model, prompt: 'Hi', ...as('ann') })
    expect(runs).toEqual([])
    expect(sent(server)).toContain('withPrincipal')
  })

  it('reaches a sub-agent', async () => {
    const helper = new Agent({ name: 'helper', description: 'Helps', provider: scriptedProvider(['Helped.']) })
    server.script([{ toolCalls: [{ id: 'a', name: 'delegate_to_helper', arguments: { task: 'Help' } }] }, 'Done.'])
    const { call } = setUp([createBudgetMiddleware({ per: 'principal', maxTokens: 1e6 }), agents({ agents: [helper] })])
    await generateText({ ...call, prompt: 'Hi', ...as('ann') })
    expect(sent(server)).toContain('Helped.')
  })
})

describe('a request that goes to one of our providers instead', () => {
  const connection = { baseURL: server.openaiURL, apiKey: 'key' }
  const other = new OpenAIProvider({ ...connection, apiKey: 'other', model: 'gpt-4.1' })
  const claude = new AnthropicProvider({ baseURL: server.url, apiKey: 'key', model: 'claude-sonnet-4-5' })
  const fallback = createFallbackMiddleware({ providers: [other] })

  async function bodyThrough(middleware: Middleware, model: Parameters<typeof wrapLanguageModel>[0]['model']) {
    server.script(middleware === fallback ? [{ status: 500 }, 'Hi'] : ['Hi'])
    await generateText({
      model: wrapLanguageModel({ model, middleware: toAiSdkMiddleware([middleware]) }),
      tools: { weather: tool({ inputSchema: z.object({ city: z.string() }) }) },
      prompt: 'Hi',
      stopSequences: ['END'],
      topP: 0.1,
      providerOptions: { openai: { store: false, parallelToolCalls: false } },
    })
    return server.requests.at(-1)?.body
  }

  const own = createOpenAI(connection).chat('gpt-4.1')
  const pool = createPoolMiddleware({ providers: [{ provider: own, weight: 0 }, other] })
  const to = (provider: Provider): Middleware => ({
    name: 'router',
    wrapAttempt: (_, next) => next({ provider }),
  })

  it.each([to(other), pool, fallback])('keeps its settings under $name', async (middleware) => {
    const settings = { stop: ['END'], top_p: 0.1, store: false, parallel_tool_calls: false }
    expect(await bodyThrough(middleware, own)).toMatchObject(settings)
    expect(server.requests.at(-1)?.headers.authorization).toBe('Bearer other')
  })

  it.each(drivers.filter(({ stream }) => !stream))('has the tools of $adapter on $protocol', async ({ connect }) => {
    const bridged = new AiSdkProvider(own)
    for (const provider of [other, claude, bridged]) {
      const { cities, tools } = weatherTool()
      await connect(server, { middleware: [to(provider)], tools })()
      expect(cities).toEqual(['Paris'])
      expect(JSON.stringify(server.requests.at(-1)?.body.tools)).toMatch(/"weather".*"city"/)
    }
  })

  it("has them in the other vendor's words", async () => {
    expect(await bodyThrough(to(claude), own)).toMatchObject({
      stop_sequences: ['END'],
      top_p: 0.1,
      tool_choice: { type: 'auto', disable_parallel_tool_use: true },
    })
  })
})

it('a guard that a sub-agent lists too covers a tool that it shares with its parent', async () => {
  let refunds = 0
  const refund = defineTool({
    name: 'refund',
    description: 'Refunds',
    parameters: z.object({}),
    execute: () => ++refunds,
  })
  for (const guard of [accessControl({ deny: ['refund'] }), toolApproval({ approved: ['delegate_to_clerk'] })]) {
    const provider = scriptedProvider([{ toolCalls: [{ name: 'refund', arguments: {} }] }, 'No.'])
    const clerk = new Agent({ name: 'clerk', description: 'Refunds', provider, tools: [refund], middleware: [guard] })
    const delegation = { toolCalls: [{ name: 'delegate_to_clerk', arguments: { task: 'Refund' } }] }
    const middleware = [guard, agents({ agents: [clerk] })]
    await new Agent({ provider: scriptedProvider([delegation, 'Done.']), tools: [refund], middleware }).run('Refund')
    expect(provider.requests).not.toEqual([])
  }
  expect(refunds).toBe(0)
})
