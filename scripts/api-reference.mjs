// Writes docs/api.md from the declarations in dist/types and their TSDoc: `npm run docs`. With --print it only prints the page.

import { readFileSync, writeFileSync } from 'node:fs'
import { fileURLToPath } from 'node:url'
import { readApi } from './api-reference/declarations.mjs'
import { pageOf } from './api-reference/page.mjs'

process.chdir(fileURLToPath(new URL('..', import.meta.url)))
const { name, exports } = JSON.parse(readFileSync('package.json', 'utf8'))
const subpaths = Object.entries(exports)
  .filter(([, target]) => target.require)
  .map(([subpath, target]) => ({ name: name + subpath.slice(1), file: target.require.types }))

const page = pageOf(readApi(subpaths))
if (process.argv.includes('--print')) process.stdout.write(page)
else writeFileSync('docs/api.md', page)
