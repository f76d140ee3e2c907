import { execFileSync } from 'node:child_process'
import { linkSync, rmSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { type FilesystemOptions, ToolBridge } from 'hookline'
import { describe, expect, test } from 'vitest'
import { callTool, type Files, isWindows, turn, workspace } from './workspace.js'

function searchable(files: Files, options?: Partial<FilesystemOptions>) {
  const box = workspace(files, options)
  const lines = (name: string, args: object) =>
    callTool(box.middleware, name, { ...args }).then((text) => text.split('\n'))
  return {
    ...box,
    bridge: new ToolBridge({ middleware: [box.middleware] }),
    search: (pattern: string, args: object = {}) => lines('search_files', { pattern, ...args }),
    find: (glob: string, args: object = {}) => lines('find_files', { glob, ...args }),
  }
}

const withText = (paths: string[]): Files => Object.fromEntries(paths.map((path) => [path, 'needle']))
const pathsOf = (lines: string[]) => lines.map((line) => line.split(':')[0])

async function everyPage(page: (after?: string) => Promise<string[]>): Promise<string[][]> {
  const pages: string[][] = []
  let after: string | undefined
  do {
    const lines = await page(after)
    after = JSON.parse(/^\[Truncated.* after: (".*")\]$/.exec(lines.at(-1) ?? '')?.[1] ?? 'null') ?? undefined
    pages.push(after === undefined ? lines : lines.slice(0, -1))
  } while (after !== undefined)
  return pages
}

describe('search_files', () => {
  test('gives each matching line with its path and number, sorted by path', async () => {
    const box = searchable({ 'b.ts': 'one\nlet x = f(1)\nf(22)', 'a/c.md': 'F(3)\n', '.github/ci.yml': 'f(4)' })
    expect(await box.search('f\\(\\d+\\)')).toEqual(['.github/ci.yml:1:f(4)', 'b.ts:2:let x = f(1)', 'b.ts:3:f(22)'])
    expect(await box.search('f(3', { literal: true, ignoreCase: true })).toEqual(['a/c.md:1:F(3)'])
    expect(await box.search('^f', { dirPath: 'b.ts' })).toEqual(['b.ts:3:f(22)'])
    expect(await box.search('(?i)f', { dirPath: join(box.root, 'a') })).toEqual(['a/c.md:1:F(3)'])
    expect(await box.search('f', { glob: '*.yml' })).toEqual(['.github/ci.yml:1:f(4)'])
    expect(await box.search('absent')).toEqual(['[No matches.]'])
    await expect(box.search('f', { dirPath: 'A/C.md.' })).rejects.toThrow('does not exist')
  })

  test.each([0, 100_000])('reads text however it was saved, and no binary file (%i more bytes)', async (padding) => {
    const text = `über\r\n${'.\r\n'.repeat(padding / 4)}`
    const wide = Buffer.from(`\ufeff${text}`, 'utf16le')
    const files = {
      bom: `\ufeff${text}`,
      crlf: text,
      lf: text.replaceAll('\r', ''),
      u16be: Buffer.from(wide).swap16(),
      u16le: wide,
    }
    const box = searchable({
      ...files,
      binary: `über\n\0${text}`,
      empty: '',
      latin: Buffer.from('caf\xe9 noir', 'latin1'),
    })
    expect(await box.search('^über$')).toEqual(Object.keys(files).map((path) => `${path}:1:über`))
    expect(await box.search('noir')).toEqual(['latin:1:caf\ufffd noir'])
  })

  test('shows a long line round its match, and names a file whose line is too long to search', async () => {
    const box = searchable({
      'min.js': `${'é'.repeat(500_000)}needle${'x'.repeat(500_000)}`,
      'z.js': 'x'.repeat(17 << 20),
    })
    const [line = '', notice] = await box.search('needle')
    expect(line.length).toBeLessThan(400)
    expect(line).toMatch(/^min.js:1:é+needlex+ \[bytes \d+-\d+ of a line of 1500006\]$/)
    expect(await box.read('min.js', { skipBytes: Number(/bytes (\d+)/.exec(line)?.[1]) })).toMatch(/^é{50}needle/)
    expect(notice).toBe('[Passed over: z.js (a line is too long).]')
    await expect(box.bridge.call('search_files', { pattern: 'needle' }, { audience: 'program' })).rejects.toMatchObject(
      {
        code: 'SEARCH_INCOMPLETE',
      },
    )
  })

  test('answers a pattern that would backtrack for ever, and says why it cannot use another', async () => {
    const box = searchable({ a: `${'a'.repeat(50_000)}!` })
    expect(await box.search('^(a+)+$')).toEqual(['[No matches.]'])
    await expect(box.search('f(')).rejects.toThrow(/`pattern` cannot be used: unclosed group.*literal/)
    await expect(box.search('(?<=a)b')).rejects.toThrow('look-around')
    await expect(box.search('a\nb')).rejects.toThrow('within one line')
    await expect(box.search('((a{100}){100}){100}')).rejects.toThrow('size limit')
    await expect(box.search('a', { glob: '[' })).rejects.toThrow('`glob` cannot be used')
    await expect(box.search('a', { after: 'a' })).rejects.toThrow('`after` must be')
  })

  test('pages add up to the whole, also where a page ends inside a file', async () => {
    const paths = Array.from({ length: 150 }, (_, at) =>
      `d${at % 3}/e:${at % 2}/${100 + at}`.replace(':', isWindows ? '' : ':'),
    ).sort()
    const box = searchable(Object.fromEntries(paths.map((path) => [path, 'x\n-\nx\nx'])))
    const all = paths.flatMap((path) => [1, 3, 4].map((line) => `${path}:${line}:x`))
    const pages = await everyPage((after) => box.search('x', { after }))
    expect(pages.map(({ length }) => length)).toEqual([100, 100, 100, 100, 50])
    expect(pages.flat()).toEqual(all)
    expect((await everyPage((after) => box.search('x', { after, dirPath: paths[0], limit: 2 }))).flat()).toEqual(
      all.slice(0, 3),
    )
    expect((await everyPage((after) => box.find('*', { after, limit: 50 }))).map(({ length }) => length)).toEqual([
      50, 50, 50,
    ])
    expect(await box.bridge.call('search_files', { pattern: 'x' }, { audience: 'program' })).toBe(all.join('\n'))
    rmSync(join(box.root, paths[0] as string))
    expect((await box.search('x', { after: `${paths[0]}:1` }))[0]).toBe(all[3])
  })

  test('sees the writes before it in its turn, and stops at an abort', async () => {
    const box = searchable({})
    const results = await turn(
      [box.middleware],
      [
        ['write_file', { filePath: 'a', content: 'new' }],
        ['search_files', { pattern: 'new' }],
      ],
    )
    expect(results[1]?.result).toBe('a:1:new')
    const controller = new AbortController()
    const search = box.bridge.call('search_files', { pattern: 'new' }, { signal: controller.signal })
    controller.abort(new Error('Enough'))
    await expect(search).rejects.toThrow('Enough')
  })
})

describe('both searches', () => {
  test('take a glob for a name at any depth, or for a path from the root or from dirPath', async () => {
    const box = searchable(withText(['a.ts', 'src/b.ts', 'src/lib/c.js', 'src/lib/d.md']))
    expect(await box.find('*.ts')).toEqual(['a.ts', 'src/b.ts'])
    expect(await box.find('./*.ts')).toEqual(['a.ts'])
    expect(await box.find('src/**/*.{js,ts}')).toEqual(['src/b.ts', 'src/lib/c.js'])
    expect(await box.find('!*.{js,ts}')).toEqual(['src/lib/d.md'])
    for (const glob of ['lib/*.js', 'src/lib/*.js'])
      expect(await box.find(glob, { dirPath: 'src' })).toEqual(['src/lib/c.js'])
    expect(await box.find('*.py')).toEqual(['[No files found.]'])
  })

  test('honour every .gitignore from the root down, as people save them', async () => {
    const kept = ['app/build/a', 'app/keep.log', 'app/out', 'lib/local', 'main']
    const box = searchable({
      ...withText([...kept, 'a.log', 'app/b.log', 'app/local', 'app/gen/a', 'build/a', 'out/a']),
      '.gitignore': '\ufeff*.log\r\n# A note\r\n[\r\n/build\r\nout/\r\napp/gen\r\n.gitignore\r\n',
      'app/.gitignore': '!keep.log\n/local',
    })
    expect(pathsOf(await box.search('needle'))).toEqual(kept)
    expect(await box.find('*')).toEqual(kept)
    expect(await box.find('*', { dirPath: 'app' })).toEqual(kept.slice(0, 3))
    expect((await everyPage((after) => box.find('*', { after, limit: 1 }))).flat()).toEqual(kept)
    expect(await box.find('*', { dirPath: 'build' })).toEqual(['build/a'])
    expect(await box.search('needle', { includeIgnored: true })).toHaveLength(11)
  })

  test('show nothing that is denied, by any argument or link', async () => {
    const box = searchable(withText(['.env', '.git/config', 'a', 'keys/a.pem']))
    linkSync(join(box.root, '.env'), join(box.root, 'twin'))
    for (const args of [{}, { includeIgnored: true }, { after: '.env:0' }, { after: '.git/a:1' }]) {
      expect(await box.search('needle', args)).toEqual(['a:1:needle'])
    }
    expect(await box.find('{.env,*.pem,config}', { includeIgnored: true })).toEqual(['[No files found.]'])
    for (const dirPath of ['.git', '.env', 'twin'])
      await expect(box.search('needle', { dirPath })).rejects.toThrow('is denied')
  })

  test.skipIf(isWindows)('stay in the root, and wait for no pipe', async () => {
    const box = searchable({ 'in/a': 'secret', 'two\nlines': 'secret' })
    symlinkSync(box.outside, join(box.root, 'out'))
    symlinkSync(join(box.outside, 'secret.txt'), join(box.root, 'file'))
    symlinkSync('.', join(box.root, 'loop'))
    symlinkSync('in', join(box.root, 'door'))
    execFileSync('mkfifo', [join(box.root, 'pipe'), join(box.root, '.gitignore')])
    expect(await box.search('secret')).toEqual(['in/a:1:secret', '"two\\nlines":1:secret'])
    expect(await box.search('secret', { dirPath: 'door' })).toEqual(['door/a:1:secret'])
    expect(await box.find('../**')).toEqual(['[No files found.]'])
    for (const dirPath of ['..', 'out', 'file'])
      await expect(box.search('secret', { dirPath })).rejects.toThrow('outside')
  })
})

test('what they find counts as untrusted, and they change nothing', () => {
  expect(
    searchable({})
      .middleware.tools.filter(({ readOnly, untrusted }) => readOnly && untrusted)
      .map(({ name }) => name),
  ).toEqual(['list_files', 'read_file', 'find_files', 'search_files'])
})

test('a default page of every file tool is a few thousand tokens', async () => {
  const files = withText(Array.from({ length: 400 }, (_, at) => `${'n'.repeat(100)}${at}`))
  const box = searchable({ ...files, big: `${'needle '.repeat(40)}\n`.repeat(5000) })
  for (const page of [box.read('big'), box.list(), box.find('*'), box.search('needle')]) {
    expect(JSON.stringify(await page)).toSatisfy((text: string) => text.includes('Truncated') && text.length < 14_000)
  }
})
