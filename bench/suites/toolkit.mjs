// `filesystem` and `skills` beside @genkit-ai/middleware, on the same files. Each side validates its arguments.

import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { appendFileSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { dirname, join } from 'node:path'
import * as theirs from '@genkit-ai/middleware'
import { genkit } from 'genkit'
import { Agent, filesystem, skills, ToolBridge } from 'hookline'
import { compare, conversation, note } from '../measure.mjs'

const root = mkdtempSync(join(tmpdir(), 'hookline-bench-'))
process.on('exit', () => rmSync(root, { recursive: true }))

function put(path, content = '') {
  mkdirSync(dirname(join(root, path)), { recursive: true })
  writeFileSync(join(root, path), content)
}

const prose = (lines, seed) => conversation(lines, { length: 79, seed }).map(({ content }) => `${content}\n`)
const against = (work, ours, peer, target) => compare({ work, ours, peers: { '@genkit-ai/middleware': peer }, target })

const ai = genkit({})
// The peer has no pages, so ours are made large enough for the same answers.
const bridge = new ToolBridge({ middleware: [filesystem({ rootDirectory: root, maxReadBytes: 256 * 1024 })] })
const peer = theirs.filesystem.instantiate({ ai, config: { rootDirectory: root, allowWriteAccess: true } })
const peerTools = Object.fromEntries(peer.tools.map((tool) => [tool.__action.name, tool]))

async function listing(work, dirPath, count, target) {
  const args = { dirPath, recursive: true }
  const everyPage = async () => {
    let entries = 0
    let after
    do {
      const page = await bridge.call('list_files', { ...args, after })
      after = page.at(-1).after
      entries += page.length - (after === undefined ? 0 : 1)
    } while (after !== undefined)
    assert.equal(entries, count)
  }
  await against(work, everyPage, async () => assert.equal((await peerTools.list_files(args)).length, count), target)
}

/** Each side has its own copy of the file, and switches a line in the middle of it back and forth. */
async function editing(work, lines, ending, target) {
  const text = prose(lines, 2)
    .toSpliced(lines / 2, 0, 'const setting = 0\n')
    .join('')
    .replaceAll('\n', ending)
  const switching = (filePath, call) => {
    put(filePath, text)
    let on = 0
    return () => {
      on = 1 - on
      return call(filePath, `const setting = ${1 - on}${ending}`, `const setting = ${on}${ending}`)
    }
  }
  const ours = switching('ours.txt', (filePath, search, replace) =>
    bridge.call('search_and_replace', { filePath, edits: [{ search, replace }] }),
  )
  const other = switching('theirs.txt', (filePath, search, replace) =>
    peerTools.search_and_replace({
      filePath,
      edits: [`<<<<<<< SEARCH\n${search}\n=======\n${replace}\n>>>>>>> REPLACE`],
    }),
  )
  await against(work, ours, other, target)
}

async function readingAndWriting(size, lines) {
  const content = prose(lines, 3).join('')
  const write = { filePath: 'text.txt', content }
  await against(
    `Write a file of ${size}`,
    () => bridge.call('write_file', write),
    () => peerTools.write_file(write),
  )
  const read = { filePath: 'text.txt' }
  assert.equal(await bridge.call('read_file', read), content)
  const peerRead = async () => {
    await peerTools.read_file(read)
    // The content arrives as a message in the next turn.
    await peer.generate({ request: { messages: [] } }, {}, () => {})
  }
  await against(`Read a file of ${size}`, () => bridge.call('read_file', read), peerRead)
}

/** Genkit searches for skills in every call. hookline searches when `skills` is called, so both ways are timed. */
async function callWithSkills(count, target) {
  const skillPaths = [join(root, `skills-${count}`)]
  for (let at = 0; at < count; at++) {
    const description = prose(2, at).join('').replaceAll('\n', '')
    put(
      `skills-${count}/skill-${at}/SKILL.md`,
      `---\nname: skill-${at}\ndescription: ${description}\n---\n${prose(50, at).join('')}`,
    )
  }
  const hasLastSkill = (prompt) => assert.ok(prompt.includes(`skill-${count - 1}`))
  const provider = {
    name: 'instant',
    async complete({ messages }) {
      hasLastSkill(messages[0].content)
      return { id: 'reply', content: 'Done.', finishReason: 'stop' }
    },
  }
  const model = ai.defineModel(
    { name: `instant-${count}`, supports: { tools: true, systemRole: true } },
    async ({ messages }) => {
      hasLastSkill(messages[0].content[0].text)
      return { message: { role: 'model', content: [{ text: 'Done.' }] }, finishReason: 'stop' }
    },
  )
  const peerCall = () => ai.generate({ model, prompt: 'Help.', use: [theirs.skills({ skillPaths })] })
  const newAgent = () => new Agent({ provider, middleware: [skills({ skillPaths })] })
  const agent = newAgent()
  await against(`A call with ${count} skills, searched for anew`, () => newAgent().run('Help.'), peerCall, target)
  await against(`A call with ${count} skills, on an agent that is kept`, () => agent.run('Help.'), peerCall, target)
}

/** In a new process, so that its peak is that of this read alone. */
function pageMemory(work, filePath, range) {
  const script = `
    // On Linux, maxRSS starts at the parent's size.
    const peakKb = () => process.platform === 'linux'
      ? parseInt(require('node:fs').readFileSync('/proc/self/status', 'utf8').split('VmHWM:')[1])
      : process.resourceUsage().maxRSS
    const read = require('hookline').filesystem({ rootDirectory: process.argv[1] }).tools[1]
    read.execute({ filePath: 'text.txt', limit: 1 }).then(async () => {
      const [before, start] = [peakKb(), performance.now()]
      const page = await read.execute(JSON.parse(process.argv[2]))
      console.log(JSON.stringify([peakKb() - before, performance.now() - start, page.length]))
    })`
  const output = execFileSync(process.execPath, ['-e', script, root, JSON.stringify({ filePath, ...range })])
  const [grownKb, ms, length] = JSON.parse(output)
  assert.ok(length > 10_000)
  note(work, `peak memory +${(grownKb / 1024).toFixed(1)} MB, ${ms.toPrecision(3)} ms`)
}

function repeatTo(path, text, bytes) {
  put(path)
  for (let written = 0; written < bytes; written += text.length) appendFileSync(join(root, path), text)
}

for (let at = 0; at < 20_000; at++) {
  put(`tree/package-${at % 20}/module-${at % 400}/file-${at}.ts`)
  put(`flat/file-${at}.ts`)
  if (at < 20) put(`small/file-${at}.ts`)
}
await listing('List 20,000 files in 420 folders, every page', 'tree', 20_420, 2)
await listing('List 20,000 files in one folder, every page', 'flat', 20_000, 2)
await listing('List 20 files', 'small', 20)
await editing('Edit a file of 5 MB', 65_536, '\n', 2)
await editing('Edit a file of 5 MB with CRLF', 65_536, '\r\n', 2)
await editing('Edit a file of 4 KB', 50, '\n')
await readingAndWriting('4 KB', 50)
await readingAndWriting('200 KB', 2500)
await callWithSkills(500, 2)
await callWithSkills(5)

const log = prose(16_384, 4).join('')
repeatTo('big.log', log, 10e6)
pageMemory('Read the first page of a 10 MB file', 'big.log', {})
repeatTo('big.log', log, 2 ** 30)
pageMemory('Read the first page of a 1 GB file', 'big.log', {})
pageMemory('Read a page near the end of a 1 GB file', 'big.log', { offset: 13_400_000 })
repeatTo('big.log', log.replaceAll('\n', ' '), 2 ** 30)
pageMemory('Read a page near the end of a 1 GB line', 'big.log', { skipBytes: 1e9 })
