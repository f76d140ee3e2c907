/** One item that a vendor refuses does not fail every later request. */

import { Anthropic } from '@anthropic-ai/sdk'
import {
  Agent,
  composeMiddleware,
  createRateLimitMiddleware,
  defineTool,
  type MediaPart,
  type Message,
  type Middleware,
  ToolOutput,
} from 'hookline'
import { wrapAnthropic } from 'hookline/anthropic'
import { wrapOpenAI } from 'hookline/openai'
import { OpenAI } from 'openai'
import { beforeEach, describe, expect, test, vi } from 'vitest'
import { ask } from '../support/calls.js'
import { anthropic, callWeather, openai, streamed, useServer, weather } from './fixtures.js'

const server = await useServer()
const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {})
beforeEach(() => void warn.mockClear())

const lastSent = () => server.requests.at(-1)?.body
const refusals = () => server.requests.map(({ refused }) => refused !== undefined)
const STRICT = [
  { vendor: 'openai', make: () => openai(server, { model: 'gpt-5' }) },
  { vendor: 'anthropic', make: () => anthropic(server) },
]

const JPEG = '/9j/4AAQSkZJRgABAQ=='
const svg: MediaPart = { type: 'image', mediaType: 'image/svg+xml', data: btoa('<svg/>') }
const photo = (data: string): MediaPart => ({ type: 'image', mediaType: 'image/png', data })
const turnOf = (id: string, parts?: MediaPart[], name = 'weather'): Message[] => [
  { role: 'assistant', content: '', toolCalls: [{ id, name, arguments: {} }] },
  { role: 'tool', content: 'Sunny', toolCallId: id, parts },
]
const history = (...turns: Message[][]) => ({ messages: [...ask().messages, ...turns.flat()], tools: [weather] })
const refusing = (text: string, message: string) => ({
  fallback: ({ body }: { body: unknown }) =>
    JSON.stringify(body).includes(text) ? { status: 400, error: { message } } : 'Fine',
})

describe.each(STRICT)('$vendor', ({ make }) => {
  test.each<MediaPart>([svg, { type: 'file', mediaType: 'application/zip', data: 'UEsDBA==' }, photo('')])(
    "the model is told of a tool's $mediaType that it cannot take",
    async (part) => {
      const camera = defineTool({ ...weather, execute: () => new ToolOutput('A photo', [part]) })
      server.script([{ toolCalls: [callWeather()] }, 'Done'])
      const result = await new Agent({ provider: make(), tools: [camera] }).run('Look')
      expect(refusals()).toEqual([false, false])
      expect(JSON.stringify(lastSent())).toContain(`of type ${part.mediaType} was left out`)
      expect(result.messages.find(({ role }) => role === 'tool')?.parts).toEqual([part])
    },
  )

  test('an image goes under the type that its bytes have', async () => {
    await make().complete(history(turnOf('a', [{ ...photo(JPEG), mediaType: 'Image/PNG; q=1' }])))
    expect(refusals()).toEqual([false])
    expect(JSON.stringify(lastSent())).toContain('image/jpeg')
  })

  test('what the user has just attached fails the call, and not the next one', async () => {
    const provider = make()
    const messages: Message[] = [{ role: 'user', content: 'See', parts: [svg] }]
    await expect(provider.complete({ messages })).rejects.toMatchObject({ status: 400 })
    expect(server.requests).toHaveLength(1)
    await provider.complete({ messages: [...messages, { role: 'user', content: 'Never mind' }] })
    expect(JSON.stringify(lastSent())).toContain('was left out')
  })

  test('an image that only the server can fault is left out, alone, and is refused only once', async () => {
    server.script([], refusing('BROKEN00', 'Could not process image'))
    const provider = make()
    const request = history(turnOf('a', [photo(JPEG)]), turnOf('b', [photo('BROKEN00')]))
    expect((await streamed(provider, request)).content).toBe('Fine')
    await provider.complete(request)
    expect(server.requests).toHaveLength(3)
    expect(JSON.stringify(lastSent())).toMatch(/4AAQSkZJRg.*was left out/)
    expect(warn.mock.calls).toEqual([
      [
        expect.stringContaining('Could not process image'),
        expect.objectContaining({ code: 'HOOKLINE_REQUEST_MENDED' }),
      ],
    ])
  })

  test.each([false, true])('a rate limiter counts the request that is sent again (stream: %s)', async (stream) => {
    server.script([], refusing('BROKEN00', 'Could not process image'))
    const request = history(turnOf('a', [photo('BROKEN00')]))
    const limited = (maxRequestsPerMinute: number) => {
      const provider = composeMiddleware([createRateLimitMiddleware({ maxRequestsPerMinute })]).wrap(make())
      return () => (stream ? streamed(provider, request) : provider.complete(request))
    }
    await expect(limited(1)()).rejects.toMatchObject({ code: 'RATE_LIMITED' })
    expect(server.requests).toHaveLength(1)
    const send = limited(3)
    expect([(await send()).content, (await send()).content]).toEqual(['Fine', 'Fine'])
    await expect(send()).rejects.toMatchObject({ code: 'RATE_LIMITED' })
    expect(server.requests).toHaveLength(1 + 3)
  })

  test('a refusal that mending does not lift is thrown, and nothing is held against the image', async () => {
    const provider = make()
    const request = history(turnOf('a', [photo(JPEG)]))
    server.script([], { fallback: { status: 400, error: { message: 'No image for you' } } })
    await expect(provider.complete(request)).rejects.toThrow('No image for you')
    expect(server.requests).toHaveLength(2)
    server.script()
    await provider.complete(request)
    expect(JSON.stringify(lastSent())).toContain(JPEG)
  })

  test("an image is not blamed for a refusal that quotes a tool's name", async () => {
    server.script([{ status: 400, error: { message: "Invalid schema for function 'draw_image'" } }])
    await make().complete({ ...history(turnOf('a', [photo(JPEG)])), tools: [{ ...weather, name: 'draw_image' }] })
    expect(JSON.stringify(lastSent())).toContain(JPEG)
  })

  const branch = (name: string) => ({ type: 'object', properties: { [name]: { type: 'string' } }, required: [name] })

  test.each([
    [{ anyOf: [branch('city'), branch('zip')] }, /must fit.*anyOf.*"properties":\{"city":.*"zip":/],
    [{ type: 'object', properties: { tags: { type: 'array' } } }, /"tags":\{"type":"array"/],
    [{ type: 'object', properties: { 'filter[name]': { type: 'string' } } }, /filter\[name\]/],
    [{}, /"type":"object"/],
  ])('the schema %j is sent in a form that is taken', async (parameters, sent) => {
    await make().complete({ ...ask(), tools: [{ ...weather, parameters }] })
    expect(refusals()).toEqual([false])
    expect(JSON.stringify(lastSent().tools)).toMatch(sent)
  })

  test('a schema that the server faults moves to the description, and still guards the tool', async () => {
    const execute = vi.fn()
    const parameters = { type: 'object', properties: { code: { type: 'string', pattern: '^x' } } }
    const refusal = {
      status: 400,
      error: { message: "tools.1.custom.input_schema: Invalid schema for function 'odd'" },
    }
    server.script([refusal, { toolCalls: [{ name: 'odd', arguments: { code: 'y' } }] }, 'Done'])
    const tools = [weather, defineTool({ name: 'odd', description: 'Odd', parameters, execute })]
    expect((await new Agent({ provider: make(), tools }).run('Go')).content).toBe('Done')
    const [kept, opened] = lastSent().tools.map((tool: { function?: object }) => tool.function ?? tool)
    expect(kept.description).toBe(weather.description)
    expect(opened.description).toContain(JSON.stringify(parameters))
    expect((opened.parameters ?? opened.input_schema).properties).toEqual({})
    expect(execute).not.toHaveBeenCalled()
  })
})

describe("another model's tool calls", () => {
  const request = history(turnOf('x'.repeat(50), [photo(JPEG)]), turnOf('call_0'))

  test.each(['gemini-3-flash', 'deepseek-v4-flash', 'mistral-large'])('are taken by %s at once', async (model) => {
    await openai(server, { model }).complete(request)
    expect(refusals()).toEqual([false])
  })

  test('with a long id and an impossible name are refused by OpenAI only in the first call', async () => {
    const provider = openai(server, { model: 'gpt-5' })
    const odd = history(turnOf('x'.repeat(50)), turnOf('b', undefined, 'functions.weather'))
    await provider.complete(odd)
    await provider.complete(odd)
    expect(refusals()).toEqual([true, true, false, false])
  })

  test('turn off thinking for their turn alone, where Claude demands it', async () => {
    const message = 'messages.1.content.0.type: Expected `thinking` or `redacted_thinking`, but found `tool_use`'
    server.script([{ status: 400, error: { message } }])
    const provider = anthropic(server, { providerOptions: { thinking: { type: 'enabled', budget_tokens: 1024 } } })
    await provider.complete(history(turnOf('a')))
    await provider.complete(history(turnOf('a'), ask().messages))
    expect(server.requests.map(({ body }) => body.thinking?.type)).toEqual(['enabled', undefined, 'enabled'])
  })

  test('get a signature from a Gemini under another name, once it asks', async () => {
    server.script([{ status: 400, error: { message: 'Function call is missing a thought_signature' } }])
    await openai(server, { model: 'house-model' }).complete(history(turnOf('a')))
    expect(lastSent().messages[1].tool_calls[0].extra_content).toEqual({
      google: { thought_signature: 'skip_thought_signature_validator' },
    })
  })
})

describe('thinking that is bound to an edited history', () => {
  const thinking = { type: 'adaptive' } as const
  const thought = (signature: string) => ({
    reasoning: [{ text: 'Hm', signature, bound: true }],
    toolCalls: [callWeather()],
  })
  const clock = (): Middleware => {
    let ticks = 0
    return { name: 'clock', beforeRequest: (context) => ({ ...context, systemPrompt: `It is ${ticks++} o'clock` }) }
  }
  const run = (providerOptions: Record<string, unknown>) => {
    server.script([thought('one'), thought('two'), 'Done'])
    return new Agent({ provider: anthropic(server, { providerOptions }), tools: [weather], middleware: [clock()] }).run(
      'Go',
    )
  }

  test('is dropped by the server, which is asked once and for all', async () => {
    expect((await run({ thinking })).content).toBe('Done')
    expect(refusals()).toEqual([false, true, false, false])
    expect(lastSent().thinking).toEqual({ ...thinking, block_binding: { prefix_mismatch_behavior: 'drop_block' } })
  })

  test('is left out if the request has no setting for thinking', async () => {
    expect((await run({})).content).toBe('Done')
    expect(JSON.stringify(lastSent())).not.toContain('thinking')
  })

  test('fails the call if the user has asked for that', async () => {
    const strict = { ...thinking, block_binding: { prefix_mismatch_behavior: 'error' } }
    await expect(run({ thinking: strict })).rejects.toThrow('bound to a different conversation')
  })

  test("keeps a wrapped client's own betas", async () => {
    server.script([{ reasoning: [{ text: 'Hm', signature: 'three', bound: true }], text: 'Hello' }])
    const { beta } = wrapAnthropic(new Anthropic({ apiKey: 'test', baseURL: server.url }), [clock()])
    const hi = { role: 'user', content: 'Hi' } as const
    const params = { model: 'm', max_tokens: 9, thinking, betas: ['mine'] }
    const { content } = await beta.messages.create({ ...params, messages: [hi] })
    await beta.messages.create({ ...params, messages: [hi, { role: 'assistant', content }, hi] })
    expect(refusals()).toEqual([false, true, false])
    expect(server.requests[2]?.headers['anthropic-beta']).toBe('mine,thinking-binding-controls-2026-08-01')
  })
})

test("a wrapped client's tool results leave out what cannot be sent, and a strict schema's refusal stands", async () => {
  const camera = defineTool({ ...weather, execute: () => new ToolOutput('A photo', [svg]) })
  const client = wrapOpenAI(new OpenAI({ apiKey: 'test', baseURL: server.openaiURL }), [], { tools: [camera] })
  server.script([{ toolCalls: [callWeather()] }])
  const { messages } = await client.runToolCalls(await client.responses.create({ model: 'gpt-5', input: 'Hi' }))
  expect(messages).toMatchObject([{ output: expect.stringContaining('image/svg+xml was left out') }])

  const loose = { type: 'function', name: 'f', strict: true, parameters: { type: 'object' } } as const
  await expect(client.responses.create({ model: 'gpt-5', input: 'Hi', tools: [loose] })).rejects.toThrow(
    'Invalid schema',
  )
  expect(refusals()).toEqual([false, true])
})

test.each([false, true])("a rate limiter counts a wrapped client's mended request (stream: %s)", async (stream) => {
  server.script([], refusing('BROKEN00', 'Could not process image'))
  const bare = new OpenAI({ baseURL: server.openaiURL, apiKey: 'key' })
  const client = wrapOpenAI(bare, [createRateLimitMiddleware({ maxRequestsPerMinute: 2 })])
  const messages = [
    { role: 'user', content: [{ type: 'image_url', image_url: { url: 'data:image/png;base64,BROKEN00' } }] },
    { role: 'assistant', content: 'Hm' },
    { role: 'user', content: 'Well?' },
  ]
  const send = () => client.chat.completions.create({ model: 'gpt-4.1', messages, stream })
  const reply = await send()
  if (stream) for await (const _ of reply);
  await expect(send()).rejects.toMatchObject({ code: 'RATE_LIMITED' })
  expect(server.requests).toHaveLength(2)
})
