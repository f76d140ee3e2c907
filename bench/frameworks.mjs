// The same run in each framework: an instant model calls a tool, reads its result and answers "Sunny".

import { BaseChatModel } from '@langchain/core/language_models/chat_models'
import { AIMessage } from '@langchain/core/messages'
import * as agents from '@openai/agents'
import * as ai from 'ai'
import { generateMiddleware, genkit, z as genkitZod } from 'genkit'
import * as langchain from 'langchain'
import { z } from 'zod'

export const PARAMETERS = z.object({ city: z.string() })

const times = (count, make) => Array.from({ length: count }, (_, at) => make(at))
const execute = async () => 'Sunny'

const AI_USAGE = { inputTokens: { total: 10 }, outputTokens: { total: 5 } }

const aiModel = (methods) => ({
  specificationVersion: 'v4',
  provider: 'instant',
  modelId: 'm',
  supportedUrls: {},
  ...methods,
})

function withAi({ count, messages, names }) {
  const instant = aiModel({
    async doGenerate({ prompt }) {
      const done = prompt.at(-1).role === 'tool'
      const call = { type: 'tool-call', toolCallId: 'call', toolName: 'weather', input: '{"city":"Paris"}' }
      const finishReason = { unified: done ? 'stop' : 'tool-calls' }
      return { content: [done ? { type: 'text', text: 'Sunny' } : call], finishReason, usage: AI_USAGE, warnings: [] }
    },
  })
  const middleware = times(count, () => ({
    specificationVersion: 'v4',
    transformParams: async ({ params }) => params,
    wrapGenerate: async ({ doGenerate }) => doGenerate(),
  }))
  const model = ai.wrapLanguageModel({ model: instant, middleware })
  const tools = Object.fromEntries(
    names.map((name) => [name, ai.tool({ description: name, inputSchema: PARAMETERS, execute })]),
  )
  return async () => (await ai.generateText({ model, messages, tools, stopWhen: ai.stepCountIs(5) })).text
}

function withLangChain({ count, messages, names }) {
  class Instant extends BaseChatModel {
    _llmType() {
      return 'instant'
    }
    bindTools() {
      return this
    }
    async _generate(prompt) {
      const done = prompt.at(-1).type === 'tool'
      const calls = done ? [] : [{ id: 'call', name: 'weather', args: { city: 'Paris' } }]
      return {
        generations: [{ text: '', message: new AIMessage({ content: done ? 'Sunny' : '', tool_calls: calls }) }],
      }
    }
  }
  const pass = async (request, handler) => handler(request)
  const agent = langchain.createAgent({
    model: new Instant({}),
    tools: names.map((name) => langchain.tool(execute, { name, description: name, schema: PARAMETERS })),
    middleware: times(count, (at) =>
      langchain.createMiddleware({ name: `m${at}`, wrapModelCall: pass, wrapToolCall: pass }),
    ),
  })
  return async () => (await agent.invoke({ messages })).messages.at(-1).content
}

function withGenkit({ count, messages, names }) {
  const app = genkit({})
  const model = app.defineModel({ name: 'instant', supports: { tools: true, multiturn: true } }, async (request) => {
    const done = request.messages.at(-1).role === 'tool'
    const part = done ? { text: 'Sunny' } : { toolRequest: { ref: 'call', name: 'weather', input: { city: 'Paris' } } }
    return { message: { role: 'model', content: [part] }, finishReason: 'stop' }
  })
  const inputSchema = genkitZod.object({ city: genkitZod.string() })
  const tools = names.map((name) => app.defineTool({ name, description: name, inputSchema }, execute))
  const pass = async (request, context, next) => next(request, context)
  const use = times(count, (at) => generateMiddleware({ name: `m${at}` }, () => ({ model: pass, tool: pass }))())
  const history = messages.map(({ role, content }) => ({
    role: role === 'user' ? role : 'model',
    content: [{ text: content }],
  }))
  return async () => (await app.generate({ model, messages: history, tools, use })).text
}

/** This SDK has no middleware, so its model is decorated. */
function withOpenAiAgents({ count, messages, names }) {
  const say = (text) => ({
    type: 'message',
    role: 'assistant',
    status: 'completed',
    content: [{ type: 'output_text', text }],
  })
  let model = {
    async getResponse({ input }) {
      const call = { type: 'function_call', callId: 'call', name: 'weather', arguments: '{"city":"Paris"}' }
      return { usage: new agents.Usage(), output: [input.at(-1).type === 'function_call_result' ? say('Sunny') : call] }
    },
  }
  for (let layer = 0; layer < count; layer++) {
    const inner = model
    model = { getResponse: async (request) => inner.getResponse(request) }
  }
  const tools = names.map((name) => agents.tool({ name, description: name, parameters: PARAMETERS, execute }))
  const agent = new agents.Agent({ name: 'agent', model, tools })
  const input = messages.map((message) => (message.role === 'user' ? message : say(message.content)))
  return async () => (await agents.run(agent, input)).finalOutput
}

/** For each framework, a function that sets the run up. */
export function frameworkRuns(setting) {
  return {
    ai: () => withAi(setting),
    LangChain: () => withLangChain(setting),
    Genkit: () => withGenkit(setting),
    'OpenAI Agents': () => withOpenAiAgents(setting),
  }
}
