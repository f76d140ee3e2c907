// Asks the AI SDK the same question twice. The second answer streams from the cache.
// Set OPENAI_API_KEY. OPENAI_BASE_URL and MODEL choose another server or model.

import { createOpenAI } from '@ai-sdk/openai'
import { stepCountIs, streamText, tool, wrapLanguageModel } from 'ai'
import { Agent, createCacheMiddleware, createRetryMiddleware } from 'hookline'
import { AiSdkProvider, toAiSdkMiddleware, wrapAiSdkTools } from 'hookline/ai-sdk'
import { z } from 'zod'

const cache = createCacheMiddleware()
const audit = { name: 'audit', onToolCall: (call) => console.log('tool:', call.name, call.arguments) }
const list = [cache, createRetryMiddleware(), audit]

const bare = createOpenAI().chat(process.env.MODEL ?? 'gpt-4.1-mini')
const model = wrapLanguageModel({ model: bare, middleware: toAiSdkMiddleware(list) })
const weather = tool({
  description: 'The weather in a city',
  inputSchema: z.object({ city: z.string() }),
  execute: ({ city }) => `Sunny in ${city}`,
})
const tools = wrapAiSdkTools({ weather }, list)

for (let round = 0; round < 2; round++) {
  const prompt = 'What is the weather in Paris?'
  const { textStream } = streamText({
    model,
    tools,
    prompt,
    temperature: 0,
    maxOutputTokens: 80,
    stopWhen: stepCountIs(3),
  })
  for await (const text of textStream) process.stdout.write(text)
  console.log('\ncache:', cache.stats())
}

// The other direction: the same model as the provider of hookline's own agent.
const agent = new Agent({ provider: new AiSdkProvider(bare), temperature: 0, maxTokens: 30 })
console.log((await agent.run('Say hello.')).content)
