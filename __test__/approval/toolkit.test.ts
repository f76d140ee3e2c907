import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { Agent, agents, filesystem, memoryStore, skills, toolApproval } from 'hookline'
import { scriptedProvider } from 'hookline/testing'
import { expect, it, onTestFinished } from 'vitest'
import { writeFiles } from '../support/project.mjs'
import { answers, approve, calling, permutations, toolTexts } from './fixtures'

function project() {
  const rootDirectory = mkdtempSync(join(tmpdir(), 'hookline-'))
  onTestFinished(() => rmSync(rootDirectory, { recursive: true }))
  writeFiles(rootDirectory, { 'skills/style/SKILL.md': '---\nname: style\ndescription: Style.\n---\nBe brief.' })
  return rootDirectory
}

it('gates the tools of the other three middleware, in every order', async () => {
  const rootDirectory = project()
  const helper = new Agent({ provider: scriptedProvider(answers(24)), name: 'helper', store: memoryStore() })
  const all = [
    filesystem({ rootDirectory }),
    skills({ skillPaths: [join(rootDirectory, 'skills')] }),
    agents({ agents: [helper] }),
    toolApproval({ approved: [] }),
  ]
  for (const [at, middleware] of permutations(all).entries()) {
    const filePath = `${at}.txt`
    const turn = calling(
      ['write_file', { filePath, content: 'New' }],
      ['use_skill', { skillName: 'style' }],
      ['delegate_to_helper', { task: 'Help' }],
    )
    const agent = new Agent({ provider: scriptedProvider([turn, ...answers()]), middleware })
    const paused = await agent.run('Go')
    expect([paused.interrupts.length, existsSync(join(rootDirectory, filePath))]).toEqual([3, false])
    const done = await approve(agent, paused)
    expect(toolTexts(done).slice(1)).toEqual([
      expect.stringContaining('Be brief'),
      expect.stringContaining('completed'),
    ])
    expect(readFileSync(join(rootDirectory, filePath), 'utf8')).toBe('New')
    expect((await approve(agent, paused)).messages).toEqual(done.messages)
  }
})
