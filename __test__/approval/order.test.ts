import { toolApproval } from 'hookline'
import { describe, expect, it } from 'vitest'
import { answers, approve, calling, no, payer, recording, toolTexts, yes } from './fixtures'

/** An agent whose one turn makes these calls. `pay` needs approval, and `look` does not. */
function turnOf(names, { sequence, ...options } = { toolConcurrency: 1 }) {
  const order = []
  const note = (name) => (args) => order.push(`${name} ${args.amount}`) && `${name} done`
  const look = Object.assign(recording('look', undefined, note('look')), { sequence })
  const other = recording('other', undefined, note('other'))
  const replies = [calling(...names.map((name, amount) => [name, { amount }])), ...answers()]
  const middleware = [toolApproval({ approved: ['look', 'other'] })]
  const { agent, pay } = payer({ replies, tools: [look, other], execute: note('pay'), middleware, ...options })
  Object.assign(pay, { sequence })
  return { agent, order }
}

describe('calls behind a paused one', () => {
  it('wait for it, and run once however often the turn is resumed', async () => {
    const { agent, order } = turnOf(['look', 'pay', 'look'])
    const paused = await agent.run('Go')
    expect([order, toolTexts(paused)]).toEqual([['look 0'], ['look done']])
    expect((await agent.run(paused.messages)).interrupts).toEqual(paused.interrupts)
    const results = [
      ...(await Promise.all([approve(agent, paused), approve(agent, paused)])),
      await approve(agent, paused),
    ]
    for (const result of results) expect(toolTexts(result)).toEqual(['look done', 'pay done', 'look done'])
    expect(order).toEqual(['look 0', 'pay 1', 'look 2'])
  })

  it('run after a denial too', async () => {
    const { agent, order } = turnOf(['pay', 'look'])
    const paused = await agent.run('Go')
    const done = await agent.run(paused.messages, { resume: no(paused) })
    expect([order, toolTexts(done)]).toEqual([['look 1'], [expect.stringContaining('denied'), 'look done']])
  })

  it('are asked about at once, and a yes that comes early is kept with its edit', async () => {
    const { agent, order } = turnOf(['pay', 'look', 'pay', 'look'])
    const paused = await agent.run('Go')
    expect(paused.interrupts).toHaveLength(2)
    const still = await agent.run(paused.messages, { resume: [yes(paused, { arguments: { amount: 9 } })[1]] })
    expect([order, still.interrupts]).toEqual([[], [paused.interrupts[0]]])
    expect((await approve(agent, still)).finishReason).toBe('stop')
    expect(order).toEqual(['pay 0', 'look 1', 'pay 9', 'look 3'])
  })

  it('go on as far as the next call that has no answer', async () => {
    const { agent, order } = turnOf(['pay', 'look', 'pay', 'look'])
    const paused = await agent.run('Go')
    const still = await agent.run(paused.messages, { resume: [yes(paused)[0]] })
    expect([order, still.interrupts]).toEqual([['pay 0', 'look 1'], [paused.interrupts[1]]])
    await approve(agent, still)
    await agent.run(paused.messages, { resume: yes(paused) })
    expect(order).toEqual(['pay 0', 'look 1', 'pay 2', 'look 3'])
  })

  it('use the slots that paused calls have left', async () => {
    const { agent, order } = turnOf(['pay', 'look', 'look', 'pay', 'look'], { toolConcurrency: 2 })
    const paused = await agent.run('Go')
    expect(order).toEqual(['look 1', 'look 2'])
    await approve(agent, paused)
    expect(order.slice(2)).toEqual(['pay 0', 'pay 3', 'look 4'])
  })

  it('wait at any concurrency if their tools share a sequence', async () => {
    const { agent, order } = turnOf(['pay', 'look', 'other'], { sequence: 'accounts' })
    await approve(agent, await agent.run('Go'))
    expect(order).toEqual(['other 2', 'pay 0', 'look 1'])
  })

  it('do not run if the history has been changed', async () => {
    const { agent, order } = turnOf(['pay', 'look'])
    const paused = await agent.run('Go')
    paused.messages[1].toolCalls[1].arguments.amount = 7
    await approve(agent, paused)
    expect(order).toEqual(['pay 0'])
  })
})

describe('a precondition', () => {
  function guarded() {
    const world = { state: 'old' }
    const { agent, pay } = payer()
    pay.precondition = ({ amount }) => `${amount} ${world.state}`
    return { agent, pay, world }
  }

  it('that has changed stops the call for good, and the model is told', async () => {
    const { agent, pay, world } = guarded()
    const paused = await agent.run('Pay')
    for (const state of ['new', 'old']) {
      world.state = state
      expect(toolTexts(await approve(agent, paused))).toEqual([expect.stringContaining('changed while it waited')])
    }
    expect(pay.runs).toEqual([])
  })

  it('is about the call as it paused, and so lets an edit run', async () => {
    const { agent, pay } = guarded()
    const paused = await agent.run('Pay')
    await agent.run(paused.messages, { resume: yes(paused, { arguments: { amount: 2 } }) })
    expect(pay.runs).toEqual([{ amount: 2 }])
  })
})
