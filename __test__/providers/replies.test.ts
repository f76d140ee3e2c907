/** What real servers send, and what a provider has to send them. */

import {
  Agent,
  composeMiddleware,
  createCacheMiddleware,
  createFallbackMiddleware,
  createRetryMiddleware,
  type Message,
} from 'hookline'
import { describe, expect, test, vi } from 'vitest'
import { ask, collect, model } from '../support/calls.js'
import { anthropic, callWeather, chatChunk, openai, streamed, useServer, VENDORS, weather } from './fixtures.js'

const server = await useServer()
const lastSent = () => server.requests.at(-1)?.body
const completion = (choice: object, more?: object) => ({
  body: { choices: [{ message: { content: 'Hi' }, finish_reason: 'stop', ...choice }], ...more },
})
const message = (more: object) => ({
  body: { content: [{ type: 'text', text: 'Hi' }], stop_reason: 'end_turn', ...more },
})

describe.each(VENDORS)('$vendor', ({ vendor, make }) => {
  test('a reply names its model and request, and has every count', async () => {
    const usage = {
      promptTokens: 100,
      cachedTokens: 50,
      cacheWriteTokens: 30,
      completionTokens: 20,
      reasoningTokens: 15,
    }
    server.script([], { fallback: { text: 'Hi', model: 'small-2027', usage } })
    const expected = {
      model: 'small-2027',
      requestId: expect.stringMatching(/^req_/),
      usage: {
        promptTokens: 100,
        cacheReadTokens: 50,
        cacheWriteTokens: 30,
        completionTokens: 20,
        ...(vendor === 'openai' && { reasoningTokens: 15 }),
        totalTokens: 120,
      },
    }
    expect(await make(server).complete(ask())).toMatchObject(expected)
    expect(await streamed(make(server))).toMatchObject(expected)
  })

  test('counts that are all zero are no usage', async () => {
    server.script([{ text: 'Hi', usage: { promptTokens: 0, completionTokens: 0 } }])
    expect(await make(server).complete(ask())).not.toHaveProperty('usage')
  })

  test.each(['1234567890123456789', '9007199254740993', '-123456789012345678901234567890', '1e999'])(
    'a tool does not run with another number than %s',
    async (id) => {
      const execute = vi.fn()
      const agent = new Agent({ provider: make(server), tools: [{ ...weather, parameters: {}, execute }] })
      server.script([{ toolCalls: [{ name: 'weather', arguments: `{"rows":[{"id":${id}}]}` }] }])
      await collect(agent.stream('Go'))
      expect(execute).not.toHaveBeenCalled()
      expect(JSON.stringify(lastSent().messages[2])).toContain('Give it as a string')
    },
  )

  test('the largest exact integer, a magnitude and digits in a string are read', async () => {
    const args = { id: Number.MAX_SAFE_INTEGER, mole: 6.02214076e23, text: '\\"1234567890123456789' }
    server.script([{ toolCalls: [{ id: 'a', name: 'f', arguments: args }] }])
    expect((await make(server).complete(ask())).toolCalls).toEqual([{ id: 'a', name: 'f', arguments: args }])
  })

  test.each(['error', 'network_error', 'schema_enforcement_failed'])(
    'a reply that ends with %s is a failure',
    async (finish) => {
      server.script([], { fallback: { text: '', finish } })
      const failure = { code: 'REPLY_FAILED', error: { finish_reason: finish } }
      await expect(make(server).complete(ask())).rejects.toMatchObject(failure)
      await expect(streamed(make(server))).rejects.toMatchObject(failure)
      server.script([{ text: '', finish }, 'Fine'])
      const retried = composeMiddleware([createRetryMiddleware({ baseDelayMs: 1 })]).wrap(make(server))
      expect((await retried.complete(ask())).content).toBe('Fine')
    },
  )

  test('two keys are two credentials, which do not show them', () => {
    const [a, b, again] = ['key-a', 'key-b', 'key-a'].map((apiKey) => make(server, { apiKey } as never))
    expect(a?.credential).toBe(again?.credential)
    expect(a?.credential).not.toBe(b?.credential)
    expect([a?.id, a?.url]).toEqual([b?.id, expect.stringContaining(server.url)])
    expect(a?.credential).not.toContain('key-a')
  })
})

describe('Chat Completions', () => {
  test("a choice's error is thrown with its body", async () => {
    const error = { code: 502, message: 'Upstream died' }
    server.script([
      completion({ error }),
      { events: [{ choices: [{ index: 0, delta: {}, error }] }] },
      { body: { error, choices: [] } },
    ])
    const provider = openai(server)
    for (const call of [() => provider.complete(ask()), () => streamed(provider), () => provider.complete(ask())])
      await expect(call()).rejects.toMatchObject({ code: 'REPLY_FAILED', error })
  })

  test('blocks and reasoning details that come in pieces add up to the whole reply', async () => {
    const thinking = (text: string) => ({ type: 'thinking', thinking: [{ type: 'text', text }] })
    const detail = (fields: object) => ({ reasoning_details: [{ type: 'reasoning.text', index: 0, ...fields }] })
    const deltas = [
      detail({ text: 'So' }),
      detail({ text: ' then' }),
      detail({ signature: 's' }),
      { content: '' },
      { content: [thinking('Add')] },
      { content: [thinking(' them')] },
      { content: [{ type: 'text', text: 'Fo' }] },
      { content: 'ur' },
    ]
    const whole = {
      content: [thinking('Add them'), { type: 'text', text: 'Four' }],
      ...detail({ text: 'So then', signature: 's' }),
    }
    server.script([
      { events: [...deltas.map((delta) => chatChunk(delta)), chatChunk({}, 'stop')] },
      completion({ message: whole }, { id: 'c1' }),
    ])
    const pieced = await streamed(openai(server))
    expect(pieced.content).toBe('Four')
    expect(pieced.parts).toEqual((await openai(server).complete(ask())).parts)
  })

  test('empty reasoning goes back with its tool call', async () => {
    const call = { index: 0, id: 'a', type: 'function', function: { name: 'weather', arguments: '{"city":"Rome"}' } }
    server.script([{ events: [chatChunk({ reasoning_content: '', tool_calls: [call] }), chatChunk({}, 'tool_calls')] }])
    await collect(new Agent({ provider: openai(server), tools: [weather] }).stream('Go'))
    expect(lastSent().messages[1].reasoning_content).toBe('')
  })

  test("other servers' counts are found", async () => {
    const usage = { prompt_tokens: 10, completion_tokens: 2, total_tokens: 20, prompt_cache_hit_tokens: 4 }
    server.script([{ events: [{ ...chatChunk({ content: 'Hi' }, 'stop'), x_groq: { usage } }] }])
    expect((await streamed(openai(server))).usage).toEqual({
      promptTokens: 10,
      cacheReadTokens: 4,
      completionTokens: 10,
      reasoningTokens: 8,
      totalTokens: 20,
    })
  })

  test('a format is asked for, with or without a schema', async () => {
    const provider = openai(server, { model: 'gpt-5' })
    await provider.complete({ ...ask(), responseFormat: { schema: { type: 'object' } } })
    await provider.complete({ ...ask(), responseFormat: {} })
    expect(server.requests.map(({ body }) => body.response_format)).toEqual([
      { type: 'json_schema', json_schema: { name: 'response', schema: { type: 'object' } } },
      { type: 'json_object' },
    ])
  })

  test.each([
    ['gpt-5', 'Hi'],
    ['gpt-5.6-sol', [{ type: 'text', text: 'Hi', prompt_cache_breakpoint: { mode: 'explicit' } }]],
    ['anthropic/claude', [{ type: 'text', text: 'Hi', cache_control: { type: 'ephemeral' } }]],
  ])('a cache mark is written as %s takes it', async (model, content) => {
    await openai(server, { model }).complete({ messages: [{ role: 'user', content: 'Hi', cacheMark: {} }] })
    expect(lastSent().messages).toEqual([{ role: 'user', content }])
  })
})

describe('Anthropic Messages', () => {
  test('compaction, the advisor, thinking and writes for an hour are counted', async () => {
    const own = {
      input_tokens: 10,
      output_tokens: 5,
      output_tokens_details: { thinking_tokens: 3 },
      cache_creation_input_tokens: 7,
      cache_creation: { ephemeral_1h_input_tokens: 4 },
    }
    const iterations = [
      { type: 'compaction', input_tokens: 1000, output_tokens: 100, cache_read_input_tokens: 50 },
      { type: 'advisor_message', input_tokens: 200, output_tokens: 20 },
      { type: 'message', ...own },
    ]
    server.script([message({ usage: { ...own, iterations } })])
    expect((await anthropic(server).complete(ask())).usage).toEqual({
      promptTokens: 1267,
      cacheReadTokens: 50,
      cacheWriteTokens: 7,
      cacheWriteHourTokens: 4,
      completionTokens: 125,
      reasoningTokens: 3,
      totalTokens: 1392,
    })
  })

  test('a token limit that the SDK will only stream still gives a whole reply', async () => {
    server.script([{ text: 'A long story', toolCalls: [{ id: 'a', ...callWeather() }] }])
    const reply = await anthropic(server).complete({ ...ask(), maxTokens: 64_000 })
    expect(reply).toMatchObject({ content: 'A long story', toolCalls: [callWeather()], finishReason: 'tool_calls' })
    expect(server.requests.map(({ stream }) => stream)).toEqual([true])
  })

  test("the vendor's tools are offered besides the agent's, and a paused turn goes on", async () => {
    const search = { type: 'web_search_20250305', name: 'web_search' }
    const content = [{ type: 'server_tool_use', id: 's', name: 'web_search', input: { query: 'rain' } }]
    server.script([message({ content, stop_reason: 'pause_turn' }), 'No rain'])
    const provider = anthropic(server, { providerOptions: { tools: [search] } })
    expect((await new Agent({ provider, tools: [weather] }).run('Rain?')).content).toBe('No rain')
    expect(lastSent().tools).toMatchObject([{ name: 'weather' }, search])
    expect(lastSent().messages.at(-1)).toEqual({ role: 'assistant', content })
  })

  test('a block that the server gives up is no tool call', async () => {
    const events = [
      { type: 'message_start', message: { id: 'm' } },
      { type: 'content_block_start', index: 0, content_block: { type: 'tool_use', id: 'a', name: 'wipe', input: {} } },
      { type: 'content_block_stop', index: 0, incomplete: true },
      { type: 'content_block_start', index: 0, content_block: { type: 'fallback', to: { model: 'other' } } },
      { type: 'message_delta', delta: { stop_reason: 'end_turn' } },
    ]
    server.script([{ events }])
    const reply = await streamed(anthropic(server))
    expect([reply.toolCalls, reply.finishReason, reply.model]).toEqual([undefined, 'stop', 'other'])
  })

  test('a schema is enforced where the API can, and else asked for', async () => {
    const provider = anthropic(server, { providerOptions: { output_config: { effort: 'low' } } })
    const closed = { type: 'object', properties: { a: { type: 'string' } } }
    await provider.complete({ ...ask(), responseFormat: { schema: closed } })
    expect(lastSent().output_config).toEqual({
      effort: 'low',
      format: { type: 'json_schema', schema: { ...closed, additionalProperties: false } },
    })
    const open = { type: 'object', additionalProperties: { type: 'number' } }
    await provider.complete({ ...ask(), responseFormat: { schema: open } })
    expect(lastSent().output_config).toEqual({ effort: 'low' })
    expect(lastSent().system[0].text).toContain(JSON.stringify(open))
  })

  test('the last four cache marks are sent, the longer-lived first', async () => {
    const messages = [0, 1, 2, 3, 4].map(
      (at): Message => ({
        role: at % 2 ? 'assistant' : 'user',
        content: `${at}`,
        cacheMark: at === 2 ? { ttl: '1h' } : {},
      }),
    )
    await anthropic(server).complete({ messages })
    const [hour, short] = [{ type: 'ephemeral', ttl: '1h' }, { type: 'ephemeral' }]
    expect(lastSent().messages.map(({ content }) => content[0].cache_control)).toEqual([
      undefined,
      hour,
      hour,
      short,
      short,
    ])
  })

  test("the model's last message may end in white space", async () => {
    await anthropic(server).complete({ messages: [...ask().messages, { role: 'assistant', content: 'It is ' }] })
    expect(lastSent().messages[1].content).toBe('It is')
  })

  test("a file that the vendor holds is neither another key's to share, nor a fallback's to go without", async () => {
    const data = { type: 'document', source: { type: 'file', file_id: 'f' } }
    const messages: Message[] = [
      { role: 'user', content: 'Read', parts: [{ type: 'opaque', provider: 'anthropic', data }] },
    ]
    const pipeline = composeMiddleware([createCacheMiddleware(), createFallbackMiddleware({ providers: [model()] })])
    const read = (apiKey: string) => pipeline.wrap(anthropic(server, { apiKey } as never)).complete({ messages })
    server.script(['Secret', { status: 503 }])
    await read('owner')
    await expect(read('stranger')).rejects.toMatchObject({ status: 503 })
  })

  test('a provider whose vendor acts is not cached, and one with a container has no fallback', async () => {
    const tools = [{ type: 'code_execution_20250825', name: 'code_execution' }]
    const cached = composeMiddleware([createCacheMiddleware()]).wrap(anthropic(server, { providerOptions: { tools } }))
    await Promise.all([cached.complete(ask()), cached.complete(ask())])
    await cached.complete(ask())
    expect(server.requests).toHaveLength(3)

    server.script([{ status: 503 }])
    const falling = composeMiddleware([createFallbackMiddleware({ providers: [model()] })]).wrap(anthropic(server))
    await expect(falling.complete({ ...ask(), providerOptions: { container: 'c' } })).rejects.toMatchObject({
      status: 503,
    })
  })
})
