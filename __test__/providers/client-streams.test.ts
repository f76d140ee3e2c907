/** What the conformance suite leaves out: the exact events of a wrapped client, whatever the middleware does. */

import { Anthropic } from '@anthropic-ai/sdk'
import {
  createBudgetMiddleware,
  createCacheMiddleware,
  createFallbackMiddleware,
  createRetryMiddleware,
  type Middleware,
} from 'hookline'
import { wrapAnthropic } from 'hookline/anthropic'
import { wrapOpenAI } from 'hookline/openai'
import { OpenAI } from 'openai'
import { describe, expect, test } from 'vitest'
import { collect, failureOf, model, reply } from '../support/calls.js'
import type { ScriptedReply } from '../support/model-server.mjs'
import { seeded } from '../support/random.mjs'
import { callWeather, chatChunk, useServer } from './fixtures.js'

const server = await useServer()
const messages = [{ role: 'user' as const, content: 'Hi' }]

function openaiWith(list?: Middleware[]) {
  const client = new OpenAI({ apiKey: 'test', baseURL: server.openaiURL })
  return list ? wrapOpenAI(client, list) : client
}

function anthropicWith(list?: Middleware[]) {
  const client = new Anthropic({ apiKey: 'test', baseURL: server.url })
  return list ? wrapAnthropic(client, list) : client
}

const chatBody = { model: 'm', messages, stream_options: { include_usage: true } }
const messagesBody = { model: 'm', messages, max_tokens: 9 }

/** `helped` is the content that the SDK's own helper adds the events up to. */
const PROTOCOLS = [
  {
    protocol: 'chat',
    events: (list?: Middleware[]) => openaiWith(list).chat.completions.create({ ...chatBody, stream: true }),
    helped: async (list?: Middleware[]) =>
      (await openaiWith(list).chat.completions.stream(chatBody).finalChatCompletion()).choices,
  },
  {
    protocol: 'responses',
    events: (list?: Middleware[]) => openaiWith(list).responses.create({ model: 'm', input: 'Hi', stream: true }),
    async helped(list?: Middleware[]) {
      const items: unknown[] = []
      const stream = openaiWith(list).responses.stream({ model: 'm', input: 'Hi' })
      stream.on('response.output_item.done', ({ item }) => items.push(structuredClone(item)))
      return [items, (await stream.finalResponse()).output]
    },
  },
  {
    protocol: 'messages',
    events: (list?: Middleware[]) => anthropicWith(list).messages.create({ ...messagesBody, stream: true }),
    helped: async (list?: Middleware[]) =>
      (await anthropicWith(list).messages.stream(messagesBody).finalMessage()).content,
  },
]

/** The server numbers its replies. */
const unnumbered = (value: unknown): unknown =>
  JSON.parse(JSON.stringify(value).replace(/"(chatcmpl-|[a-z]+_)\d+/g, '"$1'))

const watching: Middleware = { name: 'watching', onChunk: (chunk) => ({ ...chunk }) }
const holding: Middleware = { name: 'holding', streaming: 'hold', afterResponse() {} }

const RICH: ScriptedReply = {
  reasoning: [{ text: 'Hm', signature: 's' }, { redacted: 'r' }],
  text: 'Let me look.',
  toolCalls: [{ id: 'a', name: 'weather', arguments: '{"city": "Paris", "id": 12345678901234567890}', signature: 'g' }],
}

describe.each(PROTOCOLS)('$protocol', ({ events, helped }) => {
  test("the events are the server's own while nothing can change a chunk", async () => {
    server.script([], { fallback: RICH })
    const bare = unnumbered(await collect(await events()))
    expect(unnumbered(await collect(await events([createCacheMiddleware(), createRetryMiddleware()])))).toEqual(bare)
  })

  test('any reply adds up to the same when it is watched, held, shared or replayed', async () => {
    for (let seed = 0; seed < 25; seed++) {
      const { below, pick } = seeded(seed)
      const blocks = Array.from({ length: 1 + below(5) }, (_, at) =>
        pick([
          { text: [`${at} `, 'more. '] },
          { reasoning: { text: at === 0 ? 'Hm' : '', signature: `s${at}` } },
          { reasoning: { redacted: `r${at}` } },
          { toolCall: { id: `c${at}`, ...callWeather(), signature: pick(['', 'g']) } },
        ]),
      )
      server.script([], { fallback: seed === 0 ? RICH : { blocks } })
      const bare = unnumbered(await helped())
      const cache = createCacheMiddleware()
      const shared = await Promise.all([helped([cache]), helped([cache]), helped([cache, watching])])
      const others = [await helped([cache]), await helped([watching]), await helped([holding])]
      expect(unnumbered([...shared, ...others]), `seed ${seed}`).toEqual(Array(6).fill(bare))
      // The first reply has a number that no tool of ours may run with, and such a reply is not stored.
      expect(server.requests).toHaveLength(seed === 0 ? 5 : 4)
    }
  })

  test('reasoning goes out while the model is still at it', async () => {
    server.script([{ ...RICH, cut: { after: 1, by: 'hang' } }])
    const seen: unknown[] = []
    for await (const event of await events([createRetryMiddleware()])) {
      if (JSON.stringify(seen[seen.push(event) - 1]).includes('"Hm"')) break
    }
    expect(JSON.stringify(seen)).not.toContain('Let')
    await server.requests[0]?.closed
    expect(server.requests[0]?.disconnected).toBe(true)
  })

  test('broken arguments never reach the caller as empty ones', async () => {
    const spare = model(() =>
      reply('', { toolCalls: [{ id: 'a', name: 'f', arguments: {}, invalidArguments: 'cut' }] }),
    )
    server.script([{ toolCalls: [{ name: 'f', arguments: '{"a": "cu' }] }, { status: 500 }])
    for (const list of [[watching], [createFallbackMiddleware({ providers: [spare] })]]) {
      const text = JSON.stringify(await collect(await events(list)))
      expect(text).toMatch(/"(arguments|partial_json)":"\{/)
      expect(text).not.toContain('"{}"')
    }
  })

  test('a failure before the stream rejects the call, and a stream that breaks off throws', async () => {
    server.script([{ status: 401 }, { text: 'a b', cut: { after: 1, by: 'close' } }])
    expect(await failureOf(events([]))).toMatchObject({ status: 401 })
    expect(await failureOf(collect(await events([])))).toMatchObject({ code: 'INCOMPLETE_STREAM' })
  })

  test("the stream's controller ends it in silence, as in the SDK", async () => {
    server.script([{ text: 'a b', cut: { after: 1, by: 'hang' } }])
    const stream = await events([createCacheMiddleware()])
    for await (const _ of stream) stream.controller.abort()
    await server.requests[0]?.closed
    expect(server.requests[0]?.disconnected).toBe(true)
  })

  test('the body of `asResponse` has been through the middleware', async () => {
    server.script([{ text: ['secret'] }])
    const censor: Middleware = { ...holding, afterResponse: (response) => ({ ...response, content: 'Withheld' }) }
    const response = await events([censor]).asResponse()
    expect(response.headers.get('content-type')).toBe('text/event-stream')
    const body = await response.text()
    expect(body).not.toContain('secret')
    server.script([{ body, headers: { 'content-type': 'text/event-stream' } }])
    expect(JSON.stringify(await helped())).toContain('Withheld')
  })
})

test('a budget gets the usage of a chat stream, and a caller who has not asked for it does not', async () => {
  server.script([{ text: 'Dear', usage: { promptTokens: 200_000 } }])
  const { completions } = openaiWith([createBudgetMiddleware({ maxTokens: 100_000 })]).chat
  const chunks = await collect(await completions.create({ model: 'm', messages, stream: true }))
  expect(chunks.every(({ choices }) => choices.length === 1)).toBe(true)
  expect(await failureOf(completions.create({ model: 'm', messages }))).toMatchObject({ code: 'BUDGET_EXCEEDED' })
})

test('a chunk that has both the last text and the finish is rewritten, log probabilities and all', async () => {
  const last = chatChunk({ content: 'secret' }, 'stop')
  Object.assign(last.choices[0] as object, { logprobs: { content: [{ token: 'secret' }] } })
  server.script([{ events: [last] }])
  const masking: Middleware = {
    name: 'masking',
    onChunk: (chunk) => (chunk.delta.content ? { ...chunk, delta: { content: '***' } } : chunk),
  }
  const { choices } = await openaiWith([masking]).chat.completions.stream(chatBody).finalChatCompletion()
  expect(choices).toMatchObject([{ message: { content: '***' }, finish_reason: 'stop' }])
  expect(JSON.stringify(choices)).not.toContain('secret')
})

test('a response that fails inside its stream is retried', async () => {
  const response = { id: 'r', status: 'failed', output: [], error: { code: 'server_error', message: 'Oops' } }
  server.script([{ events: [{ type: 'response.failed', response }] }, 'Fine'])
  const stream = openaiWith([createRetryMiddleware({ baseDelayMs: 0 })]).responses.stream({ model: 'm', input: 'Hi' })
  expect((await stream.finalResponse()).output_text).toBe('Fine')
})
