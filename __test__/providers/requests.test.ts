import { inspect } from 'node:util'
import { Anthropic } from '@anthropic-ai/sdk'
import { Agent, composeMiddleware, createCacheMiddleware, defineTool, memoryStore, ToolOutput } from 'hookline'
import { AnthropicProvider } from 'hookline/anthropic'
import { OpenAIProvider } from 'hookline/openai'
import { AzureOpenAI, OpenAI } from 'openai'
import { describe, expect, test } from 'vitest'
import { ask } from '../support/calls.js'
import { anthropic, callWeather, openai, streamed, useServer, VENDORS, weather } from './fixtures.js'

const server = await useServer()
const sent = (at = 0) => server.requests[at]?.body

describe.each(VENDORS)('$vendor', ({ vendor, make }) => {
  test('a reply is the same whole or streamed, and cached prompt tokens count', async () => {
    const usage = { promptTokens: 100, cachedTokens: 80, completionTokens: 7 }
    server.script([], { fallback: { text: 'Let me look.', toolCalls: [{ id: 'a', ...callWeather() }], usage } })
    const expected = {
      id: expect.stringMatching(/\d$/),
      content: 'Let me look.',
      toolCalls: [{ id: 'a', ...callWeather() }],
      usage: { promptTokens: 100, cacheReadTokens: 80, completionTokens: 7, totalTokens: 107 },
      model: 'small',
      requestId: expect.any(String),
      finishReason: 'tool_calls',
    }
    expect(await make(server).complete(ask())).toEqual(expected)
    expect(await streamed(make(server))).toEqual(expected)
  })

  test('providerOptions reach the body, except those for another vendor', async () => {
    const provider = make(server, { providerOptions: { top_p: 0.1, top_k: 1, temperature: 1 } })
    server.script([], { strict: false })
    const providerOptions = { top_k: 5, openai: { mark: 'openai' }, anthropic: { mark: 'anthropic' }, stream: true }
    await provider.complete({ ...ask(), temperature: 0, maxTokens: 9, providerOptions })
    const { messages, ...fields } = sent()
    expect(fields).toEqual({ model: 'small', top_p: 0.1, top_k: 5, mark: vendor, temperature: 0, max_tokens: 9 })
  })

  test('a tool choice without tools is not sent', async () => {
    await make(server).complete({ ...ask(), tools: [], toolChoice: 'none' })
    expect(sent()).not.toHaveProperty('tools')
    expect(sent()).not.toHaveProperty('tool_choice')
  })

  test('half an emoji is sent nowhere', async () => {
    const half = 'a\ud83d'
    await make(server).complete({
      messages: [
        { role: 'system', content: half },
        { role: 'user', content: half },
        { role: 'assistant', content: half, toolCalls: [{ id: 'a', name: 'weather', arguments: { [half]: [half] } }] },
        { role: 'tool', content: half, toolCallId: 'a' },
      ],
      tools: [{ ...weather, description: half }],
    })
    expect(JSON.stringify(sent())).not.toMatch(/ud83d/i)
    expect(JSON.stringify(sent()).match(/a\ufffd/g)).toHaveLength(7)
  })

  test('the id tells apart whatever can change a reply, and shows no secret', () => {
    const Provider = vendor === 'openai' ? OpenAIProvider : AnthropicProvider
    const Client = vendor === 'openai' ? OpenAI : Anthropic
    const routed = (route: string) =>
      new Client({ baseURL: server.url, apiKey: 'secret', defaultHeaders: { 'x-route': route } }) as never
    const providers = [
      make(server),
      make(server, { model: 'large' }),
      make(server, { providerOptions: { top_p: 0.5 } }),
      make(server, { lenient: true }),
      new Provider({ model: 'small', apiKey: 'secret', baseURL: `http://user:secret@127.0.0.1:${server.port}/b` }),
      new Provider({ model: 'small', client: routed('secret-1') }),
      new Provider({ model: 'small', client: routed('secret-2') }),
    ]
    expect(new Set(providers.map(({ id }) => id)).size).toBe(providers.length)
    expect(inspect(providers, { depth: 9 })).not.toMatch(/secret|test-key/)
    expect(providers[0]).toMatchObject({ name: vendor, model: 'small', id: expect.stringContaining(server.url) })
  })

  test('equal providers share a store, and another model does not', async () => {
    const store = memoryStore()
    for (const model of ['small', 'small', 'large']) {
      await composeMiddleware([createCacheMiddleware({ store })])
        .wrap(make(server, { model }))
        .complete(ask())
    }
    expect(server.requests.map(({ body }) => body.model)).toEqual(['small', 'large'])
  })

  test.each([
    [{ type: 'image' }, /needs `data`/],
    [{ type: 'image', data: 'AAAA' }, /needs a `mediaType`/],
  ])('a part like %j is refused by name', async (part, message) => {
    const reply = make(server).complete({ messages: [{ role: 'user', content: '', parts: [part as never] }] })
    await expect(reply).rejects.toMatchObject({ code: 'INVALID_REQUEST', message: expect.stringMatching(message) })
  })

  test('wrong options are named', () => {
    expect(() => make(server, { model: '' })).toThrow(/`model` must be a non-empty string/)
    expect(() => make(server, { apiKey: '' } as never)).toThrow(/`apiKey` must be/)
    expect(() => make(server, { maxRetries: 2 } as never)).toThrow(/unknown option `maxRetries`/)
    expect(() => make(server, { client: {} } as never)).toThrow(/`client` must be an \w+ client/)
    expect(() => make(server, { baseURL: 'localhost:1/v1' } as never)).toThrow(/`baseURL` must be a URL/)
  })
})

const bytes = new Uint8Array([0, 1, 2, 3, 4]).subarray(1, 4)
const image = { type: 'image', data: bytes, mediaType: 'image/png' } as const
const attachments = [
  image,
  { type: 'image', url: 'https://example.com/a.png' },
  { type: 'file', data: 'AQID', mediaType: 'application/pdf', filename: 'a.pdf' },
  { type: 'file', data: Buffer.from('\ufeffnaïve'), mediaType: 'text/markdown' },
] as const

async function runCamera(provider: OpenAIProvider | AnthropicProvider) {
  const camera = defineTool({ ...weather, name: 'camera', execute: () => new ToolOutput('A photo', [image]) })
  const calls = [
    { id: 'a', ...callWeather(), name: 'camera' },
    { id: 'b', name: 'absent' },
  ]
  server.script([{ toolCalls: calls }])
  await new Agent({ provider, tools: [camera] }).run('Look')
  return sent(1).messages.slice(2)
}

describe('Chat Completions', () => {
  test('tools and the choice among them', async () => {
    await openai(server).complete({ ...ask(), tools: [weather], toolChoice: { name: 'weather' } })
    expect(sent().tools).toMatchObject([
      { type: 'function', function: { name: 'weather', parameters: { properties: { city: { type: 'string' } } } } },
    ])
    expect(sent().tool_choice).toEqual({ type: 'function', function: { name: 'weather' } })
  })

  test('images and files', async () => {
    await openai(server).complete({ messages: [{ role: 'user', content: 'See', parts: [...attachments] }] })
    expect(sent().messages[0].content).toEqual([
      { type: 'text', text: 'See' },
      { type: 'image_url', image_url: { url: 'data:image/png;base64,AQID' } },
      { type: 'image_url', image_url: { url: 'https://example.com/a.png' } },
      { type: 'file', file: { filename: 'a.pdf', file_data: 'data:application/pdf;base64,AQID' } },
      { type: 'text', text: 'naïve' },
    ])
  })

  test("a tool's image follows all the results of its turn, and a failure says that it is one", async () => {
    expect(await runCamera(openai(server))).toEqual([
      { role: 'tool', tool_call_id: 'a', content: 'A photo' },
      { role: 'tool', tool_call_id: 'b', content: expect.stringMatching(/^Error: .*not found/) },
      {
        role: 'user',
        content: [
          { type: 'text', text: 'Attached to the result of tool call a:' },
          { type: 'image_url', image_url: { url: 'data:image/png;base64,AQID' } },
        ],
      },
    ])
  })

  test("OpenAI's own models get the newer name of the token limit", async () => {
    await openai(server, { model: 'gpt-5' }).complete({ ...ask(), maxTokens: 9 })
    await openai(server, { maxTokensField: 'max_completion_tokens' } as never).complete({ ...ask(), maxTokens: 9 })
    for (const { body } of server.requests)
      expect([body.max_completion_tokens, body.max_tokens]).toEqual([9, undefined])
  })

  test('two Azure deployments are two providers', () => {
    const idOf = (deployment: string) => {
      const client = new AzureOpenAI({ endpoint: server.url, apiKey: 'test', apiVersion: '1', deployment })
      return new OpenAIProvider({ model: 'small', client }).id
    }
    expect(idOf('a')).not.toBe(idOf('b'))
  })
})

describe('Anthropic Messages', () => {
  test.each([
    ['required', { type: 'any' }],
    ['none', { type: 'none' }],
    [{ name: 'weather' }, { type: 'tool', name: 'weather' }],
  ] as const)('tools and the choice %j', async (toolChoice, expected) => {
    await anthropic(server).complete({ ...ask(), tools: [weather], toolChoice })
    expect(sent().tools).toMatchObject([{ name: 'weather', input_schema: { type: 'object', required: ['city'] } }])
    expect(sent().tool_choice).toEqual(expected)
  })

  test('every system message is sent, and no empty turn', async () => {
    await anthropic(server).complete({
      messages: [
        { role: 'system', content: 'One' },
        { role: 'user', content: 'Hi' },
        { role: 'assistant', content: ' ' },
        { role: 'system', content: 'Two' },
        { role: 'user', content: 'Well?' },
      ],
    })
    expect(sent().system.map(({ text }: { text: string }) => text)).toEqual(['One', 'Two'])
    expect(sent().messages.map(({ content }: { content: string }) => content)).toEqual(['Hi', 'Well?'])
  })

  test('images and files', async () => {
    await anthropic(server).complete({ messages: [{ role: 'user', content: '', parts: [...attachments] }] })
    expect(sent().messages[0].content).toEqual([
      { type: 'image', source: { type: 'base64', media_type: 'image/png', data: 'AQID' } },
      { type: 'image', source: { type: 'url', url: 'https://example.com/a.png' } },
      { type: 'document', title: 'a.pdf', source: { type: 'base64', media_type: 'application/pdf', data: 'AQID' } },
      { type: 'document', source: { type: 'text', media_type: 'text/plain', data: 'naïve' } },
    ])
  })

  test("a turn's results share one message, with images and failures in place", async () => {
    const photo = [{ type: 'text', text: 'A photo' }, expect.objectContaining({ type: 'image' })]
    expect(await runCamera(anthropic(server))).toEqual([
      {
        role: 'user',
        content: [
          { type: 'tool_result', tool_use_id: 'a', content: photo },
          {
            type: 'tool_result',
            tool_use_id: 'b',
            content: expect.stringContaining('not found'),
            is_error: true,
            cache_control: { type: 'ephemeral' },
          },
        ],
      },
    ])
  })

  test('the default token limit leaves room beyond a thinking budget', async () => {
    await anthropic(server).complete(ask())
    await anthropic(server, { providerOptions: { thinking: { type: 'enabled', budget_tokens: 5000 } } }).complete(ask())
    expect([sent(0).max_tokens, sent(1).max_tokens]).toEqual([4096, 9096])
  })
})
