import { agents, defineTool, memoryStore, toolApproval } from 'hookline'
import { expect, it } from 'vitest'
import { calling } from '../approval/fixtures'
import { usage } from '../support/calls'
import { orchestrator, subAgent } from './fixtures'

function clerkWith(replies, options = {}, approval = toolApproval({ approved: [] })) {
  const paid = []
  const parameters = { type: 'object', properties: { to: { type: 'string' } } }
  const pay = defineTool({ name: 'pay', description: 'Pays', parameters, execute: ({ to }) => paid.push(to) && 'Paid' })
  return Object.assign(subAgent('clerk', replies, { tools: [pay], middleware: [approval], ...options }), { paid, pay })
}

const paying = (to) => calling(['pay', { to }])
const delegation = ['delegate_to_clerk', { task: 'Pay' }]
const parentOf = (clerk, replies = [calling(delegation), 'Done.'], more = []) =>
  orchestrator(replies, { agents: [clerk], approvals: 'pause' }, more)
const answer = (agent, { messages, interrupts }, decision = {}, options = {}) =>
  agent.run(JSON.parse(JSON.stringify(messages)), {
    resume: interrupts.map(({ id }) => ({ id, approved: true, ...decision })),
    ...options,
  })

it("pauses the parent at each of a sub-agent's approvals, and gives its model only the response", async () => {
  const clerk = clerkWith([
    { ...paying('a'), usage: usage(5, 1) },
    paying('b'),
    { content: 'Paid a only.', usage: usage(7, 1) },
  ])
  const onToolResult = (result) => ({ ...result, result: `Checked: ${result.result.response}` })
  const parent = parentOf(clerk, undefined, [{ name: 'check', onToolResult }])
  const first = await parent.run('Go')
  expect(first).toMatchObject({
    finishReason: 'interrupted',
    interrupts: [{ agent: 'clerk', toolCall: { name: 'pay' } }],
  })
  expect((await parent.run(first.messages)).interrupts).toEqual(first.interrupts)
  const last = await answer(parent, await answer(parent, first), { approved: false })
  expect([last.content, clerk.paid, parent.requests.length]).toEqual(['Done.', ['a'], 2])
  expect(last.messages.map(({ content }) => content)).toEqual(['Go', '', 'Checked: Paid a only.', 'Done.'])
  expect(last.totalUsage.promptTokens).toBe(5 + 7)
})

it("answers the parent's own call and its sub-agent's together, and asks once for the delegation", async () => {
  const clerk = clerkWith([paying('a'), 'Paid.'])
  const parent = parentOf(
    clerk,
    [calling(delegation, ['pay', { to: 'own' }]), 'Done.'],
    [toolApproval({ approved: [] })],
  )
  parent.addTool(clerk.pay)
  const first = await parent.run('Go')
  const second = await answer(parent, { ...first, interrupts: first.interrupts.slice(0, 1) })
  expect(second.interrupts.map(({ agent }) => agent)).toEqual([undefined, 'clerk'])
  expect([(await answer(parent, second)).content, clerk.paid]).toEqual(['Done.', ['a', 'own']])
})

it('pauses through two levels, with a checkpoint', async () => {
  const clerk = clerkWith([paying('a'), 'Paid.'])
  const middleware = [agents({ agents: [clerk], approvals: 'pause' })]
  const boss = subAgent('boss', [calling(delegation), 'Seen to.'], { middleware })
  const parent = parentOf(boss, [calling(['delegate_to_boss', { task: 'Pay' }]), 'Done.'])
  const checkpoint = { store: memoryStore(), id: 'job' }
  await parent.run('Go', { checkpoint })
  const paused = await parent.run('Go', { checkpoint })
  expect(paused.interrupts).toMatchObject([{ agent: 'clerk' }])
  for (const _ of [1, 2]) expect((await answer(parent, paused, {}, { checkpoint })).content).toBe('Done.')
  expect(clerk.paid).toEqual(['a'])
})

it("refuses another principal's answer and a bad edit, and then takes the right one elsewhere", async () => {
  const store = memoryStore()
  const made = (replies) => clerkWith(replies, { store }, toolApproval({ approved: [], store }))
  const paused = await parentOf(made([paying('a')])).run('Go', { principal: 'ann' })
  const clerk = made(['Paid.'])
  const parent = parentOf(clerk, ['Done.'])
  await expect(answer(parent, paused, {}, { principal: 'bob' })).rejects.toMatchObject({ code: 'APPROVAL_NOT_FOUND' })
  await expect(answer(parent, paused, { arguments: { to: 1 } }, { principal: 'ann' })).rejects.toThrow('to')
  await answer(parent, paused, { arguments: { to: 'b' } }, { principal: 'ann' })
  expect(clerk.paid).toEqual(['b'])
})

it("shows a sub-agent's question in the staff's inbox, and goes on once they have decided", async () => {
  const approval = toolApproval({ approved: [], approver: 'staff' })
  const clerk = clerkWith([paying('a'), 'Paid.'], {}, approval)
  const parent = parentOf(clerk)
  const paused = await answer(parent, await parent.run('Go'))
  expect([paused.finishReason, clerk.paid]).toEqual(['interrupted', []])
  expect(JSON.stringify(await approval.list())).toContain(paused.interrupts[0].id)
  await approval.decide(paused.interrupts[0].id, { approved: true, by: 'eve' })
  expect((await parent.run(paused.messages, { resume: paused.interrupts })).content).toBe('Done.')
  expect(clerk.paid).toEqual(['a'])
})

it('runs no other tool for a marked result whose call has been changed', async () => {
  const clerk = clerkWith([paying('a')])
  const parent = parentOf(clerk, undefined, [toolApproval({ approved: ['delegate_to_clerk'] })])
  parent.addTool(clerk.pay)
  const paused = await parent.run('Go')
  Object.assign(paused.messages[1].toolCalls[0], { name: 'pay', arguments: { to: 'other' } })
  expect((await answer(parent, paused)).messages[2].isError).toBe(true)
  expect(clerk.paid).toEqual([])
})
