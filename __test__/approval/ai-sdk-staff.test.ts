import { createOpenAI } from '@ai-sdk/openai'
import { generateText, tool, wrapLanguageModel } from 'ai'
import { memoryStore, toolApproval, withPrincipal } from 'hookline'
import { toAiSdkMiddleware, wrapAiSdkTools } from 'hookline/ai-sdk'
import { afterAll, expect, test, vi } from 'vitest'
import { z } from 'zod'
import { callTo } from '../adapters/cases.js'
import { startModelServer } from '../support/model-server.mjs'

const vendor = await startModelServer()
afterAll(() => vendor.close())

async function pausedRefund() {
  const approval = toolApproval({ approved: [], approver: 'staff', store: memoryStore() })
  const execute = vi.fn(({ amount }) => `Refunded ${amount}`)
  const chat = createOpenAI({ baseURL: vendor.openaiURL, apiKey: 'key' }).chat('gpt-4.1')
  const model = wrapLanguageModel({ model: chat, middleware: toAiSdkMiddleware([approval]) })
  const tools = wrapAiSdkTools({ refund: tool({ inputSchema: z.object({ amount: z.number() }), execute }) }, [approval])
  const send = async (messages) => (await generateText({ model, tools, messages })).responseMessages
  const asAnn = (messages) => withPrincipal('ann', () => send(messages))
  vendor.script([callTo('refund', { amount: 50 })], { fallback: 'Done' })
  const prompt = { role: 'user', content: 'Refund me' }
  const [asked] = await asAnn([prompt])
  const answer = { type: 'tool-approval-response', approvalId: asked.content.at(-1).approvalId, approved: true }
  const [{ id }] = await approval.list()
  const decide = (args?) => approval.decide(id, { approved: true, by: 'max', arguments: args })
  return { execute, send, asAnn, decide, history: [prompt, asked, { role: 'tool', content: [answer] }] }
}

test('an edit of the wrong type is refused, and can be corrected', async () => {
  const { execute, asAnn, decide, history } = await pausedRefund()
  await expect(decide({ amount: '10' })).rejects.toThrow('amount')
  await decide({ amount: 10 })
  await asAnn(history)
  expect(execute.mock.calls.map(([input]) => input)).toEqual([{ amount: 10 }])
})

test('an edited history and a missing principal are named, and leave the approval good', async () => {
  const { execute, send, asAnn, decide, history } = await pausedRefund()
  const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {})
  await decide()
  const edited = JSON.parse(JSON.stringify(history).replace('"amount":50', '"amount":5000'))
  expect(JSON.stringify(await asAnn(edited))).toContain('edited in the history')
  expect(warn).not.toHaveBeenCalled()
  expect(JSON.stringify(await send(history))).toContain('withPrincipal')
  expect(warn.mock.calls[0][0]).toContain('withPrincipal')
  warn.mockRestore()
  await asAnn(history)
  expect(execute.mock.calls.map(([input]) => input)).toEqual([{ amount: 50 }])
})

test('identical calls of a model that is not wrapped run on no decision, and the error says why', async () => {
  const approval = toolApproval({ approved: [], approver: 'staff' })
  const execute = vi.fn(() => 'Refunded')
  const model = createOpenAI({ baseURL: vendor.openaiURL, apiKey: 'key' }).chat('gpt-4.1')
  const tools = wrapAiSdkTools({ refund: tool({ inputSchema: z.object({}), execute }) }, [approval])
  vendor.script([], { fallback: callTo('refund', {}) })
  const prompt = { role: 'user', content: 'Refund me' }
  const send = async (messages) => (await generateText({ model, tools, messages })).responseMessages
  const paused = await Promise.all([send([prompt]), send([prompt])])
  for (const [at, { id }] of (await approval.list()).entries())
    await approval.decide(id, { approved: at > 0, by: 'max' })
  for (const [asked] of paused) {
    const answer = { type: 'tool-approval-response', approvalId: asked.content.at(-1).approvalId, approved: true }
    const resumed = send([prompt, asked, { role: 'tool', content: [answer] }])
    await expect(resumed).rejects.toMatchObject({ code: 'APPROVAL_AMBIGUOUS' })
  }
  expect(execute).not.toHaveBeenCalled()
})
