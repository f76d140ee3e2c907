// Installs the packed build with npm beside other versions of its peers, which needs a registry. The install must always
// succeed. A subpath must then pass the conformance suite, or say at import which version it needs.
//
//   node scripts/check-peers.mjs [part of a package's name]...

import assert from 'node:assert/strict'
import { cpSync, readdirSync, rmSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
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

/** For each project: what it has, and the check that must pass there. */
const PROJECTS = [
  [['ai@5'], refuses('ai-sdk')],
  [['ai@6', '@ai-sdk/openai@3', '@ai-sdk/anthropic@3'], conforms('ai-sdk')],
  [['openai@4'], refuses('openai')],
  [['openai@5'], conforms('openai-client')],
  [['openai@6'], conforms('openai-client')],
  [['@anthropic-ai/sdk@0.39'], refuses('anthropic')],
  [['@anthropic-ai/sdk@0.80'], conforms('anthropic-client')],
  [['@anthropic-ai/sdk@0'], conforms('anthropic-client')],
  [['langchain@0.3', '@langchain/core@0.3'], refuses('langchain')],
  [['@openai/agents@0.1'], refuses('openai-agents')],
  [['@modelcontextprotocol/server@2.0', '@modelcontextprotocol/client@2.0'], servesMcp],
  [['@modelcontextprotocol/server@2', '@modelcontextprotocol/client@2'], servesMcp],
]

function refuses(subpath) {
  return async (project) => {
    for (const load of ['await import', 'require']) {
      const kind = `--input-type=${load === 'require' ? 'commonjs' : 'module'}`
      const code = `try { ${load}('hookline/${subpath}') } catch ({ code, message }) { console.log(code, message) }`
      assert.match((await node(project, [kind, '--eval', code])).stdout, /^UNSUPPORTED_PEER hookline\/\S+ needs/)
    }
  }
}

/** Runs the conformance suite with one driver. What the project lacks, such as vitest, comes from this checkout. */
function conforms(driver) {
  return async (project) => {
    lendDependencies(project)
    for (const path of ['__test__', 'vitest.config.mts'])
      cpSync(join(ROOT, path), join(project, path), { recursive: true })
    const drivers = join(project, '__test__/adapters/drivers')
    for (const file of readdirSync(drivers)) if (file !== `${driver}.ts`) rmSync(join(drivers, file))
    // The server's rules follow the SDKs beside it, and must stay those of the present APIs.
    const server = '__test__/support/model-server'
    rmSync(join(project, server), { recursive: true })
    symlinkSync(join(ROOT, server), join(project, server), 'junction')
    const vitest = [
      join(ROOT, 'node_modules/vitest/vitest.mjs'),
      'run',
      'adapters/conformance',
      '-t',
      ' on (chat|responses|messages) ',
    ]
    const { stdout } = await run(project, process.execPath, vitest, { NO_COLOR: '1' })
    assert.match(stdout, /Tests +\d+ passed/)
  }
}

async function servesMcp(project) {
  writeFiles(project, { 'main.ts': MCP_2 })
  assert.equal(
    await tsc(project, { skipLibCheck: true, typeRoots: [join(ROOT, 'node_modules/@types')] }, ['main.ts']),
    '',
  )
  assert.equal((await node(project, ['main.js'])).stdout.trim(), 'tools/call')
}

const wanted = process.argv.slice(2)
for (const [packages, check] of PROJECTS) {
  if (wanted.length > 0 && !wanted.some((part) => packages[0].includes(part))) continue
  let project
  try {
    project = await packedProject(packages)
    await node(project, ['--input-type=module', '--eval', "import 'hookline'"])
    await check(project)
    console.log(`ok    ${packages.join(' ')}`)
  } catch (error) {
    process.exitCode = 1
    console.log(`FAIL  ${packages.join(' ')}\n${error.message}`)
  } finally {
    if (project) removeProject(project)
  }
}
