import { expect, test } from 'vitest'
import { ROOT, readJson } from '../support/project.mjs'

type Entry = { resolved?: string; optionalDependencies?: object }

const packages: [string, Entry][] = Object.entries(readJson(ROOT, 'package-lock.json').packages)

test('the lockfile names no registry', () => {
  expect(packages.filter(([, entry]) => entry.resolved).map(([path]) => path)).toEqual([])
})

test("the lockfile has every platform's build of each tool, not only that of the machine that wrote it", () => {
  const locked = new Set(packages.map(([path]) => path.split('node_modules/').at(-1)))
  const wanted = packages.flatMap(([, entry]) => Object.keys(entry.optionalDependencies ?? {}))
  expect(wanted.filter((name) => !locked.has(name))).toEqual([])
})
