import { expect, test } from 'vitest'
import { workspace } from './workspace.js'

const SHOT = 'Shot 9.15\u202fAM.txt'

test.each([
  [SHOT, 'Shot 9.15 AM.txt'],
  ['Ann\u2019s \u2013 notes/a\u200b.txt', "Ann's - notes/a.txt"],
])('a missing file names %j, in a form that can be copied', async (real, asked) => {
  const box = workspace({ [real]: 'text' })
  for (const call of [() => box.read(asked), () => box.edit(asked, { search: 'text', replace: '' })]) {
    const message = await call().catch((error: Error) => error.message)
    expect(message).toContain(`does not exist. Did you mean "${real}"`)
    expect(JSON.parse(/in JSON, ("[ -~]+")\)/.exec(message)?.[1] as string)).toBe(real)
  }
})

test.runIf(process.platform === 'linux')(
  'case and decomposed accents are near matches, for a listing too',
  async () => {
    const box = workspace({ 'Cafe\u0301/a.txt': '' })
    await expect(box.list({ dirPath: 'caf\u00e9' })).rejects.toThrow('Did you mean "Cafe\u0301"')
  },
)

test('an unlike name gets no hint', async () => {
  await expect(workspace({ [SHOT]: '' }).read('Shot 9.16 AM.txt')).rejects.toThrow(/does not exist$/)
})

test('a write says when it has made a twin', async () => {
  const box = workspace({ [SHOT]: 'old' })
  expect(await box.write('Shot 9.15 AM.txt', 'new')).toContain(`It is a new file, beside "${SHOT}"`)
  expect(await box.write(SHOT, 'new')).toBe(`Wrote 3 bytes to ${SHOT}.`)
})

test('an edit that misses by an unseen character quotes the line', async () => {
  const editing = workspace({ a: 'one\n10\u00a0kg\n' }).edit('a', { search: 'one\n10 kg', replace: '' })
  await expect(editing).rejects.toThrow('"10\\u00a0kg"')
})
