/** Guardrails where the conformance suite does not reach: tools that are not wrapped, embeddings and MCP. */

import { createOpenAI } from '@ai-sdk/openai'
import Anthropic from '@anthropic-ai/sdk'
import { generateText, jsonSchema, stepCountIs, streamText, tool, wrapLanguageModel } from 'ai'
import { defineTool, guardrail, ToolBridge } from 'hookline'
import { toAiSdkMiddleware, wrapAiSdkTools } from 'hookline/ai-sdk'
import { wrapAnthropic } from 'hookline/anthropic'
import { createMcpServer } from 'hookline/mcp'
import { wrapOpenAI } from 'hookline/openai'
import OpenAI from 'openai'
import { afterAll, beforeEach, expect, it } from 'vitest'
import { connect } from '../mcp/connect.js'
import { collect } from '../support/calls.js'
import { startModelServer } from '../support/model-server.mjs'
import { callTo, sent, shown } from './cases.js'

const server = await startModelServer()
afterAll(() => server.close())
beforeEach(() => server.script([]))
Object.assign(globalThis, { AI_SDK_LOG_WARNINGS: false })

const settings = { apiKey: 'test', baseURL: server.openaiURL, maxRetries: 0 }
const blocks = (text) => (text.includes('falcon') ? { block: 'a codename' } : undefined)
const masks = (text) => ({ replace: text.replaceAll('falcon', '***') })
const modelWith = (options) =>
  wrapLanguageModel({ model: createOpenAI(settings)('gpt-4.1'), middleware: toAiSdkMiddleware([guardrail(options)]) })

it('checks the result of an AI SDK tool that is not wrapped', async () => {
  server.script([callTo('weather')])
  const weather = tool({ inputSchema: jsonSchema({ type: 'object' }), execute: async () => ({ plan: 'falcon' }) })
  await generateText({
    model: modelWith({ toolResult: blocks }),
    tools: { weather },
    prompt: 'Hi',
    stopWhen: stepCountIs(2),
  })
  expect(sent(server, 2)).toContain('a codename')
  expect(sent(server, 2)).not.toContain('falcon')
})

it.each([
  [() => ({ replace: '[removed]' }), '[removed]'],
  [() => ({ replace: '{"removed":true}' }), '{"removed":true}'],
  [masks, '*** of 1970: a'],
])("gives a tool's `toModelOutput` only a replacement of its own shape", async (toolResult, read) => {
  server.script([callTo('weather')])
  const weather = tool({
    inputSchema: jsonSchema({ type: 'object' }),
    execute: async () => ({ plan: 'falcon', at: new Date(0), lines: ['a'] }),
    toModelOutput: ({ output: { plan, at, lines } }) => ({
      type: 'text',
      value: `${plan} of ${at.getUTCFullYear()}: ${lines.join()}`,
    }),
  })
  const tools = wrapAiSdkTools({ weather }, [guardrail({ toolResult })])
  await generateText({ model: createOpenAI(settings)('gpt-4.1'), tools, prompt: 'Hi', stopWhen: stepCountIs(2) })
  expect(sent(server, 2)).toContain(`"output":${JSON.stringify(read)}`)
})

it("keeps replaced text out of the AI SDK's raw chunks", async () => {
  server.script([{ text: ['It is ', 'falcon', '.'] }])
  const result = streamText({ model: modelWith({ output: masks }), prompt: 'Hi', includeRawChunks: true })
  expect(shown([await collect(result.fullStream), await result.response])).not.toContain('falcon')
  expect(await result.text).toBe('It is ***.')
})

it("checks the blocks of a wrapped client's own tool loop", async () => {
  const client = wrapAnthropic(new Anthropic({ ...settings, baseURL: server.url }), [
    guardrail({ input: masks, toolResult: blocks }),
  ])
  const texts = ['One falcon', 'two'].map((text) => ({ type: 'text', text }))
  await client.messages.create({
    model: 'claude-sonnet-4-5',
    max_tokens: 100,
    tools: [{ name: 'look', input_schema: { type: 'object' } }],
    messages: [
      { role: 'user', content: texts },
      { role: 'assistant', content: [{ type: 'tool_use', id: 'call_1', name: 'look', input: {} }] },
      { role: 'user', content: [{ type: 'tool_result', tool_use_id: 'call_1', content: texts }, ...texts] },
    ],
  })
  expect(sent(server)).toMatch(/One \*\*\*.*a codename.*One \*\*\*/)
  expect(sent(server)).toContain('"is_error":true')
  expect(sent(server)).not.toContain('falcon')
})

it('leaves embeddings alone', async () => {
  const client = wrapOpenAI(new OpenAI(settings), [guardrail({ input: blocks, output: blocks, toolResult: blocks })])
  expect((await client.embeddings.create({ model: 'text-embedding-3-small', input: 'falcon' })).data).toHaveLength(1)
})

it('gives an MCP client an error result, or the replacement', async () => {
  const plan = defineTool({ name: 'plan', description: 'Plans', parameters: {}, execute: () => ({ name: 'falcon' }) })
  const resultUnder = async (toolResult) => {
    const client = await connect(
      createMcpServer(new ToolBridge({ tools: [plan], middleware: [guardrail({ toolResult })] })),
    )
    return client.callTool({ name: 'plan' })
  }
  const [blocked, masked] = [await resultUnder(blocks), await resultUnder(masks)]
  expect(blocked).toMatchObject({ isError: true, content: [{ text: expect.stringContaining('a codename') }] })
  expect(masked.structuredContent).toEqual({ name: '***' })
  expect(shown([blocked, masked])).not.toContain('falcon')
})
