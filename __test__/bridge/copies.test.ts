// A guard that has been rebuilt, or that meets another installed copy of hookline, works or throws.
import { cpSync, mkdtempSync, rmSync } from 'node:fs'
import { createRequire } from 'node:module'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import * as ours from 'hookline'
import { afterAll, expect, test, vi } from 'vitest'
import { contextOf } from '../support/calls'
import { echo, rename } from './tools'

const folder = mkdtempSync(join(tmpdir(), 'hookline-copy-'))
// Windows does not delete a library that is loaded.
afterAll(() => process.platform === 'win32' || rmSync(folder, { recursive: true }))
for (const name of ['dist', 'package.json']) {
  cpSync(new URL(`../../${name}`, import.meta.url), join(folder, name), { recursive: true })
}
const other = createRequire(join(folder, 'package.json'))('hookline')

const { ToolBridge } = ours
const FOREIGN = 'another installed copy of hookline'
const rebuilt = (object) => Object.fromEntries(Object.entries(object))

const toolsetOf = ({ defineToolset }) =>
  defineToolset({ name: 'disk', commands: { wipe: { description: '', parameters: {}, execute: () => 'Wiped' } } })

/** Each keeps `disk_wipe` from running. */
const guardsOf = (hookline) => [
  hookline.toolApproval({ approved: ['alias'] }),
  hookline.accessControl({ deny: ['disk_*'] }),
  toolsetOf(hookline).middleware({ name: 'typed', commands: { wipe: () => Promise.reject(new Error('No')) } })(),
  hookline.defineUniversalMiddleware({ name: 'universal', handle: () => Promise.reject(new Error('No')) })(),
]

test('a guard that was rebuilt from its entries still guards', async () => {
  for (const guard of guardsOf(ours)) {
    const tool = echo('disk_wipe')
    const bridge = new ToolBridge({ tools: [tool], middleware: [rename('alias', 'disk_wipe'), rebuilt(guard)] })
    await expect(bridge.call('alias')).rejects.toThrow(/approval|Access denied|No/)
    expect(tool.runs).toEqual([])
  }
})

test("another copy's guards, toolsets and bridges are refused at set-up", () => {
  for (const guard of [...guardsOf(other), other.telemetry({ onCall() {} })]) {
    for (const item of [guard, rebuilt(guard)]) expect(() => new ToolBridge({ middleware: [item] })).toThrow(FOREIGN)
  }
  expect(() => new ToolBridge({ tools: [toolsetOf(other)] })).toThrow(FOREIGN)
  expect(() => new ToolBridge({ tools: [rebuilt(toolsetOf(ours))] })).toThrow('tools[0]')
  expect(() => new ToolBridge({ tools: new other.ToolBridge({ tools: [echo('a')] }).tools })).toThrow(FOREIGN)
})

test('a guard whose hooks alone reach another copy throws there', async () => {
  for (const { name, handle } of guardsOf(ours)) {
    const tool = echo('disk_wipe')
    const bridge = new other.ToolBridge({ tools: [tool], middleware: [{ name, handle }] })
    await expect(bridge.call('disk_wipe')).rejects.toThrow(FOREIGN)
    expect(tool.runs).toEqual([])
  }
})

test('release 0.1.0, which knows no brand and only calls hooks, gets a throw from each of them', async () => {
  const next = vi.fn()
  const [context, call] = [{ ...contextOf(), [Symbol('hookline.plan')]: {} }, { [Symbol('hookline.chain')]: {} }]
  for (const guard of guardsOf(ours)) expect(() => guard.handle('disk_wipe', {}, 'tool', next, call)).toThrow(FOREIGN)
  for (const guard of guardsOf(ours).slice(0, 2)) {
    await expect(guard.beforeRequest(context)).rejects.toThrow(FOREIGN)
    await expect(guard.onToolCall({ id: '1', name: 'a', arguments: {} }, contextOf())).rejects.toThrow('cannot stop')
  }
  for (const item of [ours.composeMiddleware(guardsOf(ours)), ours.createTimeoutMiddleware({ toolMs: 5 })]) {
    expect(() => item.beforeRequest(context)).toThrow(FOREIGN)
    expect(() => item.handle('disk_wipe', {}, 'tool', next, call)).toThrow(FOREIGN)
  }
  expect(next).not.toHaveBeenCalled()
})

test("what is left of 0.1.0's approval after it was rebuilt from its entries is refused", () => {
  expect(() => new ToolBridge({ middleware: [{ name: 'tool-approval' }] })).toThrow(FOREIGN)
})

test("a layer of the user's can apply access rules by hand, and cannot drop an approval that way", async () => {
  const [approval, rules] = guardsOf(ours)
  const tool = echo('disk_wipe')
  const behind = ({ handle }) =>
    new ToolBridge({ tools: [tool], middleware: [{ name: 'own', handle }, rename('alias', 'disk_wipe')] })
  for (const name of ['disk_wipe', 'alias']) await expect(behind(rules).call(name)).rejects.toThrow('Access denied')
  await expect(behind(approval).call('disk_wipe')).rejects.toThrow('works only as an item of a middleware list')
  expect(tool.runs).toEqual([])
})
