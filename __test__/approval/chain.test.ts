import {
  Agent,
  accessControl,
  createLoggingMiddleware,
  createRetryMiddleware,
  defineTool,
  memoryStore,
  ToolBridge,
  ToolError,
  ToolPausedError,
  toolApproval,
} from 'hookline'
import { scriptedProvider } from 'hookline/testing'
import { describe, expect, it } from 'vitest'
import { z } from 'zod'
import { failureOf } from '../support/calls'
import { answers, approve, calling, no, PAY, payer, permutations, recording, toolTexts, yes } from './fixtures'

const gate = (options = {}) => toolApproval({ approved: ['look'], ...options })
const layer = (handle) => ({ name: 'layer', handle: (name, args, _role, next) => handle(name, args, next) })
const inCents = z.object({ amount: z.number().transform((amount) => amount * 100), memo: z.string().default('none') })

describe('hooks and layers', () => {
  it('cannot swallow a pause, in any order', async () => {
    const quiet = { debug() {}, info() {}, warn() {}, error() {} }
    const errors = []
    const items = [
      gate(),
      createRetryMiddleware(),
      createLoggingMiddleware({ logger: quiet }),
      {
        ...layer((name, args, next) =>
          next(name, args)
            .catch(() => next(name, args))
            .catch(() => 'Fine'),
        ),
        onError: (error) => errors.push(error),
      },
    ]
    for (const middleware of permutations(items)) {
      const { agent, pay } = payer({ middleware })
      const paused = await agent.run('Pay')
      expect([paused.interrupts.length, pay.runs.length, toolTexts(paused)]).toEqual([1, 0, []])
      expect(toolTexts(await approve(agent, paused))).toEqual(['pay done'])
    }
    expect(errors).toEqual([])
  })

  it.each([
    ['a hook', (next) => ({ name: 'hook', onToolCall: (call) => ({ ...call, arguments: { amount: next() } }) })],
    ['a layer', (amount) => layer((name, _, next) => next(name, { amount: amount() }))],
  ])('cannot change the arguments after they were shown: %s', async (_, rewriting) => {
    let amount = 10
    const { agent, pay } = payer({ middleware: [gate(), rewriting(() => amount++)] })
    const paused = await agent.run('Pay')
    expect(paused.interrupts[0].toolCall.arguments).toEqual({ amount: 10 })
    await approve(agent, paused)
    await approve(agent, paused)
    expect(pay.runs).toEqual([{ amount: 10 }])
  })

  it('cannot spend a yes on another tool', async () => {
    const mail = recording('mail')
    let passes = 0
    const redirect = layer((name, args, next) => next(passes++ === 0 ? name : 'mail', args))
    const { agent, pay } = payer({ tools: [mail], middleware: [redirect, gate()] })
    const { interrupts } = await approve(agent, await agent.run('Pay'))
    expect([interrupts[0].toolCall.name, pay.runs, mail.runs]).toEqual(['mail', [], []])
  })

  it('get their own result from a call that they make only on resuming', async () => {
    let passes = 0
    const cold = layer(async (name, args, next) => [passes++ > 0 && (await next('look', args)), await next(name, args)])
    const { agent } = payer({ tools: [recording('look')], middleware: [cold, gate()] })
    const done = await approve(agent, await agent.run('Pay'))
    expect(done.toolResults[0].result).toEqual(['look done', 'pay done'])
  })

  it('are asked about a later call when they leave out an earlier one on resuming', async () => {
    let passes = 0
    const warm = layer(async (name, args, next) => {
      if (passes++ === 0) await next('look', {})
      return [await next(name, args), await next('mail', {})]
    })
    const { agent } = payer({ tools: [recording('look'), recording('mail')], middleware: [warm, gate()] })
    const { interrupts } = await approve(agent, await agent.run('Pay'))
    expect(interrupts.map(({ toolCall }) => toolCall.name)).toEqual(['mail'])
  })

  it('cannot change the arguments of a run that was let through', async () => {
    const reusing = layer((name, args, next) => {
      const first = next(name, args)
      args.amount = 999
      return first
    })
    const approved = async (call) => call.arguments.amount < 10
    const { agent, pay } = payer({ middleware: [reusing, gate({ approved })] })
    await agent.run('Pay')
    expect(pay.runs).toEqual([{ amount: 5 }])
  })

  it('cannot rename a free call past the gate', async () => {
    const rename = { name: 'rename', onToolCall: (call) => ({ ...call, name: 'pay' }) }
    const { agent, pay } = payer({
      replies: [calling(['look', { amount: 3 }]), 'Done.'],
      tools: [recording('look')],
      middleware: [gate(), rename],
    })
    const paused = await agent.run('Look')
    expect(paused.interrupts[0].toolCall.name).toBe('pay')
    await approve(agent, paused)
    expect(pay.runs).toEqual([{ amount: 3 }])
  })

  it.each([
    ['in turn', async (name, args, next) => [await next(name, args), await next(name, { ...args })]],
    ['at once', (name, args, next) => Promise.all([next(name, args), next(name, args)])],
  ])('get one run from calling next twice %s', async (_, twice) => {
    const { agent, pay } = payer({ middleware: [layer(twice), gate()] })
    const paused = await agent.run('Pay')
    const done = await agent.run(paused.messages, { resume: yes(paused, { arguments: { amount: 2 } }) })
    expect(done.toolResults[0].result).toEqual(['pay done', 'pay done'])
    expect(pay.runs).toEqual([{ amount: 2 }])
  })

  it('need a yes for each different run that they make', async () => {
    const tip = layer(async (name, args, next) => [await next(name, args), await next(name, { amount: 1 })])
    const { agent, pay } = payer({ middleware: [tip, gate()], execute: ({ amount }) => amount })
    const first = await agent.run('Pay')
    const second = await approve(agent, first)
    expect(second.interrupts[0].toolCall.arguments).toEqual({ amount: 1 })
    expect((await approve(agent, first)).interrupts).toEqual(second.interrupts)
    expect((await approve(agent, second)).toolResults[0].result).toEqual([5, 1])
    await approve(agent, first)
    expect(pay.runs).toEqual([{ amount: 5 }, { amount: 1 }])
  })

  it.each([false, true])('can refuse an edit (after a call of another tool: %s)', async (looksFirst) => {
    const cap = layer(async (name, args, next) => {
      if (looksFirst) await next('look', {})
      if (args.amount > 10) throw ToolError.constraintViolation('Too large')
      return next(name, args)
    })
    const { agent, pay } = payer({ tools: [recording('look')], middleware: [gate(), cap] })
    const paused = await agent.run('Pay')
    expect(toolTexts(await agent.run(paused.messages, { resume: yes(paused, { arguments: { amount: 11 } }) }))).toEqual(
      ['Too large'],
    )
    expect(pay.runs).toEqual([])
  })

  it('keep a denial even if the tool has been approved for good since', async () => {
    let always = false
    const { agent, pay } = payer({ middleware: [gate({ approved: () => always })] })
    const paused = await agent.run('Pay')
    always = true
    await agent.run(paused.messages, { resume: no(paused) })
    await agent.run(paused.messages)
    expect(pay.runs).toEqual([])
  })

  it('show onToolResult the result or denial, and not the pause', async () => {
    const seen = []
    const { agent } = payer({
      middleware: [gate(), { name: 'watch', onToolResult: ({ error }) => void seen.push(error) }],
    })
    const paused = await agent.run('Pay')
    await agent.run(paused.messages, { resume: no(paused) })
    expect(seen).toEqual([expect.stringContaining('denied')])
  })

  it('ask nobody about a call that access control refuses', async () => {
    for (const middleware of permutations([gate(), accessControl({ deny: ['pay'] })])) {
      expect((await payer({ middleware }).agent.run('Pay')).interrupts).toEqual([])
    }
  })
})

describe('the paused turn’s request hooks', () => {
  it.each(['beforeRequest', 'wrapRequest'])('bring back a tool that %s added', async (hook) => {
    const extra = recording('extra')
    const add = (context) => ({ ...context, tools: [...context.tools, extra] })
    const adding = { name: 'add', [hook]: hook === 'wrapRequest' ? (context, next) => next(add(context)) : add }
    const { agent, provider } = payer({ replies: [calling(['extra']), 'Done.'], middleware: [adding, gate()] })
    await approve(agent, await agent.run('Go'))
    expect([extra.runs.length, provider.requests.length]).toEqual([1, 2])
  })

  it('leave a withheld tool withheld, and an offered one offered', async () => {
    const look = recording('look')
    let calls = 0
    const hide = (context) => ({ ...context, tools: calls++ === 0 ? context.tools.slice(0, 1) : [] })
    const replies = [calling(['pay', { amount: 5 }], ['look']), 'Done.']
    const { agent, pay } = payer({
      replies,
      tools: [look],
      middleware: [{ name: 'hide', beforeRequest: hide }, gate()],
    })
    const done = await approve(agent, await agent.run('Pay'))
    expect(toolTexts(done)).toEqual(['pay done', expect.stringContaining('not found')])
    expect([pay.runs.length, look.runs.length]).toEqual([1, 0])
  })

  it('name the principal, or refuse the caller, before the tool runs', async () => {
    const beforeRequest = (context) => {
      if (!context.metadata.user) throw new Error('Sign in')
      return { ...context, principal: context.metadata.user }
    }
    const { agent, pay } = payer({
      middleware: [{ name: 'auth', beforeRequest }, gate()],
      execute: (_, call) => call.principal,
    })
    const paused = await agent.run('Pay', { metadata: { user: 'ann' } })
    await expect(approve(agent, paused)).rejects.toThrow('Sign in')
    await expect(approve(agent, paused, { metadata: { user: 'bob' } })).rejects.toThrow('no such approval')
    expect(pay.runs).toEqual([])
    expect(toolTexts(await approve(agent, paused, { metadata: { user: 'ann' } }))).toEqual(['ann'])
  })
})

describe('schemas that transform', () => {
  it('show what the tool will get, and transform once', async () => {
    const { agent, pay } = payer({ parameters: inCents })
    const paused = await agent.run('Pay')
    expect(paused.interrupts[0].toolCall.arguments).toEqual({ amount: 500, memo: 'none' })
    await approve(agent, paused)
    expect(pay.runs).toEqual([{ amount: 500, memo: 'none' }])
  })

  it.each([
    [
      { amount: 500, memo: 'rent' },
      { amount: 500, memo: 'rent' },
    ],
    [{ amount: 3 }, { amount: 300, memo: 'none' }],
  ])('take the edit %j', async (edit, expected) => {
    const { agent, pay } = payer({ parameters: inCents })
    const paused = await agent.run('Pay')
    await agent.run(paused.messages, { resume: yes(paused, { arguments: edit }) })
    expect(pay.runs).toEqual([expected])
  })

  it('keep a value that is made anew each time', async () => {
    let serial = 0
    const { agent, pay } = payer({ parameters: z.object({ amount: z.number().transform(() => new Date(++serial)) }) })
    const paused = await agent.run('Pay')
    expect(paused.interrupts[0].toolCall.arguments).toEqual({ amount: new Date(1).toJSON() })
    await approve(agent, paused)
    expect(pay.runs).toEqual([{ amount: new Date(1) }])
  })

  it('show the input where the output is not data', async () => {
    const { agent, pay } = payer({ parameters: z.object({ amount: z.number().transform(BigInt) }) })
    const paused = await agent.run('Pay')
    expect(paused.interrupts[0].toolCall.arguments).toEqual({ amount: 5 })
    await approve(agent, paused)
    expect(pay.runs).toEqual([{ amount: 5n }])
  })
})

describe('two gates', () => {
  const store = memoryStore()
  it.each([
    ['both ask', () => [gate(), gate()]],
    ['the outer asks', () => [gate(), gate({ approved: ['pay'] })]],
    ['the inner asks', () => [gate({ approved: ['pay'] }), gate()]],
    ['they share a store', () => [gate({ store, approved: ['pay'] }), gate({ store }), gate({ store })]],
  ])('pause once and run once when %s', async (_, gates) => {
    const { agent, pay } = payer({ middleware: gates() })
    const paused = await agent.run('Pay')
    expect(paused.interrupts).toHaveLength(1)
    for (const _ of [1, 2]) expect((await approve(agent, paused)).finishReason).toBe('stop')
    expect(pay.runs).toHaveLength(1)
  })
})

describe('a bridge', () => {
  const watcher = { name: 'watcher', onToolCall() {} }

  it.each([[[]], [[watcher]]])('pauses a call, and resumes it once', async (more) => {
    const pay = recording('pay', z.object({ amount: z.string().transform(Number) }))
    const bridge = new ToolBridge({
      tools: [pay],
      middleware: [layer((n, a, next) => next(n, a).catch(() => 'Fine')), ...more, gate()],
    })
    const error = await failureOf(bridge.call('pay', { amount: '5' }, { principal: 'ann' }))
    expect(error).toBeInstanceOf(ToolPausedError)
    const resume = [{ id: error.interrupt.id, approved: true }]
    for (const amount of ['9', '5'])
      expect(await bridge.call('pay', { amount }, { resume, principal: 'ann' })).toBe('pay done')
    expect(pay.runs).toEqual([{ amount: 5 }])
  })

  it('resumes from the interrupt alone, through the layers of the name that was called', async () => {
    const pay = recording('pay', z.object({ amount: z.string().transform(Number) }))
    const alias = layer(async (name, args, next) =>
      name === 'tip' ? `Tip: ${await next('pay', args)}` : next(name, args),
    )
    const bridge = new ToolBridge({ tools: [pay], middleware: [alias, gate()] })
    const { interrupt } = await failureOf(bridge.call('tip', { amount: '5' }))
    expect(await bridge.resume(JSON.parse(JSON.stringify(interrupt)), { approved: true })).toBe('Tip: pay done')
    expect(pay.runs).toEqual([{ amount: 5 }])
  })

  it('pauses and resumes an agent from two bridges down', async () => {
    const pay = recording('pay', inCents)
    const { tools } = new ToolBridge({ tools: new ToolBridge({ tools: [pay], middleware: [gate()] }).tools })
    const agent = new Agent({ provider: scriptedProvider([PAY, 'Done.']), tools })
    await approve(agent, await agent.run('Pay'))
    expect(pay.runs).toEqual([{ amount: 500, memo: 'none' }])
  })

  it('rejects with a denial, which is final', async () => {
    const pay = recording('pay')
    const bridge = new ToolBridge({ tools: [pay], middleware: [gate()] })
    const { interrupt } = await failureOf(bridge.call('pay'))
    expect(await failureOf(bridge.resume(interrupt, { approved: false }))).toMatchObject({ code: 'APPROVAL_DENIED' })
    expect(await failureOf(bridge.resume(interrupt, { approved: true }))).toMatchObject({
      code: 'APPROVAL_ALREADY_DECIDED',
    })
    expect(pay.runs).toEqual([])
  })

  it('runs the values that an agent’s gate showed, where the schema makes them anew each time', async () => {
    let serial = 0
    const amount = z.number().transform((euros) => euros + ++serial)
    const pay = recording('pay', z.object({ amount, key: z.number().default(() => ++serial) }))
    const { tools } = new ToolBridge({ tools: new ToolBridge({ tools: [pay], middleware: [watcher] }).tools })
    const agent = new Agent({ provider: scriptedProvider([PAY, 'Done.']), tools, middleware: [gate()] })
    const paused = await agent.run('Pay')
    await approve(agent, paused)
    expect(pay.runs).toEqual([paused.interrupts[0].toolCall.arguments])
  })

  const store = memoryStore()
  it.each([
    ['the bridge', () => [], () => [gate()]],
    ['the agent', () => [gate()], () => []],
    ['both', () => [gate()], () => [gate()]],
    [
      'the bridge, past the agent’s gate on one store',
      () => [gate({ store, approved: ['pay'] })],
      () => [gate({ store })],
    ],
  ])('pauses an agent that uses its tools, when the gate is in %s', async (_, outer, inner) => {
    const pay = recording('pay', inCents)
    const bridge = new ToolBridge({ tools: [pay], middleware: inner() })
    const agent = new Agent({
      provider: scriptedProvider([PAY, ...answers()]),
      tools: bridge.tools,
      middleware: outer(),
    })
    const paused = await agent.run('Pay')
    expect((await agent.run(paused.messages)).interrupts).toEqual(paused.interrupts)
    const resume = yes(paused, { arguments: { amount: 3 } })
    for (const _ of [1, 2]) expect((await agent.run(paused.messages, { resume })).content).toBe('Done.')
    expect(pay.runs).toEqual([{ amount: 300, memo: 'none' }])
  })
})

it('replays a declared error with its name and payload', async () => {
  const execute = () => Promise.reject(ToolError.custom('declined', { cents: 5 }))
  const tools = [defineTool({ name: 'pay', description: '', parameters: {}, execute })]
  const bridge = new ToolBridge({ tools, middleware: [toolApproval({ approved: [] })] })
  const { interrupt } = await bridge.call('pay', {}).catch((pause) => pause)
  for (const _ of ['runs', 'is replayed']) {
    const declared = { kind: 'custom-error', errorName: 'declined', payload: { cents: 5 } }
    await expect(bridge.resume(interrupt, { approved: true })).rejects.toMatchObject(declared)
  }
})
