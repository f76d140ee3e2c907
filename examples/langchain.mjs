// Asks a LangChain agent the same question twice. The second answer comes from the cache.
// Set OPENAI_API_KEY. OPENAI_BASE_URL and MODEL choose another server or model.

import { ChatOpenAI } from '@langchain/openai'
import { createCacheMiddleware, createRetryMiddleware } from 'hookline'
import { toLangChainMiddleware } from 'hookline/langchain'
import { createAgent, tool } from 'langchain'
import { z } from 'zod'

const cache = createCacheMiddleware()
const audit = { name: 'audit', onToolCall: (call) => console.log('tool:', call.name, call.arguments) }

const weather = tool(({ city }) => `Sunny in ${city}`, {
  name: 'weather',
  description: 'The weather in a city',
  schema: z.object({ city: z.string() }),
})
const agent = createAgent({
  model: new ChatOpenAI({ model: process.env.MODEL ?? 'gpt-4.1-mini', temperature: 0, maxTokens: 80 }),
  tools: [weather],
  middleware: [toLangChainMiddleware([cache, createRetryMiddleware(), audit])],
})

for (let round = 0; round < 2; round++) {
  const { messages } = await agent.invoke({ messages: 'What is the weather in Paris?' })
  console.log(messages.at(-1).text, '\ncache:', cache.stats())
}
