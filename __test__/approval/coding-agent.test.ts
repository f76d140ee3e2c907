import { execFile } from 'node:child_process'
import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { expect, it, onTestFinished } from 'vitest'
import { startModelServer } from '../support/model-server.mjs'
import { ROOT, writeFiles } from '../support/project.mjs'
import { calling } from './fixtures'

/** Each of `inputs` is typed into a process of its own. */
async function session(replies, ...inputs) {
  const project = mkdtempSync(join(tmpdir(), 'hookline-'))
  const server = await startModelServer(replies)
  onTestFinished(async () => {
    await server.close()
    rmSync(project, { recursive: true })
  })
  writeFiles(project, {
    'add.js': 'export const add = (a, b) => a - b\n',
    'skills/fixing/SKILL.md': '---\nname: fixing\ndescription: How to fix bugs.\n---\nChange one line.\n',
  })
  let stdout = ''
  for (const input of inputs) {
    const env = { ...process.env, ...server.env, STATE_FILE: join(project, 'state.db') }
    const running = promisify(execFile)(process.execPath, [join(ROOT, 'examples', 'coding-agent.mjs'), project], {
      env,
    })
    const { child } = running
    if (input.killedAt === undefined) child.stdin.end(input)
    else {
      child.stdin.write(input.typed)
      child.stdout.on('data', (text) => text.includes(input.killedAt) && child.kill('SIGKILL'))
    }
    const ended = await running.catch((error) => (input.killedAt ? error : Promise.reject(error)))
    expect(ended.stderr).not.toContain('Error')
    stdout = ended.stdout
  }
  return { project, stdout, requests: server.requests.map(({ body }) => JSON.stringify(body.messages)) }
}

it('uses skills, files and a sub-agent, and writes only what it is allowed to', async () => {
  const fix = ['search_and_replace', { filePath: 'add.js', edits: [{ search: 'a - b', replace: 'a + b' }] }]
  const replies = [
    calling(['use_skill', { skillName: 'fixing' }], ['delegate_to_reviewer', { task: 'Review add.js' }]),
    calling(['read_file', { filePath: 'add.js' }]),
    'It subtracts.',
    calling(fix, ['write_file', { filePath: 'NOTES.md', content: 'Fixed\u001b[2K' }]),
    'Fixed add.js.',
    'You are welcome.',
  ]
  const { project, stdout, requests } = await session(replies, 'Fix add.js\ny\nNo notes, please\nThanks\n')
  expect(readFileSync(join(project, 'add.js'), 'utf8')).toContain('a + b')
  expect(existsSync(join(project, 'NOTES.md'))).toBe(false)
  expect(stdout).toMatch(/- a - b\n\+ a \+ b.*Fixed add\.js\..*You are welcome\./s)
  expect(stdout).not.toContain('\u001b')
  expect(stdout).toContain('[reviewer: read_file]')
  expect(stdout).toMatch(/\[context: [1-9]\d+ tokens, cost so far: \$0\.\d*[1-9]/)
  expect(requests[0]).toMatch(/<skills>.*<sub-agents>/)
  expect(requests[5]).toMatch(/Change one line.*It subtracts.*No notes, please.*Thanks/)
})

it('takes the end of its input for a no', async () => {
  const { project } = await session(
    [calling(['write_file', { filePath: 'new.js', content: '' }]), 'Very well.'],
    'Go\n',
  )
  expect(existsSync(join(project, 'new.js'))).toBe(false)
})

it('goes on with a request after a kill', async () => {
  const replies = [calling(['write_file', { filePath: 'new.js', content: 'new' }]), 'Written.']
  const { project, stdout, requests } = await session(replies, { typed: 'Go\n', killedAt: 'Allow?' }, 'y\n')
  expect(readFileSync(join(project, 'new.js'), 'utf8')).toBe('new')
  expect([stdout, requests.length]).toEqual([expect.stringContaining('Written.'), 2])
}, 60_000)
