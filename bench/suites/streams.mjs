// A stream through every built-in of the model call, beside `streamText` with four middleware that pass it on.

import { streamText, wrapLanguageModel } from 'ai'
import * as hookline from 'hookline'
import { compare } from '../measure.mjs'

let serial = 0
/** Redaction has something to restore, and the cache misses. */
const prompt = () => [{ role: 'user', content: `Write to ann@example.com about order ${serial++}` }]

function builtins(provider) {
  return [
    hookline.createLoggingMiddleware({ logger: { info() {} } }),
    hookline.createRedactionMiddleware(),
    hookline.createCacheMiddleware(),
    hookline.createBudgetMiddleware({ maxTokens: 1e12 }),
    hookline.createFallbackMiddleware({ providers: [provider] }),
    hookline.createRetryMiddleware(),
    hookline.createCircuitBreakerMiddleware(),
    hookline.createRateLimitMiddleware({ maxRequestsPerMinute: 1e9, maxTokensPerMinute: 1e12, maxConcurrent: 100 }),
    hookline.createTimeoutMiddleware({ requestMs: 60_000, idleMs: 10_000 }),
  ]
}

async function drain(stream, atLeast) {
  let count = 0
  for await (const _ of stream) count++
  if (count < atLeast) throw new Error(`The stream had ${count} chunks`)
}

for (const chunks of [10, 1000, 10_000]) {
  const provider = {
    name: 'instant',
    complete() {},
    async *stream() {
      for (let at = 0; at < chunks; at++) yield { id: 'r', delta: { content: 'word ' } }
      yield { id: 'r', delta: {}, finishReason: 'stop' }
    },
  }
  async function* parts() {
    yield { type: 'text-start', id: 't' }
    for (let at = 0; at < chunks; at++) yield { type: 'text-delta', id: 't', delta: 'word ' }
    yield { type: 'text-end', id: 't' }
    yield { type: 'finish', finishReason: { unified: 'stop' }, usage: { inputTokens: {}, outputTokens: {} } }
  }
  const doStream = async () => ({ stream: ReadableStream.from(parts()) })
  const model = wrapLanguageModel({
    model: { specificationVersion: 'v4', provider: 'instant', modelId: 'm', supportedUrls: {}, doStream },
    middleware: [1, 2, 3, 4].map(() => ({ specificationVersion: 'v4', wrapStream: async (call) => call.doStream() })),
  })
  const wrapped = hookline.composeMiddleware(builtins(provider)).wrap(provider)
  const agent = new hookline.Agent({ provider, middleware: builtins(provider) })
  const doors = { wrap: () => wrapped.stream({ messages: prompt() }), 'agent.stream': () => agent.stream(prompt()) }
  for (const [door, open] of Object.entries(doors)) {
    await compare({
      work: `${chunks} chunks through ${door}`,
      ours: () => drain(open(), chunks),
      peers: { ai: () => drain(streamText({ model, messages: prompt() }).textStream, chunks) },
      rounds: 5,
      target: chunks === 10_000 ? 5 : undefined,
    })
  }
}
