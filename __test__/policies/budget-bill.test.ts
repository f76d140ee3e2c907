// A budget against what a vendor's server bills, through its real SDK.
import { createBudgetMiddleware, createRetryMiddleware } from 'hookline'
import { AnthropicProvider } from 'hookline/anthropic'
import { wrapOpenAI } from 'hookline/openai'
import OpenAI from 'openai'
import { expect, onTestFinished, test } from 'vitest'
import { ask, failureOf, model, through } from '../support/calls.js'
import { startModelServer } from '../support/model-server.mjs'

async function serving(replies) {
  const server = await startModelServer(replies)
  onTestFinished(() => server.close())
  return server
}

/** The refusal of a request that can never fit tells. */
async function spentOf(budget) {
  const probe = through([budget], model(undefined, { model: 'gpt-5' }))
  return Number((await failureOf(probe.complete(ask('', { maxTokens: 1e9 })))).message.match(/has spent (\S+)/)[1])
}

test('a write to Anthropic’s prompt cache and a read of it cost what Anthropic asks', async () => {
  const tokens = { promptTokens: 100_100, completionTokens: 100 }
  const server = await serving([
    { text: 'Hi', usage: { ...tokens, cacheWriteTokens: 100_000 } },
    { text: 'Hi', usage: { ...tokens, cachedTokens: 100_000 } },
  ])
  const budget = createBudgetMiddleware({ maxCost: 1 })
  const claude = through(
    [budget],
    new AnthropicProvider({ model: 'claude-sonnet-4-5', apiKey: 'test', baseURL: server.url }),
  )
  const spent = []
  for (const _ of [1, 2]) {
    await claude.complete(ask())
    spent.push(await spentOf(budget))
  }
  expect(spent).toEqual([0.3768, 0.4086])
})

test.each([
  ['before any response is charged nothing', { reset: true }, 10],
  ['in its response is charged its prompt', { text: 'Lost', cut: { after: 0, by: 'reset' } }, 20],
])('an attempt whose connection is reset %s', async (_, lost, hundreds) => {
  const server = await serving([lost, { text: 'Hi', usage: { promptTokens: 1000, completionTokens: 10 } }])
  const budget = createBudgetMiddleware({ maxTokens: 10_000 })
  const client = wrapOpenAI(new OpenAI({ apiKey: 'test', baseURL: server.openaiURL }), [
    budget,
    createRetryMiddleware({ baseDelayMs: 0 }),
  ])
  const messages = [{ role: 'user' as const, content: 'word '.repeat(1000) }]
  for await (const _ of await client.chat.completions.create({ model: 'gpt-5', messages, stream: true }));
  expect(server.requests).toHaveLength(2)
  expect(Math.round((await spentOf(budget)) / 100)).toBe(hundreds)
})
