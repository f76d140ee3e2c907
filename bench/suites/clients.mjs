// The vendors' clients, wrapped and bare. Their `fetch` answers at once, so that the SDK's own work is all that is left
// to compare with. The last rows go over a socket, to a server in this process.

import { createHash } from 'node:crypto'
import { Anthropic } from '@anthropic-ai/sdk'
import { ExponentialBackoff, handleAll, retry } from 'cockatiel'
import { createCacheMiddleware, createRateLimitMiddleware, createRetryMiddleware } from 'hookline'
import { wrapAnthropic } from 'hookline/anthropic'
import { wrapOpenAI } from 'hookline/openai'
import { LRUCache } from 'lru-cache'
import { OpenAI } from 'openai'
import { RateLimiterMemory } from 'rate-limiter-flexible'
import * as chat from '../../__test__/support/model-server/chat.mjs'
import * as messages from '../../__test__/support/model-server/messages.mjs'
import { normalise } from '../../__test__/support/model-server/reply.mjs'
import * as responses from '../../__test__/support/model-server/responses.mjs'
import { startModelServer } from '../../__test__/support/model-server.mjs'
import { conversation, measure, report } from '../measure.mjs'

const LIMIT = 1e9

const CLIENTS = [
  ['Chat Completions', OpenAI, wrapOpenAI, chat, (client) => client.chat.completions, (list) => ({ messages: list })],
  ['Responses', OpenAI, wrapOpenAI, responses, (client) => client.responses, (list) => ({ input: list })],
  [
    'Messages',
    Anthropic,
    wrapAnthropic,
    messages,
    (client) => client.messages,
    (list) => ({ messages: list, max_tokens: 99 }),
  ],
]

function clientOf(Sdk, wire) {
  const body = JSON.stringify(wire.body(normalise('Sunny in Paris.', 1), { model: 'small' }))
  const fetch = async () => new Response(body, { headers: { 'content-type': 'application/json' } })
  return new Sdk({ apiKey: 'none', baseURL: 'http://127.0.0.1:9', fetch })
}

const passing = () =>
  Array.from({ length: 10 }, (_, at) => ({ name: `hook-${at}`, beforeRequest: async (context) => context }))

const policies = () => [
  createCacheMiddleware(),
  createRateLimitMiddleware({ maxRequestsPerMinute: LIMIT }),
  createRetryMiddleware(),
]

function handWritten(resource) {
  const cache = new LRUCache({ max: 100, ttl: 300_000 })
  const limiter = new RateLimiterMemory({ points: LIMIT, duration: 60 })
  const retrying = retry(handleAll, { maxAttempts: 3, backoff: new ExponentialBackoff() })
  return {
    async create(body) {
      const key = createHash('sha256').update(JSON.stringify(body)).digest('hex')
      const hit = cache.get(key)
      if (hit !== undefined) return structuredClone(hit)
      const reply = await retrying.execute(async () => {
        await limiter.consume('all')
        return resource.create(body, { maxRetries: 0 })
      })
      cache.set(key, structuredClone(reply))
      return reply
    },
  }
}

/** Each call has the same history, and a new question. */
function caller(size, bodyOf) {
  const history = conversation(size - 1)
  let serial = 0
  return (resource) => () =>
    resource.create({ model: 'small', ...bodyOf([...history, { role: 'user', content: `Question ${serial++}` }]) })
}

for (const [name, Sdk, wrap, wire, resourceOf, bodyOf] of CLIENTS) {
  for (const size of [2, 200, 2000]) {
    const client = clientOf(Sdk, wire)
    const calling = caller(size, bodyOf)
    const resources = [client, wrap(client, passing()), wrap(client, policies())].map(resourceOf)
    const [bare, hooked, ours, theirs] = await measure([...resources, handWritten(resources[0])].map(calling), {
      warmUpRounds: 5,
    })
    const where = `${name}, ${size} messages`
    report({ work: `${where}: 10 hooks`, ours: hooked, peer: 'the bare client', theirs: bare, target: 0.91 })
    report({
      work: `${where}: what cache miss + limit + retry add`,
      ours: ours - bare,
      peer: 'lru-cache + rate-limiter-flexible + cockatiel',
      theirs: theirs - bare,
      target: 2,
    })
  }
}

const server = await startModelServer([], { record: false })
for (const [name, Sdk, wrap, , resourceOf, bodyOf] of CLIENTS) {
  const client = new Sdk({ apiKey: 'none', baseURL: Sdk === OpenAI ? server.openaiURL : server.url })
  const works = [client, wrap(client, passing())].map(resourceOf).map(caller(2, bodyOf))
  const [theirs, ours] = await measure(works, { warmUpRounds: 15 })
  report({ work: `${name}, 2 messages, over a socket: 10 hooks`, ours, peer: 'the bare client', theirs, target: 0.91 })
}
await server.close()
