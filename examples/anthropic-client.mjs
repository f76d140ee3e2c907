// The official Anthropic client with a cache, a rate limit and retries, in a tool loop of your own.
//
//   ANTHROPIC_API_KEY=… [ANTHROPIC_BASE_URL=…] [ANTHROPIC_MODEL=…] node examples/anthropic-client.mjs

import { Anthropic } from '@anthropic-ai/sdk'
import { createCacheMiddleware, createRateLimitMiddleware, createRetryMiddleware, defineTool } from 'hookline'
import { wrapAnthropic } from 'hookline/anthropic'
import { z } from 'zod'

const weather = defineTool({
  name: 'weather',
  description: 'Get the weather in a city',
  parameters: z.object({ city: z.string() }),
  execute: ({ city }) => `Sunny, 21 C in ${city}`,
})

const cache = createCacheMiddleware()
const middleware = [cache, createRateLimitMiddleware({ maxRequestsPerMinute: 30 }), createRetryMiddleware()]
const client = wrapAnthropic(new Anthropic(), middleware, { tools: [weather] })
const model = process.env.ANTHROPIC_MODEL ?? 'claude-haiku-4-5'

async function ask(question) {
  const messages = [{ role: 'user', content: question }]
  for (let turn = 0; turn < 5; turn++) {
    const stream = client.messages.stream({ model, messages, temperature: 0, max_tokens: 64 })
    const reply = await stream.on('text', (text) => process.stdout.write(text)).finalMessage()
    const { messages: results } = await client.runToolCalls(reply)
    if (results.length === 0) break
    messages.push({ role: 'assistant', content: reply.content }, ...results)
  }
  console.log(` (${cache.stats().hits} cache hits so far)`)
}

await ask('What is the weather in Paris?')
await ask('What is the weather in Paris?')
