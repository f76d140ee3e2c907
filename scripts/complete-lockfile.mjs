// Adds the digests that package-lock.json lacks, from the registry. They go missing when the lockfile is written behind a
// mirror that does not carry other platforms' builds, and npm never adds them later.

import { execSync } from 'node:child_process'
import { readFileSync, writeFileSync } from 'node:fs'

const lockfile = JSON.parse(readFileSync('package-lock.json', 'utf8'))
for (const [path, entry] of Object.entries(lockfile.packages)) {
  if (path === '' || entry.integrity || entry.link || entry.inBundle) continue
  const { version, ...rest } = entry
  const name = entry.name ?? path.split('node_modules/').at(-1)
  const integrity = execSync(`npm view "${name}@${version}" dist.integrity`, { encoding: 'utf8' }).trim()
  if (!integrity.startsWith('sha512-')) throw new Error(`The registry has no digest for ${name}@${version}`)
  lockfile.packages[path] = { version, integrity, ...rest }
}
writeFileSync('package-lock.json', `${JSON.stringify(lockfile, null, 2)}\n`)
