import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { lstatSync, readdirSync, readFileSync, renameSync, rmSync, symlinkSync } from 'node:fs'
import { join, relative } from 'node:path'
import { ConfigurationError, filesystem } from 'hookline'
import { describe, expect, test } from 'vitest'
import { type Call, callTool, isWindows, put, turn, workspace } from './workspace.js'

const OUTSIDE = /is outside the root directory/

function expectUntouched(outside: string): void {
  expect(readdirSync(outside)).toEqual(['secret.txt'])
  expect(readFileSync(join(outside, 'secret.txt'), 'utf8')).toBe('secret')
}

describe('paths', () => {
  test('no spelling of a path reaches a sibling whose name starts like the root', async () => {
    const box = workspace({ 'a/b.txt': 'b' })
    for (const folder of ['../box2', 'a/../../box2', 'missing/../../box2', box.outside, `${box.root}/../box2`]) {
      await expect(box.read(`${folder}/secret.txt`)).rejects.toThrow(OUTSIDE)
      await expect(box.read(`${folder}/missing.txt`)).rejects.toThrow(OUTSIDE)
      await expect(box.list({ dirPath: folder })).rejects.toThrow(OUTSIDE)
      await expect(box.write(`${folder}/new/x.txt`, 'x')).rejects.toThrow(OUTSIDE)
      await expect(box.edit(`${folder}/secret.txt`, { search: 's', replace: 'x' })).rejects.toThrow(OUTSIDE)
    }
    await expect(box.list({ dirPath: '..' })).rejects.toThrow(OUTSIDE)
    expectUntouched(box.outside)
  })

  test('paths that end inside work', async () => {
    const box = workspace({ 'a/b.txt': 'b', '..dots': 'b' })
    for (const path of ['./a//b.txt', 'a/../a/b.txt', '../box/a/b.txt', join(box.root, 'a/b.txt'), '..dots']) {
      expect(await box.read(path)).toBe('b')
    }
  })

  test('a root may be relative or end in a slash', async () => {
    const { root } = workspace({ 'a.txt': 'a' })
    for (const rootDirectory of [relative('.', root), `${root}/`]) {
      for (const dirPath of ['', '.', root]) {
        const listing = await callTool(filesystem({ rootDirectory }), 'list_files', { dirPath })
        expect(listing).toEqual([{ path: 'a.txt', isDirectory: false }])
      }
    }
  })

  test('a path that cannot be one gets a short message with the cause', async () => {
    const box = workspace({ 'a.txt': 'a' })
    await expect(box.read('a\0.txt')).rejects.toThrow(/NUL/)
    await expect(box.read('a/'.repeat(500_000))).rejects.toThrow(/^.{0,400}too long$/)
    await expect(box.read('')).rejects.toThrow(/is a directory/)
    await expect(box.write('', 'x')).rejects.toThrow(/is a directory/)
    await expect(box.write('new/', 'x')).rejects.toThrow(/ends with a slash/)
    await expect(box.read('missing.txt')).rejects.toThrow(/^"missing.txt" does not exist$/)
  })

  test('a root that is made anew is used, and one that is gone is reported', async () => {
    const box = workspace({ 'old.txt': '' })
    renameSync(box.root, `${box.root}.old`)
    await expect(box.list()).rejects.toThrow(/root directory has been removed/)
    put(box.root, { 'new.txt': 'new' })
    expect(await box.read('new.txt')).toBe('new')
  })
})

describe.skipIf(isWindows)('links', () => {
  test.each(['relative', 'absolute'])('%s links that lead outside are refused', async (kind) => {
    const box = workspace()
    const target = kind === 'relative' ? '../box2' : box.outside
    symlinkSync(target, join(box.root, 'folder'))
    symlinkSync(`${target}/secret.txt`, join(box.root, 'file'))
    symlinkSync(`${target}/new.txt`, join(box.root, 'dangling'))
    symlinkSync('file', join(box.root, 'chained'))
    for (const path of ['file', 'chained', 'dangling', 'folder/secret.txt', 'folder/new/x.txt', 'folder/../x.txt']) {
      await expect(box.read(path)).rejects.toThrow(OUTSIDE)
      await expect(box.write(path, 'x')).rejects.toThrow(OUTSIDE)
      await expect(box.edit(path, { search: 's', replace: 'x' })).rejects.toThrow(OUTSIDE)
    }
    await expect(box.list({ dirPath: 'folder' })).rejects.toThrow(OUTSIDE)
    expect(await box.list({ recursive: true })).toEqual(
      ['chained', 'dangling', 'file', 'folder'].map((path) => ({ path, isDirectory: false, isLink: true })),
    )
    expectUntouched(box.outside)
  })

  test.each(['real', '../box/real', '{root}/real', '{parent}/alias/real'])(
    'links to %s work, and a write through one keeps the link',
    async (spelling) => {
      const box = workspace({ 'real/a.txt': 'one' })
      symlinkSync(box.root, join(box.parent, 'alias'))
      const target = spelling.replace('{root}', box.root).replace('{parent}', box.parent)
      symlinkSync(target, join(box.root, 'folder'))
      symlinkSync(`${target}/a.txt`, join(box.root, 'file'))
      symlinkSync(`${target}/later.txt`, join(box.root, 'dangling'))

      expect(await box.read('folder/a.txt')).toBe('one')
      await box.write('file', 'two')
      await box.edit('file', { search: 'two', replace: 'three' })
      await box.write('dangling', 'later')
      await box.write('folder/deep/b.txt', 'b')
      expect(['a.txt', 'later.txt', 'deep/b.txt'].map((path) => box.text(`real/${path}`))).toEqual([
        'three',
        'later',
        'b',
      ])
      for (const link of ['file', 'dangling']) expect(lstatSync(join(box.root, link)).isSymbolicLink()).toBe(true)
      expect(await box.list({ dirPath: 'folder/deep' })).toEqual([{ path: 'folder/deep/b.txt', isDirectory: false }])
      expect(await box.list()).toContainEqual({ path: 'folder', isDirectory: true, isLink: true })
    },
  )

  test('a root given through a link is accepted in both spellings', async () => {
    const box = workspace({ 'a.txt': 'a' })
    symlinkSync(box.parent, join(box.parent, 'alias'))
    const rootDirectory = join(box.parent, 'alias/box')
    const files = filesystem({ rootDirectory })
    for (const root of [rootDirectory, box.root]) {
      expect(await callTool(files, 'read_file', { filePath: join(root, 'a.txt') })).toBe('a')
    }
    await expect(callTool(files, 'read_file', { filePath: `${rootDirectory}2/secret.txt` })).rejects.toThrow(OUTSIDE)
  })

  test('loops of links end', async () => {
    const box = workspace()
    symlinkSync('b', join(box.root, 'a'))
    symlinkSync('a', join(box.root, 'b'))
    symlinkSync('.', join(box.root, 'self'))
    await expect(box.read('a')).rejects.toThrow(/loop of links/)
    await expect(box.write('a', '')).rejects.toThrow(/loop of links/)
    expect((await box.list({ recursive: true })).map(({ path }) => path)).toEqual(['a', 'b', 'self'])
  })

  test('a link put in the place of the root is not followed', async () => {
    const box = workspace()
    rmSync(box.root, { recursive: true })
    symlinkSync(box.outside, box.root)
    await expect(box.read('secret.txt')).rejects.toThrow(/replaced by a link/)
  })

  test('nothing gets outside while another process swaps a folder for a link', async () => {
    const box = workspace({ 'real/secret.txt': 'harmless' })
    symlinkSync('../box2', join(box.root, 'link'))
    const swap = `
      const { renameSync, rmSync } = require('node:fs')
      console.log('ready')
      for (;;) for (const name of ['real', 'link']) {
        try { renameSync(name, 'place'); renameSync('place', name) } catch {
          try { rmSync('place', { recursive: true }) } catch {}
        }
      }`
    const swapper = spawn(process.execPath, ['-e', swap], { cwd: box.root })
    const calls: Call[] = [
      ['read_file', { filePath: 'place/secret.txt' }],
      ['search_and_replace', { filePath: 'place/secret.txt', edits: [{ search: 'secret', replace: 'lost' }] }],
      ['write_file', { filePath: 'place/new.txt', content: 'x' }],
    ]
    try {
      await once(swapper.stdout, 'data')
      const results = await turn([box.middleware], Array.from({ length: 500 }, () => calls).flat())
      expect(results.map(({ result }) => result)).not.toContain('secret')
    } finally {
      swapper.kill('SIGKILL')
      await once(swapper, 'exit')
    }
    expectUntouched(box.outside)
  })
})

describe('options', () => {
  test('read-only mode offers no tool that writes', async () => {
    const box = workspace({}, { readOnly: true })
    expect(box.middleware.tools.map(({ name }) => name)).toEqual([
      'list_files',
      'read_file',
      'find_files',
      'search_files',
    ])
    await expect(box.write('a.txt', 'a')).rejects.toThrow(/not found/)
    expect(readdirSync(box.root)).toEqual([])
  })

  test('a wrong option is named', () => {
    const { root } = workspace({ 'a.txt': '' })
    const wrong: [object, RegExp][] = [
      [{}, /`rootDirectory` must be/],
      [{ rootDirectory: join(root, 'missing') }, /`rootDirectory`.*does not exist/],
      [{ rootDirectory: join(root, 'a.txt') }, /`rootDirectory`.*is not a directory/],
      [{ rootDirectory: root, readonly: true }, /unknown option `readonly`/],
      [{ rootDirectory: root, maxReadBytes: 0 }, /`maxReadBytes`/],
    ]
    for (const [options, message] of wrong) {
      expect(() => filesystem(options as never)).toThrow(message)
      expect(() => filesystem(options as never)).toThrow(ConfigurationError)
    }
  })
})
