/** What every adapter must get right of what vendors really send, bill and hold. */

import {
  type CompletionResponse,
  createCacheMiddleware,
  createCircuitBreakerMiddleware,
  createFallbackMiddleware,
  createRateLimitMiddleware,
  createRedactionMiddleware,
  createRetryMiddleware,
  type Middleware,
} from 'hookline'
import { scriptedProvider } from 'hookline/testing'
import { expect } from 'vitest'
import { DEFAULT_TEXT } from '../support/model-server.mjs'
import { type Bench, codesOf, errorsOf, sent, shown, weatherTool } from './cases.js'

type Checks = Record<string, (bench: Bench) => Promise<void>>

function watcher(): { replies: CompletionResponse[]; middleware: Middleware } {
  const replies: CompletionResponse[] = []
  return {
    replies,
    middleware: { name: 'watcher', streaming: 'live', afterResponse: (reply) => void replies.push(reply) },
  }
}

const COMMON_CASES: Checks = {
  async 'usage is what the vendor bills, prompt cache and reasoning included'({ server, connect, driver }) {
    const isClaude = driver.protocol === 'messages'
    const written = isClaude ? { cacheWriteTokens: 300, cacheWriteHourTokens: 100 } : { reasoningTokens: 30 }
    server.script([{ text: 'Hi', usage: { promptTokens: 1000, completionTokens: 50, cachedTokens: 600, ...written } }])
    const { replies, middleware } = watcher()
    await connect([middleware])()
    expect(replies.map(({ usage }) => usage)).toEqual([
      { promptTokens: 1000, completionTokens: 50, totalTokens: 1050, cacheReadTokens: 600, ...written },
    ])
  },
  async 'usage of all zeros is not taken for a free call'({ server, connect }) {
    server.script([], { fallback: { text: 'word '.repeat(400), usage: { promptTokens: 0, completionTokens: 0 } } })
    const run = connect([createRateLimitMiddleware({ maxTokensPerMinute: 300 })])
    await run()
    expect(await codesOf(run())).toContain('RATE_LIMITED')
  },
  async 'a reply names the model that answered, and the request'({ server, connect, driver }) {
    server.script([{ text: 'Hi', model: 'dated-2027' }])
    const { replies, middleware } = watcher()
    await connect([middleware])()
    expect(replies[0]?.model).toBe('dated-2027')
    // These two drop the header on the way.
    if (!/LangChain|Genkit/.test(driver.adapter)) expect(replies[0]?.requestId).toMatch(/^req_\d+$/)
  },
  async "one key's trouble is not another's"({ server, connect }) {
    server.script([{ status: 429, headers: { 'retry-after': '50' } }, { status: 500 }])
    const limiter = createRateLimitMiddleware({ maxRequestsPerMinute: 100 })
    const list = [limiter, createCircuitBreakerMiddleware({ failureThreshold: 1 })]
    await errorsOf(connect(list, { apiKey: 'key-of-ada', triesOnce: true })())
    await errorsOf(connect(list, { apiKey: 'key-of-bob', triesOnce: true })())
    expect((await connect(list, { apiKey: 'key-of-cy' })()).text).toBe(DEFAULT_TEXT)
  },
  async 'a value in an option that hooks do not see is redacted'({ server, connect }) {
    await connect([createRedactionMiddleware()])({ option: 'for ada@example.com' })
    expect(sent(server)).toContain('for [EMAIL_')
  },
  async 'a tool does not run with a number that parsing has rounded'({ server, connect }) {
    server.script([{ toolCalls: [{ name: 'weather', arguments: '{"city":"Paris","id":1234567890123456789}' }] }])
    const { cities, tools } = weatherTool()
    expect((await connect([], { tools })()).text).toBe(DEFAULT_TEXT)
    expect(cities).toEqual([])
    expect(sent(server)).toContain('too large to be read exactly')
  },
  async "a fallback's call whose arguments could not be read does not run"({ server, connect, driver }) {
    server.script([{ status: 500 }])
    // A client's caller is shown whatever could be read, and decides.
    const args = driver.adapter.endsWith('client') ? {} : { city: 'Paris' }
    const call = { name: 'weather', arguments: args, invalidArguments: 'they were cut short' }
    const { cities, tools } = weatherTool()
    const spare = scriptedProvider([{ toolCalls: [call] }])
    expect((await connect([createFallbackMiddleware({ providers: [spare] })], { tools })()).text).toBe(DEFAULT_TEXT)
    expect(cities).toEqual([])
  },
  async 'a reply that does not fit the output format is not kept'({ server, connect }) {
    server.script([{ text: ['{"town":"Paris"}'] }, { text: ['{"city":"Paris"}'] }])
    const run = connect([createCacheMiddleware()])
    await run({ structured: true }).catch(() => {})
    expect((await run({ structured: true })).structured).toEqual({ city: 'Paris' })
  },
  async 'a fallback gets the output format, and is reported as its own model'({ server, connect }) {
    server.script([], { fallback: { status: 500 } })
    const spare = { ...scriptedProvider(['{"city":"Rome"}']), model: 'spare-model' }
    const outcome = await connect([createFallbackMiddleware({ providers: [spare] })])({ structured: true })
    expect(spare.requests[0]?.responseFormat?.schema).toMatchObject({ properties: { city: { type: 'string' } } })
    expect(outcome.structured).toEqual({ city: 'Rome' })
    expect(shown(outcome.visible)).toContain('spare-model')
  },
}

const CHAT_CASES: Checks = {
  async 'a failure that comes as a finish reason is retried'({ server, connect }) {
    server.script([{ text: [], finish: 'error' }, 'At last.'])
    expect((await connect([createRetryMiddleware({ baseDelayMs: 0 })])()).text).toBe('At last.')
  },
}

const RESPONSES_CASES: Checks = {
  async 'a call in which the vendor acts is not answered from the cache'({ server, connect }) {
    const run = connect([createCacheMiddleware()])
    await run({ hosted: 'mcp' })
    await run({ hosted: 'mcp' })
    expect(server.requests).toHaveLength(2)
  },
  async 'what the vendor has looked up is kept for the key that asked'({ server, connect }) {
    const list = [createCacheMiddleware()]
    for (const apiKey of ['ada', 'bob', 'ada']) await connect(list, { apiKey })({ hosted: 'web_search' })
    expect(server.requests.map(({ headers }) => headers.authorization)).toEqual(['Bearer ada', 'Bearer bob'])
  },
  async 'no fallback is asked without the history or tools that the vendor holds'({ server, connect }) {
    const { replies, middleware } = watcher()
    const spare = scriptedProvider(['From the spare.'])
    const run = connect([middleware, createFallbackMiddleware({ providers: [spare] })], { triesOnce: true })
    server.script(['Shall I?'], { fallback: { status: 500 } })
    await run()
    await errorsOf(run({ continues: replies[0]?.id }))
    await errorsOf(run({ hosted: 'web_search' }))
    expect(server.requests[1]?.body.previous_response_id).toMatch(/^resp_/)
    expect(server.requests.map(({ refused }) => refused).filter(Boolean)).toEqual([])
    expect(spare.requests).toEqual([])
  },
}

export const VENDOR_CASES: Record<Bench['driver']['protocol'], Checks> = {
  chat: { ...COMMON_CASES, ...CHAT_CASES },
  responses: { ...COMMON_CASES, ...RESPONSES_CASES },
  messages: COMMON_CASES,
}
