import { join } from 'node:path'
import { expect, test } from 'vitest'
import { seeded } from '../filesystem/workspace.js'
import { library, skillFile } from './library.js'

const PLAIN = skillFile('pdf', 'Fills forms.')
const withFields = (fields: string) => `---\n${fields}\n---\nBody\n`

test.each([
  ['a byte order mark', `\ufeff${PLAIN}`],
  ['CRLF', PLAIN.replaceAll('\n', '\r\n')],
  ['CR', PLAIN.replaceAll('\n', '\r')],
  ['nothing after the closing fence', '---\nname: pdf\ndescription: Fills forms.\n---'],
  ['blank lines first, and spaces after the fences', `\n\n${PLAIN.replaceAll('---', '--- \t')}`],
  ['keys in capitals', withFields('Name: pdf\nDESCRIPTION: Fills forms.')],
  ['no space after a colon', withFields('name:pdf\ndescription:Fills forms.')],
  ['quotes and comments', withFields(`# A comment\nname: 'pdf'\ndescription: "Fills\\u0020forms." # Another`)],
  ['a folded block', withFields('description: >\n  Fills\n  forms.\nname: pdf')],
  ['a block indented with tabs', withFields('name: pdf\ndescription: >-\n\tFills\n\tforms.')],
  [
    'a hint that starts with a bracket',
    withFields('name: pdf\nargument-hint: [file] and more\ndescription: "Fills forms."'),
  ],
  [
    'nested fields of the same names',
    withFields('metadata:\n  name: a: b\n  description: no\nname: pdf\ndescription: Fills forms.'),
  ],
  ['an alias', withFields('summary: &text Fills forms.\nname: pdf\ndescription: *text')],
  ['fences in the body', `${PLAIN}---\ndescription: no\n---\n`],
])('a skill with %s loads', (_, content) => {
  const { middleware, warnings } = library({ 'pdf/SKILL.md': content })
  expect(middleware.skills).toMatchObject([{ name: 'pdf', description: 'Fills forms.' }])
  expect(warnings).toEqual([])
})

test.each([
  'Use when: the user asks about PDFs',
  '[Beta] Fills forms',
  '"Smart" forms: filled',
  '`pdftk` wrapper',
  '*Always* use this',
  '@mentions and 100%',
  '2024',
  'no',
])('the unquoted description %j is taken as written', (description) => {
  expect(library({ 'pdf/SKILL.md': skillFile('pdf', description) }).middleware.skills).toMatchObject([{ description }])
})

test.each([
  ['debugging_expert', skillFile('debugging_expert'), 'debugging_expert', /lowercase letters, digits and hyphens/],
  ['folder', skillFile('other'), 'other', /differs from its folder's/],
  ['folder', withFields('description: Text'), 'folder', /has no `name`/],
  ['folder', skillFile('n'.repeat(65)), 'n'.repeat(65), /up to 64/],
  ['pdf', skillFile('pdf', 'd'.repeat(1025)), 'pdf', /more than 1024 characters/],
  ['pdf', Buffer.from(skillFile('pdf', 'café'), 'latin1'), 'pdf', /Save it as UTF-8/],
])('a skill that breaks the specification loads with a warning (%#)', (folder, content, name, reason) => {
  const { names, warnings } = library({ [`${folder}/SKILL.md`]: content })
  expect(names).toEqual([name])
  expect(warnings).toMatchObject([{ reason: expect.stringMatching(reason), skipped: false }])
})

test.each([
  ['', /has no frontmatter/],
  ['# Only a body', /has no frontmatter/],
  ['---\nname: bad\ndescription: Text\n', /no line of `---` closes/],
  [withFields('name: bad'), /has no `description`/],
  [withFields('name: bad\ndescription: ""'), /has no `description`/],
  [withFields('name: bad\ndescription: "Never closed'), /invalid YAML/],
  [withFields('name: [bad\ndescription: Text'), /invalid YAML/],
  [withFields(`description: ${'d'.repeat(70_000)}`), /within 65536 bytes/],
  [Buffer.from(`\ufeff${PLAIN}`, 'utf16le'), /UTF-16/],
])('a skill that cannot load gives its path and reason, and the others load (%#)', (content, reason) => {
  const { folder, names, warnings } = library({ 'bad/SKILL.md': content, 'pdf/SKILL.md': PLAIN })
  expect(names).toEqual(['pdf'])
  expect(warnings).toEqual([
    { path: join(folder, 'bad/SKILL.md'), reason: expect.stringMatching(reason), skipped: true },
  ])
})

test('YAML that nests or expands without end harms nothing', () => {
  const laughs = Array.from({ length: 30 }, (_, at) => `a${at + 1}: &a${at + 1} [${`*a${at},`.repeat(9)}]`)
  const fields = [
    'x: '.concat('['.repeat(30_000)),
    'x:\n'.concat('- '.repeat(20_000)),
    ['a0: &a0 x', ...laughs].join('\n'),
  ]
  const files = fields.map((field, at) => [`s${at}/SKILL.md`, withFields(`${field}\nname: s${at}\ndescription: Text`)])
  expect(library(Object.fromEntries(files)).names).toEqual(['s0', 's1', 's2'])
})

test('random frontmatter either loads or is reported', () => {
  const random = seeded(13)
  const pieces = [
    ...':-#"\'[]{}|>&*!%@`?,\\\t\n\r é😀\u0085\u2028\u001b',
    ': ',
    '\n  ',
    '\n---',
    'word',
    '\ndescription: ',
  ]
  const names = Array.from({ length: 600 }, (_, at) => `s${at}`)
  const files = names.map((name) => [`${name}/SKILL.md`, skillFile(name, random.text(pieces, 12))])
  const { folder, middleware, warnings } = library(Object.fromEntries(files))
  const accounted = [...middleware.skills, ...warnings.filter(({ skipped }) => skipped)].map(({ path }) => path)
  expect(accounted.sort()).toEqual(names.map((name) => join(folder, name, 'SKILL.md')).sort())
  expect(middleware.skills.length).toBeGreaterThan(300)
  for (const { description } of middleware.skills) expect(description).not.toBe('')
})

test('a quoted description comes back exactly, whatever is wrong with the other fields', () => {
  const random = seeded(17)
  const pieces = [...':-#"\'[]{}|>&*\\\n é😀', ': ', '---']
  const descriptions = Array.from({ length: 300 }, () => `a${random.text(pieces, 10)}z`)
  const noise = () => `hint: ${random.text(pieces, 5).replaceAll('\n', '')}`
  const name = (at: number) => `s${1000 + at}`
  const files = descriptions.map((description, at) => [
    `${name(at)}/SKILL.md`,
    withFields(`${noise()}\nname: ${name(at)}\ndescription: ${JSON.stringify(description)}\nother-${noise()}`),
  ])
  expect(library(Object.fromEntries(files)).middleware.skills.map(({ description }) => description)).toEqual(
    descriptions,
  )
})
