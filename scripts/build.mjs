// Builds dist/: the engine, the core as one CommonJS file, and each subpath for `import` and for `require`.
//
//   node scripts/build.mjs [--debug] [--js-only] [further flags for `napi build`]

import { execFileSync } from 'node:child_process'
import { cpSync, existsSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { dirname, join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { build } from 'esbuild'

process.chdir(fileURLToPath(new URL('..', import.meta.url)))
const flags = process.argv.slice(2)
const manifest = JSON.parse(readFileSync('package.json', 'utf8'))

/** Runs a dependency's program. Its output goes to stderr, because `npm pack --json` needs stdout for itself. */
function run(dependency, program, args) {
  const path = createRequire(import.meta.url).resolve(`${dependency}/package.json`)
  const script = join(dirname(path), JSON.parse(readFileSync(path, 'utf8')).bin[program])
  execFileSync(process.execPath, [script, ...args], { stdio: ['ignore', 2, 2] })
}

function buildEngine() {
  const profile = flags.includes('--debug') ? [] : ['--release']
  const output = ['--platform', '--no-js', '--no-const-enum', '--dts', 'binding.d.ts', '--output-dir', 'dist']
  run('@napi-rs/cli', 'napi', ['build', ...profile, ...output, ...flags.filter((flag) => flag !== '--debug')])
  renameSync('dist/binding.d.ts', 'js/binding.d.ts')
}

function buildTypes() {
  rmSync('dist/types', { recursive: true, force: true })
  run('typescript', 'tsc', ['--project', '.'])
  cpSync('js/binding.d.ts', 'dist/types/binding.d.ts')
  for (const name of ['index', 'testing']) writeFileSync(`dist/types/${name}.d.mts`, `export * from './${name}.js'\n`)
  // A peer's classes are different types for `import` and for `require`, so the subpaths are declared twice too.
  if (!existsSync('dist/types/integrations')) return
  cpSync('dist/types/integrations', 'dist/types/integrations-esm', { recursive: true })
  writeFileSync('dist/types/integrations-esm/package.json', '{ "type": "module" }\n')
}

const common = { bundle: true, platform: 'node', target: 'node20', packages: 'external', logLevel: 'warning' }

const sharedCore = {
  name: 'shared-core',
  setup: (builder) => builder.onResolve({ filter: /\/internal\.js$/ }, () => ({ path: './core.cjs', external: true })),
}

async function buildCore() {
  await build({ ...common, entryPoints: ['js/internal.ts'], format: 'cjs', outfile: 'dist/core.cjs' })
  const api = await build({ ...common, entryPoints: ['js/index.ts'], format: 'esm', write: false, metafile: true })
  const names = Object.values(api.metafile.outputs)[0].exports.join(', ')
  writeFileSync('dist/index.cjs', `const { ${names} } = require('./core.cjs')\nmodule.exports = { ${names} }\n`)
  writeFileSync('dist/index.mjs', `export { ${names} } from './index.cjs'\n`)
}

async function buildSubpaths() {
  const entryPoints = {}
  for (const [subpath, target] of Object.entries(manifest.exports)) {
    const source = target.require?.types?.replace(/^\.\/dist\/types(.*)\.d\.ts$/, 'js$1.ts')
    if (subpath !== '.' && source && existsSync(source)) entryPoints[subpath.slice(2)] = source
  }
  for (const [format, extension] of Object.entries({ esm: '.mjs', cjs: '.cjs' })) {
    await build({
      ...common,
      entryPoints,
      format,
      outdir: 'dist',
      outExtension: { '.js': extension },
      plugins: [sharedCore],
    })
  }
}

if (!flags.includes('--js-only')) buildEngine()
await buildCore()
await buildSubpaths()
buildTypes()
