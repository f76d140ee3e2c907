/** The metadata that a tool call gets, and how long it lasts. */

import { createOpenAI } from '@ai-sdk/openai'
import { generateText, type ModelMessage, stepCountIs, ToolLoopAgent, tool, wrapLanguageModel } from 'ai'
import {
  Agent,
  composeMiddleware,
  defineTool,
  guardrail,
  type Metadata,
  type Middleware,
  memoryStore,
  ToolBridge,
  toolApproval,
  withMetadata,
} from 'hookline'
import { toAiSdkMiddleware, wrapAiSdkTools } from 'hookline/ai-sdk'
import { wrapOpenAI } from 'hookline/openai'
import { scriptedProvider } from 'hookline/testing'
import OpenAI from 'openai'
import { afterAll, beforeEach, describe, expect, it } from 'vitest'
import { z } from 'zod'
import { DEFAULT_TEXT, startModelServer } from '../support/model-server.mjs'
import { catchWarnings } from '../support/warnings.js'
import { callTo, sent, shown, weatherTool } from './cases.js'
import { loadDrivers } from './driver.js'

const server = await startModelServer()
afterAll(() => server.close())

beforeEach(() => {
  server.script([], {
    fallback: ({ body }) =>
      JSON.stringify(body).includes('call_0') ? DEFAULT_TEXT : callTo('weather', undefined, 'call_0'),
  })
})

const freeMustAsk = (store = memoryStore()) =>
  toolApproval({ store, approved: (_, { metadata }) => metadata.plan !== 'free' })

function planSpy() {
  const plans: unknown[] = []
  const spy: Middleware = { name: 'spy', onToolResult: (_, { metadata }) => void plans.push(metadata.plan) }
  return { plans, spy }
}

/** Counts model calls and tool calls in `metadata`. */
function counting() {
  const counts: unknown[] = []
  const count = ({ metadata }: { metadata: Metadata }) => {
    metadata.count = Number(metadata.count ?? 0) + 1
    counts.push(metadata.count)
  }
  const counter: Middleware = { name: 'counter', beforeRequest: count, onToolCall: (_, context) => count(context) }
  return { counts, counter }
}

const drivers = (await loadDrivers()).flatMap((driver) => [false, true].map((stream) => ({ ...driver, stream })))

describe.each(drivers.filter(({ protocol }) => protocol !== 'responses'))(
  '$adapter on $protocol (stream: $stream)',
  ({ adapter, connect, stream }) => {
    it("tool hooks, layers and checks get the model call's metadata", async () => {
      const seen: unknown[] = []
      const see = ({ metadata }: { metadata: Metadata }) => void seen.push(metadata.plan)
      const spy: Middleware = {
        name: 'spy',
        onToolCall: (_, context) => see(context),
        handle: (name, args, _role, next, call) => see(call) ?? next(name, args),
        onToolResult: (_, context) => see(context),
      }
      const checker = guardrail({ toolResult: (_, context) => see(context) })
      const run = connect(server, { middleware: [spy, checker], ...weatherTool() })
      for (const plan of ['free', 'pro', undefined]) {
        await run({ stream, metadata: plan ? { plan } : undefined })
        expect([...new Set(seen)]).toEqual([plan])
        expect(seen.splice(0).length).toBeGreaterThanOrEqual(4)
      }
    })

    it('an approval rule reads it', async () => {
      const { cities, tools } = weatherTool()
      const run = connect(server, { middleware: [freeMustAsk()], tools })
      expect((await run({ stream, metadata: { plan: 'free' } })).resume).toBeDefined()
      expect(cities).toEqual([])
      await run({ stream, metadata: { plan: 'pro' } })
      expect(cities).toEqual(['Paris'])
    })

    it('what a hook puts there reaches the tool call, also after a pause', async () => {
      const { plans, spy } = planSpy()
      const lookUp: Middleware = {
        name: 'lookUp',
        beforeRequest: (context) => ({ ...context, metadata: { ...context.metadata, plan: 'free' } }),
      }
      const { resume } = await connect(server, { middleware: [lookUp, spy, freeMustAsk()], ...weatherTool() })({
        stream,
      })
      expect(plans).toEqual([])
      await resume?.({ approved: true })
      expect(plans).toEqual(['free'])
    })

    it('a resume without the metadata runs nothing, and leaves the approval open', async () => {
      const warnings = catchWarnings('HOOKLINE_METADATA_REQUIRED')
      const { plans, spy } = planSpy()
      const { cities, tools } = weatherTool()
      const run = connect(server, { middleware: [spy, freeMustAsk()], tools })
      // Only the pause knows of this metadata, as in another process.
      const { resume } = await withMetadata({ plan: 'free' }, () => run({ stream }))
      const refusal = await resume?.({ approved: true }).catch((error: unknown) => error)
      expect(shown([refusal, warnings]) + sent(server)).toContain('withMetadata')
      expect(cities).toEqual([])
      await withMetadata({ plan: 'free' }, () => resume?.({ approved: true }))
      expect([cities, plans]).toEqual([['Paris'], ['free']])
    })

    it('runs that ask for the same call at once each keep the object of withMetadata', async () => {
      const run = connect(server, { middleware: [counting().counter], ...weatherTool() })
      const objects = [{}, {}, { count: 10 }]
      await Promise.all(objects.map((metadata) => withMetadata(metadata, () => run({ stream }))))
      expect(objects).toEqual([{ count: 3 }, { count: 3 }, { count: 13 }])
    })

    it('without an object, no run sees the notes of another', async () => {
      const { counts, counter } = counting()
      const run = connect(server, { middleware: [counter], ...weatherTool() })
      for (const _ of [1, 2]) await run({ stream })
      const third = ['AI SDK', 'Genkit'].includes(adapter) ? 3 : 1
      expect(counts).toEqual([1, 2, third, 1, 2, third])
    })
  },
)

describe("metadata in the AI SDK's providerOptions", () => {
  const model = createOpenAI({ baseURL: server.openaiURL, apiKey: 'key' }).chat('gpt-4.1')
  const given = (metadata: object) => ({ providerOptions: { hookline: { metadata: metadata as never } } })

  function setUp(list: Middleware[], contextSchema?: z.ZodType) {
    const cities: string[] = []
    const inputSchema = z.object({ city: z.string() })
    const weather = tool({
      inputSchema,
      contextSchema: contextSchema as never,
      execute: ({ city }) => cities.push(city),
    })
    const call = {
      model: wrapLanguageModel({ model, middleware: toAiSdkMiddleware(list) }),
      tools: wrapAiSdkTools({ weather }, list),
      stopWhen: stepCountIs(3),
    }
    return { cities, call }
  }

  it("lasts for one run, though an agent's runs are given the same object", async () => {
    const { counts, counter } = counting()
    const metadata = { count: 10 }
    const agent = new ToolLoopAgent({ ...setUp([counter]).call, ...given(metadata) })
    await agent.generate({ prompt: 'Hi' })
    await (await agent.stream({ prompt: 'Hi' })).consumeStream()
    expect([counts, metadata]).toEqual([[11, 12, 13, 11, 12, 13], { count: 10 }])
  })

  it('does not pass to a run that goes on from the messages of another', async () => {
    const { counts, counter } = counting()
    const { call } = setUp([counter])
    const { responseMessages } = await generateText({ ...call, prompt: 'Hi', stopWhen: stepCountIs(1) })
    await generateText({ ...call, messages: [{ role: 'user', content: 'Hi' }, ...responseMessages] })
    expect(counts).toEqual([1, 2, 1])
  })

  it("takes prepareStep's values, and keeps the hooks' own", async () => {
    const seen: unknown[] = []
    const spy: Middleware = { name: 'spy', beforeRequest: ({ metadata }) => void seen.push({ ...metadata }) }
    const { call } = setUp([counting().counter, spy])
    await generateText({ ...call, prompt: 'Hi', prepareStep: ({ stepNumber }) => given({ stepNumber }) })
    expect(seen).toEqual([
      { stepNumber: 0, count: 1 },
      { stepNumber: 1, count: 3 },
    ])
  })

  it("is not hidden by a tool's own", async () => {
    const { cities, call } = setUp([freeMustAsk()], z.object({ metadata: z.any() }))
    const toolsContext = { weather: { metadata: { region: 'eu' } } } as never
    const { content } = await generateText({ ...call, prompt: 'Hi', toolsContext, ...given({ plan: 'free' }) })
    expect([content.at(-1)?.type, cities]).toEqual(['tool-approval-request', []])
  })

  it('is never guessed where two runs have asked for the very same call', async () => {
    const { cities, call } = setUp([freeMustAsk()])
    const prompt = [{ role: 'user' as const, content: [{ type: 'text' as const, text: 'Hi' }] }]
    const { providerOptions } = call.tools.weather
    const tools = [{ type: 'function' as const, name: 'weather', inputSchema: {}, providerOptions }]
    await call.model.doGenerate({ prompt, tools, ...given({ plan: 'pro', request: 1 }) })
    await generateText({ ...call, prompt: 'Hi', ...given({ plan: 'pro', request: 2 }) })
    expect(cities).toEqual(['Paris'])
    await generateText({ ...call, prompt: 'Hi', ...given({ plan: 'free' }) }).catch(() => {})
    expect(cities).toEqual(['Paris'])
  })

  it('has to be shown again by whoever resumes, here or with another list on the store', async () => {
    catchWarnings('HOOKLINE_METADATA_REQUIRED')
    const store = memoryStore()
    const [here, there] = [setUp([freeMustAsk(store)]), setUp([freeMustAsk(store)])]
    const free = given({ plan: 'free' })
    const { content, responseMessages } = await generateText({ ...here.call, prompt: 'Hi', ...free })
    const { approvalId } = content.at(-1) as { approvalId: string }
    const messages: ModelMessage[] = [
      { role: 'user', content: 'Hi' },
      ...responseMessages,
      { role: 'tool', content: [{ type: 'tool-approval-response', approvalId, approved: true }] },
    ]
    await expect(generateText({ ...here.call, messages, ...free })).rejects.toMatchObject({ code: 'METADATA_REQUIRED' })
    await generateText({ ...there.call, messages, ...free })
    expect(sent(server)).toContain('withMetadata')
    expect([...here.cities, ...there.cities]).toEqual([])
    await withMetadata({ plan: 'free' }, () => generateText({ ...there.call, messages }))
    expect(there.cities).toEqual(['Paris'])
  })
})

it("a client's tool calls get the metadata of the caller who got the reply", async () => {
  const tools = [
    defineTool({ name: 'weather', description: 'Tells', parameters: z.object({}), execute: () => 'Sunny' }),
  ]
  const client = wrapOpenAI(new OpenAI({ baseURL: server.openaiURL, apiKey: 'key' }), [freeMustAsk()], { tools })
  const reply = await client
    .withCaller({ metadata: { plan: 'free' } })
    .chat.completions.create({ model: 'gpt-4.1', messages: [{ role: 'user', content: 'Hi' }] })
  expect((await client.runToolCalls(reply)).interrupts).toHaveLength(1)
})

it('withMetadata reaches an Agent, a wrapped provider and a bridge, unless they are given their own', async () => {
  const { counter } = counting()
  const tools = [defineTool({ name: 'noop', description: 'Nothing', parameters: z.object({}), execute: () => 'Done' })]
  const provider = scriptedProvider(['One', 'Two', 'Three'])
  const [ambient, own] = [{}, {}]
  await withMetadata(ambient, async () => {
    await new Agent({ provider, middleware: [counter] }).run('Hi')
    await new Agent({ provider, middleware: [counter] }).run('Hi', { metadata: own })
    await composeMiddleware([counter])
      .wrap(provider)
      .complete({ messages: [{ role: 'user', content: 'Hi' }] })
    await new ToolBridge({ tools, middleware: [counter] }).call('noop', {})
  })
  expect([ambient, own]).toEqual([{ count: 3 }, { count: 1 }])
  expect(() => withMetadata('pro' as never, () => {})).toThrow('`metadata` must be')
})
