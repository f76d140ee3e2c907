// Asks an agent of the OpenAI Agents SDK the same question twice. The second answer comes from the cache.
// Set OPENAI_API_KEY. OPENAI_BASE_URL and MODEL choose another server or model.

import { Agent, OpenAIChatCompletionsModel, Runner, tool } from '@openai/agents'
import { createCacheMiddleware, createRetryMiddleware } from 'hookline'
import { wrapModel, wrapTools } from 'hookline/openai-agents'
import OpenAI from 'openai'
import { z } from 'zod'

const cache = createCacheMiddleware()
const audit = { name: 'audit', onToolCall: (call) => console.log('tool:', call.name, call.arguments) }
const list = [cache, createRetryMiddleware(), audit]

const weather = tool({
  name: 'weather',
  description: 'The weather in a city',
  parameters: z.object({ city: z.string() }),
  execute: ({ city }) => `Sunny in ${city}`,
})
const agent = new Agent({
  name: 'Assistant',
  model: wrapModel(new OpenAIChatCompletionsModel(new OpenAI(), process.env.MODEL ?? 'gpt-4.1-mini'), list),
  modelSettings: { temperature: 0, maxTokens: 80 },
  tools: wrapTools([weather], list),
})

const runner = new Runner({ tracingDisabled: true })
for (let round = 0; round < 2; round++) {
  const { finalOutput } = await runner.run(agent, 'What is the weather in Paris?')
  console.log(finalOutput, '\ncache:', cache.stats())
}
