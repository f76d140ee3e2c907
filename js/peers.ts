/**
 * Which versions of its peers hookline works with. The manifest accepts any, because npm refuses a whole install over
 * a peer's version even if the program never imports it through us. So each subpath checks its own when it loads.
 */

import { existsSync, readFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { basename, join } from 'node:path'
import { HooklineError } from './errors.js'

/** The oldest version that works, and the first that has not been tested. */
const PEERS = {
  '@anthropic-ai/sdk': ['0.80', '2'],
  '@langchain/core': ['1', '2'],
  '@modelcontextprotocol/sdk': ['1.32', '2'],
  '@modelcontextprotocol/server': ['2', '3'],
  '@openai/agents': ['0.20', '1'],
  '@opentelemetry/api': ['1.9', '2'],
  '@pydantic/monty': ['0.0.18', '0.1'],
  ai: ['6', '8'],
  genkit: ['1.42', '2'],
  langchain: ['1.6', '2'],
  openai: ['5', '8'],
} as const

/** A prerelease counts as its release. */
const isBefore = (version: string, bound: string): boolean => version.localeCompare(bound, 'en', { numeric: true }) < 0

/** Nothing if it cannot be known, as in a bundle, whose copy of a peer need not be the one in `node_modules`. */
function installedVersion(name: string): string | undefined {
  try {
    if (basename(__filename) !== 'core.cjs') return undefined
    // Many packages do not export their manifest, so it is looked for where Node looks for the package.
    const manifests = createRequire(__filename)
      .resolve.paths(name)
      ?.map((folder) => join(folder, name, 'package.json'))
    const path = manifests?.find((each) => existsSync(each))
    return path && JSON.parse(readFileSync(path, 'utf8')).version
  } catch {
    return undefined
  }
}

/** Throws `UNSUPPORTED_PEER` if one of the peers of `subpath` is too old, and warns if one is newer than we know. */
export function checkPeers(subpath: string, ...names: (keyof typeof PEERS)[]): void {
  for (const name of names) {
    const [[oldest, untested], version] = [PEERS[name], installedVersion(name)]
    if (version === undefined) continue
    if (isBefore(version, oldest)) {
      const message = `${subpath} needs ${name} ${oldest} or later, and ${version} is installed. Upgrade ${name} to use it; the rest of hookline works with any version`
      throw new HooklineError('UNSUPPORTED_PEER', message)
    }
    if (isBefore(version, untested)) continue
    const warning = { type: 'HooklineWarning', code: 'HOOKLINE_UNTESTED_PEER' }
    process.emitWarning(`${subpath} has not been tested with ${name} ${version}. Look for a newer hookline`, warning)
  }
}

/** The path of a peer dependency, for another process to load. It throws if the peer is not installed. */
export const resolvePeer = (name: string): string => createRequire(__filename).resolve(name)
