// One process of bill.mjs. It ends by itself, and neither flushes nor closes anything.
import * as hookline from 'hookline'
import { AnthropicProvider } from 'hookline/anthropic'
import { OpenAIProvider } from 'hookline/openai'
import { storeAt } from '../support/database.mjs'
import { seeded } from '../support/random.mjs'

const { place, url, seed, calm, calls } = JSON.parse(process.argv[2])
const random = seeded(seed + 2)
const CALLERS = 16
/** Long enough for the vendors' prompt caches. */
const HANDBOOK = 'Answer politely, and never promise a refund before the order has been checked. '.repeat(70)

const claude = new AnthropicProvider({ model: 'claude-sonnet-4-5', apiKey: 'test', baseURL: url })
const provider = hookline
  .composeMiddleware([
    hookline.createSpendMiddleware({ store: storeAt(hookline, place) }),
    hookline.createCacheMiddleware(),
    hookline.createRetryMiddleware({ maxRetries: 1, baseDelayMs: 1 }),
    hookline.createFallbackMiddleware({ providers: [claude] }),
  ])
  .wrap(new OpenAIProvider({ model: 'gpt-4o', apiKey: 'test', baseURL: `${url}/v1` }))

async function call() {
  const principal = `tenant-${random.chance(0.001) ? 0 : 1 + random.below(50)}`
  const isCalm = made <= calm
  const wish = !isCalm && random.chance(0.05) ? 'aborts' : random.chance(0.1) ? 'overloads' : 'asks'
  const order = wish === 'asks' && random.chance(0.3) ? 1 : random.below(1e9)
  const messages = [
    { role: 'system', content: random.chance(0.7) ? HANDBOOK : 'Answer politely.', cacheMark: {} },
    {
      role: 'user',
      content: `I am ${principal} ${wish}${isCalm ? ' calmly' : ''}: where is my order ${order}, which I placed last week?`,
    },
  ]
  if (wish !== 'aborts' && random.chance(0.5)) return provider.complete({ messages }, { principal })
  const stop = new AbortController()
  let heard = 0
  for await (const { delta } of provider.stream({ messages }, { principal, signal: stop.signal })) {
    if (delta.content && ++heard === 2 && wish === 'aborts') stop.abort()
  }
}

let made = 0
await Promise.all(
  Array.from({ length: CALLERS }, async () => {
    while (made++ < calls) await call().catch(() => {})
  }),
)
