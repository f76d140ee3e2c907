import { AsyncLocalStorage } from 'node:async_hooks'
import { getEventListeners } from 'node:events'
import { Agent, createTimeoutMiddleware, ToolBridge, ToolOutput, withPrincipal } from 'hookline'
import { scriptedProvider } from 'hookline/testing'
import { describe, expect, test } from 'vitest'
import { z } from 'zod'
import { failureOf } from '../support/calls'
import { calling, echo, layer, rename } from './tools'

const amount = z.object({ by: z.number() })

describe('layers', () => {
  test('the first registered is outermost, whether listed or added later', async () => {
    const log = []
    const around = (label) =>
      layer(async (name, args, _role, next) => {
        log.push(`in ${label}`)
        await next(name, args)
        log.push(`out ${label}`)
      })
    const bridge = new ToolBridge({ tools: [echo('a')], middleware: [around(1)] }).use(around(2)).use(around(3))
    expect(await bridge.call('a')).toEqual({ tool: 'a', args: {} })
    expect(log).toEqual(['in 1', 'in 2', 'in 3', 'out 3', 'out 2', 'out 1'])
  })

  test('a layer can answer without the tool, also for a name that no tool has', async () => {
    const tool = echo('a')
    const bridge = new ToolBridge({ tools: [tool], middleware: [layer((name) => `stub ${name}`)] })
    expect([await bridge.call('a'), await bridge.call('b')]).toEqual(['stub a', 'stub b'])
    expect(tool.runs).toEqual([])
  })

  test('a layer can retry, and an error that nobody catches arrives as the same object', async () => {
    const errors = [new Error('first'), new Error('second')]
    let runs = 0
    const tool = echo('a', amount, { execute: () => Promise.reject(errors[runs++]) })
    const retry = layer((name, args, _role, next) => next(name, args).catch(() => next(name, args)))
    expect(await failureOf(new ToolBridge({ tools: [tool], middleware: [retry] }).call('a', { by: 1 }))).toBe(errors[1])
  })

  test('concurrent calls of next keep their own arguments', async () => {
    const slow = z.object({ by: z.number().transform(async (by) => by * 10) })
    const fan = layer((name, _args, _role, next) => Promise.all([2, 3].map((by) => next(name, { by }))))
    const results = await new ToolBridge({ tools: [echo('a', slow)], middleware: [fan] }).call('a', { by: 1 })
    expect(results.map(({ args }) => args.by)).toEqual([20, 30])
  })

  test('next names the layer that misuses it', async () => {
    const bridge = new ToolBridge({
      tools: [echo('a')],
      middleware: [layer((_n, args, _r, next) => next(args), 'odd')],
    })
    await expect(bridge.call('a')).rejects.toThrow('Middleware "odd": next takes a name and arguments')
  })

  test("a call under way keeps its chain, and runs in the caller's async context", async () => {
    const storage = new AsyncLocalStorage()
    const tool = echo('a', z.object({}), { execute: () => storage.getStore() })
    const bridge = new ToolBridge({ tools: [tool], middleware: [layer(async (n, a, _r, next) => next(await n, a))] })
    const result = storage.run('mine', () => bridge.call('a'))
    bridge.use(layer(() => 'late'))
    expect([await result, await bridge.call('a')]).toEqual(['mine', 'late'])
  })
})

describe('arguments', () => {
  const run = (parameters, middleware, args) =>
    new ToolBridge({ tools: [echo('a', parameters)], middleware }).call('a', args).then((result) => result.args)

  test('layers see defaults, and never invalid arguments', async () => {
    const seen = []
    const look = layer((name, args, _role, next) => seen.push(args) && next(name, args))
    const schema = z.object({ by: z.number().default(1) })
    await run(schema, [look], {})
    await expect(run(schema, [look], { by: 'x' })).rejects.toMatchObject({ kind: 'invalid-input' })
    await expect(run(schema, [look], [])).rejects.toThrow('they must be an object, not an array')
    expect(seen).toEqual([{ by: 1 }])
  })

  test.each([
    ['rewritten', (name, args, _role, next) => next(name, { ...args, by: 'x' })],
    ['edited in place', (name, args, _role, next) => next(name, Object.assign(args, { by: 'x' }))],
  ])("arguments that are %s are validated again, and the caller's object is untouched", async (_, handle) => {
    const args = { by: 1 }
    for (const schema of [amount, z.toJSONSchema(amount)]) {
      await expect(run(schema, [layer(handle)], args)).rejects.toMatchObject({ kind: 'invalid-input' })
    }
    expect(args).toEqual({ by: 1 })
  })

  test('an edit in place is noticed at any depth', async () => {
    const edits = [
      (args) => args.list.push(1),
      (args) => args.list.pop(),
      (args) => args.list.reverse(),
      (args) => args.list[1].tags.push('a'),
      (args) => delete args.list[1].name,
      (args) => delete args.last,
      (args) => Object.assign(args.list[1], { name: 'b' }),
      (args) => Object.assign(args, { added: undefined }),
      (args) => Object.assign(args, { none: {} }),
      (args) => Object.assign(args, { day: new Date(0) }),
    ]
    for (const edit of [() => {}, ...edits]) {
      let validations = 0
      const counting = z.looseObject({}).refine(() => ++validations)
      const editing = layer((name, args, _role, next) => [edit(args), next(name, args)][1])
      await run(counting, [editing], { list: [1, { name: 'a', tags: [] }], none: null, day: new Date(0), last: 1 })
      expect(validations, String(edit)).toBe(edits.includes(edit) ? 2 : 1)
    }
  })

  test('a policy beneath an alias sees what the tool will get', async () => {
    const seen = []
    const policy = layer((name, args, _role, next) => seen.push(args.path) && next(name, args))
    const tools = [echo('read', z.object({ path: z.string().trim() }))]
    await new ToolBridge({ tools, middleware: [rename('cat', 'read'), policy] }).call('cat', { path: ' /etc ' })
    expect(seen).toEqual(['/etc'])
  })

  test('no field is transformed twice, however many layers rewrite its neighbours', async () => {
    const cents = z.number().transform((euros) => euros * 100)
    const schema = z.object({
      order: z.object({ price: cents, note: z.string() }),
      items: z.array(cents),
      retries: z.string().transform(Number).default(3),
    })
    const note = layer((name, args, _role, next) =>
      next(name, { ...args, order: { ...args.order, note: `${args.order.note}!` } }),
    )
    expect(await run(schema, [note, note], { order: { price: 2, note: 'a' }, items: [1] })).toEqual({
      order: { price: 200, note: 'a!!' },
      items: [100],
      retries: 3,
    })
  })

  test("a renamed call reaches that tool with the layer's values, under that tool's schema", async () => {
    const day = () => z.string().transform((text) => new Date(text))
    const tools = [
      echo('upper', z.object({ sku: z.string().toUpperCase() })),
      echo('plain', z.object({ sku: z.string() })),
      echo('old', z.object({ day: day() })),
      echo('new', z.object({ day: day() })),
    ]
    const bridge = new ToolBridge({ tools, middleware: [rename('upper', 'plain'), rename('old', 'new')] })
    expect(await bridge.call('upper', { sku: 'a' })).toEqual({ tool: 'plain', args: { sku: 'A' } })
    expect(await bridge.call('old', { day: '2030-01-01' })).toEqual({ tool: 'new', args: { day: new Date('2030') } })
  })

  test('arguments that contain themselves are refused', async () => {
    const args = {}
    args.self = args
    await expect(run(z.looseObject({}), [], args)).rejects.toMatchObject({ code: 'TOO_DEEP' })
    await expect(run({ type: 'object' }, [], args)).rejects.toMatchObject({ kind: 'invalid-input' })
  })
})

test('half of a surrogate pair is named when a JSON Schema cannot check it', async () => {
  const bridge = new ToolBridge({ tools: [echo('a', { type: 'object', required: ['text'] })] })
  await expect(bridge.call('a', { text: '\\\ud83d' })).rejects.toThrow('half of a surrogate pair')
  await expect(bridge.call('a', { other: '\\ud83d' })).rejects.toThrow('"text" is a required property')
})

describe('a call', () => {
  test('carries its principal and metadata, and has an id of its own', async () => {
    const tool = echo('a')
    const bridge = new ToolBridge({ tools: [tool] })
    const metadata = {}
    await bridge.call('a', {}, { principal: 'ann', metadata })
    await withPrincipal('bob', () => bridge.call('a'))
    const [first, second] = tool.runs.map(({ call }) => call)
    expect([first.principal, second.principal, first.role]).toEqual(['ann', 'bob', 'tool'])
    expect(first.metadata).toBe(metadata)
    expect(first.id).not.toBe(second.id)
  })

  test('rejects at an abort even if the tool ignores it, and leaves no listener', async () => {
    const controller = new AbortController()
    const { signal } = controller
    const tools = [echo('a'), echo('stuck', z.object({}), { execute: () => new Promise(() => {}) })]
    const bridge = new ToolBridge({ tools })
    await bridge.call('a', {}, { signal })
    expect(getEventListeners(signal, 'abort')).toEqual([])
    const stuck = bridge.call('stuck', {}, { signal })
    controller.abort('enough')
    await expect(stuck).rejects.toBe('enough')
    await expect(bridge.call('a', {}, { signal })).rejects.toBe('enough')
    expect(tools[0].runs).toHaveLength(1)
    expect(getEventListeners(signal, 'abort')).toEqual([])
  })

  test('passes through onToolCall, onToolResult and built-ins', async () => {
    const failure = new Error('broken')
    const parts = [{ type: 'image', url: 'a.png' }]
    const tools = [
      echo('a'),
      echo('broken', z.object({}), { execute: () => Promise.reject(failure) }),
      echo('picture', z.object({}), { execute: () => new ToolOutput('seen', parts) }),
      echo('stuck', z.object({}), { execute: () => new Promise(() => {}) }),
    ]
    const hooks = {
      name: 'hooks',
      onToolCall: (call) => ({ ...call, arguments: { added: true } }),
      onToolResult: (result, { metadata }) => (metadata.veto ? { ...result, error: 'vetoed' } : result),
    }
    const bridge = new ToolBridge({ tools, middleware: [hooks, createTimeoutMiddleware({ toolMs: 20 })] })
    expect(await bridge.call('a')).toEqual({ tool: 'a', args: { added: true } })
    expect(await bridge.call('picture')).toEqual(new ToolOutput('seen', parts))
    expect(await failureOf(bridge.call('broken'))).toBe(failure)
    await expect(bridge.call('a', {}, { metadata: { veto: true } })).rejects.toThrow('vetoed')
    await expect(bridge.call('stuck')).rejects.toMatchObject({ code: 'TIMEOUT' })
  })

  test('names a wrong option', async () => {
    expect(() => new ToolBridge({ tool: [] })).toThrow('unknown option `tool`')
    expect(() => new ToolBridge({ tools: [echo('a'), echo('a')] })).toThrow('two tools are named "a"')
    await expect(new ToolBridge().call('a', {}, { role: 'admin' })).rejects.toThrow('`role` must be one of')
    await expect(new ToolBridge().call(7)).rejects.toThrow('`name` must be a string')
  })
})

describe('bridge.tools', () => {
  test("go through the chain with the run's principal, signal and call id, and are transformed once", async () => {
    const tool = echo('pay', z.object({ price: z.number().transform((euros) => euros * 100) }))
    const seen = []
    const look = layer((name, args, _role, next) => seen.push(args.price) && next(name, args))
    const { tools } = new ToolBridge({ tools: [tool], middleware: [look] })
    const { signal } = new AbortController()
    const provider = scriptedProvider([calling('pay', { price: 2 }), 'Done'])
    await new Agent({ provider, tools, middleware: [look] }).run('Pay', { principal: 'ann', signal })
    expect(seen).toEqual([200, 200])
    expect(tool.runs).toMatchObject([{ args: { price: 200 }, call: { id: 'call_1_1', principal: 'ann', signal } }])
  })

  test('obey middleware that is added later, and stop at disposal', async () => {
    const bridge = new ToolBridge({ tools: [echo('a')] })
    const [tool] = bridge.tools
    bridge.use(layer(() => 'late'))
    expect(await tool.execute({})).toBe('late')
    await bridge.dispose()
    await expect(tool.execute({})).rejects.toMatchObject({ code: 'BRIDGE_DISPOSED' })
  })
})
