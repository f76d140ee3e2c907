import {
  Agent,
  accessControl,
  createTimeoutMiddleware,
  defineToolset,
  defineUniversalMiddleware,
  ToolBridge,
  ToolError,
  ToolPausedError,
  toolApproval,
} from 'hookline'
import { scriptedProvider } from 'hookline/testing'
import { describe, expect, test } from 'vitest'
import { z } from 'zod'
import { calling, echo, layer } from '../bridge/tools'
import { failureOf } from '../support/calls'
import { makeInventory } from './inventory'

const policyFor = (inventory) =>
  inventory.middleware({
    name: 'inventory-policy',
    version: '1.0.0',
    summary: 'Caps stock adjustments',
    parameters: z.object({ maxAdjust: z.number().default(100) }),
    commands: {
      adjust(args, ctx) {
        if (args.by > ctx.parameters.maxAdjust) throw ToolError.constraintViolation('adjustment too large')
        return ctx.underlying.adjust.forward(args)
      },
    },
  })

/** Calls `adjust` through one handler. */
function adjustThrough(adjust, { command, beneath = [], args = { sku: 'bolt' }, options } = {}) {
  const { inventory } = makeInventory(command)
  const middleware = [inventory.middleware({ name: 'typed', commands: { adjust } })(), ...beneath]
  return new ToolBridge({ tools: [inventory], middleware }).call('inventory_adjust', args, options)
}
const forward = (args, ctx) => ctx.underlying.adjust.forward(args)
const throwing = (error) => () => Promise.reject(error)

describe('typed middleware', () => {
  test('caps one command, and lets the others through', async () => {
    const { inventory, stock } = makeInventory()
    const bridge = new ToolBridge({ tools: [inventory] }).use(policyFor(inventory)({ maxAdjust: 5 }))
    expect(await bridge.call('inventory_adjust', { sku: 'bolt', by: 5 })).toBe(15)
    await expect(bridge.call('inventory_adjust', { sku: 'bolt', by: 6 })).rejects.toMatchObject({
      kind: 'constraint-violation',
      message: 'adjustment too large',
    })
    expect([await bridge.call('inventory_get', { sku: 'bolt' }), stock.bolt]).toEqual(['15 pcs', 15])
  })

  test('works in an Agent, where a model reads a declared error with its payload', async () => {
    const { inventory } = makeInventory()
    const calls = [calling('inventory_adjust', { sku: 'bolt', by: 101 }), calling('inventory_adjust', { sku: 'nut' })]
    const provider = scriptedProvider([...calls, 'Done'])
    const agent = new Agent({ provider, tools: [inventory], middleware: [policyFor(inventory)()] })
    const { toolResults } = await agent.run('Go')
    expect(toolResults.map(({ error }) => error)).toEqual(['adjustment too large', "unknownItem: { sku: 'nut' }"])
  })

  test('publishes its parameters, and checks them at each installation', () => {
    const policy = policyFor(makeInventory().inventory)
    expect([policy.name, policy.version, policy.summary]).toEqual([
      'inventory-policy',
      '1.0.0',
      'Caps stock adjustments',
    ])
    expect(policy.parameters.properties).toEqual({ maxAdjust: { type: 'number', default: 100 } })
    expect(() => policy({ maxAdjust: 'many' })).toThrow('Middleware "inventory-policy": parameter `maxAdjust`')
    expect(() => policy({ maxAdjst: 1 })).toThrow('parameter `maxAdjst`: there is no such parameter')
    expect(() => new ToolBridge().use(policy)).toThrow('Call the factory')
  })

  test('knows the call, and calls other commands from their defaults', async () => {
    let seen: unknown
    const adjust = async (args, ctx) => {
      seen = [ctx.name, ctx.principal, ctx.toolName, ctx.commandPath, await ctx.underlying.get.call({ sku: args.sku })]
      return ctx.underlying.adjust.call({ sku: args.sku })
    }
    expect(await adjustThrough(adjust, { args: { sku: 'bolt', by: 50 }, options: { principal: 'ann' } })).toBe(11)
    expect(seen).toEqual(['typed', 'ann', 'inventory', ['adjust'], '10 pcs'])
  })

  test('cannot call a command that an access rule denies', async () => {
    const adjust = (args, ctx) => ctx.underlying.get.call(args)
    const beneath = [accessControl({ deny: ['inventory_get'] })]
    await expect(adjustThrough(adjust, { beneath })).rejects.toThrow('Access denied')
  })

  test('gets valid arguments although a layer outside has edited them in place', async () => {
    const { inventory, stock } = makeInventory({ parameters: z.object({ sku: z.string(), by: z.coerce.number() }) })
    const edit = layer((name, args, _role, next) => next(name, Object.assign(args, { by: [500] })))
    const seen = inventory.middleware({ name: 'seen', commands: { adjust: (args) => args.by } })
    const bridge = new ToolBridge({ tools: [inventory], middleware: [edit, seen()] })
    expect([await bridge.call('inventory_adjust', { sku: 'bolt', by: 1 }), stock.bolt]).toEqual([500, 10])
  })

  test('keeps the arguments that a later version of its toolset has added', async () => {
    const parameters = z.object({ sku: z.string(), by: z.number(), times: z.number().default(1) })
    const later = makeInventory({ parameters, execute: ({ by, times }) => by * times }).inventory
    const bridge = new ToolBridge({ tools: [later], middleware: [policyFor(makeInventory().inventory)()] })
    expect(await bridge.call('inventory_adjust', { sku: 'bolt', by: 2, times: 3 })).toBe(6)
  })

  test("returning nothing keeps its own command's result, and never another's", async () => {
    expect(await adjustThrough(async (args, ctx) => void (await forward(args, ctx)))).toBe(11)
    const other = async (args, ctx) => void (await ctx.underlying.get.call(args))
    expect(await adjustThrough(other, { command: { result: undefined } })).toBeUndefined()
  })

  test('cannot reach the tool once it has returned', async () => {
    let later: () => Promise<unknown>
    await adjustThrough((args, ctx) => {
      later = () => forward(args, ctx)
      return 0
    })
    await expect(later()).rejects.toMatchObject({ code: 'CALL_ENDED' })
  })

  test('names a mistake at definition', () => {
    const { inventory } = makeInventory()
    const command = { description: '', parameters: z.object({}) }
    expect(() => inventory.middleware({ name: 'a', commands: { remove() {} } })).toThrow('has no command `remove`')
    expect(() => inventory.middleware({ name: 'a', commands: {} })).toThrow('at least one command')
    expect(() => inventory.middleware({ name: '', commands: { get() {} } })).toThrow('`name` must be')
    expect(() => defineToolset({ name: 'a', commands: { 'b c': command } })).toThrow('`a_b c` must be at most 64')
    expect(() => defineToolset({ name: 'a', commands: { b: { ...command, output: [] } } })).toThrow('unknown option')
    expect(() => defineToolset({ name: 'a', commands: { b: { ...command, result: { type: 1 } } } })).toThrow('`result`')
  })
})

describe('errors', () => {
  const plain = new Error('disk full')

  test.each([
    ['a rejection of the input', throwing(ToolError.invalidInput('no')), {}, { kind: 'invalid-input' }],
    ['any other error', throwing(plain), {}, { kind: 'invalid-result', message: 'disk full', cause: plain }],
    [
      "the command's other error",
      forward,
      { command: { execute: throwing(plain) } },
      { kind: 'invalid-result', cause: plain },
    ],
    ['a wrong result', () => 'text', {}, { kind: 'invalid-result' }],
    ["the command's wrong result", forward, { command: { execute: () => 'text' } }, { kind: 'invalid-result' }],
    ['an undeclared error', throwing(ToolError.custom('toString')), {}, { kind: 'invalid-result' }],
    ['a wrong payload', throwing(ToolError.custom('unknownItem', { sku: 1 })), {}, { kind: 'invalid-result' }],
    [
      'a declared error',
      (_args, ctx) => Promise.reject(ctx.error('unknownItem', { sku: 'x' })),
      {},
      { kind: 'custom-error', errorName: 'unknownItem', payload: { sku: 'x' } },
    ],
    [
      'a timeout beneath',
      forward,
      { command: { execute: () => new Promise(() => {}) }, beneath: [createTimeoutMiddleware({ toolMs: 1 })] },
      { kind: 'constraint-violation', cause: { code: 'TIMEOUT' } },
    ],
    [
      'a cancellation beneath',
      forward,
      { beneath: [layer(() => AbortSignal.abort().throwIfAborted())] },
      { kind: 'constraint-violation', cause: { name: 'AbortError' } },
    ],
  ])('maps %s', async (_, handler, setting, expected) => {
    expect(await failureOf(adjustThrough(handler, setting))).toMatchObject(expected)
  })

  test("the tool's own error passes on unchanged, and can be matched", async () => {
    let beneath: unknown
    const watch = (args, ctx) =>
      forward(args, ctx).catch((error) => {
        beneath = error
        throw error
      })
    const error = await failureOf(adjustThrough(watch, { args: { sku: 'nut' } }))
    expect(error).toBe(beneath)
    const { inventory } = makeInventory()
    expect([inventory.isError(error, 'unknownItem'), inventory.isError(plain, 'unknownItem')]).toEqual([true, false])
  })

  test('an unknown tool and an unknown command are different kinds', async () => {
    const bridge = new ToolBridge({ tools: [makeInventory().inventory] })
    await expect(bridge.call('orders_get')).rejects.toMatchObject({ kind: 'invalid-tool-name' })
    await expect(bridge.call('inventory_burn')).rejects.toMatchObject({ kind: 'invalid-command-path' })
  })

  test('a pause is no error that a handler can turn into a result', async () => {
    const adjust = (args, ctx) => forward(args, ctx).catch(() => 0)
    const beneath = [toolApproval({ approved: [] })]
    await expect(adjustThrough(adjust, { beneath })).rejects.toBeInstanceOf(ToolPausedError)
  })
})

describe('adapters', () => {
  const version2 = (name) =>
    defineToolset({
      name,
      commands: {
        show: { description: '', parameters: z.object({ id: z.string() }), result: z.string() },
        adjust: { description: '', parameters: z.object({ id: z.string(), delta: z.number() }), result: z.number() },
      },
    })
  const commands = {
    show: ({ id }, ctx) => ctx.underlying.get.call({ sku: id }),
    adjust: ({ id, delta }, ctx) => ctx.underlying.adjust.forward({ sku: id, by: delta }),
  }

  test.each(['inventory', 'stock'])('present %s over the old toolset and its middleware', async (name) => {
    const { inventory } = makeInventory()
    const compat = version2(name).adapter(inventory, { name: 'compat', commands })
    const middleware = [compat(), policyFor(inventory)()]
    const bridge = new ToolBridge({ tools: [inventory], middleware })
    expect(await bridge.call(`${name}_adjust`, { id: 'bolt', delta: 2 })).toBe(12)
    await expect(bridge.call(`${name}_adjust`, { id: 'bolt', delta: 101 })).rejects.toThrow('adjustment too large')
    await expect(bridge.call(`${name}_adjust`, { sku: 'bolt' })).rejects.toMatchObject({ kind: 'invalid-input' })
    await expect(bridge.call(`${name}_show`, { id: 'nut' })).rejects.toMatchObject({ errorName: 'unknownItem' })

    const provider = scriptedProvider([calling(`${name}_show`, { id: 'bolt' }), 'Done'])
    const { toolResults } = await new Agent({ provider, tools: [inventory], middleware }).run('Go')
    expect(toolResults[0].result).toBe('12 pcs')
  })

  test('stack, and the outermost is what callers see', async () => {
    const { inventory } = makeInventory()
    const v2 = version2('inventory')
    const v3 = defineToolset({ name: 'inventory', commands: { bolts: { description: '', parameters: z.object({}) } } })
    const bolts = (_args, ctx) => ctx.underlying.show.call({ id: 'bolt' })
    const middleware = [
      v3.adapter(v2, { name: '3', commands: { bolts } })(),
      v2.adapter(inventory, { name: '2', commands })(),
    ]
    const bridge = new ToolBridge({ tools: [inventory], middleware })
    expect(bridge.tools.map(({ name }) => name)).toEqual(['inventory_bolts'])
    expect(await bridge.call('inventory_bolts')).toBe('10 pcs')
    await expect(bridge.call('inventory_show', { id: 'bolt' })).rejects.toMatchObject({ kind: 'invalid-command-path' })
  })

  test('an approved call runs the tool beneath', async () => {
    const { inventory, stock } = makeInventory()
    const compat = version2('inventory').adapter(inventory, { name: 'compat', commands })
    const bridge = new ToolBridge({ middleware: [compat(), toolApproval({ approved: [] })] })
    const { interrupt } = await failureOf(bridge.call('inventory_adjust', { id: 'bolt', delta: 2 }))
    expect([await bridge.resume(interrupt, { approved: true }), stock.bolt]).toEqual([12, 12])
  })

  test('must handle every command', async () => {
    const define = () => version2('v2').adapter(makeInventory().inventory, { name: 'a', commands: { show() {} } })
    expect(define).toThrow('an adapter must handle every command of "v2", and it lacks adjust')
    await expect(new ToolBridge({ tools: [version2('v2')] }).call('v2_show', { id: '' })).rejects.toThrow(
      'no `execute`',
    )
  })
})

describe('universal middleware', () => {
  const through = (handle, tools = [makeInventory().inventory]) =>
    new ToolBridge({ tools, middleware: [defineUniversalMiddleware({ name: 'any', handle })()] })

  test('audits every tool, and can deny', async () => {
    const log = []
    const audit = defineUniversalMiddleware({
      name: 'audit',
      parameters: z.object({ channel: z.string(), deny: z.boolean().default(false) }),
      handle(ctx) {
        log.push([ctx.parameters.channel, ctx.toolName, ctx.commandPath])
        if (ctx.parameters.deny) throw new Error('denied by audit policy')
        return ctx.next(ctx.input)
      },
    })
    const bridge = new ToolBridge({ tools: [makeInventory().inventory, echo('ping')] }).use(audit({ channel: 'ops' }))
    expect(await bridge.call('inventory_get', { sku: 'bolt' })).toBe('10 pcs')
    await bridge.call('ping')
    expect(log).toEqual([
      ['ops', 'inventory', ['get']],
      ['ops', 'ping', []],
    ])
    bridge.use(audit({ channel: 'ops', deny: true }))
    await expect(bridge.call('ping')).rejects.toMatchObject({
      kind: 'invalid-result',
      message: 'denied by audit policy',
    })
  })

  test('rewrites the input, which is validated again', async () => {
    const withBy = (by) => through((ctx) => ctx.next({ ...ctx.input, by })).call('inventory_adjust', { sku: 'bolt' })
    expect(await withBy(7)).toBe(17)
    await expect(withBy('7')).rejects.toMatchObject({ kind: 'invalid-input' })
  })

  test("passes a tool's error on as the same object", async () => {
    const error = new Error('broken')
    const tools = [echo('a', undefined, { execute: throwing(error) })]
    expect(await failureOf(through((ctx) => ctx.next(), tools).call('a'))).toBe(error)
  })

  test('describes the wrapped tool', async () => {
    let description: unknown
    await through((ctx) => {
      description = ctx.describe()
      return ctx.next()
    }).call('inventory_get', { sku: 'bolt' })
    expect(description.commands.map(({ path }) => path)).toEqual([['get'], ['adjust']])
    expect(description.commands[1]).toMatchObject({
      parameters: { required: ['sku'] },
      result: { type: 'number' },
      errors: { unknownItem: { required: ['sku'] } },
      outputs: [],
    })
  })
})
