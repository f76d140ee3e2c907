import { expect, test } from 'vitest'
import { CODES } from '../types/codes.js'
import { PAGES } from './pages.js'

// The API reference is made from the union itself.
const MANUAL = PAGES.filter(({ path }) => path.startsWith('docs/') && path !== 'docs/api.md')

test('the manual names every error code', () => {
  expect(CODES.filter((code) => !MANUAL.some(({ prose }) => prose.includes(`\`${code}\``)))).toEqual([])
})

test('the tables of error codes have no others', () => {
  const tables = MANUAL.flatMap(({ prose }) => prose.match(/^\| `?code`? \|.*\n(\|.*\n)+/gim) ?? [])
  const firstCells = tables.flatMap((table) => table.match(/^\|[^|]*/gm) ?? [])
  const listed = firstCells.flatMap((cell) => cell.match(/(?<=`)[A-Z_]+(?=`)/g) ?? [])
  expect(listed).toContain('INVALID_OPTION')
  expect(listed.filter((code) => !CODES.includes(code))).toEqual([])
})
