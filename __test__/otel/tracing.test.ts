import { SpanKind, SpanStatusCode, trace } from '@opentelemetry/api'
import * as conventions from '@opentelemetry/semantic-conventions/incubating'
import {
  Agent,
  type AgentOptions,
  composeMiddleware,
  createCacheMiddleware,
  createFallbackMiddleware,
  createRateLimitMiddleware,
  createRetryMiddleware,
  defineTool,
  type Provider,
  ToolBridge,
  toolApproval,
} from 'hookline'
import { createTracingMiddleware, type TracingOptions } from 'hookline/otel'
import { type ScriptedReply, scriptedProvider } from 'hookline/testing'
import { describe, expect, test, vi } from 'vitest'
import { z } from 'zod'
import { startSdk } from './sdk.js'

const KEY = `sk-proj-${'a1B2c3D4'.repeat(6)}`
const usage = { promptTokens: 7, completionTokens: 3, totalTokens: 10 }
const CHAT = { 'gen_ai.operation.name': 'chat', 'gen_ai.provider.name': 'openai', 'gen_ai.request.model': 'small' }
const CALL = { toolCalls: [{ id: 'c1', name: 'weather', arguments: { city: 'Paris' } }], usage }
const HELLO = { messages: [{ role: 'user' as const, content: 'Hello' }] }

const activeSpanId = () => trace.getActiveSpan()?.spanContext().spanId
const unavailable = (message = 'Unavailable') => Object.assign(new Error(message), { status: 503 })
const model = (replies: ScriptedReply[], names = { name: 'openai', model: 'small' }) => ({
  ...scriptedProvider(replies),
  ...names,
})

const weatherTool = (execute: () => unknown = () => 'Sunny') =>
  defineTool({ name: 'weather', description: 'Forecasts', parameters: z.object({ city: z.string() }), execute })

function agentOf(replies: ScriptedReply[], more: Partial<AgentOptions> = {}, options?: TracingOptions): Agent {
  const middleware = [createTracingMiddleware(options), composeMiddleware(more.middleware ?? [])]
  return new Agent({ provider: model(replies), tools: [weatherTool()], ...more, middleware })
}

describe('spans', () => {
  test('a run gives a span for each model call and tool call, with no text of the conversation', async () => {
    const sdk = startSdk()
    const settings = { temperature: 0, maxTokens: 50, systemPrompt: 'Be brief.' }
    await agentOf([CALL, { content: 'It is sunny.', usage }], settings).run('Weather in Paris?')
    expect(sdk.spans().map(({ name, kind }) => [name, kind])).toEqual([
      ['chat small', SpanKind.CLIENT],
      ['execute_tool weather', SpanKind.INTERNAL],
      ['chat small', SpanKind.CLIENT],
    ])
    expect(sdk.spans()[0]?.attributes).toEqual({
      ...CHAT,
      'gen_ai.request.temperature': 0,
      'gen_ai.request.max_tokens': 50,
      'gen_ai.response.id': 'reply_1',
      'gen_ai.response.finish_reasons': ['tool_calls'],
      'gen_ai.usage.input_tokens': 7,
      'gen_ai.usage.output_tokens': 3,
    })
    expect(sdk.spans()[1]?.attributes).toEqual({
      'gen_ai.operation.name': 'execute_tool',
      'gen_ai.tool.name': 'weather',
      'gen_ai.tool.type': 'function',
      'gen_ai.tool.call.id': 'c1',
      'gen_ai.tool.description': 'Forecasts',
    })
  })

  test("each is a child of its own caller's, and active in the provider and the tool, after a queue and a retry too", async () => {
    const sdk = startSdk()
    const shared = [
      createRateLimitMiddleware({ maxConcurrent: 1, wait: true }),
      createRetryMiddleware({ baseDelayMs: 1 }),
    ]
    const caller = (name: string) =>
      trace.getTracer('test').startActiveSpan(name, async (span) => {
        const active: unknown[] = []
        const noting =
          <T>(value: T) =>
          () => {
            active.push(activeSpanId())
            return value
          }
        const tools = [weatherTool(noting('Sunny'))]
        await agentOf([unavailable(), noting(CALL), noting('Done')], { tools, middleware: shared }).run(name)
        return { id: span.spanContext().spanId, active }
      })
    for (const { id, active } of await Promise.all(['a', 'b', 'c'].map(caller))) {
      const children = sdk.spans().filter((span) => span.parentSpanId === id)
      expect(active).toHaveLength(3)
      expect(children.map((span) => span.spanContext().spanId)).toEqual(active)
    }
  })

  test('a retried call is one span, with an event for each failed attempt', async () => {
    const sdk = startSdk()
    await agentOf([unavailable(), unavailable(), 'Done'], {
      middleware: [createRetryMiddleware({ baseDelayMs: 1 })],
    }).run('Hi')
    const event = { name: 'hookline.attempt.failed', attributes: { 'error.type': '503' } }
    expect(sdk.spans()).toMatchObject([{ status: { code: SpanStatusCode.UNSET }, events: [event, event] }])
  })

  test('a failure passes through as the same object, and its key reaches no span', async () => {
    const sdk = startSdk()
    const error = unavailable(`GET https://example.com/v1?key=dummy-secret failed for ${KEY}`)
    await expect(agentOf([error]).run('Hi')).rejects.toBe(error)
    const [{ status, attributes, events }] = sdk.spans()
    expect(status).toEqual({ code: SpanStatusCode.ERROR, message: expect.stringContaining('key=[redacted]') })
    expect(attributes['error.type']).toBe('503')
    expect(JSON.stringify([status, attributes, events])).not.toMatch(/dummy-secret|a1B2/)
  })

  test('a refusal has its code as the error type', async () => {
    const sdk = startSdk()
    const agent = agentOf(['Done'], { middleware: [createRateLimitMiddleware({ maxRequestsPerMinute: 1 })] })
    await agent.run('Hi')
    await expect(agent.run('Hi')).rejects.toThrow('Rate limit exceeded')
    expect(sdk.spans().map(({ attributes }) => attributes['error.type'])).toEqual([undefined, 'RATE_LIMITED'])
  })

  test('failed, invalid and unknown tool calls have spans, without their error text', async () => {
    const sdk = startSdk()
    const tools = [weatherTool(() => Promise.reject(new TypeError('No data for Paris')))]
    const bridge = new ToolBridge({ tools, middleware: [createTracingMiddleware()] })
    await expect(bridge.call('weather', { city: 'Paris' })).rejects.toThrow('No data')
    await expect(bridge.call('weather', {})).rejects.toThrow('Invalid')
    await expect(bridge.call('made_up')).rejects.toThrow('not found')
    const status = { code: SpanStatusCode.ERROR }
    expect(sdk.spans().map((span) => [span.name, span.attributes['error.type'], span.status])).toEqual([
      ['execute_tool weather', 'TypeError', status],
      ['execute_tool weather', 'invalid-input', status],
      ['execute_tool', 'invalid-tool-name', status],
    ])
  })

  test('a pause for approval is no error', async () => {
    const sdk = startSdk()
    const { finishReason } = await agentOf([CALL], { middleware: [toolApproval({ approved: [] })] }).run('Hi')
    expect(finishReason).toBe('interrupted')
    expect(sdk.spans()[1]).toMatchObject({
      status: { code: SpanStatusCode.UNSET },
      attributes: { 'hookline.paused': true },
    })
  })

  test("the user's attributes go on spans and stay off metrics", async () => {
    const sdk = startSdk()
    const agent = agentOf([CALL, 'Done'], {}, { attributes: ({ principal }) => ({ 'enduser.id': principal }) })
    await agent.run('Hi', { principal: 'tenant-1' })
    expect(sdk.spans().map(({ attributes }) => attributes['enduser.id'])).toEqual(Array(3).fill('tenant-1'))
    expect(await sdk.histogram('gen_ai.client.operation.duration')).toEqual([
      { attributes: CHAT, count: 2, sum: expect.any(Number) },
    ])
  })
})

describe('streams', () => {
  /** It sends one chunk, and the rest only when told to. */
  function slowStream() {
    let finish = () => {}
    const provider: Provider = {
      ...model([]),
      async *stream() {
        const finished = new Promise<void>((resolve) => {
          finish = resolve
        })
        yield { id: 'r', delta: { content: 'Hel' } }
        await finished
        yield { id: 'r', delta: { content: 'lo' }, finishReason: 'stop', usage }
      },
    }
    const stream = composeMiddleware([createTracingMiddleware({ content: true })])
      .wrap(provider)
      .stream(HELLO)
    return { chunks: stream[Symbol.asyncIterator](), finish: () => finish() }
  }

  test('chunks flow while the span is open, and it ends with the usage', async () => {
    const sdk = startSdk()
    const { chunks, finish } = slowStream()
    expect((await chunks.next()).value.delta).toEqual({ content: 'Hel' })
    expect(sdk.spans()).toEqual([])
    finish()
    while (!(await chunks.next()).done);
    expect(sdk.spans()[0]?.attributes).toMatchObject({
      'gen_ai.request.stream': true,
      'gen_ai.response.time_to_first_chunk': expect.any(Number),
      'gen_ai.usage.output_tokens': 3,
    })
    expect(await sdk.histogram('gen_ai.client.operation.time_to_first_chunk')).toMatchObject([{ count: 1 }])
  })

  test('leaving a stream early ends its span', async () => {
    const sdk = startSdk()
    const { chunks } = slowStream()
    await chunks.next()
    await chunks.return?.()
    await vi.waitFor(() => expect(sdk.spans()).toMatchObject([{ attributes: { 'error.type': 'AbortError' } }]), 30_000)
  })
})

describe('metrics', () => {
  test('cache hits and calls that share a flight add no tokens', async () => {
    const sdk = startSdk()
    const agent = agentOf([{ content: 'Done', usage }], { middleware: [createCacheMiddleware()] })
    await Promise.all([agent.run('Hi'), agent.run('Hi')])
    for await (const _ of agent.stream('Hi'));
    expect(await sdk.histogram('gen_ai.client.token.usage')).toEqual([
      { attributes: { ...CHAT, 'gen_ai.token.type': 'input' }, count: 1, sum: 7 },
      { attributes: { ...CHAT, 'gen_ai.token.type': 'output' }, count: 1, sum: 3 },
    ])
    const hits = sdk.spans().filter(({ attributes }) => attributes['hookline.cached'])
    expect(hits.map(({ attributes }) => attributes['gen_ai.usage.input_tokens'])).toEqual([undefined, undefined])
    const durations = await sdk.histogram('gen_ai.client.operation.duration')
    expect(durations.map(({ attributes, count }) => [attributes['hookline.cached'], count]).sort()).toEqual([
      [undefined, 1],
      [true, 2],
    ])
  })

  test("a fallback's tokens are booked on the model that answered", async () => {
    const sdk = startSdk()
    const spare = model([{ content: 'Done', usage }], { name: 'google.generative-ai', model: 'large' })
    await agentOf([unavailable()], { middleware: [createFallbackMiddleware({ providers: [spare] })] }).run('Hi')
    const attributes = { 'gen_ai.provider.name': 'gcp.gemini', 'gen_ai.request.model': 'large' }
    expect(await sdk.histogram('gen_ai.client.token.usage')).toMatchObject([{ attributes }, { attributes }])
    expect(sdk.spans()).toMatchObject([
      {
        name: 'chat large',
        attributes: { ...attributes, 'hookline.fallback_from': 'small' },
        events: [{ attributes: CHAT }],
      },
    ])
  })
})

describe('content', () => {
  const parsed = (attributes: object = {}, name: string) => JSON.parse((attributes as Record<string, string>)[name])

  test('when asked for, it has the forms and names of the conventions', async () => {
    const sdk = startSdk()
    const agent = agentOf([CALL, 'It is sunny.'], { systemPrompt: 'Be brief.' }, { content: true })
    const parts = [{ type: 'image' as const, data: 'AAAA', mediaType: 'image/png' }]
    for await (const _ of agent.stream([{ role: 'user', content: 'Here?', parts }]));
    const [, tool, chat] = sdk.spans().map(({ attributes }) => attributes)
    expect(parsed(chat, 'gen_ai.system_instructions')).toEqual([{ type: 'text', content: 'Be brief.' }])
    expect(parsed(chat, 'gen_ai.input.messages')).toEqual([
      {
        role: 'user',
        parts: [
          { type: 'blob', modality: 'image', mime_type: 'image/png' },
          { type: 'text', content: 'Here?' },
        ],
      },
      { role: 'assistant', parts: [{ type: 'tool_call', ...CALL.toolCalls[0] }] },
      { role: 'tool', parts: [{ type: 'tool_call_response', id: 'c1', response: 'Sunny' }] },
    ])
    expect(parsed(chat, 'gen_ai.output.messages')).toEqual([
      { role: 'assistant', parts: [{ type: 'text', content: 'It is sunny.' }], finish_reason: 'stop' },
    ])
    expect(parsed(chat, 'gen_ai.tool.definitions')).toMatchObject([
      { name: 'weather', parameters: { required: ['city'] } },
    ])
    expect(parsed(tool, 'gen_ai.tool.call.arguments')).toEqual({ city: 'Paris' })
    expect(parsed(tool, 'gen_ai.tool.call.result')).toBe('Sunny')
    const names = sdk.spans().flatMap(({ attributes }) => Object.keys(attributes))
    expect(Object.values(conventions)).toEqual(expect.arrayContaining(names))
  })

  test('it shows the request as the hooks left it', async () => {
    const sdk = startSdk()
    const agent = agentOf(
      ['Done'],
      { middleware: [{ name: 'mask', beforeRequest: (context) => ({ ...context, request: HELLO }) }] },
      { content: true },
    )
    await agent.run('Private')
    expect(parsed(sdk.spans()[0]?.attributes, 'gen_ai.input.messages')[0].parts).toEqual([
      { type: 'text', content: 'Hello' },
    ])
  })

  test('credentials are taken out of it, and a result that is not JSON does not fail the call', async () => {
    const sdk = startSdk()
    const cycle: Record<string, unknown> = {}
    cycle.self = cycle
    const tools = [defineTool({ name: 'login', description: '', parameters: { type: 'object' }, execute: () => cycle })]
    const bridge = new ToolBridge({ tools, middleware: [createTracingMiddleware({ content: true })] })
    expect(await bridge.call('login', { password: 'hunter2', note: `use ${KEY}`, key: 1 })).toBe(cycle)
    const attributes = sdk.spans()[0]?.attributes
    expect(parsed(attributes, 'gen_ai.tool.call.arguments')).toEqual({
      password: '[redacted]',
      note: 'use [redacted]',
      key: 1,
    })
    expect(attributes).not.toHaveProperty(['gen_ai.tool.call.result'])
  })
})

describe('set-up', () => {
  test('it works before the SDK has started, and reports once it has', async () => {
    const agent = agentOf(['Early', 'Late'])
    expect((await agent.run('Hi')).content).toBe('Early')
    const sdk = startSdk()
    await agent.run('Hi')
    expect(sdk.spans()).toHaveLength(1)
    expect(await sdk.histogram('gen_ai.client.operation.duration')).toMatchObject([{ count: 1 }])
  })

  test('providers that are given take the place of the global ones', async () => {
    const [global, own] = [startSdk(), startSdk({ global: false })]
    await agentOf(['Done'], {}, own.providers).run('Hi')
    expect([global.spans().length, own.spans().length]).toEqual([0, 1])
    expect(await own.histogram('gen_ai.client.operation.duration')).toHaveLength(1)
  })

  test('a wrong option is named', () => {
    expect(() => createTracingMiddleware({ tracerProvider: {} as never })).toThrow('`tracerProvider` must be')
    expect(() => createTracingMiddleware({ contents: true } as never)).toThrow('unknown option `contents`')
  })
})
