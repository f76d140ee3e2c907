import { ToolBridge } from 'hookline'
import { expect, test } from 'vitest'
import { failureOf } from '../support/calls'
import { echo } from './tools'

const extension = (namespace, log = [], fields = {}) => ({
  namespace,
  tools: [echo(`${namespace}_run`)],
  onAttach: () => log.push(`attach ${namespace}`),
  onDispose: () => log.push(`dispose ${namespace}`),
  ...fields,
})

const names = (bridge) => bridge.tools.map(({ name }) => name)

test('attaches by priority and then in order, and disposes in reverse, once', async () => {
  const log = []
  const bridge = new ToolBridge()
  await bridge.attach(extension('a', log), extension('b', log, { priority: 1 }), extension('c', log))
  expect(names(bridge)).toEqual(['b_run', 'a_run', 'c_run'])
  await Promise.all([bridge.dispose(), bridge[Symbol.asyncDispose]()])
  expect(log).toEqual(['attach b', 'attach a', 'attach c', 'dispose c', 'dispose a', 'dispose b'])
  await expect(bridge.call('a_run', {}, { role: 'infra' })).rejects.toMatchObject({ code: 'BRIDGE_DISPOSED' })
  await expect(bridge.attach(extension('d'))).rejects.toMatchObject({ code: 'BRIDGE_DISPOSED' })
  expect(() => bridge.use({ name: 'late' })).toThrow('disposed')
})

test('an extension can call tools as the host while it attaches and is disposed of', async () => {
  class Files {
    namespace = 'file'
    tools = [echo('file_sync')]
    onAttach(bridge) {
      this.bridge = bridge
      return bridge.call('file_sync', { at: 'attach' }, { role: 'infra' })
    }
    async onDispose() {
      await expect(this.bridge.call('file_sync')).rejects.toMatchObject({ code: 'BRIDGE_DISPOSED' })
      await this.bridge.call('file_sync', { at: 'dispose' }, { role: 'infra' })
    }
  }
  const [bridge, files] = [new ToolBridge(), new Files()]
  await bridge.attach(files)
  await bridge.dispose()
  expect(files.tools[0].runs.map(({ args }) => args.at)).toEqual(['attach', 'dispose'])
})

test('a failed attach leaves the bridge as it was', async () => {
  const [log, failure] = [[], new Error('no disk')]
  const bridge = new ToolBridge()
  await bridge.attach(extension('old', log))
  const broken = extension('b', log, { onAttach: () => Promise.reject(failure) })
  expect(await failureOf(bridge.attach(extension('a', log), broken, extension('c', log)))).toBe(failure)
  expect(log).toEqual(['attach old', 'attach a', 'dispose b', 'dispose a'])
  expect(names(bridge)).toEqual(['old_run'])
  await bridge.attach(extension('b'), extension('c'))
})

test('every extension is disposed of although some throw', async () => {
  const log = []
  const failing = (name) => extension(name, [], { onDispose: () => Promise.reject(new Error(name)) })
  const bridge = new ToolBridge()
  await bridge.attach(extension('a', log), failing('b'), failing('c'))
  const error = await failureOf(bridge.dispose())
  expect(error.code).toBe('EXTENSIONS_FAILED')
  expect(error.cause.errors.map(({ message }) => message)).toEqual(['c', 'b'])
  expect(log).toContain('dispose a')
})

test('disposal during an attach waits for it, disposes of it once, and attaches no more', async () => {
  const log = []
  const onAttach = () => new Promise(setImmediate).then(() => log.push('attach a'))
  const bridge = new ToolBridge()
  const attaching = failureOf(bridge.attach(extension('a', log, { onAttach }), extension('b', log)))
  await bridge.dispose()
  expect(log).toEqual(['attach a', 'dispose a'])
  expect((await attaching).code).toBe('BRIDGE_DISPOSED')
  expect(log).toHaveLength(2)
})

test.each([
  [[extension('Bad')], '`namespace` must be'],
  [[extension('a'), extension('a')], 'another extension has that namespace'],
  [[extension('a', [], { tools: [echo('run')] })], 'tool "run" must be named "a_run"'],
  [[extension('own')], 'two tools are named "own_run"'],
  [[null], 'an extension must be an object'],
])('refuses a mistake before anything attaches (%#)', async (extensions, message) => {
  const log = []
  const bridge = new ToolBridge({ tools: [echo('own_run')] })
  await expect(bridge.attach(extension('first', log), ...extensions)).rejects.toThrow(message)
  expect(log).toEqual([])
})
