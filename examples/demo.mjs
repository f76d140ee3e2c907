// A tool-using agent that retries after an outage, answers a repeat from the cache, and meets its rate limit.
//
// It needs no key. With OPENAI_API_KEY it calls a real model instead; OPENAI_BASE_URL and OPENAI_MODEL say which.

import {
  Agent,
  createCacheMiddleware,
  createLoggingMiddleware,
  createRateLimitMiddleware,
  createRetryMiddleware,
  defineTool,
  RateLimitError,
} from 'hookline'
import { scriptedProvider } from 'hookline/testing'

const FORECASTS = { Paris: 'sunny, 21 °C', Tokyo: 'rainy, 16 °C', Lima: 'cloudy, 19 °C', Oslo: 'snowy, -3 °C' }
const [firstCity, ...otherCities] = Object.keys(FORECASTS)

const weather = defineTool({
  name: 'weather',
  description: 'The weather in a city',
  parameters: { type: 'object', properties: { city: { type: 'string' } }, required: ['city'] },
  execute: ({ city }) => FORECASTS[city] ?? 'unknown',
})

async function chooseModel() {
  if (process.env.OPENAI_API_KEY) {
    const { OpenAIProvider } = await import('hookline/openai')
    return new OpenAIProvider({ model: process.env.OPENAI_MODEL || 'gpt-4o-mini' })
  }
  const script = Object.keys(FORECASTS).flatMap((city) => [
    { toolCalls: [{ name: 'weather', arguments: { city } }] },
    ({ messages }) => `In ${city} it is ${messages.at(-1).content}.`,
  ])
  return scriptedProvider(script)
}

const model = await chooseModel()
let requests = 0

// Counts requests and fails the first, so that there is something to retry.
const provider = {
  name: model.name,
  complete: (request, options) => model.complete(request, options),
  async *stream(request, options) {
    if (++requests === 1) throw Object.assign(new Error('503 Service Unavailable (simulated)'), { status: 503 })
    yield* model.stream(request, options)
  },
}

const logger = {
  info(fields, event) {
    if (event === 'error') console.log(`  failed: ${fields.error}`)
    if (event === 'retry') console.log(`  retrying in ${fields.delayMs} ms`)
    if (event === 'response')
      console.log(`  reply from the ${fields.cached ? 'cache' : 'model'} in ${fields.durationMs} ms`)
  },
}

const agent = new Agent({
  provider,
  tools: [weather],
  temperature: 0,
  maxTokens: 80,
  middleware: [
    createLoggingMiddleware({ logger }),
    createCacheMiddleware(),
    createRateLimitMiddleware({ maxRequestsPerMinute: 5 }),
    createRetryMiddleware({ baseDelayMs: 300 }),
  ],
})

async function ask(city) {
  const question = `What is the weather in ${city}?`
  const before = requests
  console.log(`> ${question}`)
  for await (const { type, data } of agent.stream(question)) {
    if (type === 'tool_call') console.log(`  calls ${data.name}(${JSON.stringify(data.arguments)})`)
    if (type === 'done') console.log(`< ${data.content}\n  Requests to the model: ${requests - before}`)
  }
}

console.log(`Model: ${model.id ?? 'a script. Set OPENAI_API_KEY to use a real one'}`)

console.log('\n1. The first request fails, and is retried.')
await ask(firstCity)

console.log('\n2. The same question is answered from the cache.')
await ask(firstCity)

console.log('\n3. New questions run into the limit of 5 requests a minute.')
try {
  for (const city of otherCities) await ask(city)
} catch (error) {
  if (!(error instanceof RateLimitError)) throw error
  console.log(`< Refused by the rate limit, for another ${Math.ceil(error.retryAfterMs / 1000)} s`)
}
