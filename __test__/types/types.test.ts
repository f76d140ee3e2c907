import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { afterAll, expect, test } from 'vitest'
import { linkedProject, ROOT, removeProject, tsc, writeFiles } from '../support/project.mjs'

const project = linkedProject()
afterAll(() => removeProject(project))

test('a wrong command, argument or result is a compile error, and the right ones compile', async () => {
  const sample = readFileSync(join(ROOT, '__test__/types/toolsets.sample.mts'), 'utf8')
  writeFiles(project, { 'sample.mts': sample, 'control.mts': "export const control: number = 'text'" })
  const report = await tsc(project, { noEmit: true, skipLibCheck: true })
  // The control shows that the compiler has really run.
  expect(report.trim().split(/\r?\n/)).toEqual([expect.stringMatching(/^control\.mts.*TS2322/)])
})
