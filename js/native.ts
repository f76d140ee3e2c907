/** Loads the engine for this platform. */

import { existsSync, readFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { join } from 'node:path'
import type * as Binding from './binding.js'
import { fromNative, HooklineError, messageOf } from './errors.js'

export type { Handle } from './binding.js'

/** Asks which C library this process has loaded: a machine can have both. */
function isMusl(): boolean {
  try {
    return readFileSync('/proc/self/maps', 'latin1').includes('ld-musl')
  } catch {
    return false
  }
}

function platformName(): string {
  const name = `${process.platform}-${process.arch}`
  if (process.platform === 'linux') return `${name}-${isMusl() ? 'musl' : 'gnu'}`
  return process.platform === 'win32' ? `${name}-msvc` : name
}

function loadEngine(): typeof Binding {
  const platform = platformName()
  // Bundlers do not follow a `require` that is made at run time, so they never try to parse the binary.
  // Turbopack makes up a `__filename` for the code that it bundles, and runs it in the application's folder.
  const load = createRequire(existsSync(__filename) ? __filename : `${process.cwd()}/`)
  const sources = [
    join(__dirname, `hookline.${platform}.node`),
    `hookline-${platform}`,
    // The same package, in the form that makes Next.js and other file tracers copy it into a deployment.
    join(__dirname, `../../hookline-${platform}/hookline.${platform}.node`),
    // For when this file has been bundled, and the package is still installed.
    `hookline/engines/${platform}`,
  ]
  const failures = new Set<string>()
  for (const source of sources) {
    try {
      return load(source) as typeof Binding
    } catch (error) {
      failures.add(messageOf(error).split('\nRequire stack')[0] as string)
    }
  }
  const advice = [
    `Install hookline-${platform}, an optional dependency of hookline. In a bundler, mark hookline as external.`,
    'To build the engine, install Rust, run `npm install && npm pack` in a clone of hookline, and install that tarball.',
  ]
  const message = [`hookline could not load its engine for ${platform}:`, ...failures].join('\n  ')
  throw Object.assign(new HooklineError('NO_ENGINE', [message, ...advice].join('\n')), { platform })
}

export const native: typeof Binding = loadEngine()

/** Calls the engine, and turns what it throws into one of our errors. */
export function callNative<T>(call: () => T): T {
  try {
    return call()
  } catch (thrown) {
    throw fromNative(thrown)
  }
}
