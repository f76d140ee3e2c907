/** The compiler holds TypeScript's codes to `ErrorCode`. This holds Rust's, and finds a code that nothing raises. */

import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { ROOT } from '../support/project.mjs'
import { CODES } from './codes.js'

function codesIn(folder: string, extension: string, read: (source: string) => string[] | null): string[] {
  const paths = readdirSync(join(ROOT, folder), { recursive: true, encoding: 'utf8' })
  return paths
    .filter((path) => path.endsWith(extension) && !/tests\.rs$|^simulation/.test(path))
    .flatMap((path) => read(readFileSync(join(ROOT, folder, path), 'utf8')) ?? [])
}

/** Where a file passes the code in a variable, each of its texts in capitals is taken for one. */
function raisedInRust(whole: string): string[] | null {
  const [source = ''] = whole.split(/#\[cfg\(test\)\]\s*mod tests/)
  const isComputed = /Refusal::new\(\s*[^"\s]/.test(source)
  return source.match(isComputed ? /(?<=")[A-Z_]{4,}(?=")/g : /(?<=(Refusal|Self)::new\(\s*")[A-Z_]{4,}(?=")/g)
}

test('`ErrorCode` has exactly the codes that are raised', () => {
  const inRust = codesIn('src', '.rs', raisedInRust)
  const inTypeScript = codesIn('js', '.ts', (source) => source.match(/(?<=(Error|super)\(\s*')[A-Z_]{4,}(?=')/g))
  expect(CODES.toSorted()).toEqual([...new Set([...inRust, ...inTypeScript])].sort())
})
