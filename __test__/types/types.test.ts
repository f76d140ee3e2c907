import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { afterAll, expect, test } from 'vitest'
import { linkedProject, ROOT, removeProject, tsc, writeFiles } from '../support/project.mjs'

const project = linkedProject()
afterAll(() => removeProject(project))

const BUNDLER = { module: 'preserve', moduleResolution: 'bundler' }

// Each is compiled alone, because what one declares would hold for the others too.
test.each([
  ['a wrong command, argument or result', 'toolsets', 'sample.mts', {}],
  ['a wrong error code', 'errors', 'sample.mts', {}],
  ['the use of metadata that is not declared', 'untyped', 'sample.mts', {}],
  ['metadata against its declaration, in an ES module,', 'declared', 'sample.mts', {}],
  ['metadata against its declaration, in CommonJS,', 'declared', 'sample.cts', {}],
  ['metadata against its declaration, in a bundler,', 'declared', 'sample.ts', BUNDLER],
])('%s is a compile error, and the rest compiles', async (_, name, file, options) => {
  const sample = readFileSync(join(ROOT, `__test__/types/${name}.sample.mts`), 'utf8')
  writeFiles(project, { [file]: sample, 'control.mts': "export const control: number = 'text'" })
  const report = await tsc(project, { ...options, noEmit: true, skipLibCheck: true }, [file, 'control.mts'])
  // The control shows that the compiler has really run.
  expect(report.trim().split(/\r?\n/)).toEqual([expect.stringMatching(/^control\.mts.*TS2322/)])
})
