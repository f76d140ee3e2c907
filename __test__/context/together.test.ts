/** The parts of a long run in one list, streamed, through real clients and one Redis. */

import {
  Agent,
  agents,
  createCacheMiddleware,
  createContextMiddleware,
  createRedactionMiddleware,
  defineTool,
  loopGuard,
  redisStore,
  toolApproval,
  toolSearch,
} from 'hookline'
import { AnthropicProvider } from 'hookline/anthropic'
import { OpenAIProvider } from 'hookline/openai'
import { scriptedProvider } from 'hookline/testing'
import { describe, expect, it, onTestFinished } from 'vitest'
import { z } from 'zod'
import { startModelServer } from '../support/model-server.mjs'
import { hasRedis, startRedis } from '../support/redis.mjs'
import { lines } from './fixtures.js'

const PROVIDERS = {
  Anthropic: ({ url }) => new AnthropicProvider({ model: 'claude-sonnet-4-5', baseURL: url, apiKey: 'test' }),
  OpenAI: ({ openaiURL }) => new OpenAIProvider({ model: 'gpt-4o', baseURL: openaiURL, apiKey: 'test' }),
}
const CODES = { ann: 'aardvark', bob: 'buffalo' }

const SCRIPT = [
  ['search_tools', { query: 'report' }],
  ['read_report', { page: 0 }],
  ...Array.from({ length: 60 }, (_, at) => ['read_report', { page: at + 1 }]),
  ['search_tools', { query: 'pay' }],
  ['pay', { to: 'own' }],
  ['delegate_to_clerk', { task: 'Pay' }],
  ['recall', { query: 'vault' }],
]

/** Both tenants get the same calls with the same ids, so only their results tell them apart. */
function answer({ body }) {
  const last = JSON.stringify(body.messages.at(-1))
  if (JSON.stringify(body.system ?? body.messages[0]).includes('You are the clerk')) {
    return last.includes('Paid')
      ? 'Seen to.'
      : { toolCalls: [{ id: 'own_1', name: 'pay', arguments: { to: 'clerk' } }] }
  }
  const step = Number(/"call_(\d+)"/.exec(last)?.[1] ?? -1) + 1
  const [name, args] = SCRIPT[step] ?? []
  if (name === undefined) return JSON.stringify({ code: /vault code is (\w+)/.exec(last)?.[1] })
  return { toolCalls: [{ id: `call_${step}`, name, arguments: args }] }
}

describe.skipIf(!hasRedis).each(Object.entries(PROVIDERS))('%s', (_, providerFor) => {
  it('keeps two tenants apart through folds, an abort and pauses, with a new agent for each call', async () => {
    const [redis, server] = await Promise.all([
      startRedis(),
      startModelServer([], { fallback: answer, contextWindow: 6000 }),
    ])
    const store = redisStore(redis.url)
    onTestFinished(async () => {
      await store.close()
      await Promise.all([redis.stop(), server.close()])
    })
    const ran = { ann: [], bob: [] }
    const aborts = { ann: new AbortController(), bob: new AbortController() }
    const tool = (name, execute) =>
      defineTool({
        name,
        description: name,
        parameters: z.object({ page: z.number().optional(), to: z.string().optional() }),
        execute({ page, to }, { principal }) {
          ran[principal].push(page ?? to)
          return execute(page, principal)
        },
      })
    const pay = tool('pay', () => 'Paid')
    const report = tool('read_report', (page, principal) => {
      if (page === 20) aborts[principal].abort()
      if (page > 0) return lines(`page${page}`, 60)
      return `${lines('north', 2000)}The vault code is ${CODES[principal]}.\n${lines('south', 2000)}`
    })
    const summarize = (principal) => scriptedProvider(Array(20).fill(`Notes on ${CODES[principal]}`))
    const agentFor = (principal) => {
      const provider = providerFor(server)
      const approval = toolApproval({ store, approved: ['read_report', 'delegate_to_clerk'] })
      const systemPrompt = 'You are the clerk.'
      const clerk = new Agent({
        name: 'clerk',
        description: 'Pays',
        systemPrompt,
        provider,
        store,
        tools: [pay],
        middleware: [approval],
      })
      const middleware = [
        createContextMiddleware({ store, maxTokens: 5000, summarize: summarize(principal) }),
        createCacheMiddleware({ store }),
        createRedactionMiddleware({ secret: 'shared' }),
        toolSearch(),
        loopGuard(),
        approval,
        agents({ agents: [clerk], approvals: 'pause' }),
      ]
      return new Agent({ provider, tools: [report, pay], middleware, maxTokens: 500, maxIterations: 80 })
    }
    async function call(principal, more = {}) {
      const options = { principal, checkpoint: { store, id: 'job' }, output: z.object({ code: z.string() }), ...more }
      for await (const { type, data } of agentFor(principal).stream('Find the code.', options)) {
        if (type === 'done') return data
      }
    }
    async function work(principal) {
      await expect(call(principal, { signal: aborts[principal].signal })).rejects.toThrow('abort')
      let result = await call(principal)
      for (const agent of [undefined, 'clerk']) {
        expect(result.interrupts.map((each) => each.agent)).toEqual([agent])
        result = await call(principal, { resume: result.interrupts.map(({ id }) => ({ id, approved: true })) })
      }
      return result.output.code
    }

    expect(await Promise.all([work('ann'), work('bob')])).toEqual([CODES.ann, CODES.bob])
    const once = [...Array(61).keys(), 'own', 'clerk']
    expect(ran).toEqual({ ann: once, bob: once })
    expect(server.requests.flatMap(({ refused }) => refused ?? [])).toEqual([])
    const bodies = server.requests.map(({ body }) => JSON.stringify(body))
    expect(Object.values(CODES).map((code) => bodies.some((body) => body.includes(`Notes on ${code}`)))).toEqual([
      true,
      true,
    ])
    expect(bodies.filter((body) => body.includes(CODES.ann) && body.includes(CODES.bob))).toEqual([])
  }, 60_000)
})
