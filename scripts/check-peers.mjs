// Installs the packed build with npm beside other versions of its peers, which needs a registry. The install must always
// succeed. A subpath must then pass the conformance suite, or say at import which version it needs.
//
//   node scripts/check-peers.mjs [start of a package's name]...

import assert from 'node:assert/strict'
import { cpSync, readdirSync, readFileSync, rmSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { startModelServer } from '../__test__/support/model-server.mjs'
import {
  lendDependencies,
  node,
  packedProject,
  ROOT,
  removeProject,
  run,
  tsc,
  writeFiles,
} from '../__test__/support/project.mjs'

const MCP_2 = `
  import { Client } from '@modelcontextprotocol/client'
  import { InMemoryTransport, Server } from '@modelcontextprotocol/server'
  import { defineTool, ToolBridge } from 'hookline'
  import { createMcpServer, mcpTools } from 'hookline/mcp'
  const tools = [defineTool({ name: 'id', description: '', parameters: { type: 'object' }, execute: (_, call) => call.principal })]
  const server: Server = createMcpServer(new ToolBridge({ tools }), { principal: ({ mcpReq }) => mcpReq.method })
  const [near, far] = InMemoryTransport.createLinkedPair()
  const client = new Client({ name: 'app', version: '1' })
  await Promise.all([server.connect(far), client.connect(near)])
  console.log(await new ToolBridge({ tools: await mcpTools(client) }).call('id'))
  await client.close()`

/** How a program for ai 7 is written for ai 6. */
const AI_6 = [
  ['instructions: system', 'system'],
  [/toolsContext: .*/, 'experimental_context: { principal },'],
  ['include: { rawChunks: true }', 'includeRawChunks: true'],
  ["'stream' in result", "'fullStream' in result"],
  ['of result.stream', 'of result.fullStream'],
  ['(await result.responseMessages)', '(await result.response).messages'],
]

/** The helpers of openai 5 read only schemas of Zod 3. */
const ZOD_3 = [
  ["from 'zod'", "from 'zod4'"],
  ["from 'openai/helpers/zod'", "$&\nimport { z as zod3 } from 'zod/v3'"],
  [/Format\(CITY/g, 'Format(zod3.object({ city: zod3.string() })'],
]

const AI_TOOL_IMAGE = `
  import { createAnthropic } from '@ai-sdk/anthropic'
  import { generateText, stepCountIs, wrapLanguageModel } from 'ai'
  import { defineTool, ToolOutput } from 'hookline'
  import { toAiSdkMiddleware, wrapAiSdkTools } from 'hookline/ai-sdk'
  const image = new ToolOutput('A dot', [{ type: 'image', mediaType: 'image/png', data: 'iVBORw0KGgoA' }])
  const tools = [defineTool({ name: 'draw', description: '', parameters: { type: 'object' }, execute: () => image })]
  const list = [{ name: 'artist', tools }]
  const claude = createAnthropic({ baseURL: process.env.OPENAI_BASE_URL })('claude-sonnet-4-5')
  const model = wrapLanguageModel({ model: claude, middleware: toAiSdkMiddleware(list) })
  await generateText({ model, prompt: 'Draw', tools: wrapAiSdkTools({}, list), stopWhen: stepCountIs(2) })`

/** For each project: what it has, and the checks that must pass there. */
const PROJECTS = [
  [['ai@5'], refuses('ai-sdk')],
  [['ai@6', '@ai-sdk/openai@3', '@ai-sdk/anthropic@3'], conforms('ai-sdk', AI_6), sendsToolImage],
  [['openai@4'], refuses('openai')],
  [['openai@5', 'zod@3', 'zod4@npm:zod@4'], conforms('openai-client', ZOD_3)],
  [['openai@6'], conforms('openai-client')],
  [['@anthropic-ai/sdk@0.39'], refuses('anthropic')],
  [['@anthropic-ai/sdk@0.80.0'], conforms('anthropic-client')],
  [['@anthropic-ai/sdk@0'], conforms('anthropic-client')],
  [['langchain@0.3', '@langchain/core@0.3'], refuses('langchain', ['require'])],
  [['@openai/agents@0.1'], refuses('openai-agents')],
  [['@modelcontextprotocol/server@2.0', '@modelcontextprotocol/client@2.0'], servesMcp],
  [['@modelcontextprotocol/server@2', '@modelcontextprotocol/client@2'], servesMcp],
]

/** Node resolves every `import` before it runs any code, so a peer that lacks an entry fails there, in Node's words. */
function refuses(subpath, loaders = ['await import', 'require']) {
  return async (project) => {
    for (const load of loaders) {
      const kind = `--input-type=${load === 'require' ? 'commonjs' : 'module'}`
      const code = `try { ${load}('hookline/${subpath}') } catch ({ code, message }) { console.log(code, message) }`
      assert.match((await node(project, [kind, '--eval', code])).stdout, /^UNSUPPORTED_PEER hookline\/\S+ needs/)
    }
  }
}

/** Runs the conformance suite with one driver. What the project lacks, such as vitest, comes from this checkout. */
function conforms(driver, edits = []) {
  return async (project) => {
    lendDependencies(project)
    for (const path of ['__test__', 'vitest.config.mts'])
      cpSync(join(ROOT, path), join(project, path), { recursive: true })
    const drivers = join(project, '__test__/adapters/drivers')
    for (const file of readdirSync(drivers)) if (file !== `${driver}.ts`) rmSync(join(drivers, file))
    const suite = join(drivers, '..')
    for (const file of readdirSync(suite, { recursive: true }).filter((each) => each.endsWith('.ts'))) {
      const source = readFileSync(join(suite, file), 'utf8')
      writeFiles(suite, { [file]: edits.reduce((text, edit) => text.replace(...edit), source) })
    }
    // The server's rules follow the SDKs beside it, and must stay those of the present APIs.
    const server = '__test__/support/model-server'
    rmSync(join(project, server), { recursive: true })
    symlinkSync(join(ROOT, server), join(project, server), 'junction')
    const vitest = [
      join(ROOT, 'node_modules/vitest/vitest.mjs'),
      'run',
      'adapters/conformance',
      '--bail=10',
      '-t',
      ' on (chat|responses|messages) ',
    ]
    const { stdout } = await run(project, process.execPath, vitest, { NO_COLOR: '1' })
    assert.match(stdout, /Tests +\d+ passed/)
  }
}

async function sendsToolImage(project) {
  const server = await startModelServer([{ toolCalls: [{ name: 'draw' }] }])
  await compileAndRun(project, AI_TOOL_IMAGE, server.env).finally(server.close)
  assert.equal(
    server.requests[1].body.messages[2].content[0].content.find(({ source }) => source).source.data,
    'iVBORw0KGgoA',
  )
}

async function servesMcp(project) {
  assert.equal(await compileAndRun(project, MCP_2), 'tools/call')
}

async function compileAndRun(project, code, env) {
  writeFiles(project, { 'main.ts': code })
  assert.equal(
    await tsc(project, { skipLibCheck: true, typeRoots: [join(ROOT, 'node_modules/@types')] }, ['main.ts']),
    '',
  )
  return (await node(project, ['main.js'], env)).stdout.trim()
}

const wanted = process.argv.slice(2)
for (const [packages, ...checks] of PROJECTS) {
  if (wanted.length > 0 && !wanted.some((part) => packages[0].startsWith(part))) continue
  let project
  try {
    project = await packedProject(packages)
    await node(project, ['--input-type=module', '--eval', "import 'hookline'"])
    for (const check of checks) await check(project)
    console.log(`ok    ${packages.join(' ')}`)
  } catch (error) {
    process.exitCode = 1
    console.log(`FAIL  ${packages.join(' ')}\n${error.message}`)
  } finally {
    if (project) removeProject(project)
  }
}
