import { describe, expect, test } from 'vitest'
import { put, seeded, workspace } from './workspace.js'

async function edited(content: string, search: string, replace: string, all?: boolean): Promise<string> {
  const box = workspace({ 'a.txt': content })
  await box.edit('a.txt', { search, replace, all })
  return box.text('a.txt')
}

describe('matching', () => {
  test('search and replacement are literal', async () => {
    expect(await edited('price = (a.*b)', '(a.*b)', "$& $$ $' $1 \\n")).toBe("price = $& $$ $' $1 \\n")
  })

  test.each([
    ['x x x', 'y', /edit 1 has 0 matches/],
    ['x x x', 'x', /edit 1 has 3 matches/],
    ['aaa', 'aa', /at least 2 matches, which overlap/],
    ['a\rb', 'a\nb', /0 matches.*carriage return/],
    ['abc', '', /empty `search`/],
  ])('in %j, a search for %j is refused', async (content, search, message) => {
    const box = workspace({ 'a.txt': content })
    await expect(box.edit('a.txt', { search, replace: '!' })).rejects.toThrow(message)
    expect(box.text('a.txt')).toBe(content)
  })

  test('`all` replaces from left to right, and says how many', async () => {
    const box = workspace({ 'a.txt': 'aaaaa' })
    expect(await box.edit('a.txt', { search: 'aa', replace: 'aab', all: true })).toMatch(/1 edit .*2 replacements/)
    expect(box.text('a.txt')).toBe('aabaaba')
  })

  test('edits build on each other, and one that fails undoes them all', async () => {
    const box = workspace({ 'a.txt': 'one' })
    await box.edit('a.txt', { search: 'one', replace: 'two' }, { search: 'two', replace: 'three' })
    const failing = box.edit('a.txt', { search: 'three', replace: 'four' }, { search: 'five', replace: 'six' })
    await expect(failing).rejects.toThrow(/was not changed: edit 2 has 0 matches/)
    expect(box.text('a.txt')).toBe('three')
  })

  test('an edit that would blow the file up is refused', async () => {
    const box = workspace({ 'a.txt': 'a'.repeat(1 << 20) })
    const edit = box.edit('a.txt', { search: 'a', replace: 'b'.repeat(1 << 20), all: true })
    await expect(edit).rejects.toThrow(/too large to edit/)
    expect(box.bytes('a.txt')).toHaveLength(1 << 20)
  })

  test('long runs of one character are searched in linear time', async () => {
    const box = workspace({ 'a.txt': 'a'.repeat(1 << 20) })
    await expect(box.edit('a.txt', { search: 'a'.repeat(600_000), replace: '' })).rejects.toThrow(/overlap/)
    expect(await box.edit('a.txt', { search: 'aaaa', replace: '\n', all: true })).toMatch(/262144 replacements/)
  })
})

describe('line endings', () => {
  test.each([
    ['a\r\nb\r\nc\nd\r\n', 'a\nb', 'x\ny\nz', 'x\r\ny\r\nz\r\nc\nd\r\n'],
    ['a\r\nb\nc\r\n', 'a\nb\nc', 'A\nB\nC', 'A\r\nB\nC\r\n'],
    ['a\nb\n', 'a\r\nb', 'x\r\ny', 'x\ny\n'],
    ['a\r\nb\n', 'a', 'x\ny', 'x\r\ny\r\nb\n'],
    ['a\r\nb', 'b', 'x\ny', 'a\r\nx\r\ny'],
    ['a\r\nb\r\nc', '\nb', '', 'a\r\nc'],
    ['a\r\nb\r\nc', 'b\n', '', 'a\r\nc'],
    ['a', 'a', 'x\r\ny', 'x\r\ny'],
    ['a\rb\rc', 'a\rb', 'x\ry', 'x\ry\rc'],
    ['\ufeffa\r\nb', 'a\nb', 'x\ny', '\ufeffx\r\ny'],
    ['\ufeffa', '\ufeffa', 'x', '\ufeffx'],
  ])('in %j, %j becomes %j', async (content, search, replace, expected) => {
    expect(await edited(content, search, replace)).toBe(expected)
  })

  test('matches are counted across both endings, and each keeps its own', async () => {
    await expect(edited('a\nb a\r\nb', 'a\nb', '')).rejects.toThrow(/has 2 matches/)
    expect(await edited('a\nb a\r\nb', 'a\nb', 'x\ny', true)).toBe('x\ny x\r\ny')
  })
})

describe('other encodings', () => {
  test('an ASCII edit leaves the other bytes of a Latin-1 file as they were', async () => {
    const box = workspace({ 'a.txt': Buffer.from('café = 1\n', 'latin1') })
    await box.edit('a.txt', { search: '= 1', replace: '= 2' })
    expect(box.bytes('a.txt').toString('latin1')).toBe('café = 2\n')
  })

  test.each([
    ['Latin-1', Buffer.from('café = 1', 'latin1'), '1', 'é', /not UTF-8/],
    ['Windows-1252', Buffer.from('café', 'latin1'), 'café', 'tea', /not UTF-8/],
    ['Shift JIS', Buffer.from([0x95, 0x5c]), '\\', '/', /not UTF-8/],
    ['UTF-16', Buffer.from('\ufeff1', 'utf16le'), '1', '22', /UTF-16/],
    ['binary', Buffer.from('1\0'), '1', '22', /binary/],
  ])('an edit that would corrupt a %s file is refused', async (_, content, search, replace, message) => {
    const box = workspace({ 'a.txt': content })
    await expect(box.edit('a.txt', { search, replace })).rejects.toThrow(message)
    expect(box.bytes('a.txt')).toEqual(content)
  })
})

test('random edits agree with a regular expression that matches either ending', async () => {
  const random = seeded(11)
  const box = workspace()
  const pieces = ['a', 'b', 'é', '$&', '\n', '\r\n']
  const literal = (text: string) => text.replaceAll('$', '\\$').replace(/\r?\n/g, '(?:\\r\\n|(?<!\\r)\\n)')
  let applied = 0
  for (let round = 0; round < 600; round++) {
    const content = random.pick(['', '\ufeff']) + random.text(pieces, 14)
    const search = random.pick(pieces) + random.text(pieces, 2)
    const replace = random.text(pieces, 3)
    const all = random.below(2) === 0
    put(box.root, { 'a.txt': content })
    const places = content.match(new RegExp(`(?=${literal(search)})`, 'g'))?.length ?? 0
    const outcome = box.edit('a.txt', { search, replace, all })
    if (places === 0 || (places > 1 && !all)) {
      await expect(outcome).rejects.toThrow(/matches/)
      expect(box.text('a.txt')).toBe(content)
      continue
    }
    await outcome
    applied++
    const kept = content.split(new RegExp(literal(search))).map((text) => text.replaceAll('$', '\\$'))
    expect(box.text('a.txt')).toMatch(new RegExp(`^${kept.join(literal(replace))}$`))
  }
  expect(applied).toBeGreaterThan(100)
})
