import { execFileSync } from 'node:child_process'
import { mkdirSync, symlinkSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { loadSkills, type SkillWarning, skills } from 'hookline'
import { expect, test, vi } from 'vitest'
import { callTool, isWindows, put, tempFolder } from '../filesystem/workspace.js'
import { library, load, skillFile } from './library.js'

const skillsAt = (...folders: string[]) =>
  Object.fromEntries(folders.map((folder) => [`${folder}/SKILL.md`, skillFile(folder.split('/').at(-1) as string)]))

test('nested skills are found, but not those in hidden folders, node_modules or another skill', () => {
  const found = library(skillsAt('b', 'group/deep/a', '.git/x', 'node_modules/y', 'b/examples/z'))
  expect(found.names).toEqual(['a', 'b'])
  expect(found.warnings).toEqual([])
})

test("a skill path may be a skill's own folder", () => {
  expect(load(join(tempFolder(skillsAt('pdf')), 'pdf')).names).toEqual(['pdf'])
})

test.skipIf(isWindows)('links are followed, and cycles end', async () => {
  const folder = tempFolder({ ...skillsAt('shared/a', 'shared/b', 'single/c'), 'notes.txt': '' })
  mkdirSync(join(folder, 'skills'))
  const links = {
    all: '../shared',
    a: '../shared/a',
    c: '../single/c',
    loop: '.',
    file: '../notes.txt',
    broken: 'x',
  }
  for (const [name, target] of Object.entries(links)) symlinkSync(target, join(folder, 'skills', name))
  const { names, warnings, middleware } = load(join(folder, 'skills'))
  expect(names).toEqual(['a', 'b', 'c'])
  expect(warnings).toEqual([{ path: join(folder, 'skills/broken'), reason: 'does not exist', skipped: true }])
  expect(await callTool(middleware, 'use_skill', { skillName: 'c' })).toContain('Do c.')
})

test('of two skills with one name the later path wins, with a warning', () => {
  const folder = tempFolder(skillsAt('user/pdf', 'project/pdf', 'project/old/pdf'))
  const { middleware, warnings } = load(join(folder, 'user'), join(folder, 'project'))
  expect(middleware.skills).toMatchObject([{ path: join(folder, 'project/pdf/SKILL.md') }])
  expect(warnings).toMatchObject(
    ['project/old/pdf', 'user/pdf'].map((loser) => ({
      path: join(folder, loser, 'SKILL.md'),
      reason: expect.stringContaining('duplicate name "pdf"'),
    })),
  )
  expect(load(join(folder, 'user'), join(folder, 'user')).warnings).toEqual([])
})

test('the search is bounded in depth and width, and says where it stopped', () => {
  const deep = library(skillsAt('1/2/3/4/5/near', '1/2/3/4/5/6/far'))
  expect(deep.names).toEqual(['near'])
  expect(deep.warnings).toMatchObject([{ reason: 'is more than 6 folders deep' }])

  const folder = tempFolder(skillsAt('a'))
  for (let at = 0; at < 2001; at++) mkdirSync(join(folder, `empty-${at}`))
  expect(load(folder)).toMatchObject({ names: ['a'], warnings: [{ reason: expect.stringMatching(/more than 2000/) }] })
})

test('a file that is named almost SKILL.md is reported', () => {
  const { names, warnings } = library({ 'pdf/skill.md': skillFile('pdf') })
  expect([names, warnings]).toMatchObject([[], [{ reason: 'must be named exactly SKILL.md' }]])
})

test.skipIf(isWindows)('a SKILL.md that is a pipe or leads outside its folder is reported', () => {
  const folder = tempFolder({ 'elsewhere.md': skillFile('link'), 'link/a': '', 'pipe/a': '' })
  symlinkSync('../elsewhere.md', join(folder, 'link/SKILL.md'))
  execFileSync('mkfifo', [join(folder, 'pipe/SKILL.md')])
  const { names, warnings } = load(folder)
  expect(names).toEqual([])
  expect(warnings.map(({ reason }) => reason)).toEqual([
    expect.stringMatching(/Link the folder instead/),
    expect.stringMatching(/not a regular file/),
  ])
})

test('by default a warning goes to the process, with path and reason', async () => {
  const missing = join(tempFolder(), 'missing')
  const warn = vi.spyOn(process, 'emitWarning').mockImplementationOnce(() => {})
  skills({ skillPaths: [missing] })
  expect(warn.mock.calls).toEqual([
    [
      `Skills: skipped ${JSON.stringify(missing)}, which does not exist`,
      { type: 'HooklineWarning', code: 'SKILL_SKIPPED' },
    ],
  ])
})

test('the default path is ./skills', () => {
  const warnings: SkillWarning[] = []
  skills({ onWarning: (warning) => warnings.push(warning) })
  expect(warnings).toMatchObject([{ path: resolve('skills') }])
})

test('a wrong option is named', async () => {
  expect(() => skills({ skillPaths: 'skills' as never })).toThrow(/`skillPaths` must be an array/)
  await expect(loadSkills({ paths: [] } as never)).rejects.toThrow(/unknown option `paths`/)
})

test('a new body is seen at the next use, and a new skill by the next search', async () => {
  const { folder, middleware } = library(skillsAt('a'))
  put(folder, { 'a/SKILL.md': skillFile('a', 'Text', 'New body'), ...skillsAt('b') })
  expect(await callTool(middleware, 'use_skill', { skillName: 'a' })).toContain('New body')
  await expect(callTool(middleware, 'use_skill', { skillName: 'b' })).rejects.toThrow(/Invalid arguments/)
  expect(await callTool(await loadSkills({ skillPaths: [folder] }), 'use_skill', { skillName: 'b' })).toContain('Do b.')
})
