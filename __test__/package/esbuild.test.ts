import { cpSync } from 'node:fs'
import { join } from 'node:path'
import { type BuildOptions, build } from 'esbuild'
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest'
import { ENGINE, emptyProject, node, packedProject, removeProject, writeFiles } from '../support/project.mjs'

/** As in docs/installation.md. */
const BANNER = `import { createRequire as makeRequire } from 'node:module'
const require = makeRequire(import.meta.url), __filename = import.meta.filename, __dirname = import.meta.dirname`

const APP = `
  import { Agent, createCacheMiddleware } from 'hookline'
  import { scriptedProvider } from 'hookline/testing'
  const agent = new Agent({ provider: scriptedProvider(['Only once.']), middleware: [createCacheMiddleware()] })
  agent.run('Hello').then(() => agent.run('Hello')).then(({ content }) => console.log(content))`

let project: string

beforeAll(async () => {
  project = await packedProject()
  writeFiles(project, { 'app.js': APP })
}, 300_000)

afterAll(() => removeProject(project))

describe.each([
  { format: 'cjs', file: 'bundle.cjs', banner: {} },
  { format: 'esm', file: 'bundle.mjs', banner: { js: BANNER } },
] as const)('an esbuild bundle in $format', ({ format, file, banner }) => {
  async function bundleAndRun(folder: string, options: BuildOptions): Promise<string> {
    const entryPoints = [join(project, 'app.js')]
    const outfile = join(folder, file)
    const { warnings } = await build({ entryPoints, outfile, format, bundle: true, platform: 'node', ...options })
    expect(warnings).toEqual([])
    return (await node(folder, [file])).stdout.trim()
  }

  test('runs with hookline external', async () => {
    expect(await bundleAndRun(project, { external: ['hookline'] })).toBe('Only once.')
  })

  test('runs with hookline inside, and finds the installed engine', async () => {
    expect(await bundleAndRun(project, { banner })).toBe('Only once.')
  })

  test('runs minified and without node_modules, with the engine beside it', async () => {
    const deployed = emptyProject()
    onTestFinished(() => removeProject(deployed))
    cpSync(join(project, 'node_modules/hookline/dist', ENGINE), join(deployed, ENGINE))
    expect(await bundleAndRun(deployed, { banner, minify: true })).toBe('Only once.')
  })
})
