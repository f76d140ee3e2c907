import { execFileSync } from 'node:child_process'
import { appendFileSync, truncateSync } from 'node:fs'
import { join } from 'node:path'
import { Agent } from 'hookline'
import { scriptedProvider } from 'hookline/testing'
import { expect, test } from 'vitest'
import { isWindows, PNG, put, seeded, workspace } from './workspace.js'

const NOTICE = /\n\[Truncated.* offset: (\d+)(?:, skipBytes: (\d+))?\.\]$/

/** Follows the notices to the end of the file. */
async function pagesOf(box: ReturnType<typeof workspace>, path: string, limit?: number): Promise<string[]> {
  const pages: string[] = []
  for (let range = {}; ; ) {
    const page = await box.read(path, { ...range, limit })
    const notice = NOTICE.exec(page)
    pages.push(page.slice(0, notice?.index))
    if (!notice) return pages
    range = { offset: Number(notice[1]), skipBytes: Number(notice[2] ?? 0) }
  }
}

test('text comes back as it is, without its byte order mark', async () => {
  const box = workspace({ 'a.txt': '\ufeffone\r\ntwo <b>é</b>\n', 'empty.txt': '', 'gif.txt': 'GIF89a is a format' })
  expect(await box.read('a.txt')).toBe('one\r\ntwo <b>é</b>\n')
  expect(await box.read('empty.txt')).toBe('')
  expect(await box.read('gif.txt')).toBe('GIF89a is a format')
})

test('offset and limit count lines, and a notice says how to go on', async () => {
  const box = workspace({ 'a.txt': '1\n2\n3\n4\n', 'bare.txt': '1\n2' })
  expect(await box.read('a.txt', { offset: 2, limit: 2 })).toBe(
    '2\n3\n\n[Truncated: lines 2-3 of a file of 8 bytes. Continue with offset: 4.]',
  )
  expect(await box.read('a.txt', { offset: 4, limit: 1 })).toBe('4\n')
  expect(await box.read('a.txt', { offset: 0 })).toBe('1\n2\n3\n4\n')
  for (const offset of [5, 6, Number.MAX_SAFE_INTEGER]) {
    await expect(box.read('a.txt', { offset })).rejects.toThrow(`has no line ${offset}: it ends at line 4`)
  }
  await expect(box.read('bare.txt', { offset: 3 })).rejects.toThrow('it ends at line 2')
  await expect(box.read('a.txt', { limit: -1 })).rejects.toThrow(/Invalid arguments.*limit/)
})

test('a large log is read in bounded pages that add up to it', async () => {
  const log = Array.from({ length: 60_000 }, (_, at) => `line ${at + 1} of the log\n`).join('')
  const box = workspace({ 'big.log': log }, { maxReadBytes: 256 * 1024 })
  const pages = await pagesOf(box, 'big.log')
  expect(pages.length).toBe(Math.ceil(log.length / (256 * 1024)))
  expect(pages.join('') === log).toBe(true)
  expect(await box.read('big.log', { offset: 60_000 })).toBe('line 60000 of the log\n')
})

test('pages of any size add up to the file, and never split a character', async () => {
  const random = seeded(7)
  for (let round = 0; round < 60; round++) {
    const text = random.text(['a', 'é', '€', '😀', '😀😀', '\n', '\r\n'], 40)
    const maxReadBytes = 4 + random.below(12)
    const box = workspace({ 'a.txt': random.pick(['', '\ufeff']) + text }, { maxReadBytes })
    const pages = await pagesOf(box, 'a.txt', random.pick([undefined, 1, 3]))
    expect(pages.join('')).toBe(text)
    for (const page of pages) expect(Buffer.byteLength(page)).toBeLessThanOrEqual(maxReadBytes)
  }
})

test('skipBytes stays in its line and starts on a whole character', async () => {
  const box = workspace({ 'a.txt': '😀b\nc' })
  expect(await box.read('a.txt', { skipBytes: 1 })).toBe('b\nc')
  expect(await box.read('a.txt', { skipBytes: 99 })).toBe('\nc')
})

test.skipIf(isWindows)('a page is read from a file far larger than memory', async () => {
  const box = workspace({ 'huge.log': 'first\n'.repeat(5000) })
  truncateSync(join(box.root, 'huge.log'), 2 ** 37)
  appendFileSync(join(box.root, 'huge.log'), 'last')
  expect(await box.read('huge.log', { offset: 4000, limit: 1 })).toMatch(/^first\n\n\[Truncated.*offset: 4001/)
  await expect(box.edit('huge.log', { search: 'a', replace: 'b' })).rejects.toThrow(/too large to edit/)
})

test('an image reaches the model as an image, and the history stays plain JSON', async () => {
  const box = workspace({ 'no-extension': PNG })
  const provider = scriptedProvider([
    { toolCalls: [{ name: 'read_file', arguments: { filePath: 'no-extension' } }] },
    'Red.',
  ])
  const { messages } = await new Agent({ provider, middleware: [box.middleware] }).run('Look.')
  expect(provider.requests[1]?.messages.at(-1)).toMatchObject({
    role: 'tool',
    content: expect.stringContaining('image/png'),
    parts: [{ type: 'image', mediaType: 'image/png', data: PNG.toString('base64') }],
  })
  expect(JSON.parse(JSON.stringify(messages))).toEqual(messages)
})

test('the content of a file decides whether it is an image', async () => {
  const heads = { jpeg: '\xff\xd8\xff\xe0\0', gif: 'GIF89a\x01\0', webp: 'RIFF\x10\0\0\0WEBPVP8 ' }
  const box = workspace({ 'fake.png': 'text', 'huge.png': Buffer.concat([PNG, Buffer.alloc(4 << 20)]) })
  for (const [format, head] of Object.entries(heads)) {
    put(box.root, { image: Buffer.from(head, 'latin1') })
    expect(await box.read('image')).toContain(`image/${format}`)
  }
  expect(await box.read('fake.png')).toBe('text')
  await expect(box.read('huge.png')).rejects.toThrow(/too large to show as an image/)
})

test('files that are not UTF-8 text say what they are', async () => {
  const box = workspace({
    'a.zip': Buffer.from('PK\x03\x04\0\0'),
    'wide.txt': Buffer.from('\ufeffhello', 'utf16le'),
    'latin.txt': Buffer.from('café\n', 'latin1'),
  })
  await expect(box.read('a.zip')).rejects.toThrow('is a binary file (6 bytes)')
  await expect(box.read('wide.txt')).rejects.toThrow(/UTF-16/)
  expect(await box.read('latin.txt')).toMatch(/^caf\ufffd\n\n\[The file is not UTF-8/)
})

test.skipIf(isWindows)('a named pipe hangs no tool', async () => {
  const box = workspace()
  execFileSync('mkfifo', [join(box.root, 'pipe')])
  await expect(box.read('pipe')).rejects.toThrow(/not a regular file/)
  await expect(box.write('pipe', 'x')).rejects.toThrow(/not a regular file/)
  await expect(box.edit('pipe', { search: 'a', replace: 'b' })).rejects.toThrow(/not a regular file/)
  await expect(box.write('pipe/a.txt', 'x')).rejects.toThrow(/not a directory/)
  await expect(box.list({ dirPath: 'pipe' })).rejects.toThrow(/not a directory/)
  expect(await box.list({ recursive: true })).toEqual([{ path: 'pipe', isDirectory: false }])
})
