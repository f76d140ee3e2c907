import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { Agent, HooklineError, skills, sqliteStore, ToolBridge, ToolOutput, toolApproval } from 'hookline'
import { scriptedProvider } from 'hookline/testing'
import { describe, expect, onTestFinished, test } from 'vitest'
import { skillFile } from '../skills/library.js'
import { PNG, tempFolder, workspace } from './workspace.js'

describe.each(['before', 'after'])('with toolApproval listed %s', (order) => {
  const ordered = <T>(approval: T, ...others: T[]) =>
    order === 'before' ? [approval, ...others] : [...others, approval]

  test('a write waits for a person, and a read does not', async () => {
    const box = workspace({ 'app.log': 'No errors.' })
    const toolCalls = [
      { name: 'read_file', arguments: { filePath: 'app.log' } },
      { name: 'write_file', arguments: { filePath: 'yes.txt', content: 'Fine.' } },
      { name: 'write_file', arguments: { filePath: 'no.txt', content: 'Fine.' } },
    ]
    const provider = scriptedProvider([{ toolCalls }, 'Done.'])
    const middleware = ordered(toolApproval({ approved: ['read_file', 'list_files'] }), box.middleware)
    const agent = new Agent({ provider, middleware })

    const paused = await agent.run('Check the logs in the current directory.')
    expect(paused.interrupts.map(({ toolCall }) => toolCall.arguments.filePath)).toEqual(['yes.txt', 'no.txt'])
    expect(existsSync(join(box.root, 'yes.txt'))).toBe(false)

    await agent.run(paused.messages, { resume: paused.interrupts.map(({ id }, at) => ({ id, approved: at === 0 })) })
    expect(box.text('yes.txt')).toBe('Fine.')
    expect(existsSync(join(box.root, 'no.txt'))).toBe(false)
    expect(provider.requests[1]?.messages.slice(-3)).toMatchObject([
      { role: 'tool', content: 'No errors.' },
      { role: 'tool', content: 'Wrote 5 bytes to yes.txt.' },
      { role: 'tool', isError: true },
    ])
  })

  test.each(['memory', 'SQLite'])('edits that are approved together apply in call order, with %s', async (kind) => {
    const box = workspace({ 'a.txt': '<0>' })
    const store = kind === 'SQLite' ? sqliteStore(join(box.outside, 'approvals.db')) : undefined
    onTestFinished(() => store?.close())
    const toolCalls = Array.from({ length: 30 }, (_, at) => ({
      name: 'search_and_replace',
      arguments: { filePath: 'a.txt', edits: [{ search: `<${at}>`, replace: `<${at + 1}>` }] },
    }))
    const middleware = ordered(toolApproval({ approved: [], store }), box.middleware)
    const agent = new Agent({ provider: scriptedProvider([{ toolCalls }, 'Done.']), middleware })
    const paused = await agent.run('Count.')
    await agent.run(paused.messages, { resume: paused.interrupts.map(({ id }) => ({ id, approved: true })).reverse() })
    expect(box.text('a.txt')).toBe('<30>')
  })

  test("an approved image and skill reach the model, and a skill's allowed-tools approves nothing", async () => {
    const box = workspace({ 'a.png': PNG })
    const folder = tempFolder({ 'pdf/SKILL.md': skillFile('pdf', 'Forms.\nallowed-tools: use_skill read_file') })
    const toolCalls = [
      { name: 'use_skill', arguments: { skillName: 'pdf' } },
      { name: 'read_file', arguments: { filePath: 'a.png' } },
    ]
    const provider = scriptedProvider([{ toolCalls }, 'Done.'])
    const middleware = ordered(toolApproval({ approved: [] }), skills({ skillPaths: [folder] }), box.middleware)
    const agent = new Agent({ provider, middleware })
    const paused = await agent.run('Look.')
    expect(paused.interrupts).toHaveLength(2)
    await agent.run(paused.messages, { resume: paused.interrupts.map(({ id }) => ({ id, approved: true })) })
    const sent = provider.requests[1]?.messages ?? []
    expect(sent[0]?.content.match(/<skills>/g)).toHaveLength(1)
    expect(sent.slice(-2)).toMatchObject([
      { content: expect.stringContaining('Do pdf.') },
      { parts: [{ type: 'image', data: PNG.toString('base64') }] },
    ])
  })
})

test('a bridge has the tools, and rejects with errors that have a code', async () => {
  const box = workspace({ 'a.txt': 'a', 'a.png': PNG, 'pdf/SKILL.md': skillFile('pdf') })
  const bridge = new ToolBridge({ middleware: [box.middleware, skills({ skillPaths: [box.root] })] })
  expect(await bridge.call('read_file', { filePath: 'a.txt' })).toBe('a')
  expect(await bridge.call('read_file', { filePath: 'a.png' })).toBeInstanceOf(ToolOutput)
  expect(await bridge.call('use_skill', { skillName: 'pdf' })).toBe(skillFile('pdf'))

  const failures = {
    PATH_OUTSIDE_ROOT: () => bridge.call('read_file', { filePath: '../box2/secret.txt' }),
    FILE_NOT_FOUND: () => bridge.call('read_file', { filePath: 'b.txt' }),
    WRONG_FILE_TYPE: () => bridge.call('read_file', { filePath: 'pdf' }),
    EDIT_REFUSED: () => bridge.call('search_and_replace', { filePath: 'a.txt', edits: [{ search: 'b', replace: '' }] }),
  }
  for (const [code, fail] of Object.entries(failures)) {
    const error = await fail().catch((thrown: unknown) => thrown)
    expect(error).toBeInstanceOf(HooklineError)
    expect(error).toMatchObject({ code, message: expect.not.stringContaining(box.root) })
  }
})
