// Lays out the packages of a release, ready for `npm publish`: one for each platform, and hookline itself.
//
//   node scripts/stage-release.mjs <folder with every platform's engine> <output folder>

import { createHash } from 'node:crypto'
import { cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'

const [engines, output] = process.argv.slice(2)
if (!output) throw new Error('Usage: node scripts/stage-release.mjs <engines folder> <output folder>')

const root = fileURLToPath(new URL('..', import.meta.url))
const readManifest = (...folder) => JSON.parse(readFileSync(join(root, ...folder, 'package.json'), 'utf8'))
const { scripts, devDependencies, napi, ...main } = readManifest()

/** npm accepts provenance only for a package that names the repository that built it. */
const { GITHUB_SERVER_URL, GITHUB_REPOSITORY } = process.env
const repository = GITHUB_REPOSITORY && { type: 'git', url: `git+${GITHUB_SERVER_URL}/${GITHUB_REPOSITORY}.git` }

function stage(manifest) {
  const folder = join(output, manifest.name)
  cpSync(join(root, 'LICENSE'), join(folder, 'LICENSE'))
  writeFileSync(
    join(folder, 'package.json'),
    JSON.stringify({ ...manifest, version: main.version, repository }, null, 2),
  )
  return folder
}

const optionalDependencies = {}
const engineDigests = {}
for (const platform of readdirSync(join(root, 'npm'))) {
  const manifest = readManifest('npm', platform)
  const engine = readFileSync(join(engines, manifest.main))
  writeFileSync(join(stage(manifest), manifest.main), engine)
  optionalDependencies[manifest.name] = main.version
  engineDigests[platform] = createHash('sha256').update(engine).digest('hex')
}

const folder = stage({
  ...main,
  optionalDependencies,
  engineDigests,
  scripts: { postinstall: 'node dist/fetch-engine.mjs' },
})
for (const path of [...main.files, 'README.md'].filter((each) => existsSync(join(root, each)))) {
  cpSync(join(root, path), join(folder, path), { recursive: true, filter: (file) => !file.endsWith('.node') })
}
cpSync(join(root, 'scripts/fetch-engine.mjs'), join(folder, 'dist/fetch-engine.mjs'))
