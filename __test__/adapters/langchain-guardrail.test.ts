/** LangChain's own ways past the list: stored threads, tool events, and the models of other middleware. */

import { MemorySaver } from '@langchain/langgraph'
import { ChatOpenAI } from '@langchain/openai'
import { createCacheMiddleware, createRedactionMiddleware, guardrail } from 'hookline'
import { toLangChainMiddleware, wrapLangChainModel } from 'hookline/langchain'
import { createAgent, llmToolSelectorMiddleware, summarizationMiddleware, tool } from 'langchain'
import { afterAll, beforeEach, expect, it } from 'vitest'
import { z } from 'zod'
import { collect, failureOf } from '../support/calls.js'
import { DEFAULT_TEXT, startModelServer } from '../support/model-server.mjs'
import { catchWarnings } from '../support/warnings.js'
import { callTo, sent } from './cases.js'

const server = await startModelServer()
afterAll(() => server.close())
beforeEach(() => server.script([], { fallback: DEFAULT_TEXT }))

const model = new ChatOpenAI({ model: 'gpt-4.1', apiKey: 'key', configuration: { baseURL: server.openaiURL } })
const blocks = (text) => (text.includes('falcon') ? { block: 'a codename' } : undefined)
const masks = (text) => ({ replace: text.replaceAll('falcon', '***') })
const weatherOf = (run) => tool(run, { name: 'weather', description: 'Weather', schema: z.object({}).loose() })
const EMAIL = 'ada@example.com'
const messages = [EMAIL, 'Yes?', 'Two', 'Yes?', 'Three'].map((content, at) => ({
  role: at % 2 ? 'ai' : 'human',
  content,
}))
const summarising = (model) => summarizationMiddleware({ model, trigger: { messages: 4 }, keep: { messages: 1 } })

it('goes on with a stored thread after a blocked message, in any process', async () => {
  const checkpointer = new MemorySaver()
  const say = (messages) =>
    createAgent({ model, checkpointer, middleware: [toLangChainMiddleware([guardrail({ input: blocks })])] }).invoke(
      { messages },
      { configurable: { thread_id: 'thread' } },
    )
  expect((await failureOf(say('falcon?'))).code).toBe('BLOCKED')
  await say('Sorry')
  await say('Hello')
  expect(sent(server, 2)).toMatch(/left out.*Sorry.*Hello/)
  expect(sent(server, 1) + sent(server, 2)).not.toContain('falcon')
})

it.each([
  ['a blocked result', blocks, async () => 'falcon', 'a codename'],
  ['a blocked error', blocks, () => Promise.reject(new Error('falcon')), 'a codename'],
  ['a replaced result', masks, async () => 'A falcon', 'A ***'],
  ['a result that passes', blocks, async () => 'Sunny', 'Sunny'],
])('ends a tool’s events with what the model reads of %s', async (_, toolResult, run, read) => {
  const agent = createAgent({
    model,
    tools: [weatherOf(run)],
    middleware: [toLangChainMiddleware([guardrail({ toolResult })])],
  })
  server.script([callTo('weather'), 'Done.', callTo('weather'), 'Done.'])
  const events = await collect(agent.streamEvents({ messages: 'Hi' }, { version: 'v2' }))
  const parts = await collect(await agent.stream({ messages: 'Hi' }, { streamMode: 'tools' }))
  const ends = [...events, ...parts].filter(({ event }) => event === 'on_tool_end')
  expect(ends.map((end) => (end.data ?? end).output.content)).toEqual(Array(2).fill(expect.stringContaining(read)))
  expect(JSON.stringify([events, parts])).not.toContain('falcon')
})

it('warns once of a summariser that is not wrapped', async () => {
  const warnings = catchWarnings('HOOKLINE_UNWRAPPED_MODEL')
  const agent = createAgent({ model, middleware: [summarising(model), toLangChainMiddleware([])] })
  await agent.invoke({ messages })
  await agent.invoke({ messages })
  expect(warnings).toEqual([expect.stringContaining('wrapLangChainModel')])
})

it("puts a wrapped summariser under the list, with the run's principal", async () => {
  const records = []
  const watcher = { name: 'watcher', onSettled: ({ principal, outcome }) => records.push([principal, outcome]) }
  const list = [createRedactionMiddleware(), createCacheMiddleware(), guardrail({ output: masks }), watcher]
  const agent = createAgent({
    model,
    middleware: [summarising(wrapLangChainModel(model, list)), toLangChainMiddleware(list)],
  })
  server.script(['About falcon', 'Done.'])
  const context = { principal: 'ada' }
  const events = await collect(agent.streamEvents({ messages }, { context, version: 'v2' }))
  await agent.invoke({ messages }, { context })
  expect(sent(server, 1)).toContain('[EMAIL_')
  expect(sent(server, 2)).toContain('About ***')
  expect(sent(server, 1) + sent(server, 2)).not.toContain(EMAIL)
  expect(JSON.stringify(events)).not.toContain('falcon')
  expect(records.slice(0, 3)).toEqual([
    ['ada', 'ok'],
    ['ada', 'ok'],
    ['ada', 'cached'],
  ])
})

it('gives a tool selector its structured answer from a wrapped model', async () => {
  const list = [createRedactionMiddleware()]
  const selector = llmToolSelectorMiddleware({ model: wrapLangChainModel(model, list) })
  server.script([{ toolCalls: [{ name: 'extract', arguments: { tools: ['weather'] } }] }, 'Done.'])
  const agent = createAgent({
    model,
    tools: [weatherOf(async () => 'Sunny')],
    middleware: [selector, toLangChainMiddleware(list)],
  })
  expect((await agent.invoke({ messages: EMAIL })).messages.at(-1).text).toBe('Done.')
  expect(sent(server, 1)).toMatch(/\[EMAIL_/)
  expect(sent(server, 1)).toContain('"tool_choice":"required"')
  expect(() => wrapLangChainModel('gpt-5', list)).toThrow('a chat model')
})
