import { createOpenAI } from '@ai-sdk/openai'
import { generateText, type ModelMessage, stepCountIs, streamText, tool, wrapLanguageModel } from 'ai'
import { createBudgetMiddleware, LoopError, loopGuard } from 'hookline'
import { toAiSdkMiddleware, toAiSdkModel } from 'hookline/ai-sdk'
import { scriptedProvider } from 'hookline/testing'
import { afterAll, expect, it } from 'vitest'
import { z } from 'zod'
import { startModelServer } from '../support/model-server.mjs'
import { callTo } from './cases.js'

const server = await startModelServer()
afterAll(() => server.close())

it.each([false, true])(
  'a run goes on after a LoopError from what prepareStep has kept (stream: %s)',
  async (stream) => {
    server.script([...[1, 2, 3].map((step) => callTo('weather', undefined, `call_${step}`)), 'Another way.'])
    const model = wrapLanguageModel({
      model: createOpenAI({ baseURL: server.openaiURL, apiKey: 'key' }).chat('gpt-4.1'),
      middleware: toAiSdkMiddleware([loopGuard({ maxRepeats: 1 })]),
    })
    let history: ModelMessage[] = []
    const errors: unknown[] = []
    const call = (content: string) => ({
      model,
      tools: { weather: tool({ inputSchema: z.object({ city: z.string() }), execute: () => 'Sunny' }) },
      messages: [...history, { role: 'user' as const, content }],
      stopWhen: stepCountIs(20),
      prepareStep({ messages }: { messages: ModelMessage[] }) {
        history = messages
        return {}
      },
    })
    if (stream) await streamText({ ...call('Go'), onError: ({ error }) => void errors.push(error) }).consumeStream()
    else await generateText(call('Go')).catch((error) => errors.push(error))
    expect(errors).toEqual([expect.any(LoopError)])
    expect((await generateText(call('Try another way'))).text).toBe('Another way.')
    const roles = server.requests.at(-1)?.body.messages.map(({ role }: { role: string }) => role)
    expect(roles).toEqual(['user', ...[1, 2, 3].flatMap(() => ['assistant', 'tool']), 'user'])
  },
)

it('a stand-in without a price is told one key for `prices`, with which it goes on', async () => {
  const ask = (prices = {}) => {
    const middleware = toAiSdkMiddleware([createBudgetMiddleware({ maxCost: 1, prices })])
    const model = wrapLanguageModel({ model: toAiSdkModel(scriptedProvider(['Hi'])), middleware })
    return generateText({ model, prompt: 'Hi' })
  }
  await expect(ask()).rejects.toThrow('add one of ["scripted"] to')
  expect((await ask({ scripted: { inputPerMillion: 1, outputPerMillion: 1 } })).text).toBe('Hi')
})
