/** What the conformance suite leaves out: the SDKs' helpers, their other ways in, and the caller's tool loop. */

import { Anthropic } from '@anthropic-ai/sdk'
import { betaZodTool } from '@anthropic-ai/sdk/helpers/beta/zod'
import {
  accessControl,
  createCacheMiddleware,
  createLoggingMiddleware,
  createRedactionMiddleware,
  createTimeoutMiddleware,
  type Middleware,
  toolApproval,
} from 'hookline'
import { wrapAnthropic } from 'hookline/anthropic'
import { wrapOpenAI } from 'hookline/openai'
import { OpenAI } from 'openai'
import { zodFunction } from 'openai/helpers/zod'
import { describe, expect, test, vi } from 'vitest'
import { z } from 'zod'
import { failureOf } from '../support/calls.js'
import { callWeather, useServer, weather } from './fixtures.js'

const server = await useServer()
const openai = new OpenAI({ apiKey: 'test', baseURL: server.openaiURL })
const anthropic = new Anthropic({ apiKey: 'test', baseURL: server.url })

const messages = [{ role: 'user' as const, content: 'Hi' }]
const chat = { model: 'm', messages }
const responses = { model: 'm', input: 'Hi' }
const turn = { model: 'm', messages, max_tokens: 9 }

const rewriting: Middleware = {
  name: 'rewriting',
  streaming: 'hold',
  beforeRequest: (context) => ({ ...context, systemPrompt: 'Hooked' }),
  afterResponse: (reply) => ({ ...reply, content: 'Rewritten' }),
}

const parameters = z.object({ city: z.string() })
const runnable = { name: 'weather', description: '', parameters, function: () => 'Sunny' }
const betaRunnable = betaZodTool({ name: 'weather', description: '', inputSchema: parameters, run: () => 'Sunny' })

describe('no helper gets round the middleware', () => {
  const [gpt, claude] = [wrapOpenAI(openai, [rewriting]), wrapAnthropic(anthropic, [rewriting])]
  const bodyOf = async (response: Promise<Response>) => (await response).json()

  test.each<[string, () => PromiseLike<unknown>]>([
    ['chat parse', () => gpt.chat.completions.parse(chat)],
    ['chat parse withResponse', async () => (await gpt.chat.completions.parse(chat).withResponse()).data],
    ['chat stream', () => gpt.chat.completions.stream(chat).finalChatCompletion()],
    ['chat runTools', () => gpt.chat.completions.runTools({ ...chat, tools: [zodFunction(runnable)] }).finalContent()],
    ['chat asResponse', () => bodyOf(gpt.chat.completions.create(chat).asResponse())],
    ['chat with a body option', () => gpt.chat.completions.create(chat, { body: { ...chat, seed: 1 } })],
    ['chat withOptions', () => gpt.withOptions({ timeout: 50_000 }).withCaller({}).chat.completions.create(chat)],
    ['chat wrapped twice', () => wrapOpenAI(gpt, []).chat.completions.parse(chat)],
    ['responses parse', () => gpt.responses.parse(responses)],
    ['responses stream', () => gpt.responses.stream(responses).finalResponse()],
    ['responses output_text', async () => (await gpt.responses.create(responses)).output_text],
    ['beta responses', () => gpt.beta.responses.create(responses)],
    ['messages parse', () => claude.messages.parse(turn)],
    ['messages stream', () => claude.messages.stream(turn).finalMessage()],
    ['messages asResponse', () => bodyOf(claude.messages.create(turn).asResponse())],
    ['messages withOptions', () => claude.withOptions({ timeout: 50_000 }).messages.create(turn)],
    ['beta messages', () => claude.beta.messages.create({ ...turn, betas: ['a'] })],
    ['beta messages parse', () => claude.beta.messages.parse(turn)],
    ['beta messages stream', () => claude.beta.messages.stream(turn).finalMessage()],
    ['beta toolRunner', () => claude.beta.messages.toolRunner({ ...turn, tools: [betaRunnable] }).runUntilDone()],
    [
      'beta toolRunner streamed',
      () => claude.beta.messages.toolRunner({ ...turn, tools: [betaRunnable], stream: true }).runUntilDone(),
    ],
  ])('%s', async (_, call) => {
    server.script(['Original'])
    const result = JSON.stringify(await call())
    expect(result).toContain('Rewritten')
    expect(result).not.toContain('Original')
    expect(server.requests.map(({ body }) => JSON.stringify(body).includes('Hooked'))).toEqual([true])
  })

  const guarded = [accessControl({ deny: ['weather'] })]

  test.each<[string, () => PromiseLike<unknown>]>([
    ['POST /chat/completions', () => gpt.post('/chat/completions', { body: chat })],
    ['POST /responses', () => gpt.request({ method: 'post', path: '/responses', body: responses })],
    ['POST /completions', () => gpt.completions.create({ model: 'm', prompt: 'Hi' })],
    ['POST /responses/compact', () => gpt.responses.compact(responses)],
    ['POST /v1/messages/batches', () => claude.messages.batches.create({ requests: [] })],
    ['`n` must be 1', () => gpt.chat.completions.create({ ...chat, n: 2 })],
    ['`functions`', () => gpt.chat.completions.create({ ...chat, functions: [{ name: 'f' }] })],
    ['`background`', () => gpt.responses.create({ ...responses, background: true })],
    [
      '"weather" would run without it',
      () =>
        wrapOpenAI(openai, guarded)
          .chat.completions.runTools({ ...chat, tools: [zodFunction(runnable)] })
          .done(),
    ],
    [
      '"weather" would run without it',
      () =>
        wrapAnthropic(anthropic, guarded)
          .beta.messages.toolRunner({ ...turn, tools: [betaRunnable] })
          .runUntilDone(),
    ],
    [
      '"bash" would run without it',
      () =>
        wrapAnthropic(anthropic, guarded).messages.create({
          ...turn,
          tools: [{ type: 'bash_20250124', name: 'bash' }],
        }),
    ],
  ])('what would is refused: %s', async (reason, call) => {
    await expect(async () => call()).rejects.toThrow(reason)
    expect(server.requests).toEqual([])
  })

  test('other endpoints, and the client that was wrapped, work as before', async () => {
    server.script([{ body: { input_tokens: 3 } }, { body: { id: 'm' } }, 'Original'])
    expect(await claude.messages.countTokens(chat)).toEqual({ input_tokens: 3 })
    expect(await gpt.models.retrieve('m')).toEqual({ id: 'm' })
    expect((await openai.responses.create(responses)).output_text).toBe('Original')
    expect([gpt instanceof OpenAI, claude instanceof Anthropic, gpt.baseURL]).toEqual([true, true, server.openaiURL])
  })
})

test("a reply has its request's id and headers, and a hit is marked in place of them", async () => {
  server.script([{ text: 'Hi', headers: { 'x-ratelimit-remaining-tokens': '7' } }])
  const { completions } = wrapOpenAI(openai, [createCacheMiddleware()]).chat
  const [miss, hit] = [await completions.create(chat).withResponse(), await completions.create(chat).withResponse()]
  expect(miss.request_id).toMatch(/^req_/)
  expect(miss.data._request_id).toBe(miss.request_id)
  expect(miss.response.headers.get('x-ratelimit-remaining-tokens')).toBe('7')
  expect([hit.request_id, hit.data]).toEqual([null, { ...miss.data, hookline: { cached: true } }])
})

test("the SDK's retries stay on for a list that does not count attempts", async () => {
  server.script([{ status: 500, headers: { 'retry-after-ms': '1' } }, 'Fine'])
  expect((await wrapOpenAI(openai, []).responses.create(responses)).output_text).toBe('Fine')
})

test('headers, query and betas count in the cache key, and a conversation on the server is never cached', async () => {
  const cache = [createCacheMiddleware()]
  const [gpt, claude] = [wrapOpenAI(openai, cache), wrapAnthropic(anthropic, cache)]
  const calls = [
    () => gpt.responses.create(responses),
    () => gpt.responses.create(responses, { headers: { 'x-route': 'a' } }),
    () => gpt.responses.create(responses, { headers: new Headers({ 'x-route': 'b' }) }),
    () => gpt.responses.create(responses, { query: { route: 'a' } }),
    () => gpt.withOptions({ defaultHeaders: { 'x-route': 'c' } }).responses.create(responses),
    () => gpt.responses.create({ ...responses, previous_response_id: 'r' }),
    () => gpt.responses.create({ ...responses, instructions: 'Be brief' }),
    () => gpt.responses.create({ ...responses, input: [{ role: 'system', content: 'Be brief' }, ...messages] }),
    () => claude.messages.create(turn),
    () => claude.beta.messages.create({ ...turn, betas: ['a'] }),
    () => claude.beta.messages.create({ ...turn, betas: ['b'] }),
  ]
  for (const call of [...calls, ...calls]) await call()
  await gpt.responses.create(responses, { timeout: 50_000, signal: new AbortController().signal })
  expect(server.requests).toHaveLength(calls.length)
  for (const _ of [1, 2]) await gpt.responses.create({ ...responses, conversation: 'c' })
  expect(server.requests).toHaveLength(calls.length + 2)
})

test('redaction reaches every text of a request, and leaves the rest as it was', async () => {
  const email = 'ada@example.com'
  const cache_control = { type: 'ephemeral' } as const
  const text = { type: 'text', text: `To ${email}`, cache_control } as const
  const list = [createRedactionMiddleware()]
  const bodies = [
    {
      ...turn,
      system: [text, { type: 'text', text: 'More' }],
      messages: [
        {
          role: 'user',
          content: [{ type: 'document', source: { type: 'file', file_id: 'f' } }, { type: 'text', text: 'See' }, text],
        },
        { role: 'assistant', content: [{ type: 'tool_use', id: 'a', name: 'f', input: { email } }] },
        { role: 'user', content: [{ type: 'tool_result', tool_use_id: 'a', content: [text], is_error: true }, text] },
      ],
    },
    {
      model: 'm',
      instructions: email,
      input: [
        { role: 'developer', content: [{ type: 'input_text', text: email }] },
        { type: 'item_reference', id: 'i' },
        { type: 'custom_tool_call', call_id: 'a', name: 'f', input: email },
        { type: 'custom_tool_call_output', call_id: 'a', output: [{ type: 'input_text', text: email }] },
        { role: 'assistant', content: email },
      ],
    },
    {
      model: 'm',
      messages: [
        { role: 'developer', name: 'n', content: [text] },
        {
          role: 'assistant',
          content: null,
          tool_calls: [{ id: 'a', type: 'custom', custom: { name: 'f', input: email } }],
        },
        { role: 'tool', tool_call_id: 'a', content: email },
      ],
    },
  ] as const
  await wrapAnthropic(anthropic, list).messages.create(bodies[0] as never)
  await wrapOpenAI(openai, list).responses.create(bodies[1] as never)
  await wrapOpenAI(openai, list).chat.completions.create(bodies[2] as never)
  const sent = JSON.stringify(server.requests.map(({ body }) => body))
  expect(sent).not.toContain(email)
  expect(JSON.parse(sent.replace(/\[EMAIL_[a-z]+\]/g, email))).toEqual(bodies)
})

test("the caller's own tools work with every built-in that does not act on tool calls", async () => {
  const list = [
    createLoggingMiddleware({ level: 'silent' }),
    createCacheMiddleware(),
    createRedactionMiddleware(),
    createTimeoutMiddleware({ requestMs: 50_000 }),
  ]
  const runTools = (middleware: Middleware[]) =>
    wrapOpenAI(openai, middleware)
      .chat.completions.runTools({ ...chat, tools: [zodFunction(runnable)] })
      .finalContent()
  server.script([{ toolCalls: [callWeather()] }, 'It is sunny'])
  expect([await runTools(list), await runTools(list)]).toEqual(['It is sunny', 'It is sunny'])
  expect(server.requests).toHaveLength(2)
  await expect(runTools([createTimeoutMiddleware({ toolMs: 50_000 })])).rejects.toThrow('would run without it')
})

test('a turn is resumed call by call, and each of its tools runs once', async () => {
  const execute = vi.fn(weather.execute)
  const approval = toolApproval({ approved: ({ arguments: args }) => args.city === 'Oslo' })
  const client = wrapAnthropic(anthropic, [approval], { tools: [{ ...weather, execute }] })
  server.script([{ toolCalls: ['Oslo', 'Paris', 'Rome'].map(callWeather) }])
  const reply = await client.messages.create(turn)
  const {
    interrupts: [paris, rome],
  } = await client.runToolCalls(reply)
  expect(await client.runToolCalls(reply, { resume: [{ id: paris?.id as string, approved: true }] })).toEqual({
    messages: [],
    interrupts: [rome],
  })
  const done = await client.runToolCalls(reply, { resume: [{ id: rome?.id as string, approved: false }] })
  expect(done.messages).toMatchObject([
    { role: 'user', content: [{ content: 'Sunny in Oslo' }, { content: 'Sunny in Paris' }, { is_error: true }] },
  ])
  expect(execute.mock.calls.map(([{ city }]) => city)).toEqual(['Oslo', 'Paris'])
})

test('wrong input is named', async () => {
  expect(() => wrapOpenAI({} as never, [])).toThrow('`client` must be an OpenAI client')
  expect(() => wrapAnthropic(anthropic, [], { tool: [] } as never)).toThrow('unknown option `tool`')
  expect(() => wrapOpenAI(openai, [], { tools: [weather, { ...weather }] })).toThrow('two tools are named "weather"')
  const client = wrapOpenAI(openai, [])
  expect(() => client.withCaller({ principal: '' })).toThrow('`principal` must be')
  const malformed = client.chat.completions.create({ model: 'm', messages: [{ role: 'user', content: 5 as never }] })
  expect((await failureOf(malformed)).message).toContain('`messages[0].content` must be a string')
})

test('redaction reaches documents of text and search results, which keep their form', async () => {
  const image = { type: 'image', source: { type: 'url', url: 'https://example.com/a.png' } }
  const blocks = (who: string) => [
    { type: 'document', title: 'Plain', source: { type: 'text', media_type: 'text/plain', data: `From ${who}` } },
    { type: 'document', source: { type: 'content', content: [{ type: 'text', text: `To ${who}` }, image] } },
    { type: 'search_result', source: 'crm', title: 'Hit', content: [{ type: 'text', text: `For ${who}` }] },
  ]
  const client = wrapAnthropic(anthropic, [createRedactionMiddleware()])
  await client.messages.create({ ...turn, messages: [{ role: 'user', content: blocks('ann@example.com') }] })
  const sent = server.requests.at(-1).body.messages[0].content
  expect(sent).toEqual(blocks(sent[0].source.data.match(/\[EMAIL_\w+\]/)[0]))
})
