/** A caller who answers only some calls of a turn cannot change the order of those with one `sequence`. */

import { createOpenAI } from '@ai-sdk/openai'
import { Agent, OpenAIResponsesModel, Runner } from '@openai/agents'
import { generateText, wrapLanguageModel } from 'ai'
import { defineTool, toolApproval } from 'hookline'
import { toAiSdkMiddleware, wrapAiSdkTools } from 'hookline/ai-sdk'
import { wrapModel, wrapTools } from 'hookline/openai-agents'
import OpenAI from 'openai'
import { afterAll, expect, it } from 'vitest'
import { z } from 'zod'
import { startModelServer } from '../support/model-server.mjs'

const server = await startModelServer()
afterAll(() => server.close())
const connection = { baseURL: server.openaiURL, apiKey: 'key' }

function twoSteps() {
  const ran = []
  const parameters = z.object({ n: z.number() })
  const step = defineTool({
    name: 'step',
    description: 'A step',
    parameters,
    sequence: 'steps',
    execute: ({ n }) => ran.push(n),
  })
  server.script([{ toolCalls: [0, 1].map((n) => ({ id: `call_${n}`, name: 'step', arguments: { n } })) }], {
    fallback: 'Done',
  })
  return { ran, list: [{ name: 'steps', tools: [step] }, toolApproval({ approved: [] })] }
}

it.each([
  [['approve', undefined], [0]],
  [[undefined, 'approve'], []],
  [['reject', 'approve'], [1]],
])('OpenAI Agents: after %j, the steps %j have run', async (answers, expected) => {
  const { ran, list } = twoSteps()
  const model = wrapModel(new OpenAIResponsesModel(new OpenAI(connection) as never, 'gpt-4.1'), list)
  const agent = new Agent({ name: 'Assistant', model, tools: wrapTools([], list) })
  const runner = new Runner({ tracingDisabled: true })
  const { state, interruptions } = await runner.run(agent, 'Go')
  for (const [at, answer] of answers.entries()) if (answer) state[answer](interruptions[at])
  await runner.run(agent, state)
  expect(ran).toEqual(expected)
})

it('AI SDK: an answer to the second call alone runs nothing, and is still good beside the first, in any order', async () => {
  const { ran, list } = twoSteps()
  const model = wrapLanguageModel({
    model: createOpenAI(connection).chat('gpt-4.1'),
    middleware: toAiSdkMiddleware(list),
  })
  const tools = wrapAiSdkTools({}, list)
  const prompt = { role: 'user', content: 'Go' }
  const [asked] = (await generateText({ model, tools, messages: [prompt] })).responseMessages
  const answers = asked.content
    .filter(({ type }) => type === 'tool-approval-request')
    .map(({ approvalId }) => ({ type: 'tool-approval-response', approvalId, approved: true }))
  const resume = (content) => generateText({ model, tools, messages: [prompt, asked, { role: 'tool', content }] })
  await expect(resume(answers.slice(1))).rejects.toThrow('call_0')
  expect(ran).toEqual([])
  await resume(answers.toReversed())
  expect(ran).toEqual([0, 1])
})
