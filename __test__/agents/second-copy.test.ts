import { cpSync, mkdtempSync, rmSync } from 'node:fs'
import { createRequire } from 'node:module'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { Agent, agents } from 'hookline'
import { scriptedProvider } from 'hookline/testing'
import { afterAll, expect, it } from 'vitest'
import { calling, recording } from '../approval/fixtures'
import { PNG, tempFolder, turn } from '../filesystem/workspace.js'
import { skillFile } from '../skills/library.js'
import { orchestrator } from './fixtures'

const folder = mkdtempSync(join(tmpdir(), 'hookline-'))
// Windows does not delete a library that is loaded.
afterAll(() => process.platform === 'win32' || rmSync(folder, { recursive: true }))
for (const name of ['dist', 'package.json']) {
  cpSync(new URL(`../../${name}`, import.meta.url), join(folder, name), { recursive: true })
}
const other = createRequire(join(folder, 'package.json'))('hookline')

it('the file and skill tools of another installed copy work, images included', async () => {
  const root = tempFolder({ 'a.png': PNG, 'pdf/SKILL.md': skillFile('pdf', 'Forms.') })
  const middleware = [other.filesystem({ rootDirectory: root }), other.skills({ skillPaths: [root] })]
  const results = await turn(middleware, [
    ['read_file', { filePath: 'a.png' }],
    ['use_skill', { skillName: 'pdf' }],
  ])
  expect(results).toMatchObject([{ parts: [{ type: 'image' }] }, { result: expect.stringContaining('Forms.') }])
})

it('its addArtifact works', async () => {
  const tool = recording('write', undefined, (_, call) => other.addArtifact(call, { name: 'a', content: 'Text' }))
  const agent = new Agent({ provider: scriptedProvider([calling(['write']), 'Done.']), tools: [tool] })
  expect((await agent.run('Go')).artifacts).toEqual([{ name: 'a', content: 'Text' }])
})

it('its agents are refused, since they could not inherit', async () => {
  const provider = scriptedProvider(['Ok.'])
  const worker = new other.Agent({ name: 'worker', provider })
  const team = other.agents({ agents: [worker] })
  expect(() => agents({ agents: [worker] })).toThrow('another installed copy')
  await expect(orchestrator([], { agents: ['worker'], registry: () => worker }).run('Go')).rejects.toThrow(
    'another installed copy',
  )
  const [{ error }] = await turn([{ name: 'bare', tools: team.tools }], [['delegate_to_worker', { task: 'Work' }]])
  expect([error, provider.requests]).toEqual([expect.stringContaining('another installed copy'), []])
  expect(() => new Agent({ provider, middleware: [team] })).toThrow('another installed copy')
})
