import { existsSync, linkSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { skills, ToolBridge } from 'hookline'
import { describe, expect, test } from 'vitest'
import { skillFile } from '../skills/library.js'
import { callTool, type Item, isWindows, tempFolder, workspace } from './workspace.js'

const REPOSITORY = { '.env': 'KEY=1', '.git/config': 'KEY=1', '.git/hooks/a': '', 'src/a.ts': 'code' }
const empty = (paths: string[]) => Object.fromEntries(paths.map((path) => [path, '']))
const filesOf = (items: Item[]) => items.filter(({ isDirectory }) => !isDirectory).map(({ path }) => path)

async function expectDenied(box: ReturnType<typeof workspace>, path: string): Promise<void> {
  await expect(box.read(path), path).rejects.toThrow('is denied')
  await expect(box.write(path, 'x'), path).rejects.toThrow('is denied')
  await expect(box.edit(path, { search: 'KEY', replace: 'x' }), path).rejects.toThrow('is denied')
}

describe('by default', () => {
  test('version control, settings with secrets, keys and credentials are out of reach', async () => {
    const denied = [
      ...['.env', '.env.local', 'app/.env.production', 'app/prod.env', '.envrc', '.git/HEAD', 'lib/.git/HEAD'],
      ...['tls/server.key', 'a.pem', 'id_rsa', 'keys/id_ed25519', '.ssh/config', '.aws/credentials', '.npmrc'],
      ...['.netrc', '.git-credentials', 'credentials.json', 'home/.docker/config.json', 'a\nb/.env'],
    ].filter((path) => !isWindows || !path.includes('\n'))
    const allowed = [
      ...['.env.example', '.env.local.sample', '.github/ci.yml', '.gitignore', 'credentials.ts', 'env.ts'],
      ...['example.env', 'id_rsa.pub', 'key.ts'],
    ]
    const box = workspace(empty([...denied, ...allowed]))
    for (const path of denied) await expectDenied(box, path)
    for (const path of allowed) expect(await box.read(path)).toBe('')
    expect(filesOf(await box.list({ recursive: true }))).toEqual(allowed)
  })

  test('a denied path cannot be created, and the error does not tell whether it exists', async () => {
    const box = workspace()
    await expectDenied(box, '.git/hooks/pre-commit')
    expect(existsSync(join(box.root, '.git'))).toBe(false)
    const bridge = new ToolBridge({ middleware: [box.middleware] })
    await expect(bridge.call('read_file', { filePath: '.env' })).rejects.toMatchObject({ code: 'PATH_DENIED' })
  })

  test('no spelling reaches it', async () => {
    const box = workspace(REPOSITORY)
    const spellings = ['./.env', 'src/../.env', '../box/.env', join(box.root, '.env'), '.ENV', '.env.', '.env ']
    for (const path of [...spellings, '.Git/config', '.g\u200cit/config', '.git./config']) await expectDenied(box, path)
    expect(box.text('.env')).toBe('KEY=1')
  })

  test.skipIf(isWindows)('no symbolic link reaches it, nor is such a link listed', async () => {
    const box = workspace(REPOSITORY)
    const links = { a: '.env', b: 'a', c: '.git', d: join(box.root, '.git/hooks/new'), '.env.local': 'src/a.ts' }
    for (const [name, target] of Object.entries(links)) symlinkSync(target, join(box.root, name))
    for (const path of ['a', 'b', 'c/config', 'c/hooks/new', 'd', '.env.local']) await expectDenied(box, path)
    await expect(box.list({ dirPath: 'c' })).rejects.toThrow('is denied')
    expect(await box.list()).toEqual([{ path: 'src', isDirectory: true }])
  })

  test('no hard link reaches it, while other hard links work', async () => {
    const box = workspace(REPOSITORY)
    const link = (from: string, to: string) => linkSync(join(box.root, from), join(box.root, to))
    link('src/a.ts', 'b.ts')
    expect(await box.read('b.ts')).toBe('code')
    link('.env', 'notes.txt')
    link('.git/config', 'src/config')
    for (const path of ['notes.txt', 'src/config']) await expectDenied(box, path)
  })

  test('a listing cannot be continued into it, and has no page for it', async () => {
    const box = workspace({ ...REPOSITORY, 'z.pem': '' })
    expect(filesOf(await box.list({ recursive: true, after: '.git/a' }))).toEqual(['src/a.ts'])
    expect(await box.list({ limit: 1 })).toEqual([{ path: 'src', isDirectory: true }])
  })

  test("a skill's secrets are out of reach too", async () => {
    const folder = tempFolder({ 'pdf/SKILL.md': skillFile('pdf', 'Forms.'), 'pdf/.env': 'KEY=1' })
    const using = callTool(skills({ skillPaths: [folder] }), 'use_skill', { skillName: 'pdf', file: '.env' })
    await expect(using).rejects.toThrow('is denied')
  })
})

describe('a list of globs', () => {
  const FILES = empty(['.env', 'a.log', 'b/a.log', 'b/keep.log', 'b/top/a', 'caf\u00e9/a', 'top/a'])

  test.each([
    [[], Object.keys(FILES)],
    [
      ['*.log', '!keep.log'],
      ['.env', 'b/keep.log', 'b/top/a', 'caf\u00e9/a', 'top/a'],
    ],
    [
      ['...', '/top', 'b/*.LOG', 'cafe\u0301/'],
      ['a.log', 'b/top/a'],
    ],
    [
      ['b/**', './a.log', 'top'],
      ['.env', 'caf\u00e9/a'],
    ],
  ])('%j takes the place of the default', async (deny, expected) => {
    expect(filesOf(await workspace(FILES, { deny }).list({ recursive: true }))).toEqual(expected)
  })

  test.each(['[a', '../a', 'a\\b', '/', '!'])('refuses %j', (glob) => {
    expect(() => workspace({}, { deny: [glob] })).toThrow(`filesystem: \`deny\` ${JSON.stringify(glob)}`)
  })
})
