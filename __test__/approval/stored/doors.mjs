// A call to `pay` that waits for approval, through each door. Release 0.1.0 ran each `pause` to write the files here.
import { createOpenAI } from '@ai-sdk/openai'
import { openAICompatible } from '@genkit-ai/compat-oai'
import { Command, MemorySaver } from '@langchain/langgraph'
import { ChatOpenAI } from '@langchain/openai'
import * as agents from '@openai/agents'
import * as ai from 'ai'
import { z as genkitZod, restartTool } from 'genkit'
import { genkit } from 'genkit/beta'
import * as langchain from 'langchain'
import OpenAI from 'openai'
import { z } from 'zod'

const [name, description, schema] = ['pay', 'Pays', z.object({ amount: z.number() })]

const toJson = (_, value) => (value instanceof Uint8Array ? { text: new TextDecoder().decode(value) } : value)
const fromJson = (_, value) => (value?.text === undefined ? value : new TextEncoder().encode(value.text))

/**
 * `load` imports a subpath of hookline. Each door's `pause` gives what an application would save for `resume`,
 * which says yes, and for `goOn`, which gives no answer.
 */
export async function doorsOf(load, store, baseURL, execute, approver) {
  const { Agent, defineTool, ToolBridge, toolApproval } = await load('')
  const middleware = [toolApproval({ approved: [], ttlMs: Infinity, store, ...(approver && { approver }) })]
  const tools = [defineTool({ name, description, parameters: schema, execute })]
  const connection = { baseURL, apiKey: 'key' }
  const client = new OpenAI(connection)
  const yes = (interrupts) => interrupts.map(({ id }) => ({ id, approved: true }))
  return {
    async agent() {
      const { OpenAIProvider } = await load('openai')
      const agent = new Agent({ provider: new OpenAIProvider({ client, model: 'gpt-4.1' }), tools, middleware })
      return {
        pause: () => agent.run('Pay'),
        resume: ({ messages, interrupts }) => agent.run(messages, { resume: yes(interrupts) }),
        goOn: ({ messages }) => agent.run(messages),
      }
    },
    async bridge() {
      const bridge = new ToolBridge({ tools, middleware })
      return {
        pause: () => bridge.call(name, { amount: 5 }).catch(({ interrupt }) => interrupt),
        resume: (interrupt) => bridge.resume(interrupt, { approved: true }),
        goOn: (interrupt) => bridge.resume(interrupt),
      }
    },
    async client() {
      const wrapped = (await load('openai')).wrapOpenAI(client, middleware, { tools })
      return {
        async pause() {
          const messages = [{ role: 'user', content: 'Pay' }]
          const reply = await wrapped.chat.completions.create({ model: 'gpt-4.1', messages })
          return { reply, ...(await wrapped.runToolCalls(reply)) }
        },
        resume: ({ reply, interrupts }) => wrapped.runToolCalls(reply, { resume: yes(interrupts) }),
        goOn: ({ reply, interrupts }) => wrapped.runToolCalls(reply, { resume: interrupts }),
      }
    },
    async 'ai-sdk'() {
      const { toAiSdkMiddleware, wrapAiSdkTools } = await load('ai-sdk')
      const model = createOpenAI(connection).chat('gpt-4.1')
      const call = {
        model: ai.wrapLanguageModel({ model, middleware: toAiSdkMiddleware(middleware) }),
        tools: wrapAiSdkTools({ pay: ai.tool({ inputSchema: schema, execute }) }, middleware),
      }
      return {
        pause: async () => (await ai.generateText({ ...call, prompt: 'Pay' })).responseMessages,
        async resume(saved) {
          const { approvalId } = saved[0].content.at(-1)
          const answer = { role: 'tool', content: [{ type: 'tool-approval-response', approvalId, approved: true }] }
          const messages = [{ role: 'user', content: 'Pay' }, ...saved, answer]
          return (await ai.generateText({ ...call, messages })).responseMessages
        },
      }
    },
    async 'openai-agents'() {
      const { wrapModel, wrapTools } = await load('openai-agents')
      const agent = new agents.Agent({
        name: 'Payer',
        model: wrapModel(new agents.OpenAIChatCompletionsModel(client, 'gpt-4.1'), middleware),
        tools: wrapTools([agents.tool({ name, description, parameters: schema, execute })], middleware),
      })
      const runner = new agents.Runner({ tracingDisabled: true })
      return {
        pause: async () => (await runner.run(agent, 'Pay')).state.toString(),
        async resume(saved) {
          const state = await agents.RunState.fromString(agent, saved)
          for (const each of state.getInterruptions()) state.approve(each)
          return (await runner.run(agent, state)).history
        },
        goOn: async (saved) => (await runner.run(agent, await agents.RunState.fromString(agent, saved))).history,
      }
    },
    async genkit() {
      const kit = genkit({ plugins: [openAICompatible({ name: 'local', ...connection })] })
      const inputSchema = genkitZod.object({ amount: genkitZod.number() })
      const call = {
        model: 'local/gpt-4.1',
        tools: [kit.defineTool({ name, description, inputSchema }, async (args) => execute(args))],
        use: [(await load('genkit')).toGenkitMiddleware(middleware)],
      }
      return {
        async pause() {
          const { messages, interrupts } = await kit.generate({ ...call, prompt: 'Pay' })
          return { messages, interrupts }
        },
        async resume({ messages, interrupts }) {
          const restart = interrupts.map((each) => restartTool(each, { approved: true }))
          return (await kit.generate({ ...call, messages, resume: { restart } })).messages
        },
        async goOn({ messages, interrupts }) {
          const restart = interrupts.map((each) => restartTool(each))
          return (await kit.generate({ ...call, messages, resume: { restart } })).messages
        },
      }
    },
    async langchain() {
      const checkpointer = new MemorySaver()
      const agent = langchain.createAgent({
        model: new ChatOpenAI({ model: 'gpt-4.1', apiKey: 'key', configuration: { baseURL } }),
        tools: [langchain.tool(execute, { name, description, schema })],
        middleware: [(await load('langchain')).toLangChainMiddleware(middleware)],
        checkpointer,
      })
      const config = { configurable: { thread_id: 'thread' } }
      return {
        async pause() {
          const { __interrupt__: asked } = await agent.invoke({ messages: 'Pay' }, config)
          const { storage, writes } = checkpointer
          return { id: asked[0].value.id, checkpoints: JSON.stringify({ storage, writes }, toJson) }
        },
        async resume({ id, checkpoints }) {
          Object.assign(checkpointer, JSON.parse(checkpoints, fromJson))
          return (await agent.invoke(new Command({ resume: { id, approved: true } }), config)).messages
        },
        goOn: async () => (await agent.invoke(null, config)).messages,
      }
    },
  }
}
