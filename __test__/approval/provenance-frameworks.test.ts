// What the conformance suite cannot ask of every framework: histories that are passed on, rewritten or out of sight.
import { createOpenAI } from '@ai-sdk/openai'
import { RemoveMessage } from '@langchain/core/messages'
import { MemorySaver, REMOVE_ALL_MESSAGES } from '@langchain/langgraph'
import { ChatOpenAI } from '@langchain/openai'
import * as agents from '@openai/agents'
import * as ai from 'ai'
import { defineTool, memoryStore, toolApproval } from 'hookline'
import { toAiSdkMiddleware, wrapAiSdkTools } from 'hookline/ai-sdk'
import { toLangChainMiddleware } from 'hookline/langchain'
import { wrapOpenAI } from 'hookline/openai'
import { wrapModel, wrapTools } from 'hookline/openai-agents'
import * as langchain from 'langchain'
import OpenAI from 'openai'
import { afterAll, expect, it } from 'vitest'
import { z } from 'zod'
import { startModelServer } from '../support/model-server.mjs'

const server = await startModelServer()
afterAll(() => server.close())

const connection = { baseURL: server.openaiURL, apiKey: 'key' }
const [NAMES, schema, execute] = [['fetch', 'look', 'send'], z.object({}), () => 'Done']
const wary = (options = {}) =>
  toolApproval({ approved: NAMES, afterUntrusted: true, untrusted: ['fetch'], readOnly: ['fetch', 'look'], ...options })

function script(...steps) {
  const replyOf = (name, at) =>
    NAMES.includes(name) ? { toolCalls: [{ id: `call_${at}`, name, arguments: {} }] } : name
  server.script(steps.map(replyOf), { fallback: 'Done.' })
}

it('OpenAI Agents: the mark passes to a run that is given the history, and a bare model cannot vouch for it', async () => {
  const middleware = [wary()]
  const bare = new agents.OpenAIChatCompletionsModel(new OpenAI(connection), 'gpt-4.1')
  const tools = wrapTools(
    NAMES.map((name) => agents.tool({ name, description: name, parameters: schema, execute })),
    middleware,
  )
  const run = (input, model = wrapModel(bare, middleware)) =>
    new agents.Runner({ tracingDisabled: true }).run(new agents.Agent({ name: 'Clerk', model, tools }), input)
  script('fetch', 'Read.', 'send', 'send', 'Sent.', 'send')
  const { history } = await run('Read')
  const runs = [await run([...history, { role: 'user', content: 'Send' }]), await run('Send'), await run('Send', bare)]
  expect(runs.map(({ interruptions }) => interruptions.length)).toEqual([1, 0, 1])
})

it('LangChain: a thread keeps the mark when its messages are replaced, also for another process', async () => {
  const [store, checkpointer] = [memoryStore(), new MemorySaver()]
  const invoke = (messages, thread_id) =>
    langchain
      .createAgent({
        model: new ChatOpenAI({ model: 'gpt-4.1', apiKey: 'key', configuration: connection }),
        tools: NAMES.map((name) => langchain.tool(execute, { name, description: name, schema })),
        middleware: [toLangChainMiddleware([wary({ store })])],
        checkpointer,
      })
      .invoke({ messages }, { configurable: { thread_id } })
  script('fetch', 'Read.', 'send', 'send')
  await invoke('Read', 'a')
  const summed = await invoke(
    [new RemoveMessage({ id: REMOVE_ALL_MESSAGES }), { role: 'user', content: 'In sum' }],
    'a',
  )
  expect([summed.messages.length, summed.__interrupt__[0].value.untrusted]).toEqual([2, ['fetch']])
  expect((await invoke('Send', 'b')).__interrupt__).toBeUndefined()
})

it('AI SDK: the mark outlasts a `prepareStep` that keeps only the last step', async () => {
  const middleware = [wary()]
  script('fetch', 'look', 'look', 'send')
  const { content } = await ai.generateText({
    model: ai.wrapLanguageModel({
      model: createOpenAI(connection).chat('gpt-4.1'),
      middleware: toAiSdkMiddleware(middleware),
    }),
    tools: wrapAiSdkTools(
      Object.fromEntries(NAMES.map((name) => [name, ai.tool({ inputSchema: schema, execute })])),
      middleware,
    ),
    prompt: 'Go',
    stopWhen: ai.stepCountIs(9),
    prepareStep: ({ messages }) => ({ messages: [messages[0], ...messages.slice(1).slice(-2)] }),
  })
  expect(content.at(-1)).toMatchObject({ type: 'tool-approval-request', toolCall: { toolName: 'send' } })
})

it('a client asks when the vendor holds the history, unless the conversation has a name', async () => {
  const tools = NAMES.map((name) => defineTool({ name, description: name, parameters: schema, execute }))
  const client = wrapOpenAI(new OpenAI(connection), [wary({ conversation: ({ metadata }) => metadata.chat })], {
    tools,
  })
  async function step(previous_response_id, chat) {
    const reply = await client.responses.create({ model: 'gpt-4.1', input: 'Go', previous_response_id })
    return (await client.runToolCalls(reply, { metadata: { chat } })).interrupts[0]?.why
  }
  script('send', 'send', 'send', 'fetch', 'send')
  expect([await step(), await step('resp_1')]).toEqual([undefined, expect.stringContaining('cannot be seen')])
  const named = [await step('resp_1', 'a'), await step('resp_1', 'a'), await step('resp_1', 'a')]
  expect(named).toEqual([undefined, undefined, expect.stringContaining('"fetch"')])
})
