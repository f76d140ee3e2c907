// `toolSearch` beside the AI SDK's, and `search_files` beside deepagents' `grep` and ripgrep. A row is left out without
// what it needs:
//   TOOL_SEARCH_DATA  a folder with tools.json ({ name: description }) and queries.json ([[query, name], ...])
//   DEEPAGENTS        a folder in which `npm install deepagents@1` has been run
//   RG                the path of ripgrep

import assert from 'node:assert/strict'
import { execFile } from 'node:child_process'
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { tmpdir } from 'node:os'
import { join, resolve } from 'node:path'
import { promisify } from 'node:util'
import * as ai from 'ai'
import { filesystem, ToolBridge, toolSearch } from 'hookline'
import { compare, conversation, note } from '../measure.mjs'

const { TOOL_SEARCH_DATA, DEEPAGENTS, RG } = process.env

/** Its search works only inside a generation, so a model makes every search in one step. */
async function searchedByAiSdk(descriptions, queries) {
  const inputSchema = ai.jsonSchema({ type: 'object', properties: {} })
  const deferred = descriptions.map(([name, description]) => [
    name,
    ai.tool({ description, inputSchema, deferLoading: true }),
  ])
  const calls = queries.map(([query], at) => ({
    type: 'tool-call',
    toolCallId: `${at}`,
    toolName: 'search_tools',
    input: JSON.stringify({ query }),
  }))
  const reply = {
    content: calls,
    finishReason: { unified: 'tool-calls' },
    usage: { inputTokens: {}, outputTokens: {} },
    warnings: [],
  }
  const model = {
    specificationVersion: 'v4',
    provider: 'bench',
    modelId: 'bench',
    supportedUrls: {},
    doGenerate: async () => reply,
  }
  const tools = { ...Object.fromEntries(deferred), search_tools: ai.toolSearch() }
  const { toolResults } = await ai.generateText({ model, tools, prompt: 'Search.' })
  assert.equal(toolResults.length, queries.length)
  return toolResults
    .sort((a, b) => a.toolCallId - b.toolCallId)
    .map(({ output }) => output.tools.map(({ name }) => name))
}

async function findingTools(folder) {
  const read = (file) => JSON.parse(readFileSync(join(folder, file), 'utf8'))
  // Both sides get the names in a form that the vendors take.
  const sendable = (name) => name.replace(/[^\w-]/g, '_')
  const descriptions = Object.entries(read('tools.json')).map(([name, description]) => [sendable(name), description])
  const queries = read('queries.json')
  const parameters = { type: 'object', properties: {} }
  const tools = descriptions.map(([name, description]) => ({ name, description, parameters, execute() {} }))
  const bridge = new ToolBridge({ tools, middleware: [toolSearch()] })
  const results = await Promise.all(queries.map(([query]) => bridge.call('search_tools', { query })))
  const recall = (lists) =>
    (100 * lists.filter((names, at) => Array.isArray(names) && names.includes(sendable(queries[at][1]))).length) /
    lists.length
  const [ours, theirs] = [recall(results), recall(await searchedByAiSdk(descriptions, queries))]
  const work = `The right one of ${tools.length} tools in the first five, ${queries.length} queries`
  const verdict = `ahead and 62% ${ours > theirs && ours >= 62 ? 'met' : 'MISSED'}`
  console.log(
    `| ${work} | ${ours.toFixed(1)}% | AI SDK | ${theirs.toFixed(1)}% | ${(ours / theirs).toFixed(2)}x | ${verdict} |`,
  )
}

/** 20,000 files of 0.4 to 8 kB in 1,000 folders. One in 400 has the text. */
function plantTree() {
  const root = mkdtempSync(join(tmpdir(), 'hookline-bench-'))
  process.on('exit', () => rmSync(root, { recursive: true }))
  const lines = conversation(1000, { length: 79 }).map(({ content }) => `${content}\n`)
  mkdirSync(join(root, '.git'))
  writeFileSync(join(root, '.gitignore'), 'node_modules/\ndist/\n*.log\n')
  for (let at = 0; at < 20_000; at++) {
    const folder = join(root, `package-${at % 50}`, `module-${Math.floor(at / 50) % 20}`)
    if (at < 1000) mkdirSync(folder, { recursive: true })
    const text = lines.slice(at % 900, (at % 900) + 5 + ((at * 37) % 96)).join('')
    writeFileSync(join(folder, `file-${at}.ts`), at % 400 === 7 ? `${text}loadSettings(${at})\n` : text)
  }
  return root
}

async function searchingFiles() {
  const root = plantTree()
  const bridge = new ToolBridge({ middleware: [filesystem({ rootDirectory: root })] })
  const hasAll = (text) => assert.equal(text.trim().split('\n').length, 50)
  const ours = (pattern) => async () => hasAll(await bridge.call('search_files', { pattern }))
  const rounds = { rounds: 3, warmUpRounds: 0 }
  if (DEEPAGENTS) {
    const { FilesystemBackend } = createRequire(resolve(DEEPAGENTS, 'index.js'))('deepagents')
    const backend = new FilesystemBackend({ rootDir: root, virtualMode: true })
    // It would start `rg` if it found one.
    const { PATH } = process.env
    process.env.PATH = ''
    const peers = {
      'deepagents, in JavaScript': async () => assert.equal((await backend.grep('loadSettings')).matches.length, 50),
    }
    await compare({
      work: 'Text in 20,000 files',
      ours: ours('loadSettings'),
      peers,
      target: 2,
      rounds: 1,
      warmUpRounds: 0,
    })
    process.env.PATH = PATH
  }
  for (const [work, pattern] of RG
    ? Object.entries({ Text: 'loadSettings', 'A pattern': '[a-z]+Settings\\(\\d+\\)' })
    : []) {
    const rg = async () => hasAll((await promisify(execFile)(RG, ['--line-number', '--hidden', pattern, root])).stdout)
    await compare({ work: `${work} in 20,000 files`, ours: ours(pattern), peers: { rg }, target: 0.67, ...rounds })
  }
}

if (TOOL_SEARCH_DATA) await findingTools(TOOL_SEARCH_DATA)
else note('The right tool in the first five', 'needs TOOL_SEARCH_DATA')
if (DEEPAGENTS || RG) await searchingFiles()
else note('Search of 20,000 files', 'needs DEEPAGENTS or RG')
