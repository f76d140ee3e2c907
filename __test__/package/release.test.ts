/** Stages a release, serves it from a loopback registry, and installs it with npm. */

import { createHash } from 'node:crypto'
import { once } from 'node:events'
import { cpSync, readdirSync, readFileSync, rmSync } from 'node:fs'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { join } from 'node:path'
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest'
import { addDemo, checkDemo } from '../support/demo.mjs'
import {
  ENGINE,
  emptyProject,
  node,
  PLATFORM,
  pack,
  ROOT,
  readJson,
  removeProject,
  run,
  writeFiles,
} from '../support/project.mjs'

vi.setConfig({ testTimeout: 300_000, hookTimeout: 300_000 })

const PLATFORMS = readdirSync(join(ROOT, 'npm'))
const OTHER = process.platform === 'darwin' ? ['--os=win32', '--cpu=x64'] : ['--os=darwin', '--cpu=arm64']

const work = emptyProject()
const served = new Map<string, string | Buffer>()
const registry = createServer(({ url = '' }, response) => {
  response.writeHead(served.has(url) ? 200 : 404).end(served.get(url) ?? '{}')
})
const registryUrl = (): string => `http://127.0.0.1:${(registry.address() as AddressInfo).port}`

const stage = (output: string) => node(work, [join(ROOT, 'scripts/stage-release.mjs'), 'engines', output])

async function publish(folder: string): Promise<void> {
  const manifest = readJson(folder, 'package.json')
  const { name, version } = manifest
  const bytes = readFileSync(await pack(folder, work))
  const integrity = `sha512-${createHash('sha512').update(bytes).digest('base64')}`
  const dist = { tarball: `${registryUrl()}/${name}.tgz`, integrity }
  served.set(`/${name}.tgz`, bytes)
  served.set(
    `/${name}`,
    JSON.stringify({ name, 'dist-tags': { latest: version }, versions: { [version]: { ...manifest, dist } } }),
  )
}

function newProject(): { project: string; npm(...args: string[]): Promise<{ stderr: string }> } {
  const project = emptyProject()
  onTestFinished(() => removeProject(project))
  addDemo(project)
  const env = {
    npm_config_registry: registryUrl(),
    npm_config_cache: join(project, '../cache'),
    npm_config_audit: 'false',
  }
  return { project, npm: (...args) => run(project, 'npm', args, env) }
}

const installed = (project: string): string[] =>
  readdirSync(join(project, 'node_modules')).filter((name) => name[0] !== '.')

beforeAll(async () => {
  await once(registry.listen(0, '127.0.0.1'), 'listening')
  writeFiles(work, Object.fromEntries(PLATFORMS.map((platform) => [`engines/hookline.${platform}.node`, platform])))
  cpSync(join(ROOT, 'dist', ENGINE), join(work, 'engines', ENGINE))
  await stage('staged')
  for (const name of readdirSync(join(work, 'staged'))) await publish(join(work, 'staged', name))
})

afterAll(() => {
  registry.close()
  removeProject(work)
})

test('platform packages are listed at release only, one for each target, at the exact version', () => {
  const { version, napi, dependencies, optionalDependencies } = readJson(ROOT, 'package.json')
  expect([dependencies, optionalDependencies]).toEqual([undefined, undefined])
  expect(PLATFORMS).toHaveLength(napi.targets.length)
  expect(readJson(work, 'staged/hookline/package.json').optionalDependencies).toEqual(
    Object.fromEntries(PLATFORMS.map((platform) => [`hookline-${platform}`, version])),
  )
  expect(readdirSync(join(work, 'staged/hookline/dist'))).not.toContain(ENGINE)
})

test("a lockfile made on another platform installs this one's engine, with no install script", async () => {
  const { project, npm } = newProject()
  await npm('install', 'hookline', '--ignore-scripts', ...OTHER)
  expect(installed(project)).not.toContain(`hookline-${PLATFORM}`)
  await npm('ci', '--ignore-scripts')
  expect(installed(project)).toEqual(['hookline', `hookline-${PLATFORM}`])
  await checkDemo(project, [process.execPath, 'demo.mjs'])
})

test('the install script fetches an engine that npm has left out', async () => {
  const { project, npm } = newProject()
  await npm('install', 'hookline', '--omit=optional')
  expect(installed(project)).toEqual(['hookline'])
  await checkDemo(project, [process.execPath, 'demo.mjs'])
})

test('the install script refuses an engine other than the one that was released', async () => {
  const { project, npm } = newProject()
  const original = new Map(served)
  onTestFinished(() => {
    for (const [path, body] of original) served.set(path, body)
  })
  const replacement = join(work, 'replacement')
  writeFiles(replacement, {
    'package.json': readJson(work, `staged/hookline-${PLATFORM}/package.json`),
    [ENGINE]: 'other',
  })
  await publish(replacement)
  const { stderr } = await npm('install', 'hookline', '--omit=optional', '--foreground-scripts')
  expect(stderr).toContain('does not hold the engine that was released')
  expect(readdirSync(join(project, 'node_modules/hookline/dist'))).not.toContain(ENGINE)
})

test("a digest that the lockfile lacks is filled in from the registry's", async () => {
  const { project, npm } = newProject()
  await npm('install', 'hookline', '--package-lock-only')
  const [whole, lacking] = [readJson(project, 'package-lock.json'), readJson(project, 'package-lock.json')]
  lacking.packages['node_modules/hookline-darwin-arm64'].integrity = undefined
  writeFiles(project, { 'package-lock.json': lacking })
  const env = { npm_config_registry: registryUrl(), npm_config_cache: join(project, '../cache') }
  await node(project, [join(ROOT, 'scripts/complete-lockfile.mjs')], env)
  expect(readJson(project, 'package-lock.json')).toEqual(whole)
})

test('no release is staged while an engine is missing', async () => {
  rmSync(join(work, 'engines/hookline.win32-arm64-msvc.node'))
  await expect(stage('incomplete')).rejects.toThrow('hookline.win32-arm64-msvc.node')
})
