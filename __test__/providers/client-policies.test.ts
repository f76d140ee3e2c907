/** What the policies learn of a request that is made through a wrapped client. */

import { Anthropic } from '@anthropic-ai/sdk'
import {
  createCacheMiddleware,
  createFallbackMiddleware,
  createRateLimitMiddleware,
  createRetryMiddleware,
  type Middleware,
  toolApproval,
} from 'hookline'
import { wrapAnthropic } from 'hookline/anthropic'
import { wrapOpenAI } from 'hookline/openai'
import { OpenAI } from 'openai'
import { describe, expect, test } from 'vitest'
import { collect } from '../support/calls.js'
import { anthropic, chatChunk, openai, useServer } from './fixtures.js'

const server = await useServer()
const spare = await useServer()
const gpt = (list: Middleware[], options = {}) =>
  wrapOpenAI(new OpenAI({ apiKey: 'test', baseURL: server.openaiURL, ...options }), list)
const claude = (list: Middleware[], options = {}) =>
  wrapAnthropic(new Anthropic({ apiKey: 'test', baseURL: server.url, ...options }), list)

const hi = { role: 'user' as const, content: 'Hi' }
const chat = { model: 'm', messages: [hi] }
const turn = { ...chat, max_tokens: 9 }
const responses = { model: 'm', input: 'Hi' }

/** One call with further fields. */
const DOORS = {
  chat: (list: Middleware[], more: object) => gpt(list).chat.completions.create({ ...chat, ...more }),
  responses: (list: Middleware[], more: object) => gpt(list).responses.create({ ...responses, ...more }),
  messages: (list: Middleware[], more: object) => claude(list).beta.messages.create({ ...turn, ...more }),
}
type Case = [keyof typeof DOORS, object]

const mcp = { type: 'mcp', server_label: 'shop', server_url: 'https://example.com/mcp' }
const files = { type: 'file_search' as const, vector_store_ids: ['v'] }
const shell = { type: 'shell', environment: { type: 'container_auto' } }
const refund = { type: 'function', name: 'refund', parameters: { type: 'object', properties: {} }, strict: false }
const additional = (tool: object) => ({ input: [hi, { type: 'additional_tools', role: 'developer', tools: [tool] }] })
const addition = {
  type: 'tool_addition',
  tool: { type: 'tool_definition', definition: { name: 'refund', input_schema: { type: 'object' } } },
}

describe('the cache', () => {
  test('keeps the files of keys, projects, organizations and middleware apart', async () => {
    const cache = [createCacheMiddleware()]
    const pass = () => ({ middleware: [(request: unknown, next: (request: unknown) => unknown) => next(request)] })
    const accounts = [{}, { apiKey: 'other' }, { project: 'a' }, { project: 'b' }, { organization: 'a' }]
    const clients = [{}, pass(), pass()].map((options) => claude(cache, options))
    for (const _ of [1, 2]) {
      for (const options of accounts) await gpt(cache, options).responses.create({ ...responses, tools: [files] })
      for (const client of clients) await client.messages.create(turn)
    }
    expect(server.requests).toHaveLength(accounts.length + clients.length)
  })

  test('does not serve a client whose key has been replaced', async () => {
    const client = gpt([createCacheMiddleware()])
    await client.responses.create({ ...responses, tools: [files] })
    client.apiKey = 'other'
    await client.responses.create({ ...responses, tools: [files] })
    expect(server.requests.map(({ headers }) => headers.authorization)).toEqual(['Bearer test', 'Bearer other'])
  })

  test.each<[...Case, number]>([
    ['responses', { tools: [{ type: 'web_search' }] }, 1],
    ['responses', { tools: [mcp] }, 2],
    ['responses', { tools: [shell] }, 2],
    ['responses', { tools: [{ type: 'code_interpreter', container: { type: 'auto' } }] }, 2],
    ['responses', additional(mcp), 2],
    ['responses', { prompt: { id: 'p' } }, 2],
    ['messages', { mcp_servers: [{ type: 'url', name: 'shop', url: 'https://example.com/mcp' }] }, 2],
    ['messages', { tools: [{ type: 'code_execution_20250825', name: 'code_execution' }] }, 2],
    ['chat', { response_format: { type: 'json_schema', json_schema: { name: 'n', schema: { type: 'object' } } } }, 2],
    ['responses', { text: { format: { type: 'json_schema', name: 'n', schema: { type: 'object' } } } }, 2],
    ['messages', { output_config: { format: { type: 'json_schema', schema: { type: 'object' } } } }, 2],
  ])('replays neither what the vendor did nor prose in place of JSON: %s %j', async (door, more, requests) => {
    const cache = [createCacheMiddleware()]
    for (const _ of [1, 2]) await DOORS[door](cache, more)
    expect(server.requests).toHaveLength(requests)
  })
})

describe('a call that waits in a limiter', () => {
  test('is sent as it was made', async () => {
    const { completions } = gpt([createRateLimitMiddleware({ maxConcurrent: 1, wait: true })]).chat
    const body = { model: 'm', messages: [{ ...hi }], metadata: { step: '1' } }
    const headers = { 'x-step': '1' }
    const calls = [completions.create(chat), completions.create(body, { headers })]
    body.messages.push(hi)
    Object.assign(body.messages[0] as object, { content: 'Changed' })
    body.metadata.step = headers['x-step'] = '2'
    await Promise.all(calls)
    expect(server.requests[1]).toMatchObject({ body: { ...chat, metadata: { step: '1' } }, headers: { 'x-step': '1' } })
  })

  type Unread = { controller: AbortController; toReadableStream(): ReadableStream }

  test.each<[string, object, (stream: Unread) => unknown]>([
    ['never read', {}, () => {}],
    ['aborted', { cut: { after: 1, by: 'hang' } }, (stream) => stream.controller.abort()],
    ['cancelled', { cut: { after: 1, by: 'hang' } }, (stream) => stream.toReadableStream().cancel()],
  ])(
    'gets the permit of a stream that is %s',
    async (_, more, leave) => {
      server.script([{ text: 'One two three', ...more }, 'Next'])
      const { completions } = gpt([createRateLimitMiddleware({ maxConcurrent: 1, wait: true })]).chat
      const stream = await completions.create({ ...chat, stream: true })
      await leave(stream)
      expect((await completions.create(chat)).choices[0]?.message.content).toBe('Next')
      expect(stream.controller).toBeInstanceOf(AbortController)
    },
    15_000,
  )
})

describe('a fallback', () => {
  const to = (make: typeof openai | typeof anthropic) => {
    server.script([], { fallback: { status: 503 } })
    return [createFallbackMiddleware({ providers: [make(spare, { model: 'spare' })] })]
  }

  test.each<Case>([
    ['responses', { previous_response_id: 'r' }],
    ['responses', { tools: [{ type: 'web_search' }] }],
    ['responses', additional(refund)],
    ['responses', { input: [{ role: 'user', content: [{ type: 'input_file', file_id: 'f' }] }] }],
    ['chat', { stop: ['END'] }],
    ['messages', { container: 'c' }],
    ['messages', { stop_sequences: ['END'] }],
  ])('that would get less is not tried: %s %j', async (door, more) => {
    await expect(DOORS[door](to(openai), more)).rejects.toMatchObject({ status: 503 })
    expect(spare.requests).toEqual([])
  })

  test('gets the format and the cache marks', async () => {
    const schema = { type: 'object', properties: {}, additionalProperties: false }
    const cache_control = { type: 'ephemeral', ttl: '1h' }
    const output_config = { format: { type: 'json_schema', schema } }
    const system = [{ type: 'text', text: 'Rules', cache_control }]
    await DOORS.messages(to(anthropic), { system, output_config })
    await DOORS.responses(to(openai), { text: { format: { type: 'json_schema', name: 'n', schema, strict: true } } })
    expect(spare.requests.map(({ body }) => body)).toMatchObject([
      { system, output_config },
      { response_format: { type: 'json_schema', json_schema: { name: 'n', schema, strict: true } } },
    ])
  })

  test.each(Object.values(DOORS))('is named in its reply, whole or streamed (%#)', async (call) => {
    expect((await call(to(openai), {})).model).toBe('spare')
    const events = await collect((await call(to(openai), { stream: true })) as never)
    expect(new Set(JSON.stringify(events).match(/"model":"\w+"/g))).toEqual(new Set(['"model":"spare"']))
  })
})

describe('under approval', () => {
  const guard = () => [toolApproval({ approved: [] })]

  test.each<Case>([
    ['messages', { messages: [hi, { role: 'system', content: [addition] }] }],
    [
      'messages',
      {
        messages: [
          { role: 'assistant', content: [{ type: 'compaction', content: 'So far', tool_changes: [addition] }] },
          hi,
        ],
      },
    ],
    ['responses', additional(refund)],
    ['responses', { input: [hi, { type: 'tool_search_output', tools: [refund] }] }],
    ['responses', { input: [hi, { type: 'configuration_update', tools: { add: [refund] } }] }],
    ['responses', { tools: [{ type: 'shell', environment: { type: 'local' } }] }],
    ['responses', { tools: [{ type: 'tool_search', execution: 'client' }] }],
  ])('a tool that the caller would run is refused, wherever it is defined: %s %j', async (door, more) => {
    await expect(DOORS[door](guard(), more)).rejects.toThrow('would run without it')
    expect(server.requests).toEqual([])
  })

  test.each<Case>([
    ['responses', { tools: [shell, { type: 'clock' }] }],
    ['responses', additional({ type: 'web_search' })],
    ['messages', { tools: [{ type: 'advisor_20260301', name: 'advisor', model: 'large' }] }],
    ['messages', { messages: [hi, { role: 'system', output_config: { effort: 'low' } }] }],
  ])('a valid request arrives as it was: %s %j', async (door, more) => {
    await DOORS[door](guard(), more)
    expect(server.requests[0]?.body).toMatchObject(more)
  })
})

test("a hook's cache mark is written, and the caller's own are not doubled", async () => {
  const marking: Middleware = {
    name: 'marking',
    beforeRequest: ({ messages }) => void Object.assign(messages[0] as object, { cacheMark: {} }),
  }
  const cache_control = { type: 'ephemeral' }
  const later = [{ role: 'assistant', content: 'Hello' }, hi]
  await DOORS.messages([marking], { messages: [hi, ...later], cache_control })
  expect(server.requests[0]?.body.messages).toEqual([
    { role: 'user', content: [{ type: 'text', text: 'Hi', cache_control }] },
    ...later,
  ])
})

test('hooks see the model and the request id, whole or streamed', async () => {
  const seen: unknown[] = []
  const list: Middleware[] = [
    { name: 'watch', streaming: 'hold', afterResponse: (reply) => void seen.push([reply.model, reply.requestId]) },
  ]
  server.script([], { fallback: { text: 'Hi', model: 'm-2027' } })
  for (const call of Object.values(DOORS)) {
    await call(list, {})
    await collect((await call(list, { stream: true })) as never)
  }
  expect(seen).toEqual(Array(6).fill(['m-2027', expect.stringMatching(/^req_/)]))
})

test('a failure in a reply is retried, and content that is streamed as blocks arrives as it came', async () => {
  const chunks = [
    { type: 'thinking', thinking: [] },
    { type: 'text', text: 'Four' },
  ].map((block) => chatChunk({ content: [block] }))
  const events = [...chunks, chatChunk({}, 'stop')]
  server.script([{ events: [chatChunk({}, 'error')] }, { events }])
  const stream = await gpt([createRetryMiddleware({ baseDelayMs: 1 })]).chat.completions.create({
    ...chat,
    stream: true,
  })
  expect(await collect(stream)).toEqual(events)
})
