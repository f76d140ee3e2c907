// One process of a long run. `Agent` has a checkpoint; for a framework's own loop, the history is kept in a file.

import { appendFileSync, existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { Agent, createContextMiddleware, defineTool, loopGuard, sqliteStore, toolSearch } from 'hookline'
import { z } from 'zod'
import { resultOf, TOOLS } from './world.mjs'

const { door, model, url, folder, steps, window, hangAt } = JSON.parse(process.argv[2])
const TASK = 'Audit every record, one at a time.'
const middleware = [createContextMiddleware({ maxTokens: window }), toolSearch(), loopGuard()]
const parameters = z.object({ step: z.number() })

function execute({ step }) {
  appendFileSync(join(folder, 'started'), `${step}\n`)
  if (step !== hangAt) return resultOf(step)
  process.send('hanging')
  return new Promise(() => {})
}

const tools = TOOLS.map((tool) => defineTool({ ...tool, parameters, execute }))

const file = join(folder, 'history.jsonl')
const saved = existsSync(file) ? readFileSync(file, 'utf8').trim().split('\n') : []
const history = [{ role: 'user', content: TASK }, ...saved.flatMap((line) => JSON.parse(line))]
const keep = (messages) => appendFileSync(file, `${JSON.stringify(messages)}\n`)

async function withAgent(provider, isStreamed = false) {
  const checkpoint = { store: sqliteStore(join(folder, 'runs.db')), id: 'audit', leaseMs: 1000 }
  const agent = new Agent({ provider, tools, middleware, maxTokens: 1000, maxIterations: steps + 1 })
  if (!isStreamed) return (await agent.run(TASK, { checkpoint })).content
  for await (const { type, data } of agent.stream(TASK, { checkpoint })) if (type === 'done') return data.content
}

async function aiSdkModel() {
  const { createAnthropic } = await import('@ai-sdk/anthropic')
  return createAnthropic({ baseURL: `${url}/v1`, apiKey: 'test' })(model)
}

const DOORS = {
  async 'Agent on Anthropic'() {
    const { AnthropicProvider } = await import('hookline/anthropic')
    return withAgent(new AnthropicProvider({ model, baseURL: url, apiKey: 'test' }))
  },

  async 'Agent on OpenAI, streamed'() {
    const { OpenAIProvider } = await import('hookline/openai')
    return withAgent(new OpenAIProvider({ model, baseURL: `${url}/v1`, apiKey: 'test' }), true)
  },

  async 'Agent on the AI SDK'() {
    const { AiSdkProvider } = await import('hookline/ai-sdk')
    return withAgent(new AiSdkProvider(await aiSdkModel()))
  },

  async 'AI SDK'() {
    const { generateText, stepCountIs, tool, wrapLanguageModel } = await import('ai')
    const { toAiSdkMiddleware, wrapAiSdkTools } = await import('hookline/ai-sdk')
    const own = TOOLS.map(({ name, description }) => [name, tool({ description, inputSchema: parameters, execute })])
    let kept = history.length
    const { text } = await generateText({
      model: wrapLanguageModel({ model: await aiSdkModel(), middleware: toAiSdkMiddleware(middleware) }),
      tools: wrapAiSdkTools(Object.fromEntries(own), middleware),
      messages: history,
      maxOutputTokens: 1000,
      stopWhen: stepCountIs(steps + 1),
      prepareStep({ messages }) {
        if (messages.length > kept) keep(messages.slice(kept))
        kept = messages.length
      },
    })
    return text
  },

  async LangChain() {
    const { ChatOpenAI } = await import('@langchain/openai')
    const stored = await import('@langchain/core/messages')
    const { createAgent, createMiddleware, tool } = await import('langchain')
    const { toLangChainMiddleware } = await import('hookline/langchain')
    let kept = history.length
    const saving = createMiddleware({
      name: 'saving',
      wrapModelCall(request, handler) {
        if (request.messages.length > kept) keep(stored.mapChatMessagesToStoredMessages(request.messages.slice(kept)))
        kept = request.messages.length
        return handler(request)
      },
    })
    const agent = createAgent({
      model: new ChatOpenAI({ model, apiKey: 'test', maxTokens: 1000, configuration: { baseURL: `${url}/v1` } }),
      tools: TOOLS.map((each) => tool(execute, { ...each, schema: parameters })),
      middleware: [saving, toLangChainMiddleware(middleware)],
    })
    const messages = [history[0], ...stored.mapStoredMessagesToChatMessages(history.slice(1))]
    return (await agent.invoke({ messages }, { recursionLimit: 3 * steps })).messages.at(-1).text
  },

  async Anthropic() {
    const { Anthropic } = await import('@anthropic-ai/sdk')
    const { wrapAnthropic } = await import('hookline/anthropic')
    const client = wrapAnthropic(new Anthropic({ baseURL: url, apiKey: 'test' }), middleware, { tools })
    for (;;) {
      const reply = await client.messages.create({ model, messages: history, max_tokens: 1000 })
      const { messages: results } = await client.runToolCalls(reply)
      if (results.length === 0) return reply.content[0].text
      const step = [{ role: 'assistant', content: reply.content }, ...results]
      keep(step)
      history.push(...step)
    }
  },
}

process.send({ answer: await DOORS[door]() }, () => process.exit())
