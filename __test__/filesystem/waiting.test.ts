import { rmSync } from 'node:fs'
import { join } from 'node:path'
import { Agent, type AgentOptions, filesystem, memoryStore, ToolBridge, toolApproval } from 'hookline'
import { scriptedProvider } from 'hookline/testing'
import { describe, expect, test } from 'vitest'
import { approve, calling, recording, toolTexts } from '../approval/fixtures'
import { type Call, put, workspace } from './workspace.js'

const write = (content: string, filePath = 'a'): Call => ['write_file', { filePath, content }]

/** Each agent has its own middleware, as another process would. */
function scene(calls: Call[], options: Partial<AgentOptions> = {}) {
  const [box, store, provider] = [
    workspace({ a: 'old' }),
    memoryStore(),
    scriptedProvider([calling(...calls), 'Done.']),
  ]
  const middleware = () => [
    toolApproval({ approved: ['read_file', 'run_tests'], store }),
    filesystem({ rootDirectory: box.root }),
  ]
  const tools = [recording('run_tests', undefined, () => `Tested ${box.text('a')}`)]
  return { box, middleware, agent: () => new Agent({ provider, tools, middleware: middleware(), ...options }) }
}

describe('a write that waits for approval', () => {
  test.each([
    ['edited', 'a', (root: string) => put(root, { a: 'own' }), 'own'],
    ['made', 'b', (root: string) => put(root, { b: 'own' }), 'own'],
    ['removed', 'a', (root: string) => rmSync(join(root, 'a')), undefined],
  ])('is refused if a person has %s the file meanwhile', async (_, path, change, left) => {
    const { box, agent } = scene([write('new', path)])
    const paused = await agent().run('Go')
    change(box.root)
    expect((await approve(agent(), paused)).toolResults).toMatchObject([{ error: expect.stringContaining('changed') }])
    expect(await box.read(path).catch(() => undefined)).toBe(left)
  })

  test('is refused on a bridge too', async () => {
    const { box, middleware } = scene([])
    const bridge = new ToolBridge({ middleware: middleware() })
    const { interrupt } = await bridge.call(...write('new')).catch((error) => error)
    put(box.root, { a: 'own' })
    await expect(bridge.resume(interrupt, { approved: true })).rejects.toThrow('changed')
    expect(box.text('a')).toBe('own')
  })

  test('runs if the file was saved unchanged, or changed by the write before it in its turn', async () => {
    const { box, agent } = scene([write('first'), write('second')])
    const paused = await agent().run('Go')
    put(box.root, { a: 'old' })
    expect(toolTexts(await approve(agent(), paused))).toEqual(['Wrote 5 bytes to a.', 'Wrote 6 bytes to a.'])
    expect(box.text('a')).toBe('second')
  })

  test.each([
    [['run_tests', {}], 1, 'Tested new'],
    [['read_file', { filePath: 'a' }], undefined, 'new'],
  ] as const)('comes before %j with toolConcurrency %s', async (later, toolConcurrency, expected) => {
    const { agent } = scene([write('new'), [...later]], { toolConcurrency })
    expect(toolTexts(await approve(agent(), await agent().run('Go')))).toEqual(['Wrote 3 bytes to a.', expected])
  })
})
