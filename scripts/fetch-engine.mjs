// The install script of the published package, which has it in dist/. It does nothing if the engine loads.
//
// npm before 11.3 can write a lockfile that lists only the platform package of the machine that it ran on. Another
// platform then gets no engine, so this asks npm for the missing package, from the registry that the user has set.

import { execSync } from 'node:child_process'
import { createHash } from 'node:crypto'
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { tmpdir } from 'node:os'
import { join } from 'node:path'

const require = createRequire(import.meta.url)

function fetchEngine(platform) {
  const { version, engineDigests } = require('../package.json')
  if (!(platform in engineDigests)) throw new Error(`There is no prebuilt engine for ${platform}`)
  const name = `hookline-${platform}`
  const file = `hookline.${platform}.node`
  const folder = mkdtempSync(join(tmpdir(), 'hookline-'))
  try {
    writeFileSync(join(folder, 'package.json'), '{}')
    const flags = '--prefix . --global=false --ignore-scripts --no-audit --no-fund'
    execSync(`npm install ${name}@${version} ${flags}`, { cwd: folder, stdio: 'pipe' })
    const engine = readFileSync(join(folder, 'node_modules', name, file))
    // No lockfile vouches for this download, so the digest that was published with this package does.
    if (createHash('sha256').update(engine).digest('hex') !== engineDigests[platform]) {
      throw new Error(`${name}@${version} does not hold the engine that was released`)
    }
    writeFileSync(new URL(file, import.meta.url), engine)
  } finally {
    rmSync(folder, { recursive: true, force: true })
  }
}

try {
  require('./core.cjs')
} catch (missing) {
  if (missing.code !== 'NO_ENGINE') throw missing
  try {
    fetchEngine(missing.platform)
  } catch (error) {
    // An install that is meant for another platform must still succeed.
    console.warn(`${missing.message}\nFetching it failed: ${error.message}`)
  }
}
