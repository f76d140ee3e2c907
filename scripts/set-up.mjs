// Makes a fresh clone ready, and an old one current: installs the dependencies if need be, and builds.

import { execSync } from 'node:child_process'
import { statSync } from 'node:fs'

const modifiedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0

if (modifiedAt('node_modules/.package-lock.json') < modifiedAt('package-lock.json')) {
  execSync('npm install --include=dev --ignore-scripts --no-save --loglevel=error', { stdio: 'inherit' })
}
await import('./build.mjs')
