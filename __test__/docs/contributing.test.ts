import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { ROOT, readPage } from './pages.js'

const unindented = (code: string) => code.replaceAll('\r\n', '\n').replace(/^ +/gm, '')

test.each([
  ['rust', 'src/policies/retry.rs'],
  ['js', 'js/builtins/retry.ts'],
])('the %s in CONTRIBUTING.md is quoted from %s', (language, path) => {
  const source = unindented(readFileSync(join(ROOT, path), 'utf8'))
  const excerpts = readPage('CONTRIBUTING.md').blocks.filter((block) => block.language === language)
  expect(excerpts).not.toEqual([])
  for (const { code } of excerpts) expect(source).toContain(unindented(code))
})
