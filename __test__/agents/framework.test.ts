import { createOpenAI } from '@ai-sdk/openai'
import { generateText, stepCountIs, wrapLanguageModel } from 'ai'
import { agents, withPrincipal } from 'hookline'
import { toAiSdkMiddleware, wrapAiSdkTools } from 'hookline/ai-sdk'
import { expect, it, onTestFinished } from 'vitest'
import { calling } from '../approval/fixtures'
import { startModelServer } from '../support/model-server.mjs'
import { subAgent } from './fixtures'

it('delegates from the AI SDK’s loop, with its history, principal and limit', async () => {
  const delegation = calling(['delegate_to_worker', { task: 'Work' }])
  const server = await startModelServer([delegation, delegation, 'Done.'])
  onTestFinished(() => server.close())
  const worker = subAgent('worker', [(_, { principal }) => `For ${principal}`], { description: 'Works.' })
  const list = [agents({ agents: [worker], maxDelegations: 1, historyLength: 2 })]
  const model = createOpenAI({ baseURL: server.openaiURL, apiKey: 'test' }).chat('test')
  const { steps } = await withPrincipal('ann', () =>
    generateText({
      model: wrapLanguageModel({ model, middleware: toAiSdkMiddleware(list) }),
      tools: wrapAiSdkTools({}, list),
      stopWhen: stepCountIs(5),
      prompt: 'Go',
    }),
  )
  expect(steps.flatMap(({ toolResults }) => toolResults.map(({ output }) => output.response))).toEqual([
    'For ann',
    expect.stringContaining('limit reached'),
  ])
  expect(worker.requests[0].messages.map(({ content }) => content)).toEqual(['Go', 'Work'])
  expect(server.requests[0].body.messages[0].content).toContain('- delegate_to_worker: Works.')
})
