// The official OpenAI client with a cache, a rate limit and retries, in a tool loop of your own.
//
//   OPENAI_API_KEY=… [OPENAI_BASE_URL=…] [OPENAI_MODEL=…] node examples/openai-client.mjs

import { createCacheMiddleware, createRateLimitMiddleware, createRetryMiddleware, defineTool } from 'hookline'
import { wrapOpenAI } from 'hookline/openai'
import { OpenAI } from 'openai'
import { z } from 'zod'

const weather = defineTool({
  name: 'weather',
  description: 'Get the weather in a city',
  parameters: z.object({ city: z.string() }),
  execute: ({ city }) => `Sunny, 21 C in ${city}`,
})

const cache = createCacheMiddleware()
const middleware = [cache, createRateLimitMiddleware({ maxRequestsPerMinute: 30 }), createRetryMiddleware()]
const client = wrapOpenAI(new OpenAI(), middleware, { tools: [weather] })
const model = process.env.OPENAI_MODEL ?? 'gpt-4.1-mini'

async function ask(question) {
  const messages = [{ role: 'user', content: question }]
  for (let turn = 0; turn < 5; turn++) {
    const stream = client.chat.completions.stream({ model, messages, temperature: 0, max_completion_tokens: 64 })
    const completion = await stream.on('content', (text) => process.stdout.write(text)).finalChatCompletion()
    const { messages: results } = await client.runToolCalls(completion)
    if (results.length === 0) break
    messages.push(completion.choices[0].message, ...results)
  }
  console.log(` (${cache.stats().hits} cache hits so far)`)
}

await ask('What is the weather in Paris?')
await ask('What is the weather in Paris?')
