/** Loads the engine for this platform. */

import { readFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import type * as Binding from './binding.js'
import { fromNative, HooklineError, messageOf } from './errors.js'

export type { Handle } from './binding.js'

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
  const load = createRequire(__filename)
  const failures: string[] = []
  for (const source of [`./hookline.${platform}.node`, `hookline-${platform}`]) {
    try {
      return load(source) as typeof Binding
    } catch (error) {
      failures.push(`${source}: ${messageOf(error).split('\n')[0]}`)
    }
  }
  const advice =
    `Install hookline-${platform} (it is an optional dependency), or build from source with Rust: ` +
    '`npm install <git URL of hookline>`. In a bundler, mark hookline as external.'
  throw new HooklineError('NO_ENGINE', [`hookline has no engine for ${platform}. ${advice}`, ...failures].join('\n  '))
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
