import { skills, ToolBridge } from 'hookline'
import { runPython } from 'hookline/monty'
import { expect, test } from 'vitest'
import { PNG, workspace } from '../filesystem/workspace.js'
import { skillFile } from '../skills/library.js'

const LONG = 'old line of text\r\n'.repeat(22_000)
const REWRITE = 'write_file(p, read_file(p).replace("old", "new"))'

test('a script rewrites a file of many pages whole, with its byte order mark, through any bridges', async () => {
  const box = workspace({ a: `\ufeff${LONG}` })
  const bridge = new ToolBridge({ tools: new ToolBridge({ middleware: [box.middleware] }).tools })
  const { result } = await runPython(bridge, `${REWRITE}\nread_file(p, offset=2, limit=1)`, { inputs: { p: 'a' } })
  expect(box.text('a') === `\ufeff${LONG.replaceAll('old', 'new')}`).toBe(true)
  expect(result).toBe('new line of text\r\n')
})

test.each([
  ['Latin-1', Buffer.from('old caf\xe9', 'latin1'), 'not UTF-8'],
  ['an image', PNG, 'binary'],
  ['too large', Buffer.alloc(2 ** 24 + 1, 'a'), 'too large'],
])('a file that is %s raises, and stays as it was', async (_, content, message) => {
  const box = workspace({ a: content })
  const bridge = new ToolBridge({ middleware: [box.middleware] })
  await expect(runPython(bridge, REWRITE, { inputs: { p: 'a' } })).rejects.toThrow(message)
  expect(box.bytes('a').equals(content)).toBe(true)
})

test('a script gets a whole listing and a whole skill, and a PermissionError for a denied file', async () => {
  const skill = skillFile('pdf', 'Forms.') + LONG
  const box = workspace({ 'pdf/SKILL.md': skill, 'pdf/a': '', b: '' }, { maxReadBytes: 4 })
  const bridge = new ToolBridge({ middleware: [box.middleware, skills({ skillPaths: [box.root] })] })
  const script = `
try:
    read_file(".env")
except PermissionError:
    found = [[each["path"] for each in list_files(recursive=True)], len(use_skill("pdf"))]
found`
  expect((await runPython(bridge, script)).result).toEqual([['b', 'pdf', 'pdf/SKILL.md', 'pdf/a'], skill.length])
})
