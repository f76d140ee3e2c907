// Asks Genkit the same question twice. The second answer comes from the cache.
// Set OPENAI_API_KEY. OPENAI_BASE_URL and MODEL choose another server or model.

import { openAICompatible } from '@genkit-ai/compat-oai'
import { genkit, z } from 'genkit'
import { createCacheMiddleware, createRetryMiddleware } from 'hookline'
import { toGenkitMiddleware } from 'hookline/genkit'

const cache = createCacheMiddleware()
const audit = { name: 'audit', onToolCall: (call) => console.log('tool:', call.name, call.arguments) }
const guarded = toGenkitMiddleware([cache, createRetryMiddleware(), audit])

// The plugin's own retries would multiply with those in the list.
const ai = genkit({ plugins: [openAICompatible({ name: 'openai', maxRetries: 0 })] })
const weather = ai.defineTool(
  { name: 'weather', description: 'The weather in a city', inputSchema: z.object({ city: z.string() }) },
  async ({ city }) => `Sunny in ${city}`,
)

for (let round = 0; round < 2; round++) {
  const { text } = await ai.generate({
    model: `openai/${process.env.MODEL ?? 'gpt-4.1-mini'}`,
    prompt: 'What is the weather in Paris?',
    // The plugin drops a temperature of 0, and `maxOutputTokens`.
    config: { temperature: 0.01, max_tokens: 80 },
    tools: [weather],
    use: [guarded],
  })
  console.log(text, '\ncache:', cache.stats())
}
