// Builds dist/: the engine, the core as one CommonJS file, and each subpath for `import` and for `require`.
//
//   node scripts/build.mjs [--debug] [--js-only] [further flags for `napi build`]

import { execFileSync } from 'node:child_process'
import { cpSync, existsSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { basename, dirname, join, resolve } from 'node:path'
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
  for (const path of ['index', 'adapter/index', 'testing']) {
    writeFileSync(`dist/types/${path}.d.mts`, `export * from './${basename(path)}.js'\n`)
  }
  // A peer's classes are different types for `import` and for `require`, so the subpaths are declared twice too.
  if (!existsSync('dist/types/integrations')) return
  cpSync('dist/types/integrations', 'dist/types/integrations-esm', { recursive: true })
  writeFileSync('dist/types/integrations-esm/package.json', '{ "type": "module" }\n')
}

const common = { bundle: true, platform: 'node', target: 'node20', packages: 'external', logLevel: 'warning' }

/** The public modules that are part of the core, whose files only pick their names from it. */
const IN_CORE = { index: 'js/index.ts', adapter: 'js/adapter/index.ts' }

/** Sources that are built into a file of their own, which every subpath that imports them shares. */
const SHARED = {
  'js/index.ts': './index.cjs',
  'js/internal.ts': './core.cjs',
  'js/adapter/index.ts': './adapter.cjs',
  'js/integrations/anthropic/schema-helper.ts': './anthropic-schema.cjs',
}

/**
 * Subpaths that are built once, in this format, so that their state exists once. The other format re-exports them.
 * The rest hand classes to a peer that has two builds. They are built twice too, and so must keep no state.
 */
const BUILT_ONCE = { testing: 'cjs', otel: 'cjs', monty: 'cjs', mcp: 'cjs', 'ai-sdk': 'esm' }

const EXTENSIONS = { esm: 'mjs', cjs: 'cjs' }

const shareSources = {
  name: 'share-sources',
  setup(builder) {
    const files = new Map(Object.entries(SHARED).map(([source, file]) => [resolve(source), file]))
    builder.onResolve({ filter: /^\..*\.js$/ }, ({ path, resolveDir }) => {
      const file = files.get(resolve(resolveDir, path.replace(/\.js$/, '.ts')))
      return file && { path: file, external: true }
    })
  },
}

const bundle = (source, name, format) =>
  build({
    ...common,
    entryPoints: [source],
    format,
    outfile: `dist/${name}.${EXTENSIONS[format]}`,
    plugins: [shareSources],
  })

/** What a source exports, and the packages that it imports. */
async function outlineOf(source) {
  const { metafile } = await build({ ...common, entryPoints: [source], format: 'esm', write: false, metafile: true })
  const { exports, imports } = Object.values(metafile.outputs)[0]
  const packages = imports.filter(({ kind, path }) => kind === 'import-statement' && !path.startsWith('node:'))
  return { names: exports.join(', '), peers: [...new Set(packages.map(({ path }) => path))] }
}

/**
 * A missing peer must fail as an `import`. If the CommonJS file throws instead, Node 20 reports an unhandled rejection
 * even to a program that catches the error.
 */
async function buildReExport(source, name) {
  const { names, peers } = await outlineOf(source)
  const imports = peers.map((peer) => `import '${peer}'\n`).join('')
  writeFileSync(`dist/${name}.mjs`, `${imports}export { ${names} } from './${name}.cjs'\n`)
}

async function buildCore() {
  await build({ ...common, entryPoints: ['js/internal.ts'], format: 'cjs', outfile: 'dist/core.cjs' })
  for (const [name, source] of Object.entries(IN_CORE)) {
    const { names } = await outlineOf(source)
    writeFileSync(`dist/${name}.cjs`, `const { ${names} } = require('./core.cjs')\nmodule.exports = { ${names} }\n`)
    writeFileSync(`dist/${name}.mjs`, `export { ${names} } from './${name}.cjs'\n`)
  }
}

async function buildSubpath(source, name) {
  const format = BUILT_ONCE[name]
  await Promise.all((format ? [format] : ['esm', 'cjs']).map((each) => bundle(source, name, each)))
  if (format === 'esm') writeFileSync(`dist/${name}.cjs`, `module.exports = require('./${name}.mjs')\n`)
  if (format === 'cjs') await buildReExport(source, name)
}

async function buildSubpaths() {
  await bundle('js/integrations/anthropic/schema-helper.ts', 'anthropic-schema', 'cjs')
  for (const [subpath, target] of Object.entries(manifest.exports)) {
    const source = target.require?.types?.replace(/^\.\/dist\/types(.*)\.d\.ts$/, 'js$1.ts')
    if (subpath !== '.' && source && !(source in SHARED) && existsSync(source))
      await buildSubpath(source, subpath.slice(2))
  }
}

if (!flags.includes('--js-only')) buildEngine()
await buildCore()
await buildSubpaths()
buildTypes()
