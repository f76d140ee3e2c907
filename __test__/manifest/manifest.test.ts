import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import {
  accessControl,
  defineTool,
  defineToolset,
  defineUniversalMiddleware,
  loadManifest,
  ManifestError,
  ToolBridge,
  ToolError,
} from 'hookline'
import { afterAll, describe, expect, test } from 'vitest'
import { z } from 'zod'
import { echo } from '../bridge/tools'
import { failureOf } from '../support/calls'
import { node, ROOT, readJson } from '../support/project.mjs'
import { makeInventory } from '../toolsets/inventory'

const folder = mkdtempSync(join(tmpdir(), 'hookline-manifest-'))
afterAll(() => rmSync(folder, { recursive: true }))
const file = join(folder, 'hookline.yaml')
const EXAMPLE = readFileSync(join(ROOT, 'examples/inventory/hookline.yaml'), 'utf8').replaceAll('\r\n', '\n')

const { inventory } = makeInventory({ execute: ({ by }) => by })
const policy = inventory.middleware({
  name: 'inventory-policy',
  version: '1.0.0',
  aliases: ['cap'],
  parameters: z.object({ maxAdjust: z.number(), limits: z.object({ daily: z.number() }).optional() }),
  commands: {
    adjust: (args, ctx) =>
      args.by > ctx.parameters.maxAdjust
        ? Promise.reject(ToolError.constraintViolation('adjustment too large'))
        : ctx.underlying.adjust.forward(args),
  },
})
const tracer = (name) =>
  defineUniversalMiddleware({
    name,
    handle(ctx) {
      ctx.metadata.trail?.push(name)
      return ctx.next(ctx.input)
    },
  })
const KNOWN = { tools: [inventory, echo('ping')], middleware: [policy, ...['audit', 'a', 'e'].map(tracer)] }

function load(content, known = KNOWN) {
  writeFileSync(file, content)
  return loadManifest(file, known)
}

const problemsOf = async (content, known) =>
  (await failureOf(load(content, known))).problems.map(({ line, message }) => `${line}: ${message}`)

async function trailOf(bridge, name = 'inventory_adjust', args = { sku: 'bolt' }) {
  const metadata = { trail: [] }
  await bridge.call(name, args, { metadata })
  return metadata.trail.join(' ')
}

const ANCHORED = `x-cap: &cap { name: cap, parameters: &limit { maxAdjust: 1 } }
agents:
  AssistantAgent: { tools: { inventory: { middleware: [{ <<: *cap, parameters: { <<: *limit, maxAdjust: 100 } }] } } }
environments: { local: { tools: { middleware: [audit] } } }`

test.each([
  ['as it is', EXAMPLE],
  ['with a BOM', `\uFEFF${EXAMPLE}`],
  ['with CRLF', EXAMPLE.replaceAll('\n', '\r\n')],
  ['as UTF-16', Buffer.from(`\uFEFF${EXAMPLE}`, 'utf16le')],
  ['with comments', EXAMPLE.replaceAll('\n', ' # é\n')],
  ['with spaces on its blank lines', EXAMPLE.replaceAll('\n\n', '\n \n')],
  ['with document markers', `---\n${EXAMPLE}...\n`],
  ['with anchors and merge keys', ANCHORED],
])('the example manifest loads %s', async (_, content) => {
  const manifest = await load(content)
  expect([manifest.agents, manifest.environments]).toEqual([['AssistantAgent'], ['local']])
  const bridge = manifest.forAgent('AssistantAgent', { environment: 'local' })
  expect(bridge.tools.map(({ name }) => name)).toEqual(['inventory_get', 'inventory_adjust'])
  expect(await trailOf(bridge, 'inventory_adjust', { sku: 'bolt', by: 100 })).toBe('audit')
  await expect(bridge.call('inventory_adjust', { sku: 'bolt', by: 101 })).rejects.toThrow('adjustment too large')
})

describe('chains', () => {
  const withBinding = (binding) => `
agents: { Clerk: { tools: { ping: ~, inventory: ${binding} } } }
environments: { local: { tools: { middleware: [audit], inventory: { middleware: [e] } } } }`

  test.each([
    ['{ middleware: [a] }', 'audit a e'],
    ['{ middleware: [a, a], middlewareMergeMode: prepend }', 'audit a a e'],
    ['{ middleware: [a], middlewareMergeMode: append }', 'audit e a'],
    ['{ middleware: [a], middlewareMergeMode: replace }', 'audit a'],
    ['{ middleware: [], middlewareMergeMode: replace }', 'audit'],
    ['{ middlewareMergeMode: replace }', 'audit e'],
    ['{ middleware: ~, middlewareMergeMode: replace }', 'audit e'],
  ])('%s gives %s, for that tool only', async (binding, trail) => {
    const bridge = (await load(withBinding(binding))).forAgent('Clerk')
    expect([await trailOf(bridge), await trailOf(bridge, 'ping')]).toEqual([trail, 'audit'])
  })

  test('are printed with their lines', async () => {
    expect((await load(EXAMPLE)).explain('AssistantAgent').split('\n')).toEqual([
      'AssistantAgent in local',
      '  inventory',
      '    1. audit 0.0.0 (environment-wide, line 21)',
      '    2. inventory-policy 1.0.0 {"maxAdjust":100} (agent, line 15)',
      '    3. the tool inventory',
    ])
  })

  test('an environment cannot be shed by leaving it out or misspelling it', async () => {
    const manifest = await load('agents: { Clerk: ~ }\nenvironments: { local: ~, production: ~ }')
    expect(() => manifest.forAgent('Clerk')).toThrow('`environment` must be one of local, production')
    expect(() => manifest.forAgent('Clerk', { environment: 'prodution' })).toThrow('Did you mean "production"?')
    expect(() => manifest.forAgent('Boss', { environment: 'local' })).toThrow('unknown agent "Boss"')
  })

  test('a middleware object can be installed for a whole environment', async () => {
    const known = { ...KNOWN, middleware: [accessControl({ deny: ['ping'] })] }
    const content =
      'agents: { A: { tools: { ping: } } }\nenvironments: { e: { tools: { middleware: [access-control] } } }'
    await expect((await load(content, known)).forAgent('A').call('ping')).rejects.toThrow('Access denied')
    expect(await problemsOf('agents: { A: { tools: { ping: { middleware: [access-control] } } } }', known)).toEqual([
      expect.stringContaining('only be installed for a whole environment'),
    ])
  })

  describe.each(['inventory', 'stock'])('with an adapter that presents %s', (name) => {
    const add = { description: '', parameters: z.object({ count: z.number() }) }
    const v2 = defineToolset({ name, commands: { add } })
    const compat = v2.adapter(makeInventory().inventory, {
      name: 'compat',
      commands: { add: ({ count }, ctx) => ctx.underlying.adjust.call({ sku: 'bolt', by: count }) },
    })
    const double = v2.middleware({
      name: 'double',
      commands: { add: ({ count }, ctx) => ctx.underlying.add.forward({ count: count * 2 }) },
    })
    const known = { ...KNOWN, middleware: [...KNOWN.middleware, compat, double] }
    const listing = (list) => `agents: { A: { tools: { inventory: { middleware: [${list}] } } } }`
    const cap = '{ name: cap, parameters: { maxAdjust: 10 } }'

    test("callers see only that toolset, over the manifest's own tool", async () => {
      const bridge = (await load(listing(`a, double, compat, e, ${cap}`), known)).forAgent('A')
      expect(bridge.tools.map((tool) => tool.name)).toEqual([`${name}_add`])
      expect(await bridge.call(`${name}_add`, { count: 4 })).toBe(8)
      expect(await trailOf(bridge, `${name}_add`, { count: 1 })).toBe('a e')
      await expect(bridge.call(`${name}_add`, { count: 6 })).rejects.toThrow('adjustment too large')
      await expect(bridge.call('inventory_adjust', { sku: 'bolt', by: 99 })).rejects.toThrow('not found')
    })

    test('a layer on the wrong side of it does not fit', async () => {
      expect(await problemsOf(listing(`${cap}, compat, double`), known)).toEqual([
        expect.stringContaining('"inventory-policy" does not fit the tool "inventory" of agent "A"'),
        expect.stringContaining('"double" does not fit'),
      ])
    })
  })

  test.each([
    [{ parameters: z.object({ sku: z.string(), by: z.string() }) }, 'the parameters differ at `by`'],
    [{ parameters: z.object({ sku: z.string() }) }, 'the parameters differ at `by`'],
    [{ parameters: z.object({ sku: z.string(), by: z.number().optional(), why: z.string() }) }, 'differ at `why`'],
    [{ result: z.string() }, 'the result differs'],
    [{ errors: {} }, 'there is no error `unknownItem`'],
    [{ outputs: ['stdout'] }, 'stdin or the outputs differ'],
  ])('middleware does not fit a toolset that has changed (%#)', async (change, why) => {
    const problems = await problemsOf(EXAMPLE, { ...KNOWN, tools: [makeInventory(change).inventory] })
    expect(problems).toEqual([expect.stringMatching(new RegExp(`^15: .*in the command \`adjust\`, .*${why}`))])
  })
})

describe('problems', () => {
  test('are all reported, in order, with file and line', async () => {
    const error = await failureOf(
      load(`tools:
  invntory: {}
agents:
  Clerk:
    tool: {}
    tools:
      ping:
        middlewareMergeMode: Append
        middleware:
          - name: cap
            version: 2.0.0
            parameters:
              maxAdjust: lots
              limits:
                daily: 1
                weekly: 2
          - nothing
          - parameters: {}
environments:
  local:
    tools:
      middleware: [cap]
      inventory:
        middlewareMergeMode: replace
        middleware: audit
`),
    )
    expect(error).toBeInstanceOf(ManifestError)
    expect(error.message).toContain(`\n  ${file}:2:3: unknown tool "invntory". Did you mean "inventory"?\n`)
    expect(error.problems.map(({ line, message }) => `${line}: ${message}`)).toEqual(
      [
        '2: unknown tool',
        '5: unknown key "tool". Did you mean "tools"?',
        '8: unknown merge mode "Append". Did you mean "append"?',
        '10: "inventory-policy" does not fit the tool "ping"',
        '11: "cap" is at version 1.0.0, not "2.0.0"',
        '13: "inventory-policy": parameter `maxAdjust`',
        '16: "inventory-policy": parameter `limits.weekly`: there is no such parameter',
        '17: unknown middleware "nothing"',
        '18: this middleware has no `name`',
        '22: "cap" is for one toolset',
        '22: "inventory-policy": parameter `maxAdjust`',
        "24: only an agent's binding",
        '25: `middleware` must be a list, not text',
      ].map((start) => expect.stringContaining(start)),
    )
  })

  test.each([
    ['', /^1: the manifest is empty/],
    ['agents:\n  A:\u00a0{}', /^2: .*non-breaking space/],
    ['- a', /^1: the manifest must be a mapping, not a list/],
    ['agents:\n  A: {}\n  A: {}', /^3: .*duplicate/i],
    ['agents:\n\tA: {}', /^2: .*tab/i],
    ['agents: {}\n---\nagents: {}', /document/],
    ['agents: *nowhere', /^1: .*reference to unknown value/],
    [
      'tools:\n  middleware:\n    audit: { version: 1.0 }',
      /^3: `version` must be text, not a number. Put it in quotes/,
    ],
    [EXAMPLE.replace('100', '9007199254740993'), /^16: 9007199254740993 is too large to be exact/],
    [Buffer.from('agents:\n  Caf\xe9: {}', 'latin1'), /UTF-8/i],
  ])('names the cause (%#)', async (content, expected) => {
    expect((await problemsOf(content))[0]).toMatch(expected)
  })

  test('a missing file, a folder and a name given twice are named', async () => {
    await expect(loadManifest(join(folder, 'none.yaml'))).rejects.toMatchObject({ cause: { code: 'ENOENT' } })
    await expect(loadManifest(folder)).rejects.toThrow('not a regular file')
    await expect(load(EXAMPLE, { middleware: [policy, tracer('cap')] })).rejects.toThrow('the name "cap" is taken')
  })

  const laughs = Array.from({ length: 12 }, (_, at) => `x-${at + 1}: &l${at + 1} [${`*l${at}, `.repeat(9)}]`)

  test.each([
    ['size', `# ${'x'.repeat(2 ** 20)}`],
    ['alias expansion', ['x-0: &l0 lol', ...laughs].join('\n')],
    ['repeated text', `x-0: &text ${'x'.repeat(500_000)}\nx-1: [${'*text, '.repeat(20_000)}]`],
    ['depth', `x-0: ${'['.repeat(100_000)}`],
    ['indented depth', `x-0:\n${'- '.repeat(100_000)}a`],
  ])('absurd %s is refused', async (_, content) => {
    expect(await problemsOf(content)).toEqual([expect.stringMatching(/limit|too large/)])
  })

  test('are capped in number', async () => {
    expect(await problemsOf(Array.from({ length: 5000 }, (_, at) => `key${at}: 1`).join('\n'))).toHaveLength(200)
  })
})

test('one anchored list can serve a thousand agents', async () => {
  const agents = Array.from({ length: 1000 }, (_, at) => `  A${at}: *clerk`).join('\n')
  const manifest = await load(`x-clerk: &clerk { tools: { inventory: { middleware: [a] } } }\nagents:\n${agents}`)
  expect(await trailOf(manifest.forAgent('A999'))).toBe('a')
})

test('the JSON Schema accepts and refuses the same shapes as the loader', async () => {
  const parameters = readJson(ROOT, 'manifest.schema.json')
  const editor = new ToolBridge({ tools: [defineTool({ name: 'check', description: '', parameters, execute() {} })] })
  const binding = (inventory) => ({ agents: { A: { tools: { inventory } } } })
  const cap = { name: 'cap', version: '1.0.0', parameters: { maxAdjust: 1 } }
  for (const [document, isValid] of [
    [{ 'x-any': 1, tools: { ping: null, middleware: { audit: { component: 'app' } } } }, true],
    [binding({ middleware: ['a', cap], middlewareMergeMode: 'append' }), true],
    [{ environments: { e: { tools: { middleware: ['a'], inventory: { middleware: [cap] } } } } }, true],
    [{ agent: {} }, false],
    [{ tools: { ping: { middleware: [] } } }, false],
    [{ agents: { A: { tools: { middleware: [] } } } }, false],
    [binding({ middlewareMergeMode: 'merge' }), false],
    [binding({ middleware: [{ ...cap, version: 1 }] }), false],
    [{ environments: { e: { tools: { inventory: { middlewareMergeMode: 'append' } } } } }, false],
  ]) {
    const verdicts = await Promise.allSettled([editor.call('check', document), load(JSON.stringify(document))])
    expect(verdicts.map(({ status }) => status === 'fulfilled')).toEqual([isValid, isValid])
  }
})

test('the inventory example runs', async () => {
  const { stdout } = await node(ROOT, ['examples/inventory/main.mjs'])
  for (const line of ['imported 20 bolt at [price]', '{"bolt":50,"nut":30}', 'do that: adjustment too large']) {
    expect(stdout).toContain(line)
  }
})
