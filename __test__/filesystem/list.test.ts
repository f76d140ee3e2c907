import { rmSync, utimesSync } from 'node:fs'
import { join } from 'node:path'
import { filesystem, type Middleware } from 'hookline'
import { expect, test } from 'vitest'
import { callTool, type Item, put, seeded, workspace } from './workspace.js'

const pathsOf = (items: Item[]) => items.flatMap(({ path }) => path ?? [])

async function allPages(middleware: () => Middleware, args: object): Promise<string[]> {
  const paths: string[] = []
  let after: string | undefined
  do {
    const page = await callTool<Item[]>(middleware(), 'list_files', { ...args, after })
    paths.push(...pathsOf(page))
    after = page.at(-1)?.after
  } while (after !== undefined)
  return paths
}

test('a listing is sorted, has parents before children, and its paths start at the root', async () => {
  const box = workspace({ 'b.txt': '', 'a/z.txt': '', 'a/c/d.txt': '', 'a.txt': '', '.editorconfig': '' })
  expect(await box.list()).toEqual([
    { path: '.editorconfig', isDirectory: false },
    { path: 'a', isDirectory: true },
    { path: 'a.txt', isDirectory: false },
    { path: 'b.txt', isDirectory: false },
  ])
  for (const dirPath of ['a', './a/', 'a/c/..', join(box.root, 'a')]) {
    expect(pathsOf(await box.list({ dirPath, recursive: true }))).toEqual(['a/c', 'a/c/d.txt', 'a/z.txt'])
  }
})

test('names are sorted by code point, however much of them is shared', async () => {
  const random = seeded(9)
  const name = () => `shared-${random.pick(['', 'long-long-long-'])}${random.text(['a', '0', '€', '😀', 'ｚ'], 6)}`
  const names = [...new Set(Array.from({ length: 200 }, name))]
  const box = workspace(Object.fromEntries(names.map((each) => [each, ''])))
  expect(pathsOf(await box.list())).toEqual(names.sort((a, b) => Buffer.from(a).compare(Buffer.from(b))))
})

test('a missing directory or a file is an error, not an empty list', async () => {
  const box = workspace({ 'a.txt': '' })
  await expect(box.list({ dirPath: 'missing' })).rejects.toThrow(/does not exist/)
  await expect(box.list({ dirPath: 'a.txt' })).rejects.toThrow(/is not a directory/)
  await expect(box.list({ path: 'a' })).rejects.toThrow(/Invalid arguments.*path/)
})

test('a wide folder comes in pages with a notice, whatever limit the model asks for', async () => {
  const names = Array.from({ length: 1500 }, (_, at) => `file-${String(at).padStart(4, '0')}`)
  const box = workspace(Object.fromEntries(names.map((name) => [name, ''])), { maxReadBytes: 256 * 1024 })
  const page = await box.list()
  expect(pathsOf(page)).toEqual(names.slice(0, 1000))
  expect(page.at(-1)).toEqual({ notice: expect.stringMatching(/^Truncated after 1000/), after: 'file-0999' })
  expect(await box.list({ after: 'file-0999', limit: 500 })).toHaveLength(500)

  const small = filesystem({ rootDirectory: box.root, maxReadBytes: 2000 })
  expect(JSON.stringify(await callTool(small, 'list_files', { limit: 1e9 })).length).toBeLessThan(2300)
  expect(await allPages(() => small, {})).toEqual(names)
})

test('pages of any size add up to the tree, on one instance or on a new one each time', async () => {
  const random = seeded(3)
  const name = () => random.pick(['a', 'a b', 'a-b', 'a.b', 'é', '😀', 'z'])
  for (let round = 0; round < 8; round++) {
    const file = () => `top/${Array.from({ length: 1 + random.below(4) }, name).join('/')}.txt`
    const box = workspace(Object.fromEntries(Array.from({ length: 15 }, () => [file(), ''])))
    for (const args of [{ recursive: true }, { recursive: true, dirPath: 'top' }, { dirPath: 'top' }]) {
      const whole = pathsOf(await box.list(args))
      const paged = { ...args, limit: 1 + random.below(4) }
      expect(await allPages(() => box.middleware, paged)).toEqual(whole)
      expect(await allPages(() => filesystem({ rootDirectory: box.root }), paged)).toEqual(whole)
    }
  }
})

test('the next page shows what changed after the page before', async () => {
  const box = workspace({ 'a/1': '', 'a/2': '', b: '', d: '' })
  utimesSync(box.root, 1, 1)
  const after = (await box.list({ recursive: true, limit: 2 })).at(-1)?.after
  expect(after).toBe('a/1')
  rmSync(join(box.root, 'a'), { recursive: true })
  put(box.root, { c: '' })
  expect(pathsOf(await box.list({ recursive: true, after }))).toEqual(['b', 'c', 'd'])
})

test('`after` leads nowhere else', async () => {
  const box = workspace({ 'a/1': '' })
  expect(pathsOf(await box.list({ recursive: true, after: '../box2/a' }))).toEqual(['a', 'a/1'])
  await expect(box.list({ dirPath: 'a', after: 'b/1' })).rejects.toThrow(/`after` is not a path in this listing/)
})
