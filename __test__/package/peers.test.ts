/** The peers here are only manifests with another version. `npm run check:peers` uses the real packages. */

import { symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { node, packedProject, ROOT, readJson, removeProject, run, writeFiles } from '../support/project.mjs'

let project: string
beforeAll(async () => {
  project = await packedProject()
}, 300_000)
afterAll(() => removeProject(project))

/** Loads `hookline/otel` in both ways, beside the real package under another version. */
async function loadBeside(version: string): Promise<string[]> {
  const manifest = readJson(ROOT, 'node_modules/@opentelemetry/api/package.json')
  writeFiles(project, { 'node_modules/@opentelemetry/api/package.json': { ...manifest, version } })
  const outputs = ['module', 'commonjs'].map((type) => {
    const code = type === 'module' ? "import 'hookline/otel'" : "require('hookline/otel')"
    return node(project, [`--input-type=${type}`, '--eval', code]).catch((error) => error)
  })
  return (await Promise.all(outputs)).map(({ stdout, stderr }) => stdout + stderr)
}

test('npm accepts any version of any peer', async () => {
  const { peerDependencies, peerDependenciesMeta } = readJson(ROOT, 'package.json')
  const names = Object.keys(peerDependencies)
  expect(names.filter((name) => !peerDependenciesMeta[name]?.optional)).toEqual([])
  const beside = await packedProject()
  try {
    writeFiles(
      beside,
      Object.fromEntries(names.map((name, at) => [`peers/${at}/package.json`, { name, version: '0.0.1-old' }])),
    )
    await run(beside, 'npm', ['install', '--offline', '--no-audit', ...names.map((_, at) => `./peers/${at}`)])
    expect((await run(beside, 'npm', ['ls', '--all'])).stdout).toContain('openai@0.0.1-old')
  } finally {
    removeProject(beside)
  }
}, 300_000)

test('a subpath refuses a peer that is too old, and warns of one that is newer than it knows', async () => {
  const folder = join(project, 'node_modules/@opentelemetry/api')
  writeFiles(folder, { 'package.json': {} })
  symlinkSync(join(ROOT, 'node_modules/@opentelemetry/api/build'), join(folder, 'build'), 'junction')
  const both = (pattern: RegExp) => Array(2).fill(expect.stringMatching(pattern))
  expect(await loadBeside('1.8.0')).toEqual(
    both(/hookline\/otel needs @opentelemetry\/api 1.9 or later, and 1.8.0 is.*code: 'UNSUPPORTED_PEER'/s),
  )
  expect(await loadBeside('1.10.0')).toEqual(['', ''])
  expect(await loadBeside('2.0.0-beta.1')).toEqual(both(/HOOKLINE_UNTESTED_PEER.*@opentelemetry\/api 2.0.0-beta.1/))
})
