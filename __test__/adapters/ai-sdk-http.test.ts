/** The AI SDK's streams as browsers get them. */

import { execFile } from 'node:child_process'
import { once } from 'node:events'
import { createServer, type ServerResponse } from 'node:http'
import type { AddressInfo } from 'node:net'
import { Readable } from 'node:stream'
import { pipeline } from 'node:stream/promises'
import { promisify } from 'node:util'
import { createOpenAI } from '@ai-sdk/openai'
import { streamText, wrapLanguageModel } from 'ai'
import { createRateLimitMiddleware, type Middleware } from 'hookline'
import { toAiSdkMiddleware } from 'hookline/ai-sdk'
import { afterAll, expect, it, onTestFinished } from 'vitest'
import { DEFAULT_TEXT, startModelServer } from '../support/model-server.mjs'
import { gate } from './cases.js'

const vendor = await startModelServer()
afterAll(() => vendor.close())

const wrap = (list: Middleware[]) =>
  wrapLanguageModel({
    model: createOpenAI({ baseURL: vendor.openaiURL, apiKey: 'key' }).chat('gpt-4.1'),
    middleware: toAiSdkMiddleware(list),
  })

type Result = ReturnType<typeof streamText>

const WAYS: Record<string, (result: Result, response: ServerResponse) => unknown> = {
  pipeUIMessageStreamToResponse: (result, response) => result.pipeUIMessageStreamToResponse(response),
  toUIMessageStreamResponse: (result, response) =>
    pipeline(Readable.fromWeb(result.toUIMessageStreamResponse().body as never), response).catch(() => {}),
}

/** Serves `answer` on a port of its own, and gives the address. */
async function serve(answer: (response: ServerResponse) => unknown): Promise<string> {
  const server = createServer((_, response) => void answer(response)).listen(0, '127.0.0.1')
  onTestFinished(() => void server.close().closeAllConnections())
  await once(server, 'listening')
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`
}

const LONG = Array.from({ length: 500 }, (_, at) => `word${at} `)

it.each(Object.keys(WAYS))('gives back the permits of browsers that leave %s', async (way) => {
  const left = gate()
  vendor.script(Array(2).fill({ text: LONG, cut: { after: 2, by: left.promise } }))
  const model = wrap([createRateLimitMiddleware({ maxRequestsPerMinute: 99, maxConcurrent: 2, wait: true })])
  const closed: Promise<unknown>[] = []
  // They are kept, so that the collector cannot be what frees them.
  const results: Result[] = []
  const url = await serve((response) => {
    closed.push(once(response, 'close'))
    results.push(streamText({ model, prompt: 'Hello' }))
    WAYS[way]?.(results.at(-1) as Result, response)
  })
  for (let browser = 0; browser < 2; browser++) {
    for await (const bytes of (await fetch(url)).body ?? []) if (Buffer.from(bytes).includes('word0')) break
  }
  await Promise.all(closed)
  left.resolve()
  expect(await (await fetch(url)).text()).toContain('"finishReason":"stop"')
})

it('gives back the permit after a `break` from textStream', async () => {
  vendor.script([{ text: LONG }])
  const model = wrap([createRateLimitMiddleware({ maxRequestsPerMinute: 99, maxConcurrent: 1, wait: true })])
  const kept = streamText({ model, prompt: 'Hello' })
  for await (const _ of kept.textStream) break
  expect(await streamText({ model, prompt: 'Hello' }).text).toBe(DEFAULT_TEXT)
  expect(await kept.text).toBe(LONG.join(''))
})

it("ends the request when the model's stream is cancelled", async () => {
  vendor.script([{ text: LONG, cut: { after: 1, by: 'hang' } }])
  const { stream } = await wrap([]).doStream({ prompt: [{ role: 'user', content: [{ type: 'text', text: 'Hello' }] }] })
  await stream.cancel()
  await vendor.requests[0]?.closed
  expect(vendor.requests[0]?.disconnected).toBe(true)
})

it('ends the request of a stream that was dropped, once it is collected', async () => {
  vendor.script([{ text: LONG, cut: { after: 3, by: 'hang' } }])
  const program = `
    import { createOpenAI } from '@ai-sdk/openai'
    import { wrapLanguageModel } from 'ai'
    import { toAiSdkMiddleware } from 'hookline/ai-sdk'
    const model = wrapLanguageModel({ model: createOpenAI().chat('gpt-4.1'), middleware: toAiSdkMiddleware([]) })
    await model.doStream({ prompt: [{ role: 'user', content: [{ type: 'text', text: 'Hello' }] }] }).then(() => {})
    setInterval(gc, 10).unref()`
  const options = { env: { ...process.env, ...vendor.env }, timeout: 30_000 }
  // Only the socket keeps the program alive.
  await promisify(execFile)(process.execPath, ['--expose-gc', '--input-type=module', '--eval', program], options)
  await vendor.requests[0]?.closed
  expect(vendor.requests[0]?.disconnected).toBe(true)
})

const REFUSED = new Error('Refused')

it.each<[string, Omit<Middleware, 'name'>]>([
  ['before', { beforeRequest: () => Promise.reject(REFUSED) }],
  ['after', { streaming: 'live', afterResponse: () => Promise.reject(REFUSED) }],
])('tells the browser and onError of a refusal %s the content', async (_, hooks) => {
  vendor.script([])
  const errors: unknown[] = []
  const model = wrap([{ name: 'guard', ...hooks }])
  const url = await serve((response) => {
    const result = streamText({ model, prompt: 'Hello', onError: ({ error }) => void errors.push(error) })
    result.pipeUIMessageStreamToResponse(response, { onError: (error) => (error as Error).message })
  })
  const body = await (await fetch(url)).text()
  expect(body).toContain('{"type":"error","errorText":"Refused"}')
  expect(body).toContain('[DONE]')
  expect(errors).toEqual([REFUSED])
})
