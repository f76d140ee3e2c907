import {
  Agent,
  addArtifact,
  createLoggingMiddleware,
  createRetryMiddleware,
  createTimeoutMiddleware,
  MaxIterationsError,
  memoryStore,
  StoreError,
  ToolOutput,
  toolApproval,
} from 'hookline'
import { scriptedProvider } from 'hookline/testing'
import { describe, expect, it } from 'vitest'
import { advance, collect, failureOf, httpError, track, untilAborted, useFakeTime } from '../support/calls'
import { answers, approve, calling, deferred, no, PAY, payer, recording, toolTexts, yes } from './fixtures'

describe('pausing', () => {
  it('interrupts a call that is not approved, and runs it after a yes', async () => {
    const [remove, read] = [recording('delete_db'), recording('read_file')]
    const provider = scriptedProvider([calling(['read_file']), calling(['delete_db', { name: 'main' }]), 'Deleted.'])
    const middleware = [toolApproval({ approved: ['read_file', 'list_files'] })]
    const agent = new Agent({ provider, tools: [remove, read], middleware })

    const paused = await agent.run('Delete the database.')
    expect(paused.finishReason).toBe('interrupted')
    expect(paused.interrupts).toEqual([
      {
        id: expect.stringMatching(/^[0-9a-f]{64}$/),
        toolCall: { id: 'call_2_1', name: 'delete_db', arguments: { name: 'main' } },
      },
    ])
    expect([read.runs.length, remove.runs.length]).toEqual([1, 0])

    const done = await approve(agent, JSON.parse(JSON.stringify(paused)))
    expect(done).toMatchObject({ content: 'Deleted.', finishReason: 'stop', interrupts: [] })
    expect(remove.runs).toEqual([{ name: 'main' }])
    expect(provider.requests).toHaveLength(3)
    expect(done.messages.some(({ metadata }) => metadata)).toBe(false)
  })

  it('asks a function, and takes nothing but true for a yes', async () => {
    const seen = []
    const approved = async (toolCall, context) => {
      seen.push([toolCall.name, context.principal])
      const { amount } = toolCall.arguments
      toolCall.arguments.amount = 1000
      return amount < 5 || 'truthy'
    }
    const replies = [calling(['pay', { amount: 1 }]), PAY]
    const { agent, pay } = payer({ replies, middleware: [toolApproval({ approved })] })
    const paused = await agent.run('Pay', { principal: 'ann' })
    expect(pay.runs).toEqual([{ amount: 1 }])
    expect(paused.interrupts[0].toolCall.arguments).toEqual({ amount: 5 })
    expect(seen[0]).toEqual(['pay', 'ann'])
  })

  it('fails the run with what the function throws', async () => {
    const error = new Error('No policy')
    const { agent, pay } = payer({ middleware: [toolApproval({ approved: () => Promise.reject(error) })] })
    expect(await failureOf(agent.run('Pay'))).toBe(error)
    expect(pay.runs).toEqual([])
  })

  it('sends an invalid or unknown call back to the model without asking anyone', async () => {
    const { agent } = payer({ replies: [calling(['pay', {}], ['nothing']), 'Sorry.'] })
    const result = await agent.run('Pay')
    expect(result.finishReason).toBe('stop')
    expect(toolTexts(result)).toEqual([expect.stringContaining('amount'), expect.stringContaining('not found')])
  })

  it('pauses and resumes a stream', async () => {
    const { agent, pay } = payer()
    const first = await collect(agent.stream('Pay'))
    expect(first.map(({ type }) => type)).toEqual(['tool_call', 'done'])
    const paused = first.at(-1).data
    const second = await collect(agent.stream(paused.messages, { resume: yes(paused) }))
    expect(second.map(({ type }) => type)).toEqual(['tool_result', 'content', 'done'])
    expect(pay.runs).toHaveLength(1)
  })

  it('keeps the id out of the messages, the requests and the log', async () => {
    const lines = []
    const write = (...line) => lines.push(line)
    const logger = { debug: write, info: write, warn: write, error: write }
    const middleware = [
      createLoggingMiddleware({ logger, content: true, level: 'debug' }),
      toolApproval({ approved: [] }),
    ]
    const { agent, provider } = payer({ middleware })
    const paused = await agent.run('Pay')
    const done = await approve(agent, paused)
    const error = await failureOf(agent.run(paused.messages, { resume: no(paused) }))
    const seen = JSON.stringify([paused.messages, done, provider.requests, lines, error.message])
    expect(lines.length).toBeGreaterThan(3)
    expect(seen).not.toContain(paused.interrupts[0].id.slice(32))
  })

  it('keeps provider data on the call through the pause', async () => {
    const providerData = { gemini: { signature: 'abc' } }
    const parts = [{ type: 'reasoning', text: '', provider: 'anthropic', data: 'signed' }]
    const { agent, provider } = payer({
      replies: [{ toolCalls: [{ ...PAY.toolCalls[0], providerData }], parts }, 'Done.'],
    })
    await approve(agent, JSON.parse(JSON.stringify(await agent.run('Pay'))))
    expect(provider.requests[1].messages[1]).toMatchObject({ toolCalls: [{ providerData }], parts })
  })

  it.each([
    [{}, '`approved`'],
    [{ approved: 'pay' }, '`approved`'],
    [{ approved: [], ttlMs: 0 }, '`ttlMs`'],
    [{ approved: [], ttl: 5 }, '`ttl`'],
    [{ approved: [], store: {} }, '`store`'],
  ])('refuses the options %j', (options, named) => {
    expect(() => toolApproval(options)).toThrow(named)
  })
})

describe('deciding', () => {
  it('tells the model of a denial, with the reason', async () => {
    const { agent, pay } = payer()
    const paused = await agent.run('Pay')
    const done = await agent.run(paused.messages, { resume: no(paused, { reason: 'Too much \ud83d' }) })
    expect(done.messages[2]).toMatchObject({
      isError: true,
      content: expect.stringMatching(/denied.*Do not repeat.*Too much/),
    })
    expect(pay.runs).toEqual([])
  })

  it('runs edited arguments, and tells the model', async () => {
    const { agent, pay } = payer()
    const paused = await agent.run('Pay')
    const done = await agent.run(paused.messages, { resume: yes(paused, { arguments: { amount: 2 } }) })
    expect(pay.runs).toEqual([{ amount: 2 }])
    expect(toolTexts(done)[0]).toMatch(/edited.*\{"amount":2\}.*Do not repeat.*pay done/s)
    expect(done.toolResults[0].result).toBe('pay done')
  })

  it('refuses an invalid edit without spending any approval', async () => {
    const { agent, pay } = payer({ replies: [calling(['pay', { amount: 1 }], ['pay', { amount: 2 }]), 'Done.'] })
    const paused = await agent.run('Pay')
    const resume = [no(paused)[0], yes(paused, { arguments: { amount: 'all' } })[1]]
    expect(await failureOf(agent.run(paused.messages, { resume }))).toMatchObject({ kind: 'invalid-input' })
    await approve(agent, paused)
    expect(pay.runs).toEqual([{ amount: 1 }, { amount: 2 }])
  })

  it('runs each permitted call of a turn once, and keeps their results in call order', async () => {
    const look = recording('look')
    const turn = calling(['pay', { amount: 1 }], ['look'], ['pay', { amount: 2 }], ['pay', { amount: 3 }])
    const { agent, pay, provider } = payer({ replies: [turn, 'Done.'], tools: [look] })
    const paused = await agent.run('Pay')
    expect(new Set(paused.interrupts.map(({ id }) => id)).size).toBe(3)

    const still = await agent.run(paused.messages, { resume: [yes(paused)[2], no(paused)[1]] })
    expect(still).toMatchObject({ finishReason: 'interrupted', id: paused.id, interrupts: [paused.interrupts[0]] })
    expect(provider.requests).toHaveLength(1)

    const done = await approve(agent, still)
    expect(done.messages.map(({ toolCallId }) => toolCallId).slice(2, 6)).toEqual(
      [1, 2, 3, 4].map((n) => `call_1_${n}`),
    )
    expect(toolTexts(done)).toEqual(['pay done', 'look done', expect.stringContaining('denied'), 'pay done'])
    expect([pay.runs, look.runs]).toEqual([[{ amount: 3 }, { amount: 1 }], [{}]])
  })

  it('neither runs nor loses a call when there is no answer, and keeps a later message after its result', async () => {
    const { agent, pay, provider } = payer()
    const paused = await agent.run('Pay')
    const input = [...paused.messages, { role: 'user', content: 'Well?' }]
    const before = structuredClone(input)
    const still = await agent.run(input)
    expect(still.interrupts).toEqual(paused.interrupts)
    expect([pay.runs.length, provider.requests.length]).toEqual([0, 1])
    const done = await approve(agent, still)
    expect(done.messages.map(({ role }) => role)).toEqual(['user', 'assistant', 'tool', 'user', 'assistant'])
    expect(input).toEqual(before)
  })

  it('resumes from messages that were saved without their metadata', async () => {
    const { agent, pay } = payer()
    const paused = await agent.run('Pay')
    await agent.run(
      paused.messages.map(({ metadata, ...message }) => message),
      { resume: yes(paused) },
    )
    expect(pay.runs).toHaveLength(1)
  })

  it.each([
    ['a yes that is not a boolean', (paused) => yes(paused, { approved: 'false' }), '`approved`'],
    ['an unknown key', (paused) => yes(paused, { args: {} }), '`args`'],
    ['two answers to one call', (paused) => [...yes(paused), ...no(paused)], 'same interrupt'],
    ['no id', () => [{ approved: true }], '`id`'],
    ['no list', (paused) => yes(paused)[0], '`resume`'],
  ])('refuses %s', async (_, resume, named) => {
    const { agent, pay } = payer()
    const paused = await agent.run('Pay')
    await expect(agent.run(paused.messages, { resume: resume(paused) })).rejects.toThrow(named)
    expect(pay.runs).toEqual([])
  })

  it('counts the steps before a pause towards the limit', async () => {
    const { agent, provider } = payer({ replies: Array.from({ length: 9 }, () => PAY), maxIterations: 3 })
    const denyAll = async () => {
      let result = await agent.run('Pay')
      for (;;) result = await agent.run(result.messages, { resume: no(result) })
    }
    expect(await failureOf(denyAll())).toBeInstanceOf(MaxIterationsError)
    expect(provider.requests).toHaveLength(3)
  })
})

describe('single use', () => {
  it('gives a replay the recorded outcome', async () => {
    const parts = [{ type: 'image', data: new Uint8Array([1, 2]), mediaType: 'image/png' }]
    const execute = (_, call) => {
      addArtifact(call, { name: 'receipt', content: 'Paid' })
      return new ToolOutput({ at: new Date(5) }, parts)
    }
    const { agent, pay } = payer({ execute })
    const paused = await agent.run('Pay')
    const [first, second, unasked] = [
      await approve(agent, paused),
      await approve(agent, paused),
      await agent.run(paused.messages),
    ]
    expect(pay.runs).toHaveLength(1)
    for (const result of [first, second, unasked]) {
      expect(result.toolResults).toEqual([{ toolCallId: 'call_1_1', result: { at: new Date(5) }, parts }])
      expect(result.artifacts).toEqual([{ name: 'receipt', content: 'Paid' }])
    }
  })

  it.each([
    ['an error', () => Promise.reject(new Error('Declined'))],
    ['a result that is not plain data', () => ({ id: 10n, tags: new Set() })],
    ['nothing', () => undefined],
  ])('records %s', async (_, execute) => {
    const { agent, pay } = payer({ execute })
    const paused = await agent.run('Pay')
    const first = await approve(agent, paused)
    expect((await approve(agent, paused)).messages).toEqual(first.messages)
    expect(pay.runs).toHaveLength(1)
  })

  it('makes concurrent resumes wait for the one run', async () => {
    const [started, finish] = [deferred(), deferred()]
    const { agent, pay } = payer({ execute: () => started.resolve() ?? finish.promise })
    const paused = await agent.run('Pay')
    const all = Promise.all([1, 2, 3, 4].map(() => approve(agent, paused)))
    await started.promise
    finish.resolve('Paid')
    expect((await all).flatMap(toolTexts)).toEqual(['Paid', 'Paid', 'Paid', 'Paid'])
    expect(pay.runs).toHaveLength(1)
  })

  it('never turns a denial into a run, or a run into a denial or another edit', async () => {
    const { agent, pay } = payer({ replies: [PAY, 'Fine.', PAY, ...answers()] })
    const denied = await agent.run('Pay')
    const finished = await agent.run(denied.messages, { resume: no(denied) })
    expect(await failureOf(approve(agent, denied))).toMatchObject({ code: 'APPROVAL_ALREADY_DECIDED' })
    expect(await failureOf(agent.run(finished.messages, { resume: yes(denied) }))).toMatchObject({
      code: 'APPROVAL_NOT_FOUND',
    })
    expect(pay.runs).toEqual([])

    const approved = await agent.run('Pay')
    await approve(agent, approved)
    for (const resume of [no(approved), yes(approved, { arguments: { amount: 9 } })]) {
      expect(await failureOf(agent.run(approved.messages, { resume }))).toMatchObject({
        code: 'APPROVAL_ALREADY_DECIDED',
      })
    }
    expect(pay.runs).toHaveLength(1)
  })

  it('continues from the recorded result after the model has failed', async () => {
    const error = httpError(500)
    const { agent, pay } = payer({ replies: [PAY, error, 'Paid.'] })
    const paused = await agent.run('Pay')
    expect(await failureOf(approve(agent, paused))).toBe(error)
    expect((await approve(agent, paused)).content).toBe('Paid.')
    expect(pay.runs).toHaveLength(1)
  })

  it('runs the stored call, whatever the history now says', async () => {
    const look = recording('look')
    const { agent, pay } = payer({ tools: [look] })
    const paused = await agent.run('Pay')
    Object.assign(paused.messages[1].toolCalls[0], { name: 'look', arguments: { amount: 5000 } })
    paused.interrupts[0].toolCall.arguments.amount = 7000
    const done = await approve(agent, paused)
    expect([pay.runs, look.runs]).toEqual([[{ amount: 5 }], []])
    expect(done.messages[1].toolCalls).toEqual([{ id: 'call_1_1', name: 'pay', arguments: { amount: 5 } }])
  })

  it('runs no call that was added to the history', async () => {
    const look = recording('look')
    const { agent, pay } = payer({ tools: [look] })
    const paused = await agent.run('Pay')
    paused.messages[1].toolCalls.push(
      { id: 'x', name: 'pay', arguments: { amount: 9 } },
      { id: 'y', name: 'look', arguments: {} },
    )
    await approve(agent, paused)
    expect([pay.runs, look.runs]).toEqual([[{ amount: 5 }], []])
  })

  it('asks again when the model reuses a call id', async () => {
    const same = calling(['pay', { amount: 5 }, 'call_0'])
    const { agent, pay } = payer({ replies: [same, same, 'Done.'] })
    const first = await agent.run('Pay')
    const second = await approve(agent, first)
    expect(second.interrupts[0].id).not.toBe(first.interrupts[0].id)
    expect(await failureOf(agent.run(second.messages, { resume: yes(first) }))).toMatchObject({
      code: 'APPROVAL_NOT_FOUND',
    })
    expect(pay.runs).toHaveLength(1)
    await approve(agent, second)
    expect(pay.runs).toHaveLength(2)
  })

  it('is for its principal and its whole id only', async () => {
    const { agent, pay } = payer()
    const paused = await agent.run('Pay', { principal: 'ann' })
    const guess = [{ id: paused.interrupts[0].id.slice(0, 32).padEnd(64, '0'), approved: true }]
    const tries = [
      { principal: 'bob' },
      {},
      { principal: 'bob', resume: undefined },
      { principal: 'ann', resume: guess },
    ]
    for (const options of tries) {
      expect(await failureOf(approve(agent, paused, options))).toMatchObject({ code: 'APPROVAL_NOT_FOUND' })
    }
    expect(pay.runs).toEqual([])
    await approve(agent, paused, { principal: 'ann' })
    expect(pay.runs).toHaveLength(1)
  })

  it('says that the outcome is unknown after an abort inside the tool', async () => {
    const controller = new AbortController()
    const execute = (_, { signal }) => Promise.all([untilAborted(signal), controller.abort()])
    const { agent, pay } = payer({ execute })
    const paused = await agent.run('Pay')
    const steps = []
    await failureOf(approve(agent, paused, { signal: controller.signal, onStep: (messages) => steps.push(messages) }))
    expect(toolTexts(await agent.run(steps[0]))).toEqual([expect.stringContaining('outcome of this call is unknown')])
    expect(toolTexts(await approve(agent, paused))).toEqual([expect.stringContaining('unknown')])
    expect(pay.runs).toHaveLength(1)
  })

  it('leaves the approval unspent where the tool is missing', async () => {
    const middleware = [toolApproval({ approved: [] })]
    const { agent, pay, provider } = payer({ middleware })
    const paused = await agent.run('Pay')
    await expect(approve(new Agent({ provider, middleware }), paused)).rejects.toThrow(
      '"pay" was approved, but is not found',
    )
    await approve(agent, paused)
    expect(pay.runs).toHaveLength(1)
  })
})

describe('the store', () => {
  it('lets another toolApproval resume, and without one the error says what to configure', async () => {
    const store = memoryStore()
    const shared = () => payer({ middleware: [toolApproval({ approved: [], store })] })
    const second = payer({ replies: answers(), middleware: [toolApproval({ approved: [], store })] })
    await approve(second.agent, await shared().agent.run('Pay'))
    expect(second.pay.runs).toHaveLength(1)
    await expect(approve(payer().agent, await payer().agent.run('Pay'))).rejects.toThrow(/`store`: sqliteStore/)
    await expect(approve(payer({ middleware: [] }).agent, await payer().agent.run('Pay'))).rejects.toThrow(
      'no toolApproval',
    )
  })

  it('fails the run, and runs no gated tool, when it is down', async () => {
    const store = memoryStore()
    const { agent, pay } = payer({ replies: [PAY, PAY], middleware: [toolApproval({ approved: [], store })] })
    const paused = await agent.run('Pay')
    await store.close()
    expect(await failureOf(approve(agent, paused))).toBeInstanceOf(StoreError)
    expect(await failureOf(agent.run('Pay'))).toBeInstanceOf(StoreError)
    expect(pay.runs).toEqual([])
  })

  it('gives the model the result of a tool during which it went down', async () => {
    const store = memoryStore()
    const execute = () => store.close().then(() => 'Paid')
    const { agent } = payer({ execute, middleware: [toolApproval({ approved: [], store })] })
    expect(toolTexts(await approve(agent, await agent.run('Pay')))).toEqual(['Paid'])
  })
})

describe('time', () => {
  useFakeTime()

  it('refuses an expired approval, and lets the conversation go on without it', async () => {
    const { agent, pay } = payer({ middleware: [toolApproval({ approved: [], ttlMs: 1000 })] })
    const paused = await agent.run('Pay')
    await advance(999)
    expect((await agent.run(paused.messages)).interrupts).toEqual(paused.interrupts)
    await advance(1)
    expect(await failureOf(approve(agent, paused))).toMatchObject({ code: 'APPROVAL_NOT_FOUND' })
    const done = await agent.run(paused.messages)
    expect([done.finishReason, ...toolTexts(done)]).toEqual(['stop', expect.stringContaining('expired')])
    expect(pay.runs).toEqual([])
  })

  it('times the tool and not the wait, and records the timeout', async () => {
    const middleware = [
      createTimeoutMiddleware({ toolMs: 60_000 }),
      createRetryMiddleware(),
      toolApproval({ approved: [] }),
    ]
    const { agent, pay } = payer({ middleware, execute: (_, { signal }) => untilAborted(signal) })
    const paused = await agent.run('Pay')
    await advance(3_600_000)
    const both = [track(approve(agent, paused)), track(approve(agent, paused))]
    await advance(59_999)
    expect(both.map(({ status }) => status)).toEqual(['pending', 'pending'])
    await advance(1)
    expect(both.flatMap(({ value }) => toolTexts(value))).toEqual(Array(2).fill(expect.stringContaining('toolMs')))
    expect(pay.runs).toHaveLength(1)
  })
})
