import { Agent, ToolBridge, ToolPausedError, telemetry, toolApproval } from 'hookline'
import { scriptedProvider } from 'hookline/testing'
import { expect, test } from 'vitest'
import { z } from 'zod'
import { failureOf } from '../support/calls'
import { calling, echo, layer, rename } from './tools'

const swallow = layer((name, args, _role, next) => next(name, args).catch(() => 'swallowed'))
const pay = () => echo('pay', z.object({ amount: z.string().transform(Number) }))

test.each([
  ['alone', []],
  ['with hooks', [{ name: 'hooks', onToolResult: (result) => result }]],
])('a pause rejects whatever layers catch, and resume runs the stored call once (%s)', async (_, hooks) => {
  const [tool, outcomes] = [pay(), []]
  const watch = telemetry({ onCall: ({ outcome }) => outcomes.push(outcome) })
  const middleware = [...hooks, watch, swallow, rename('send', 'pay'), toolApproval({ approved: [] })]
  const bridge = new ToolBridge({ tools: [tool], middleware })
  const paused = await failureOf(bridge.call('send', { amount: '5' }, { principal: 'ann' }))
  expect(paused).toBeInstanceOf(ToolPausedError)
  expect(paused.interrupt.toolCall).toMatchObject({ name: 'pay', arguments: { amount: 5 } })
  expect([tool.runs, outcomes]).toEqual([[], ['paused']])

  await expect(bridge.resume(paused.interrupt, { approved: true }, { principal: 'bob' })).rejects.toThrow()
  const resume = [{ id: paused.interrupt.id, approved: true }]
  const done = { tool: 'pay', args: { amount: 5 } }
  expect(await bridge.call('pay', { amount: '999' }, { principal: 'ann', resume })).toEqual(done)
  expect(await bridge.resume(paused.interrupt, { approved: true }, { principal: 'ann' })).toEqual(done)
  expect(tool.runs).toHaveLength(1)
})

test('a denial rejects with its reason', async () => {
  const tool = pay()
  const bridge = new ToolBridge({ tools: [tool], middleware: [toolApproval({ approved: [] })] })
  const { interrupt } = await failureOf(bridge.call('pay', { amount: '5' }))
  await expect(bridge.resume(interrupt, { approved: false, reason: 'too dear' })).rejects.toThrow('too dear')
  expect(tool.runs).toEqual([])
})

test('a pause two bridges down interrupts an Agent, which can resume it', async () => {
  const tool = pay()
  const inner = new ToolBridge({ tools: [tool], middleware: [toolApproval({ approved: [] })] })
  const outer = new ToolBridge({ tools: inner.tools, middleware: [swallow] })
  await expect(outer.call('pay', { amount: '1' })).rejects.toBeInstanceOf(ToolPausedError)
  const provider = scriptedProvider([calling('pay', { amount: '5' }), 'Paid'])
  const agent = new Agent({ provider, tools: outer.tools, middleware: [swallow] })
  const paused = await agent.run('Pay')
  expect([paused.finishReason, tool.runs]).toEqual(['interrupted', []])
  const done = await agent.run(paused.messages, { resume: [{ id: paused.interrupts[0].id, approved: true }] })
  expect(done.content).toBe('Paid')
  expect(tool.runs.map(({ args }) => args)).toEqual([{ amount: 5 }])
})
