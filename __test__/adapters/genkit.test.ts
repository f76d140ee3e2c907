import { openAICompatible } from '@genkit-ai/compat-oai'
import { fallback } from '@genkit-ai/middleware'
import { generateMiddleware, restartTool, z } from 'genkit'
import { genkit } from 'genkit/beta'
import {
  createCacheMiddleware,
  createRedactionMiddleware,
  createRetryMiddleware,
  defineTool,
  type Middleware,
  toolApproval,
} from 'hookline'
import { toGenkitMiddleware } from 'hookline/genkit'
import { afterAll, beforeEach, expect, it } from 'vitest'
import { DEFAULT_TEXT, startModelServer } from '../support/model-server.mjs'
import { callTo, sent } from './cases.js'

const server = await startModelServer()
afterAll(() => server.close())
beforeEach(() => server.script([], { fallback: DEFAULT_TEXT }))

const instance = () =>
  genkit({
    plugins: [openAICompatible({ name: 'local', baseURL: server.openaiURL, apiKey: 'key' })],
    model: 'local/gpt-4.1',
  })
const ai = instance()

it("takes the principal from a flow's context", async () => {
  const use = [toGenkitMiddleware([createCacheMiddleware()])]
  const flow = ai.defineFlow('greet', async () => (await ai.generate({ prompt: 'Hello', use })).custom)
  const marks = []
  for (const principal of ['ada', 'bob', 'ada']) marks.push(await flow(undefined, { context: { principal } }))
  expect(marks).toEqual([{}, {}, { hookline: { cached: true } }])
})

it('shares entries between instances only if they have one id', async () => {
  const list = [createCacheMiddleware()]
  for (const id of [undefined, undefined, 'eu', 'eu'])
    await instance().generate({ prompt: 'Hello', use: [toGenkitMiddleware(list, { id })] })
  expect(server.requests).toHaveLength(3)
})

it("leaves a plugin's retries on for calls without the list", async () => {
  await ai.generate({ prompt: 'Hello', use: [toGenkitMiddleware([createRetryMiddleware()])] })
  server.script([{ status: 500, headers: { 'retry-after-ms': '1' } }])
  expect((await ai.generate({ prompt: 'Hello' })).text).toBe(DEFAULT_TEXT)
})

it('does not retry an empty account, whose code the plugin drops', async () => {
  server.script([], { fallback: { status: 429, error: { code: 'insufficient_quota', message: 'No.' } } })
  const use = [toGenkitMiddleware([createRetryMiddleware({ baseDelayMs: 0 })])]
  await expect(ai.generate({ prompt: 'Hello', use })).rejects.toMatchObject({ cause: { code: 'insufficient_quota' } })
  expect(server.requests).toHaveLength(1)
})

it.each([{ totalTokens: 1015 }, {}])("counts Gemini's thoughts (%o)", async (total) => {
  const usage = { inputTokens: 10, outputTokens: 5, thoughtsTokens: 1000, cachedContentTokens: 4, ...total }
  const model = ai.defineModel({ name: `gemini-${total.totalTokens}` }, async () => {
    return { message: { role: 'model', content: [{ text: 'Hi' }] }, finishReason: 'stop', usage }
  })
  const seen: unknown[] = []
  const use = [toGenkitMiddleware([{ name: 'watcher', afterResponse: (reply) => void seen.push(reply.usage) }])]
  await ai.generate({ model, prompt: 'Hello', use })
  expect(seen).toEqual([
    { promptTokens: 10, completionTokens: 1005, totalTokens: 1015, reasoningTokens: 1000, cacheReadTokens: 4 },
  ])
})

it('sends the messages as they were at the call', async () => {
  const part = { text: 'First' }
  const meddler: Middleware = { name: 'meddler', beforeRequest: () => void Object.assign(part, { text: 'Changed' }) }
  await ai.generate({ messages: [{ role: 'user', content: [part] }], use: [toGenkitMiddleware([meddler])] })
  expect(server.requests[0]?.body.messages).toEqual([{ role: 'user', content: 'First' }])
})

it('runs both of two lists in one call', async () => {
  const adding = (word: string): Middleware => ({
    name: word,
    afterResponse: (reply) => ({ ...reply, content: `${reply.content} ${word}` }),
  })
  const { text } = await ai.generate({
    prompt: 'Hello',
    use: [toGenkitMiddleware([adding('outer')]), toGenkitMiddleware([adding('inner')])],
  })
  expect(text).toBe(`${DEFAULT_TEXT} inner outer`)
})

it('counts documents in the cache key', async () => {
  const use = [toGenkitMiddleware([createCacheMiddleware()])]
  for (const text of ['One', 'Two', 'One']) await ai.generate({ prompt: 'Hello', docs: [{ content: [{ text }] }], use })
  expect(server.requests).toHaveLength(2)
})

it('redacts documents, which stay documents and out of the history', async () => {
  server.script([({ body }) => `Write to ${/\[EMAIL\w+]/.exec(JSON.stringify(body))}`])
  const docs = [{ content: [{ text: 'Ada has ada@example.com' }], metadata: { ref: 'staff' } }]
  const use = [toGenkitMiddleware([createRedactionMiddleware()])]
  const { text, messages } = await ai.generate({ prompt: 'Who?', docs, use })
  expect(sent(server)).toContain('[staff]: Ada has [EMAIL')
  expect(sent(server)).not.toContain('ada@')
  expect([text, messages[0]?.content]).toEqual(['Write to ada@example.com', [{ text: 'Who?' }]])
})

it("caches the reply of a model of one's own that gives no finish reason", async () => {
  let calls = 0
  const model = ai.defineModel({ name: 'own' }, async () => ({
    message: { role: 'model', content: [{ text: `Reply ${++calls}` }] },
  }))
  const use = [toGenkitMiddleware([createCacheMiddleware()])]
  for (let round = 0; round < 2; round++)
    expect((await ai.generate({ model, prompt: 'Hello', use })).text).toBe('Reply 1')
})

it("lets a tool's own interrupt through a layer that catches everything", async () => {
  server.script([callTo('ask')])
  const ask = ai.defineTool(
    { name: 'ask', description: 'Asks', inputSchema: z.object({ city: z.string() }) },
    async (_, { interrupt }) => interrupt({ question: 'Which day?' }),
  )
  const layer: Middleware = {
    name: 'layer',
    handle: (name, args, _role, next) => next(name, args).catch(() => 'Swallowed'),
  }
  const { interrupts } = await ai.generate({ prompt: 'Hello', tools: [ask], use: [toGenkitMiddleware([layer])] })
  expect(interrupts).toMatchObject([{ metadata: { interrupt: { question: 'Which day?' } } }])
})

it("runs a middleware's tool through Genkit's later middleware", async () => {
  server.script([callTo('whoami', {})])
  const whoami = defineTool({
    name: 'whoami',
    description: 'Who',
    parameters: { type: 'object' },
    execute: (_, { principal }) => `You are ${principal}`,
  })
  const seen: string[] = []
  const later = generateMiddleware({ name: 'later' }, () => ({
    tool(part, context, next) {
      seen.push(part.toolRequest.name)
      return next(part, context)
    },
  }))
  await ai.generate({
    prompt: 'Hello',
    context: { principal: 'ada' },
    use: [toGenkitMiddleware([{ name: 'own', tools: [whoami] }]), later()],
  })
  expect(seen).toEqual(['whoami'])
  expect(sent(server)).toContain('You are ada')
})

it("refuses to follow Genkit's fallback, whose other models would get the request unredacted", async () => {
  server.script([{ status: 503 }], { fallback: DEFAULT_TEXT })
  const ours = toGenkitMiddleware([createRedactionMiddleware(), createRetryMiddleware({ maxRetries: 0 })])
  const use = [fallback({ models: [{ name: 'local/spare' }] }), ours]
  await expect(ai.generate({ prompt: 'I am ann@example.com', use })).rejects.toThrow('list it before')
  expect(server.requests).toEqual([])
  await ai.generate({ prompt: 'I am ann@example.com', use: use.toReversed() })
  expect(server.requests.at(-1).body.model).toBe('spare')
  expect(sent(server)).not.toContain('ann@')
})

it('closes the approval of a call that is answered with `respond`', async () => {
  let runs = 0
  const pay = ai.defineTool({ name: 'pay', description: 'Pays', inputSchema: z.object({}) }, async () => String(++runs))
  const settings = { tools: [pay], use: [toGenkitMiddleware([toolApproval({ approved: [] })])] }
  server.script([callTo('pay', {})], { fallback: DEFAULT_TEXT })
  const paused = await ai.generate({ prompt: 'Pay', ...settings })
  const resume = (how) => ai.generate({ messages: structuredClone(paused.messages), ...settings, resume: how })
  await resume({ respond: pay.respond(paused.interrupts[0], 'Not today') })
  expect(sent(server)).toContain('Not today')
  await expect(resume({ restart: restartTool(paused.interrupts[0], { approved: true }) })).rejects.toThrow(
    /denied|decided/i,
  )
  expect(runs).toBe(0)
})
