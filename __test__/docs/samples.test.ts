/** Type-checks and runs every `ts` block of the manual. For one page: `npx vitest run __test__/docs -t cache.md`. */

import { mkdirSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest'
import { startModelServer } from '../support/model-server.mjs'
import { linkedProject, node, removeProject, tsc } from '../support/project.mjs'
import { hasRedis, startRedis } from '../support/redis.mjs'
import { type Block, PAGES } from './pages.js'

const outputOf = (block?: Block) => (block?.isOutput ? block.code : undefined)

const SAMPLES = PAGES.flatMap(({ path, blocks }) => {
  const files = blocks.filter(({ file }) => file !== undefined)
  return blocks
    .filter(({ language, file }) => /^(ts|typescript)$/.test(language) && file === undefined)
    .map(({ line, code }) => ({
      title: `${path}:${line}`,
      folder: `${path.replace(/\W/g, '-')}-${line}`,
      code,
      output: outputOf(blocks.find((next) => next.line > line)),
      // Of two files with one name, the last one above the sample is written last.
      files: [...files.filter((file) => file.line > line).reverse(), ...files.filter((file) => file.line < line)],
    }))
})

let project: string
/** What tsc has to say, each item starting with a file's path. */
let diagnostics: string[]

beforeAll(async () => {
  project = linkedProject()
  for (const { folder, code, files } of SAMPLES) {
    for (const each of [...files, { file: 'sample.ts', code }]) {
      const path = join(project, folder, each.file as string)
      mkdirSync(dirname(path), { recursive: true })
      writeFileSync(path, each.code)
    }
  }
  const report = await tsc(project, { moduleDetection: 'force', skipLibCheck: true })
  diagnostics = report.split(/^(?=\S)/m).filter(Boolean)
}, 300_000)

afterAll(() => removeProject(project))

test('tsc finds nothing wrong outside the samples', () => {
  expect(diagnostics.filter((item) => !SAMPLES.some(({ folder }) => item.startsWith(`${folder}/`)))).toEqual([])
})

for (const { title, folder, code, output } of SAMPLES) {
  const needsRedis = code.includes('REDIS_URL')
  test.skipIf(needsRedis && !hasRedis)(`${title} compiles, runs and exits`, async () => {
    expect(diagnostics.filter((item) => item.startsWith(`${folder}/`))).toEqual([])
    const model = await startModelServer()
    onTestFinished(() => model.close())
    const redis = needsRedis ? await startRedis() : undefined
    onTestFinished(() => redis?.stop())
    const { stdout } = await node(join(project, folder), ['sample.js'], { ...model.env, REDIS_URL: redis?.url })
    if (output !== undefined) expect(stdout).toBe(output)
  })
}
