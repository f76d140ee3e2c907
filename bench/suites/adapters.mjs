// What an adapter adds to a framework's whole run. The model is either a stub that answers at once, or the framework's
// OpenAI package on a `fetch` that does. Neither has any network time.
//
// A run varies by more than middleware adds to it. So the variants take turns, one run each, and what a variant adds is
// the median of its differences from the run without middleware in the same turn.

import { createHash, randomInt } from 'node:crypto'
import { createOpenAI } from '@ai-sdk/openai'
import { openAICompatible } from '@genkit-ai/compat-oai'
import { BaseChatModel } from '@langchain/core/language_models/chat_models'
import { AIMessage, HumanMessage } from '@langchain/core/messages'
import { ChatOpenAI } from '@langchain/openai'
import { Agent, OpenAIChatCompletionsModel, Runner, Usage } from '@openai/agents'
import { generateText, wrapLanguageModel } from 'ai'
import { ExponentialBackoff, handleAll, retry } from 'cockatiel'
import { generateMiddleware, genkit } from 'genkit'
import { createCacheMiddleware, createRateLimitMiddleware, createRetryMiddleware } from 'hookline'
import { toAiSdkMiddleware } from 'hookline/ai-sdk'
import { toGenkitMiddleware } from 'hookline/genkit'
import { toLangChainMiddleware } from 'hookline/langchain'
import { wrapModel } from 'hookline/openai-agents'
import { createAgent, createMiddleware } from 'langchain'
import { LRUCache } from 'lru-cache'
import OpenAI from 'openai'
import { RateLimiterMemory } from 'rate-limiter-flexible'
import { conversation, formatMicros, note, report } from '../measure.mjs'

const ANSWER = 'It is sunny in Paris, with a light wind from the west.'
const LIMIT = 1e9

const COMPLETION = JSON.stringify({
  id: 'reply',
  model: 'bench',
  choices: [{ index: 0, message: { role: 'assistant', content: ANSWER }, finish_reason: 'stop' }],
  usage: { prompt_tokens: 10, completion_tokens: 5, total_tokens: 15 },
})
const CONNECTION = {
  apiKey: 'key',
  baseURL: 'http://127.0.0.1/v1',
  fetch: async () => new Response(COMPLETION, { headers: { 'content-type': 'application/json' } }),
}

const hooks = () =>
  Array.from({ length: 10 }, (_, at) => ({ name: `hook-${at}`, beforeRequest: async (context) => context }))

const policies = () => [
  createCacheMiddleware(),
  createRateLimitMiddleware({ maxRequestsPerMinute: LIMIT }),
  createRetryMiddleware(),
]

/** The same three on well-kept libraries, each as `(request, next)`. `keyOf` picks what a reply depends on. */
function handWritten(keyOf, save = JSON.stringify, load = JSON.parse) {
  const replies = new LRUCache({ max: 100, ttl: 300_000 })
  const limiter = new RateLimiterMemory({ points: LIMIT, duration: 60 })
  const retrying = retry(handleAll, { maxAttempts: 3, backoff: new ExponentialBackoff() })
  return [
    async (request, next) => {
      const key = createHash('sha256')
        .update(JSON.stringify(keyOf(request)))
        .digest('hex')
      const saved = replies.get(key)
      if (saved !== undefined) return load(saved)
      const reply = await next()
      replies.set(key, save(reply))
      return reply
    },
    (_, next) => retrying.execute(next),
    (_, next) => limiter.consume('all').then(next),
  ]
}

/** For each: its form of a message, of a hookline list and of a hand-written layer, and a run with such middleware. */
const FRAMEWORKS = {
  'AI SDK'(isStub) {
    const usage = { inputTokens: { total: 10 }, outputTokens: { total: 5 } }
    const finishReason = { unified: 'stop', raw: 'stop' }
    const stub = {
      specificationVersion: 'v4',
      provider: 'bench',
      modelId: 'bench',
      supportedUrls: {},
      doGenerate: async () => ({ content: [{ type: 'text', text: ANSWER }], finishReason, usage, warnings: [] }),
    }
    const model = isStub ? stub : createOpenAI(CONNECTION).chat('bench')
    const runWith = (middleware) => {
      const wrapped = wrapLanguageModel({ model, middleware })
      return (messages) => generateText({ model: wrapped, messages })
    }
    const layer = (each) => ({
      specificationVersion: 'v4',
      wrapGenerate: ({ params, doGenerate }) => each(params, doGenerate),
    })
    return {
      message: (message) => message,
      ours: toAiSdkMiddleware,
      layer,
      byHand: () => handWritten((params) => params),
      runWith,
    }
  },
  LangChain(isStub) {
    class Model extends BaseChatModel {
      _llmType() {
        return 'bench'
      }
      bindTools() {
        return this
      }
      async _generate() {
        const usage_metadata = { input_tokens: 10, output_tokens: 5, total_tokens: 15 }
        return { generations: [{ text: ANSWER, message: new AIMessage({ content: ANSWER, usage_metadata }) }] }
      }
    }
    const model = isStub ? new Model({}) : new ChatOpenAI({ model: 'bench', apiKey: 'key', configuration: CONNECTION })
    let count = 0
    const keyOf = ({ systemPrompt, messages }) => [
      systemPrompt,
      messages.map(({ type, content, tool_calls }) => [type, content, tool_calls]),
    ]
    const save = ({ content, tool_calls, usage_metadata }) => JSON.stringify({ content, tool_calls, usage_metadata })
    return {
      message: ({ role, content }) => (role === 'user' ? new HumanMessage(content) : new AIMessage(content)),
      ours: toLangChainMiddleware,
      layer: (each) =>
        createMiddleware({
          name: `layer${count++}`,
          wrapModelCall: (request, next) => each(request, () => next(request)),
        }),
      byHand: () => handWritten(keyOf, save, (saved) => new AIMessage(JSON.parse(saved))),
      runWith(middleware) {
        const agent = createAgent({ model, middleware })
        return (messages) => agent.invoke({ messages })
      },
    }
  },
  Genkit(isStub) {
    const ai = genkit({ plugins: [openAICompatible({ name: 'local', ...CONNECTION })] })
    const stub = ai.defineModel({ name: 'bench' }, async () => ({
      message: { role: 'model', content: [{ text: ANSWER }] },
      finishReason: 'stop',
      usage: { inputTokens: 10, outputTokens: 5 },
    }))
    let count = 0
    return {
      message: ({ role, content }) => ({ role: role === 'user' ? role : 'model', content: [{ text: content }] }),
      ours: toGenkitMiddleware,
      layer: (each) =>
        generateMiddleware({ name: `layer${count++}` }, () => ({
          model: (request, context, next) => each(request, () => next(request, context)),
        }))(),
      byHand: () => handWritten((request) => request),
      runWith: (use) => (messages) => ai.generate({ model: isStub ? stub : 'local/bench', messages, use }),
    }
  },
  'OpenAI Agents'(isStub) {
    const answer = (text) => ({
      type: 'message',
      role: 'assistant',
      status: 'completed',
      content: [{ type: 'output_text', text }],
    })
    const stub = {
      getResponse: async () => ({ output: [answer(ANSWER)], usage: new Usage({ inputTokens: 10, outputTokens: 5 }) }),
      getStreamedResponse() {},
    }
    const bare = isStub ? stub : new OpenAIChatCompletionsModel(new OpenAI(CONNECTION), 'bench')
    const runner = new Runner({ tracingDisabled: true })
    const load = (saved) => {
      const reply = JSON.parse(saved)
      return { ...reply, usage: new Usage(reply.usage) }
    }
    return {
      message: (message) => (message.role === 'user' ? message : answer(message.content)),
      ours: (list) => (model) => wrapModel(model, list),
      layer: (each) => (model) => ({
        ...model,
        getResponse: (request) => each(request, () => model.getResponse(request)),
      }),
      byHand: () => handWritten(({ signal, _internal, ...request }) => request, JSON.stringify, load),
      runWith(decorators) {
        const agent = new Agent({
          name: 'bench',
          model: decorators.reduceRight((model, decorate) => decorate(model), bare),
        })
        return (input) => runner.run(agent, input)
      },
    }
  },
}

const median = (numbers) => numbers.toSorted((a, b) => a - b)[numbers.length >> 1]

/** Microseconds for the first of `runs`, and what each of the others adds. They start each turn in another order. */
async function added(runs, history, durationMs) {
  const times = runs.map(() => [])
  const order = runs.map((_, at) => at)
  const [warm, end] = [performance.now() + durationMs / 3, performance.now() + durationMs]
  while (performance.now() < end || times[0].length < 15) {
    const counts = performance.now() > warm
    for (let at = order.length - 1; at > 0; at--) order.push(...order.splice(randomInt(at + 1), 1))
    for (const at of order) {
      const start = performance.now()
      await runs[at](history)
      if (counts) times[at].push((performance.now() - start) * 1000)
    }
    await new Promise(setImmediate)
  }
  return times.map((each, at) => median(at === 0 ? each : each.map((time, turn) => time - times[0][turn])))
}

function noteShare(work, own, withHooks) {
  const share = (100 * withHooks) / own
  const verdict = `${share.toFixed(1)}% (at most 10%: ${share <= 10 ? 'met' : 'MISSED'})`
  note(`${work}: 10 hooks add to a run of ${formatMicros(own)}`, `${withHooks.toFixed(0)} µs, ${verdict}`)
}

const chosen = process.env.FRAMEWORK
const durationMs = Number(process.env.DURATION_MS ?? 3000)

for (const [name, make] of Object.entries(FRAMEWORKS)) {
  if (chosen !== undefined && name !== chosen) continue
  const { message, ours, layer, byHand, runWith } = make(true)
  const real = make(false)
  for (const count of [2, 200, 2000]) {
    const earlier = conversation(count, { seed: count }).map(message).slice(0, -1)
    const ask = (town) => message({ role: 'user', content: `What is the weather in town ${town}?` })
    let question = 0
    const missing = (run) => (history) => run(history.with(-1, ask(++question)))
    const variants = [[], [ours(hooks())], [ours(policies())], byHand().map(layer)].map(runWith)
    const repeating = [[ours(policies())], byHand().map(layer)].map(runWith)
    const runs = [...variants.map(missing), ...repeating]
    const [own, withHooks, missOurs, missTheirs, hitOurs, hitTheirs] = await added(
      runs,
      [...earlier, ask(0)],
      durationMs,
    )

    const work = `${name}, ${count} messages`
    noteShare(`${work}, stub model`, own, withHooks)
    const withPackage = [[], [real.ours(hooks())]].map(real.runWith)
    noteShare(`${work}, OpenAI package`, ...(await added(withPackage, [...earlier, ask(0)], durationMs / 2)))
    const peer = 'lru-cache, rate-limiter-flexible and cockatiel'
    // A cost below zero is within the noise, and has no ratio.
    if (missOurs > 0)
      report({
        work: `${work}: cache, limit and retry add, on a miss`,
        ours: missOurs,
        peer,
        theirs: missTheirs,
        target: 2,
      })
    else
      note(
        `${work}: cache, limit and retry add, on a miss`,
        `too little to measure, against ${formatMicros(missTheirs)}`,
      )
    report({ work: `${work}: a whole run, on a hit`, ours: own + hitOurs, peer, theirs: own + hitTheirs })
  }
}
