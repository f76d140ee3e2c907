import { ToolBridge, ToolPausedError, toolApproval } from 'hookline'
import { createMcpServer } from 'hookline/mcp'
import { afterEach, describe, expect, it, vi } from 'vitest'
import { z } from 'zod'
import { connect } from '../mcp/connect'
import { failureOf } from '../support/calls'
import { answers, approve, calling, no, PAY, payer, recording, toolTexts, yes } from './fixtures'

const YES = { approved: true, by: 'maria' }
const NO = { approved: false, by: 'omar', reason: 'Too late' }
const byStaff = (options = {}) => toolApproval({ approved: ['look'], approver: 'staff', ...options })

async function pause(options = {}, setup = {}) {
  const onDecision = vi.fn()
  const approval = byStaff({ onDecision, ...options })
  const own = payer({ middleware: [approval], ...setup })
  const paused = await own.agent.run('Pay', { principal: 'ann', metadata: { chat: 7 } })
  const again = (more = {}, messages = paused.messages) => own.agent.run(messages, { principal: 'ann', ...more })
  return { ...own, approval, onDecision, paused, again, id: paused.interrupts[0].id }
}

afterEach(() => vi.useRealTimers())

describe('with an agent', () => {
  it('stays paused until staff decide, and then runs the tool once', async () => {
    const { approval, onDecision, paused, again, id, pay, provider } = await pause({
      details: (_, { metadata }) => metadata,
    })
    const toolCall = { id: expect.any(String), name: 'pay', arguments: { amount: 5 } }
    const request = { id, toolCall, approver: 'staff', principal: 'ann', details: { chat: 7 } }
    expect(await approval.list()).toMatchObject([{ ...request, status: 'pending' }])
    expect((await again()).interrupts).toEqual(paused.interrupts)
    expect(provider.requests).toHaveLength(1)

    const before = Date.now()
    const decided = await approval.decide(id, YES)
    expect(decided).toMatchObject({ ...request, ...YES, status: 'approved', resumed: false })
    expect(decided.decidedAt).toBeGreaterThanOrEqual(before)
    expect(pay.runs).toEqual([])
    const results = [...(await Promise.all([again(), again()])), await again()]
    expect(results.map(toolTexts)).toEqual(Array(3).fill(['pay done']))
    expect(pay.runs).toEqual([{ amount: 5 }])
    expect(onDecision.mock.calls).toEqual([[decided]])
    expect(await approval.list()).toEqual([])
    expect(await approval.list({ status: 'approved' })).toMatchObject([{ ...decided, resumed: true }])
  })

  it('takes no answer, edit or changed history from the caller', async () => {
    const { approval, onDecision, paused, again, id, pay } = await pause()
    const edited = structuredClone(paused.messages)
    Object.assign(edited[1].toolCalls[0], { name: 'look', arguments: { amount: 900 } })
    const resumes = [yes(paused), no(paused), yes(paused, { arguments: { amount: 900 } }), paused.interrupts]
    for (const resume of resumes) expect((await again({ resume }, edited)).interrupts).toEqual(paused.interrupts)
    expect([pay.runs, onDecision.mock.calls]).toEqual([[], []])
    await approval.decide(id, YES)
    expect(await failureOf(again({ principal: 'bob' }))).toMatchObject({ code: 'APPROVAL_NOT_FOUND' })
    await again({ resume: resumes[2] }, edited)
    expect(pay.runs).toEqual([{ amount: 5 }])
  })

  it('tells the model of a denial, which is final', async () => {
    const { approval, onDecision, paused, again, id, pay } = await pause()
    const first = await approval.decide(id, NO)
    expect(await approval.decide(id, { ...NO, by: 'someone else' })).toEqual(first)
    expect(await failureOf(approval.decide(id, YES))).toMatchObject({ code: 'APPROVAL_ALREADY_DECIDED' })
    expect(toolTexts(await again({ resume: yes(paused) }))).toEqual([expect.stringContaining('Too late')])
    expect([pay.runs, onDecision.mock.calls.length]).toEqual([[], 1])
    expect(await approval.list({ status: 'denied', principal: 'ann' })).toMatchObject([NO])
  })

  it("runs the staff's edit, and refuses one that does not fit the tool", async () => {
    const { approval, again, id, pay } = await pause()
    const wrong = await failureOf(approval.decide(id, { ...YES, arguments: { amount: 'all' } }))
    expect(wrong.message).toContain('amount')
    expect(await approval.decide(id, { ...YES, arguments: { amount: 3 } })).toMatchObject({ arguments: { amount: 3 } })
    expect(await failureOf(approval.decide(id, YES))).toMatchObject({ code: 'APPROVAL_ALREADY_DECIDED' })
    expect(toolTexts(await again())).toEqual([expect.stringContaining('edited')])
    expect(pay.runs).toEqual([{ amount: 3 }])
  })

  it('goes on with an error result if only the real schema refuses the edit', async () => {
    const parameters = z.object({ amount: z.number().refine((amount) => amount !== 13) })
    const { approval, again, id, pay } = await pause({}, { parameters })
    await approval.decide(id, { ...YES, arguments: { amount: 13 } })
    expect([(await again()).content, pay.runs]).toEqual(['Done.', []])
  })

  it('keeps the order of a turn that staff decide backwards', async () => {
    const look = recording('look')
    const replies = [calling(['pay', { amount: 1 }], ['look'], ['pay', { amount: 2 }]), ...answers()]
    const { approval, paused, again, pay } = await pause({}, { replies, tools: [look], toolConcurrency: 1 })
    await approval.decide(paused.interrupts[1].id, YES)
    const still = await again()
    expect([still.interrupts, pay.runs, look.runs]).toEqual([[paused.interrupts[0]], [], []])
    await approval.decide(paused.interrupts[0].id, YES)
    for (const _ of [1, 2]) await again({}, still.messages)
    expect([pay.runs, look.runs]).toEqual([[{ amount: 1 }, { amount: 2 }], [{}]])
    expect(await approval.list({ status: 'approved' })).toHaveLength(2)
  })

  it('lets a request expire, and keeps a late decision as long again', async () => {
    vi.useFakeTimers()
    const [lapsed, late] = [await pause({ ttlMs: 1000 }), await pause({ ttlMs: 1000 })]
    vi.advanceTimersByTime(900)
    await late.approval.decide(late.id, YES)
    vi.advanceTimersByTime(900)
    expect([await lapsed.approval.list(), await lapsed.approval.get(lapsed.id)]).toEqual([[], undefined])
    expect(await failureOf(lapsed.approval.decide(lapsed.id, YES))).toMatchObject({ code: 'APPROVAL_NOT_FOUND' })
    expect(toolTexts(await lapsed.again())).toEqual([expect.stringContaining('expired')])
    expect(toolTexts(await late.again())).toEqual(['pay done'])
  })
})

describe("beside a caller's approval", () => {
  it.each(['one list', 'a bridge'])("a caller's yes is not the staff's: %s", async (where) => {
    const [approval, pay] = [byStaff(), recording('refund')]
    const isBridged = where === 'a bridge'
    const tools = isBridged ? new ToolBridge({ tools: [pay], middleware: [approval] }).tools : [pay]
    const middleware = [toolApproval({ approved: [] }), ...(isBridged ? [] : [approval])]
    const { agent } = payer({ middleware, tools, replies: [calling(['refund']), ...answers()] })
    const withStaff = await approve(agent, await agent.run('Pay'))
    expect([withStaff.interrupts[0].approver, pay.runs]).toEqual(['staff', []])
    expect((await approve(agent, withStaff)).finishReason).toBe('interrupted')
    await approval.decide(withStaff.interrupts[0].id, YES)
    for (const _ of [1, 2]) expect(toolTexts(await agent.run(withStaff.messages))).toEqual(['refund done'])
    expect(pay.runs).toHaveLength(1)
  })

  it('a caller cannot edit a call into one that staff would have been asked about', async () => {
    const middleware = [byStaff({ approved: (call) => call.arguments.amount < 10 }), toolApproval({ approved: [] })]
    const { agent, pay } = payer({ middleware })
    const paused = await agent.run('Pay')
    const edit = agent.run(paused.messages, { resume: yes(paused, { arguments: { amount: 900 } }) })
    expect(await failureOf(edit)).toMatchObject({ code: 'APPROVAL_BY_STAFF' })
    await approve(agent, paused)
    expect(pay.runs).toEqual([{ amount: 5 }])
  })
})

describe('with a bridge', () => {
  it('rejects as paused until staff decide', async () => {
    const [approval, pay] = [byStaff(), recording('pay')]
    const bridge = new ToolBridge({ tools: [pay], middleware: [approval] })
    const { interrupt } = await failureOf(bridge.call('pay', { amount: 5 }))
    for (const answer of [undefined, { approved: true }, { approved: false }]) {
      const error = await failureOf(bridge.resume(interrupt, answer))
      expect([error instanceof ToolPausedError, error.interrupt]).toEqual([true, interrupt])
    }
    await approval.decide(interrupt.id, YES)
    const changed = { ...interrupt, toolCall: { id: 'x', name: 'look', arguments: { amount: 900 } } }
    expect([await bridge.resume(changed), await bridge.resume(interrupt)]).toEqual(['pay done', 'pay done'])
    expect(pay.runs).toEqual([{ amount: 5 }])
  })

  it('an MCP client gets the outcome by making the same call again', async () => {
    const [approval, pay] = [byStaff(), recording('pay')]
    const bridge = new ToolBridge({ tools: [pay], middleware: [approval] })
    const clientOf = (principal) => connect(createMcpServer(bridge, { principal, onPause: () => ({ approved: true }) }))
    const call = async (principal, amount = 5) =>
      (await (await clientOf(principal)).callTool({ name: 'pay', arguments: { amount } })).content[0].text
    for (const text of [...(await Promise.all([call('ann'), call('ann')])), await call('ann')]) {
      expect(text).toContain('waiting for approval by staff')
    }
    const [request, ...others] = await approval.list()
    expect(others).toEqual([])
    await approval.decide(request.id, YES)
    for (const text of [await call('bob'), await call('ann', 6)]) expect(text).toContain('waiting')
    expect([await call('ann'), await call('ann')]).toEqual(['pay done', expect.stringContaining('waiting')])
    await approval.decide((await approval.list({ principal: 'ann' }))[1].id, NO)
    expect([await call('ann'), await call('ann')]).toEqual(
      ['Too late', 'waiting'].map((it) => expect.stringContaining(it)),
    )
    expect(pay.runs).toEqual([{ amount: 5 }])
  })
})

describe("onDecision for a caller's answers", () => {
  it('gets a yes once, before the tool runs, and a no once', async () => {
    const seen = []
    const onDecision = async (decision) => seen.push({ ...decision, runs: pay.runs.length })
    const { agent, pay } = payer({
      middleware: [toolApproval({ approved: [], onDecision })],
      replies: [PAY, PAY, ...answers()],
    })
    const ann = { principal: 'ann' }
    const [first, second] = [await agent.run('Pay', ann), await agent.run('Pay', ann)]
    const edit = () => agent.run(first.messages, { ...ann, resume: yes(first, { arguments: { amount: 3 } }) })
    const deny = () => agent.run(second.messages, { ...ann, resume: no(second, { by: 'kim', reason: 'No' }) })
    await Promise.all([edit(), edit()])
    await Promise.all([deny(), deny(), edit()])
    expect(seen).toMatchObject([
      { ...first.interrupts[0], ...ann, approved: true, by: 'ann', arguments: { amount: 3 }, runs: 0 },
      { ...second.interrupts[0], ...ann, approved: false, by: 'kim', reason: 'No', decidedAt: expect.any(Number) },
    ])
  })

  it('a throw is a warning, and the decision stands', async () => {
    const warned = vi.spyOn(process, 'emitWarning').mockImplementation(() => {})
    const { approval, again, id } = await pause({ onDecision: () => Promise.reject(new Error('Disk full')) })
    await approval.decide(id, YES)
    expect(toolTexts(await again())).toEqual(['pay done'])
    expect(warned.mock.calls).toMatchObject([[expect.stringContaining('Disk full'), {}]])
    warned.mockRestore()
  })
})

it('names what is wrong with an option or a decision', async () => {
  const approval = byStaff()
  expect(() => byStaff({ approver: 'admin' })).toThrow('`approver`')
  await expect(approval.decide('x', { approved: true })).rejects.toThrow('`by`')
  await expect(approval.decide('x', { approved: 'yes', by: 'a' })).rejects.toThrow('`approved`')
  await expect(approval.decide('\ud800', YES)).rejects.toThrow('no such request')
  await expect(approval.list({ limit: 1001 })).rejects.toThrow('`limit`')
  await expect(approval.list({ after: 'next' })).rejects.toThrow('`after`')
  await expect(toolApproval({ approved: [] }).list()).rejects.toThrow("approver: 'staff'")
})
