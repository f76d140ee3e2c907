/** A route chooses its status before it streams. */

import { once } from 'node:events'
import { createServer } from 'node:http'
import { createOpenAI } from '@ai-sdk/openai'
import { streamText, wrapLanguageModel } from 'ai'
import { Agent, createBudgetMiddleware, createRateLimitMiddleware, HooklineError, rateLimitHeaders } from 'hookline'
import { streamStarted, toAiSdkMiddleware } from 'hookline/ai-sdk'
import { OpenAIProvider } from 'hookline/openai'
import { afterAll, describe, expect, onTestFinished, test } from 'vitest'
import { startModelServer } from '../support/model-server.mjs'

const vendor = await startModelServer()
afterAll(() => vendor.close())
const client = { baseURL: vendor.openaiURL, apiKey: 'key' }

function aiSdk(list) {
  const model = wrapLanguageModel({ model: createOpenAI(client).chat('gpt-4.1'), middleware: toAiSdkMiddleware(list) })
  return async (principal, response) => {
    const result = streamText({
      model,
      prompt: 'Hi',
      providerOptions: { hookline: { principal } },
      maxRetries: 0,
      onError() {},
    })
    await streamStarted(result)
    result.pipeTextStreamToResponse(response)
  }
}

const agent = (middleware) => async (principal, response) => {
  const provider = new OpenAIProvider({ ...client, model: 'gpt-4.1' })
  for await (const event of new Agent({ provider, middleware }).stream('Hi', { principal })) {
    if (event.type === 'content') response.write(event.data)
  }
  response.end()
}

async function serve(answer) {
  const server = createServer((request, response) =>
    answer(request.url.slice(1), response).catch((error) =>
      response.writeHead(error instanceof HooklineError ? 429 : 502, rateLimitHeaders(error)).end(),
    ),
  ).listen(0, '127.0.0.1')
  onTestFinished(() => void server.close().closeAllConnections())
  await once(server, 'listening')
  return (tenant) => fetch(`http://127.0.0.1:${server.address().port}/${tenant}`)
}

describe.each([aiSdk, agent])('$name', (route) => {
  test('a refusal is a 429 with headers, and other tenants get their whole reply', async () => {
    const budget = createBudgetMiddleware({ maxCost: async () => 5, period: 'day', per: 'principal' })
    const get = await serve(
      route([budget, createRateLimitMiddleware({ maxRequestsPerMinute: async () => 1, per: 'principal' })]),
    )
    for (const tenant of ['ann', 'bob']) {
      vendor.script([{ text: ['One ', 'two ', 'three'] }])
      const response = await get(tenant)
      expect([response.status, await response.text()]).toEqual([200, 'One two three'])
    }
    await budget.adjust('eve', { cost: 5 })
    for (const [tenant, unit, limit] of [
      ['ann', 'requests', '1'],
      ['eve', 'cost', '5'],
    ]) {
      const { status, headers } = await get(tenant)
      expect([status, headers.get(`x-ratelimit-limit-${unit}`)]).toEqual([429, limit])
      expect(Number(headers.get('retry-after'))).toBeGreaterThan(0)
    }
  })

  test("a vendor's failure is known before the status too", async () => {
    vendor.script([{ status: 400 }])
    expect((await (await serve(route([])))('ann')).status).toBe(502)
  })
})

test('the reply still streams: its start arrives while the model is at work', async () => {
  let end = () => {}
  const by = new Promise((resolve) => {
    end = resolve
  })
  vendor.script([{ text: ['One ', 'two ', 'three'], cut: { after: 2, by } }])
  const { body } = await (await serve(aiSdk([])))('ann')
  const reader = body.pipeThrough(new TextDecoderStream()).getReader()
  expect((await reader.read()).value).toContain('One')
  await reader.cancel()
  onTestFinished(() => end())
})

test.each(['TimeoutError', 'AbortError'])('streamStarted throws the %s that comes before the model', async (name) => {
  const controller = new AbortController()
  const stop = { name: 'stop', beforeRequest: () => controller.abort(new DOMException('Too late', name)) }
  const model = wrapLanguageModel({
    model: createOpenAI(client).chat('gpt-4.1'),
    middleware: toAiSdkMiddleware([stop]),
  })
  const result = streamText({ model, prompt: 'Hi', abortSignal: controller.signal, onError() {} })
  await expect(streamStarted(result)).rejects.toMatchObject({ name })
})
