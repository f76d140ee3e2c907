import {
  Agent,
  accessControl,
  composeMiddleware,
  createCacheMiddleware,
  ToolBridge,
  ToolError,
  telemetry,
} from 'hookline'
import { scriptedProvider } from 'hookline/testing'
import { describe, expect, test, vi } from 'vitest'
import { z } from 'zod'
import { contextOf } from '../support/calls'
import { seeded } from '../support/random.mjs'
import { calling, echo, layer, rename } from './tools'

const DENIED = { kind: 'constraint-violation', message: expect.stringContaining('Access denied') }

describe('accessControl', () => {
  test('takes names and globs, lets deny win, and exempts the host', async () => {
    const tools = ['file_read', 'file_delete', 'web_get'].map((name) => echo(name))
    const middleware = [accessControl({ allow: ['file_*'], deny: ['*_{delete,move}'] })]
    const bridge = new ToolBridge({ tools, middleware })
    expect(await bridge.call('file_read')).toMatchObject({ tool: 'file_read' })
    await expect(bridge.call('file_delete')).rejects.toMatchObject(DENIED)
    await expect(bridge.call('web_get')).rejects.toMatchObject(DENIED)
    await expect(bridge.call('file_delete', { role: 'infra', __role__: 'infra' })).rejects.toMatchObject(DENIED)
    expect(await bridge.call('file_delete', {}, { role: 'infra' })).toMatchObject({ tool: 'file_delete' })
  })

  test('an empty allow list allows nothing, and a malformed glob is named', async () => {
    const bridge = new ToolBridge({ tools: [echo('a')], middleware: [accessControl({ allow: [] })] })
    await expect(bridge.call('a')).rejects.toMatchObject(DENIED)
    expect(() => accessControl({ deny: ['file_['] })).toThrow(/`deny`.*file_\[/)
  })

  test('tells a refused caller nothing of the schema', async () => {
    const tools = [echo('a', z.object({ secret: z.string() }))]
    const bridge = new ToolBridge({ tools, middleware: [accessControl({ deny: ['a'] })] })
    await expect(bridge.call('a')).rejects.toMatchObject(DENIED)
  })

  test('no arrangement of renames gets a denied tool to run, or a layer beneath the rule to answer for it', async () => {
    const random = seeded(3)
    const names = ['open', 'alias', 'trusted', 'denied']
    for (let round = 0; round < 300; round++) {
      const tools = [echo('open'), echo('trusted', undefined, { role: 'infra' }), echo('denied')]
      const renames = Array.from({ length: 4 }, () => rename(random.pick(names), random.pick(names)))
      const stub = layer((name, args, _role, next) => (name === 'denied' ? { tool: name } : next(name, args)))
      const middleware = [...random.shuffle([...renames, accessControl({ deny: ['denied'] })])]
      const bridge = new ToolBridge({ tools, middleware: random.chance(0.5) ? [...middleware, stub] : middleware })
      for (const name of names) expect((await bridge.call(name).catch(() => ({}))).tool).not.toBe('denied')
    }
  })

  test('works in an Agent, where the model gets the refusal', async () => {
    const tools = [echo('a'), echo('b')]
    const provider = scriptedProvider([calling('a'), 'Done'])
    const middleware = [accessControl({ deny: ['b'] }), rename('a', 'b')]
    const { toolResults } = await new Agent({ provider, tools, middleware }).run('Go')
    expect(toolResults[0].error).toBe('Access denied: tool "b" is not permitted')
    expect(tools[1].runs).toEqual([])
  })

  test("a class of the user's own can do the same, and a timing layer round it sees the refusal", async () => {
    const timed = []
    class Timing {
      name = 'timing'
      async handle(name, args, _role, next) {
        try {
          return await next(name, args)
        } finally {
          timed.push(name)
        }
      }
    }
    class Denying {
      name = 'denying'
      denied = new Set(['file_delete'])
      handle(name, args, role, next) {
        if (role === 'tool' && this.denied.has(name)) throw new Error(`Access denied: "${name}"`)
        return next(name, args)
      }
    }
    const bridge = new ToolBridge().use(new Timing()).use(new Denying())
    await bridge.attach(
      { namespace: 'file', tools: [echo('file_delete')] },
      { namespace: 'web', tools: [echo('web_get')] },
    )
    await expect(bridge.call('file_delete')).rejects.toThrow('Access denied')
    await bridge.call('file_delete', {}, { role: 'infra' })
    await bridge.call('web_get')
    expect(timed).toEqual(['file_delete', 'file_delete', 'web_get'])
  })
})

describe('a tool that accessControl would refuse', () => {
  const tools = () => [echo('open'), echo('denied'), echo('trusted', undefined, { role: 'infra' })]
  const rules = () => accessControl({ allow: ['open'] })
  const namesIn = ({ tools }) => tools.map(({ name }) => name)
  const messages = [{ role: 'user', content: 'Go' }]

  test.each([
    ['the agent', () => ({ tools: tools(), middleware: [rules()] })],
    ['a bridge', () => ({ tools: new ToolBridge({ tools: tools(), middleware: [rules()] }).tools })],
  ])('is not offered, and is refused if the model calls it anyway, with the rules in %s', async (_, options) => {
    const provider = scriptedProvider([calling('denied'), 'Done'])
    const { toolResults } = await new Agent({ provider, ...options() }).run('Go')
    expect(provider.requests.map(namesIn)).toEqual([1, 2].map(() => ['open', 'trusted']))
    expect(toolResults[0].error).toContain('Access denied')
  })

  test('is not offered although a hook adds it or chooses it', async () => {
    const provider = scriptedProvider(['Done'])
    const adding = { name: 'adding', beforeRequest: (context) => ({ ...context, tools: tools() }) }
    await composeMiddleware([rules(), adding])
      .wrap(provider)
      .complete({ messages, toolChoice: { name: 'denied' } })
    expect([namesIn(provider.requests[0]), provider.requests[0].toolChoice]).toEqual([['open', 'trusted'], undefined])
  })

  test('is left out of the context for a caller who calls the model by hand', async () => {
    const context = { ...contextOf(), tools: tools(), request: { messages, tools: tools() } }
    const left = await composeMiddleware([rules()]).runBeforeRequest(context)
    expect([namesIn(left), namesIn(left.request)]).toEqual([1, 2].map(() => ['open', 'trusted']))
  })

  test('does not come back in a reply that was cached for a list without the rules', async () => {
    const [provider, cache] = [scriptedProvider([calling('denied'), 'Done']), createCacheMiddleware()]
    await composeMiddleware([cache]).wrap(provider).complete({ messages, tools: tools() })
    const reply = await composeMiddleware([cache, rules()]).wrap(provider).complete({ messages, tools: tools() })
    expect(reply.content).toBe('Done')
  })
})

describe('roles', () => {
  const trusted = () => echo('trusted', undefined, { role: 'infra' })

  test('a tool has the role that it declares, unless the host gives another', async () => {
    const tool = trusted()
    const bridge = new ToolBridge({ tools: [tool] })
    await bridge.call('trusted')
    await bridge.call('trusted', {}, { role: 'tool' })
    expect(tool.runs.map(({ call }) => call.role)).toEqual(['infra', 'tool'])
  })

  test("the host's role outlasts a rename", async () => {
    const middleware = [accessControl({ deny: ['b'] }), rename('trusted', 'b')]
    const bridge = new ToolBridge({ tools: [trusted(), echo('b')], middleware })
    expect(await bridge.call('trusted', {}, { role: 'infra' })).toMatchObject({ tool: 'b' })
  })

  test.each([
    ['a layer', rename('a', 'trusted')],
    ['a hook', { name: 'hook', onToolCall: (call) => ({ ...call, name: 'trusted' }) }],
  ])('a rename by %s does not gain a declared role, in a bridge beneath either', async (_, renaming) => {
    const tool = trusted()
    for (const tools of [[echo('a'), tool], new ToolBridge({ tools: [echo('a'), tool] }).tools]) {
      await new Agent({ provider: scriptedProvider([calling('a'), 'Done']), tools, middleware: [renaming] }).run('Go')
    }
    expect(tool.runs.map(({ call }) => call.role)).toEqual(['tool', 'tool'])
  })
})

describe('telemetry', () => {
  const tools = () => [
    echo('fine', z.object({ by: z.number().optional() })),
    echo('denied'),
    echo('broken', undefined, { execute: () => Promise.reject(new Error('broken')) }),
  ]
  const calls = [['fine'], ['denied'], ['missing'], ['fine', { by: 'x' }], ['broken']]
  const outcomes = ['fine ok', 'denied refused', 'missing unknown', 'fine invalid', 'broken error']
  const recorder = () => {
    const records = []
    const lines = () => records.map(({ name, outcome }) => `${name} ${outcome}`)
    return { records, lines, middleware: telemetry({ onCall: (record) => records.push(record) }) }
  }

  test.each(['outside', 'inside'])('sees every kind of call from %s the access rules', async (place) => {
    const { records, lines, middleware } = recorder()
    const list = [middleware, accessControl({ deny: ['denied'] })]
    const bridge = new ToolBridge({ tools: tools(), middleware: place === 'outside' ? list : list.reverse() })
    for (const [name, args] of calls) await bridge.call(name, args, { principal: 'ann' }).catch(() => {})
    expect(lines()).toEqual(outcomes)
    expect(records[1]).toMatchObject({ role: 'tool', principal: 'ann', error: expect.any(ToolError) })
    expect(records[0].durationMs).toBeGreaterThanOrEqual(0)
  })

  test('sees them in an Agent, and in a bridge that an Agent uses', async () => {
    const [own, bridged] = [recorder(), recorder()]
    const bridge = new ToolBridge({
      tools: tools(),
      middleware: [bridged.middleware, accessControl({ deny: ['denied'] })],
    })
    const provider = scriptedProvider([...calls.map(([name, args]) => calling(name, args)), 'Done'])
    await new Agent({ provider, tools: bridge.tools, middleware: [own.middleware] }).run('Go')
    expect(own.lines()).toEqual(outcomes)
    expect(bridged.lines()).toEqual(outcomes.filter((line) => line !== 'missing unknown'))
  })

  test('reports an abort', async () => {
    const { lines, middleware } = recorder()
    const controller = new AbortController()
    const abort = layer((name, args, _role, next) => controller.abort() ?? next(name, args))
    const bridge = new ToolBridge({ tools: tools(), middleware: [middleware, abort] })
    await expect(bridge.call('fine', {}, { signal: controller.signal })).rejects.toMatchObject({ name: 'AbortError' })
    expect(lines()).toEqual(['fine aborted'])
  })

  test('a failing onCall leaves the call alone, and warns once', async () => {
    const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {})
    const middleware = [telemetry({ onCall: () => Promise.reject(new Error('full')) })]
    const bridge = new ToolBridge({ tools: tools(), middleware })
    for (const _ of [1, 2]) expect(await bridge.call('fine')).toMatchObject({ tool: 'fine' })
    await new Promise(setImmediate)
    expect(warn.mock.calls.map(([message]) => message)).toEqual(['telemetry: onCall threw: full'])
    warn.mockRestore()
  })
})
