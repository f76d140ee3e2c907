import { SpanKind, SpanStatusCode, trace } from '@opentelemetry/api'
import * as conventions from '@opentelemetry/semantic-conventions/incubating'
import {
  Agent,
  type AgentOptions,
  composeMiddleware,
  createCacheMiddleware,
  createFallbackMiddleware,
  createRateLimitMiddleware,
  createRedactionMiddleware,
  createRetryMiddleware,
  defineTool,
  type Provider,
  ToolBridge,
  toolApproval,
  toolCache,
} from 'hookline'
import { createTracingMiddleware, type TracingOptions } from 'hookline/otel'
import { type ScriptedReply, scriptedProvider } from 'hookline/testing'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { z } from 'zod'
import { startSdk } from './sdk.js'

const KEY = `sk-proj-${'a1B2c3D4'.repeat(6)}`
const usage = { promptTokens: 7, completionTokens: 3, totalTokens: 10 }
const CHAT = { 'gen_ai.operation.name': 'chat', 'gen_ai.provider.name': 'openai', 'gen_ai.request.model': 'small' }
const ANSWERED = { ...CHAT, 'gen_ai.response.model': 'small' }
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
      ...ANSWERED,
      'hookline.call_id': expect.any(String),
      'hookline.outcome': 'ok',
      'hookline.attempts': 1,
      'hookline.time.hooks_ms': expect.any(Number),
      'hookline.time.queue_ms': 0,
      'hookline.time.backoff_ms': 0,
      'hookline.time.provider_ms': expect.any(Number),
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
    const attempts = ['failed', 'failed', 'ok'].map((outcome) => ({
      name: 'hookline.attempt',
      attributes: { 'hookline.attempt.outcome': outcome },
    }))
    expect(sdk.spans()).toMatchObject([{ status: { code: SpanStatusCode.UNSET }, events: [event, event, ...attempts] }])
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
    expect(await sdk.histogram('gen_ai.client.inference.duration')).toEqual([
      { attributes: ANSWERED, count: 2, sum: expect.any(Number) },
    ])
  })
})

describe('the record', () => {
  test('a span says where its nine seconds went, hooks included', async () => {
    const sdk = startSdk()
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'Date'] })
    onTestFinished(() => void vi.useRealTimers())
    const after = <T>(ms: number, value?: T) => new Promise<T>((resolve) => setTimeout(resolve, ms, value))
    const slow = { name: 'slow', beforeRequest: () => after<undefined>(1000) }
    const throttled = Object.assign(new Error('Slow down'), { status: 429, headers: { 'retry-after': '5' } })
    const middleware = [slow, createRetryMiddleware()]
    const run = agentOf([throttled, () => after(3000, 'Done')], { middleware }).run('Hi')
    await vi.advanceTimersByTimeAsync(9000)
    await run
    const [{ attributes, duration, events, startTime }] = sdk.spans()
    expect(duration).toEqual([9, 0])
    expect(attributes).toMatchObject({
      'hookline.time.hooks_ms': 1000,
      'hookline.time.backoff_ms': 5000,
      'hookline.time.provider_ms': 3000,
    })
    const attempts = events.filter(({ name }) => name === 'hookline.attempt')
    expect(attempts.map(({ time }) => time[0] - startTime[0])).toEqual([1, 6])
  })

  test('a span says why the cache missed', async () => {
    const sdk = startSdk()
    const middleware = [createCacheMiddleware()]
    const provider = model(['One', 'Two'])
    for (const systemPrompt of ['A', 'B', 'B']) await agentOf([], { provider, middleware, systemPrompt }).run('Hi')
    expect(sdk.spans().map(({ attributes }) => attributes['hookline.cache_miss'])).toEqual([
      'new',
      'system-changed',
      undefined,
    ])
  })

  test('a span names the model that answered, its server, the request and the bill', async () => {
    const sdk = startSdk()
    const counts = { ...usage, cacheReadTokens: 4, cacheWriteTokens: 2, reasoningTokens: 1 }
    const reply = { id: 'r', content: 'Hi', finishReason: 'stop' as const, usage: counts }
    const provider = {
      name: 'openai',
      model: 'gpt-4o',
      url: 'https://user:dummy-secret@api.openai.com/v1?key=dummy-secret',
      complete: async () => ({ ...reply, model: 'gpt-4o-2024-08-06', requestId: 'req_1' }),
    }
    const onSettled = vi.fn()
    await agentOf([], { provider, middleware: [{ name: 'audit', onSettled }] }).run('Hi')
    const [{ attributes }] = sdk.spans()
    expect(attributes).toMatchObject({
      'gen_ai.request.model': 'gpt-4o',
      'gen_ai.response.model': 'gpt-4o-2024-08-06',
      'server.address': 'api.openai.com',
      'server.port': 443,
      'hookline.request_id': 'req_1',
      'hookline.call_id': onSettled.mock.calls[0][0].callId,
      'hookline.cost': onSettled.mock.calls[0][0].cost,
      'gen_ai.usage.cache_read.input_tokens': 4,
      'gen_ai.usage.cache_write.input_tokens': 2,
      'gen_ai.usage.reasoning.output_tokens': 1,
    })
    expect(attributes['hookline.cost']).toBeGreaterThan(0)
    expect(JSON.stringify(attributes)).not.toContain('dummy-secret')
    expect(await sdk.counter('gen_ai.client.inference.usage.cache_read.input_tokens')).toEqual([4])
  })

  test('a call that a hook refuses, or that is made by hand, has a span too', async () => {
    const sdk = startSdk()
    const guard = { name: 'guard', beforeRequest: () => Promise.reject(new RangeError('No')) }
    await expect(agentOf([], { middleware: [guard] }).run('Hi')).rejects.toThrow('No')
    const pipeline = composeMiddleware([createTracingMiddleware()])
    const context = await pipeline.runBeforeRequest({ ...HELLO, tools: [], request: HELLO, metadata: {} })
    await pipeline.runAfterResponse({ id: 'r', content: 'Hi', finishReason: 'stop', usage }, context)
    expect(sdk.spans().map(({ attributes }) => attributes)).toMatchObject([
      { 'error.type': 'RangeError', 'hookline.attempts': 0 },
      { 'gen_ai.usage.input_tokens': 7 },
    ])
  })

  test('a layer further out that calls next twice makes one span', async () => {
    const sdk = startSdk()
    const twice = { name: 'twice', wrapRequest: (context, next) => next(context).then(() => next(context)) }
    await composeMiddleware([twice, createTracingMiddleware()])
      .wrap(model(['One', 'Two']))
      .complete(HELLO)
    expect(sdk.spans()).toMatchObject([{ attributes: { 'hookline.attempts': 2 } }])
  })

  test("a tool's span says that a cache answered", async () => {
    const sdk = startSdk()
    const middleware = [createTracingMiddleware(), toolCache({ tools: ['weather'] })]
    const bridge = new ToolBridge({ tools: [weatherTool()], middleware })
    for (const _ of [1, 2]) await bridge.call('weather', { city: 'Paris' })
    expect(sdk.spans().map(({ attributes }) => attributes['hookline.cached'])).toEqual([undefined, true])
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
    expect(await sdk.histogram('gen_ai.client.inference.time_to_first_chunk')).toMatchObject([{ count: 1 }])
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
    for (const [type, sum] of Object.entries({ input: 7, output: 3 })) {
      const requests = await sdk.histogram(`gen_ai.client.inference.operation.${type}_tokens`)
      expect(requests).toEqual([{ attributes: ANSWERED, count: 1, sum }])
      expect(await sdk.counter(`gen_ai.client.inference.usage.${type}_tokens`)).toEqual([sum])
    }
    const hits = sdk.spans().filter(({ attributes }) => attributes['hookline.cached'])
    expect(hits.map(({ attributes }) => attributes['gen_ai.usage.input_tokens'])).toEqual([undefined, undefined])
    const durations = await sdk.histogram('gen_ai.client.inference.duration')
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
    expect(await sdk.histogram('gen_ai.client.inference.operation.input_tokens')).toMatchObject([{ attributes }])
    expect(sdk.spans()).toMatchObject([
      {
        name: 'chat large',
        attributes: { ...attributes, 'hookline.fallback_from': 'small' },
        events: [{ attributes: CHAT }, { attributes: CHAT }, { attributes: { 'gen_ai.response.model': 'large' } }],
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
    expect(Object.values(conventions)).toEqual(
      expect.arrayContaining(names.filter((name) => !name.startsWith('hookline.'))),
    )
  })

  test.each([false, true])('no redacted value reaches a span (content: %s)', async (content) => {
    const sdk = startSdk()
    const [email, password] = ['ann.lee@example.com', 'Zq8kLm2vXw9p']
    const call = {
      content: `Using ${password}`,
      toolCalls: [{ id: 'c1', name: 'weather', arguments: { city: email } }],
    }
    const tools = [weatherTool(() => Promise.reject(new Error(`No mailbox ${email}`)))]
    const middleware = [createRedactionMiddleware()]
    const agent = agentOf([call, new Error(`Bad login ${email} ${password}`)], { tools, middleware }, { content })
    await expect(agent.run(`I am ${email}, and DB_PASSWORD=${password}`)).rejects.toThrow('Bad login')
    const all = JSON.stringify(sdk.spans().map(({ attributes, status, events }) => [attributes, status, events]))
    expect([all.includes('Bad login'), all.includes('No mailbox')]).toEqual([true, content])
    expect(all).not.toMatch(new RegExp(`${email}|${password}`))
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
    expect(await sdk.histogram('gen_ai.client.inference.duration')).toMatchObject([{ count: 1 }])
  })

  test('providers that are given take the place of the global ones', async () => {
    const [global, own] = [startSdk(), startSdk({ global: false })]
    await agentOf(['Done'], {}, own.providers).run('Hi')
    expect([global.spans().length, own.spans().length]).toEqual([0, 1])
    expect(await own.histogram('gen_ai.client.inference.duration')).toHaveLength(1)
  })

  test('a wrong option is named', () => {
    expect(() => createTracingMiddleware({ tracerProvider: {} as never })).toThrow('`tracerProvider` must be')
    expect(() => createTracingMiddleware({ contents: true } as never)).toThrow('unknown option `contents`')
  })
})

test.each([false, true])(
  "an error's quotation of the conversation is recorded only with content (%s)",
  async (content) => {
    const sdk = startSdk()
    const prompt = 'My diagnosis is "chronic migraine".\nWhat should I tell my employer?'
    const message = `Invalid input ${JSON.stringify(prompt)}, near '${prompt.slice(3, 34)}' in messages[0]`
    await agentOf([Object.assign(new Error(message), { status: 400 })], {}, { content })
      .run(prompt)
      .catch(() => {})
    const [{ status, events }] = sdk.spans()
    const expected = content ? message : "Invalid input [content], near '[content]' in messages[0]"
    expect([status.message, events[0].attributes['exception.message']]).toEqual([expected, expected])
  },
)
