// Cache, limit and retry together, beside the same three written by hand on the usual libraries.

import { createHash } from 'node:crypto'
import { ExponentialBackoff, handleAll, retry } from 'cockatiel'
import {
  Agent,
  composeMiddleware,
  createCacheMiddleware,
  createRateLimitMiddleware,
  createRetryMiddleware,
} from 'hookline'
import { LRUCache } from 'lru-cache'
import { RateLimiterMemory } from 'rate-limiter-flexible'
import { CHINESE, compare, conversation, SIZES } from '../measure.mjs'

const usage = { promptTokens: 10, completionTokens: 5, totalTokens: 15 }
const provider = {
  name: 'instant',
  id: 'instant',
  complete: async () => ({ id: 'r', content: 'Sunny', finishReason: 'stop', usage }),
}

const builtins = () => [
  createCacheMiddleware(),
  createRateLimitMiddleware({ maxRequestsPerMinute: 1e9 }),
  createRetryMiddleware(),
]

function byHand() {
  const cache = new LRUCache({ max: 100, ttl: 300_000 })
  const limiter = new RateLimiterMemory({ points: 1e9, duration: 60 })
  const policy = retry(handleAll, { maxAttempts: 3, backoff: new ExponentialBackoff() })
  return async (request) => {
    const key = createHash('sha256').update(JSON.stringify(request)).digest('hex')
    const hit = cache.get(key)
    if (hit) return hit
    const reply = await policy.execute(async () => {
      await limiter.consume('all')
      return provider.complete(request)
    })
    cache.set(key, reply)
    return reply
  }
}

const DOORS = {
  wrap: () => composeMiddleware(builtins()).wrap(provider).complete,
  run() {
    const agent = new Agent({ provider, middleware: builtins() })
    return ({ messages }) => agent.run(messages)
  },
  manual() {
    const pipeline = composeMiddleware(builtins())
    return async (request) => {
      const context = await pipeline.runBeforeRequest({ messages: request.messages, tools: [], metadata: {}, request })
      return pipeline.runAfterResponse(await provider.complete(request), context)
    }
  },
}

let serial = 0
const question = () => ({ role: 'user', content: `Question ${serial++}` })

/** Each makes the next request. Making it is timed on both sides. */
const sameObjects = (history) => () => ({ messages: [...history, question()] })
const newObjects = (history) => () => ({
  messages: [...history.map(({ role, content }) => ({ role, content })), question()],
})

async function row(work, next, { door = 'wrap', target, inFlight = 1 } = {}) {
  const batch = (call) =>
    inFlight === 1 ? () => call(next()) : () => Promise.all(Array.from({ length: inFlight }, () => call(next())))
  await compare({ work, ours: batch(DOORS[door]()), peers: { 'by hand': batch(byHand()) }, target })
}

for (const size of SIZES) {
  await row(`miss, ${size} messages, the same objects plus one`, sameObjects(conversation(size - 1)), {
    target: size === 200 ? 5 : undefined,
  })
}
for (const size of SIZES) {
  await row(`miss, ${size} messages, all objects new`, newObjects(conversation(size - 1)), {
    target: size === 2 ? 1 : 2,
  })
}
for (const size of [2, 200]) {
  const request = { messages: conversation(size) }
  await row(`hit, ${size} messages`, () => request)
  for (const door of ['run', 'manual'])
    await row(`miss through ${door}, ${size} messages, new`, newObjects(conversation(size - 1)), { door })
}
await row('miss, 200 messages in Chinese, new', newObjects(conversation(199, { words: CHINESE })))
const image = { type: 'image', mediaType: 'image/png', data: Buffer.alloc(5 * 2 ** 20, 'image').toString('base64') }
await row('miss, a 5 MB image, new', () => ({ messages: [{ ...question(), parts: [{ ...image }] }] }))
const properties = { city: { type: 'string', description: 'Where to look' }, days: { type: 'integer', minimum: 1 } }
const tools = Array.from({ length: 200 }, (_, at) => ({
  name: `tool${at}`,
  description: 'Looks something up, and says what it found',
  parameters: { type: 'object', properties: structuredClone(properties), required: ['city'] },
  execute() {},
}))
await row('miss, 200 tools', () => ({ messages: [question()], tools }), { target: 2 })
for (const inFlight of [100, 10_000])
  await row(`miss, ${inFlight} calls in flight, 20 messages, new`, newObjects(conversation(19)), { inFlight })
