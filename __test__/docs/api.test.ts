import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { node, ROOT } from '../support/project.mjs'

test('docs/api.md is current', async () => {
  const { stdout } = await node(ROOT, ['scripts/api-reference.mjs', '--print'])
  const page = readFileSync(join(ROOT, 'docs/api.md'), 'utf8').replaceAll('\r\n', '\n')
  expect(page, 'docs/api.md is stale. Run `npm run docs`').toBe(stdout)
})
