import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import {
  chmodSync,
  chownSync,
  linkSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  truncateSync,
  watch,
} from 'node:fs'
import { join } from 'node:path'
import { filesystem, type Tool, type ToolCallInfo } from 'hookline'
import { describe, expect, test } from 'vitest'
import { type Call, isWindows, seeded, turn, workspace } from './workspace.js'

const edit = (filePath: string, search: string, replace: string): Call => [
  'search_and_replace',
  { filePath, edits: [{ search, replace }] },
]

/** Straight to the tool, as a framework calls it. */
const execute = (tools: Tool[], [name, args]: Call, signal?: AbortSignal) =>
  tools.find((tool) => tool.name === name)?.execute(args, { signal } as ToolCallInfo)

describe('writing', () => {
  test('creates directories, replaces content, and leaves nothing else behind', async () => {
    const box = workspace()
    await box.write('a/b/c.txt', 'a much longer first text')
    expect(await box.write('a/b/c.txt', 'é\r\n')).toBe('Wrote 4 bytes to a/b/c.txt.')
    expect(box.text('a/b/c.txt')).toBe('é\r\n')
    await expect(box.write('a/b', '')).rejects.toThrow(/is a directory/)
    expect(readdirSync(join(box.root, 'a/b'))).toEqual(['c.txt'])
  })

  test.skipIf(isWindows).each([0o755, 0o600, 0o666])('keeps the mode %o', async (mode) => {
    const box = workspace({ 'a.sh': 'one' })
    chmodSync(join(box.root, 'a.sh'), mode)
    await box.write('a.sh', 'two')
    await box.edit('a.sh', { search: 'two', replace: 'three' })
    expect(statSync(join(box.root, 'a.sh')).mode & 0o7777).toBe(mode)
  })

  test('gives a new file the mode that Node would', async () => {
    const box = workspace({ 'node.txt': '' })
    await box.write('new.txt', '')
    expect(statSync(join(box.root, 'new.txt')).mode).toBe(statSync(join(box.root, 'node.txt')).mode)
  })

  test.runIf(process.getuid?.() === 0)('keeps the owner', async () => {
    const box = workspace({ 'a.txt': '' })
    chownSync(join(box.root, 'a.txt'), 1234, 5678)
    await box.write('a.txt', 'new')
    expect(statSync(join(box.root, 'a.txt'))).toMatchObject({ uid: 1234, gid: 5678 })
  })

  test('respects a read-only file', async () => {
    const box = workspace({ 'a.txt': 'one' })
    chmodSync(join(box.root, 'a.txt'), 0o444)
    await expect(box.write('a.txt', 'two')).rejects.toThrow(/read-only/)
    await expect(box.edit('a.txt', { search: 'one', replace: 'two' })).rejects.toThrow(/read-only/)
    expect(box.text('a.txt')).toBe('one')
  })

  test.runIf(process.getuid?.() === 0)("respects another user's files and folders", () => {
    const box = workspace({ 'theirs.txt': 'one', 'private/a.txt': '' })
    const modes = { '..': 0o755, '.': 0o777, 'theirs.txt': 0o644, private: 0o700 }
    for (const [path, mode] of Object.entries(modes)) chmodSync(join(box.root, path), mode)
    const script = `
      const [list, , write] = require('hookline').filesystem({ rootDirectory: process.argv[1] }).tools
      process.setuid(1234)
      const calls = [list.execute({ recursive: true }), write.execute({ filePath: 'theirs.txt', content: 'two' })]
      Promise.all(calls.map((call) => call.catch((error) => error.message))).then(JSON.stringify).then(console.log)`
    expect(JSON.parse(execFileSync(process.execPath, ['-e', script, box.root], { encoding: 'utf8' }))).toEqual([
      [
        { path: 'private', isDirectory: true, unreadable: true },
        { path: 'theirs.txt', isDirectory: false },
      ],
      '"theirs.txt" is read-only',
    ])
  })

  test('never changes the other name of a hard link', async () => {
    const box = workspace()
    linkSync(join(box.outside, 'secret.txt'), join(box.root, 'shared.txt'))
    await box.write('shared.txt', 'new')
    expect(readFileSync(join(box.outside, 'secret.txt'), 'utf8')).toBe('secret')
  })

  test('a process killed during a write leaves the old file or the new one, and a clean listing', async () => {
    const size = 8 << 20
    const box = workspace({ 'a.txt': 'a'.repeat(size) })
    const writer = `
      const write = require('hookline').filesystem({ rootDirectory: process.argv[1] }).tools[2]
      const contents = ['b', 'a'].map((letter) => letter.repeat(${size}))
      void (async () => { for (;;) for (const content of contents) await write.execute({ filePath: 'a.txt', content }) })()`
    for (const eventsBeforeKill of [1, 2, 3, 5, 8, 13]) {
      const child = spawn(process.execPath, ['-e', writer, box.root], { stdio: 'inherit' })
      let events = 0
      const watcher = watch(box.root, () => ++events === eventsBeforeKill && child.kill('SIGKILL'))
      const [, signal] = await once(child, 'exit')
      watcher.close()
      expect(signal).toBe('SIGKILL')
      const content = box.bytes('a.txt')
      expect(['a', 'b'].some((letter) => content.equals(Buffer.alloc(size, letter)))).toBe(true)
      expect(await box.list()).toEqual([{ path: 'a.txt', isDirectory: false }])
    }
  })
})

describe('order', () => {
  test('edits of one file in one turn all apply, in call order', async () => {
    const box = workspace({ 'a.txt': '<0>' })
    const calls = Array.from({ length: 200 }, (_, at) => edit('a.txt', `<${at}>`, `<${at + 1}>`))
    expect((await turn([box.middleware], calls)).filter(({ error }) => error)).toEqual([])
    expect(box.text('a.txt')).toBe('<200>')
  })

  test('reads and listings see the writes before them, and not those after', async () => {
    const box = workspace()
    const results = await turn(
      [box.middleware],
      [
        ['list_files', {}],
        ['write_file', { filePath: 'a.txt', content: 'one' }],
        ['read_file', { filePath: 'a.txt' }],
        ['list_files', {}],
        edit('a.txt', 'one', 'two'),
        ['read_file', { filePath: 'a.txt' }],
      ],
    )
    const seen = [0, 2, 3, 5].map((at) => results[at]?.result)
    expect(seen).toEqual([[], 'one', [{ path: 'a.txt', isDirectory: false }], 'two'])
  })

  test.skipIf(isWindows)('the order holds across instances, nested roots and links', async () => {
    const box = workspace({ 'sub/a.txt': '<0>', 'other/b.txt': '' })
    symlinkSync('sub/a.txt', join(box.root, 'link'))
    const toolsIn = (folder: string) => filesystem({ rootDirectory: join(box.root, folder) }).tools
    const ways = [
      [toolsIn('.'), 'sub/a.txt'],
      [toolsIn('.'), 'link'],
      [toolsIn('sub'), 'a.txt'],
      [toolsIn('..'), 'box/link'],
    ] as const
    const other = toolsIn('other')
    const random = seeded(5)
    const reads: unknown[] = []
    const writes = Array.from({ length: 200 }, (_, at) => {
      const [[readers, filePath], [writers, path]] = [random.pick(ways), random.pick(ways)]
      reads.push(execute(readers, ['read_file', { filePath }]))
      const elsewhere = execute(other, ['write_file', { filePath: 'b.txt', content: String(at) }])
      return [elsewhere, execute(writers, edit(path, `<${at}>`, `<${at + 1}>`))]
    })
    await Promise.all(writes.flat())
    expect(await Promise.all(reads)).toEqual(reads.map((_, at) => `<${at}>`))
    expect([box.text('sub/a.txt'), box.text('other/b.txt')]).toEqual(['<200>', '199'])
  })

  test.skipIf(isWindows)('an abort ends a long read, and a write that waits behind it never happens', async () => {
    const box = workspace({ 'a.txt': 'one', 'huge.log': 'text'.repeat(4000) })
    truncateSync(join(box.root, 'huge.log'), 2 ** 39)
    const { tools } = box.middleware
    const [reading, writing] = [new AbortController(), new AbortController()]
    const read = execute(tools, ['read_file', { filePath: 'huge.log', offset: 2 }], reading.signal)
    const write = execute(tools, ['write_file', { filePath: 'a.txt', content: 'two' }], writing.signal)
    const later = execute(tools, ['read_file', { filePath: 'a.txt' }])
    expect(await workspace({ 'b.txt': 'not held up' }).read('b.txt')).toBe('not held up')
    writing.abort(new Error('no write'))
    await expect(write).rejects.toThrow('no write')
    reading.abort(new Error('no read'))
    await expect(read).rejects.toThrow('no read')
    expect(await later).toBe('one')
  })
})
