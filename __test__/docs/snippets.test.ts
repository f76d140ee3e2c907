/** Type-checks the calls that the manual writes in backticks, in its prose and tables. Their variables may be anything. */

import { afterAll, expect, test } from 'vitest'
import { linkedProject, removeProject, SUBPATHS, tsc, writeFiles } from '../support/project.mjs'
import { PAGES } from './pages.js'

/** The manual's usual names for hookline's objects. LangChain's `agent` has other methods. */
const OBJECTS: [start: RegExp, type: string][] = [
  [/^agent\.(?!invoke)/, 'Agent'],
  [/^bridge\./, 'ToolBridge'],
  [/^budget\./, 'BudgetMiddleware'],
  [/^limiter\./, 'RateLimitMiddleware'],
  [/^spend\./, 'SpendMiddleware'],
  [/^store\./, 'Store'],
]

const modules = await Promise.all(['hookline', ...SUBPATHS].map(async (path) => [path, await import(path)] as const))

/** What gives `name` its meaning, if `call` is one of hookline's. */
function declaration(name: string, call: string): string | undefined {
  const path = modules.find(([, exported]) => name in exported)?.[0]
  const type = OBJECTS.find(([start]) => start.test(call))?.[1]
  if (path !== undefined) return `import { ${name} } from '${path}'`
  return type && `declare const ${name}: import('hookline').${type}`
}

/** A signature marks what is optional with `?`, gives a default with `=`, and leaves things out with `…`. */
const asCode = (snippet: string): string =>
  snippet
    .replace(/\?(?=\s*[,})])/g, '')
    .replace(/(?<=[{,] \w+) = /g, ': ')
    .replaceAll('…', '...omitted')
    .replaceAll('\\|', '|')

const SNIPPETS = PAGES.filter(({ path }) => path !== 'CHANGELOG.md').flatMap(({ path, prose }) =>
  Array.from(prose.matchAll(/`([^`]+)`/g)).flatMap(([, snippet = '']) => {
    const [, call = '', name = ''] = snippet.match(/^(?:await |new )?((\w+)[\w.]*\([^…].*\))$/s) ?? []
    const head = declaration(name, call)
    return head === undefined ? [] : { title: `${path}: ${snippet}`, code: `${head}\n${asCode(snippet)}` }
  }),
)

const project = linkedProject()
afterAll(() => removeProject(project))

test('every call in backticks compiles', async () => {
  const control = { title: 'control', code: "import { toolCache } from 'hookline'\ntoolCache({ ttl })" }
  const all = [...SNIPPETS, control]
  writeFiles(project, Object.fromEntries(all.map(({ code }, at) => [`${at}.ts`, code])))
  const report = await tsc(project, { lib: ['es2023'], moduleDetection: 'force', skipLibCheck: true, noEmit: true })
  const faults = report
    .split(/^(?=\S)/m)
    .filter((item) => !/Cannot find name|No value exists in scope/.test(item))
    .map((item) => `${all[Number.parseInt(item, 10)]?.title}\n${item}`)
  expect(faults).toEqual([expect.stringMatching(/^control\n.*'ttl' does not exist/)])
  expect(SNIPPETS).not.toEqual([])
}, 300_000)
