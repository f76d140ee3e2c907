// An inventory behind the middleware of a manifest, used by the host, a script and an agent. It needs no API key.
//
//   node examples/inventory/main.mjs

import { readFile } from 'node:fs/promises'
import { text } from 'node:stream/consumers'
import { Agent, loadManifest } from 'hookline'
import { runPython } from 'hookline/monty'
import { scriptedProvider } from 'hookline/testing'
import { inventory } from './inventory.mjs'
import { audit, policy } from './middleware.mjs'

const beside = (name) => new URL(name, import.meta.url)
const manifest = await loadManifest(beside('hookline.yaml'), { tools: [inventory], middleware: [policy, audit] })
console.log(manifest.explain('AssistantAgent', { environment: 'local' }))
const bridge = manifest.forAgent('AssistantAgent', { environment: 'local' })

console.log('\nThe host imports a delivery.')
const stdin = 'bolt,20,0.12\nnut,30,0.05\nwasher,many\n'
const running = bridge.start('inventory_import', { stdin }, { principal: 'warehouse' })
const [stdout, stderr] = await Promise.all([text(running.stdout), text(running.stderr)])
console.log(`${stdout}${stderr}${await running.wait()} items`)

console.log('\nA Python script restocks.')
const script = await runPython(bridge, await readFile(beside('restock.py'), 'utf8'), { principal: 'nightly' })
console.log(`${script.stdout}${JSON.stringify(script.result)}`)

console.log('\nAn agent asks for too much.')
const provider = scriptedProvider([
  { toolCalls: [{ name: 'inventory_adjust', arguments: { sku: 'bolt', by: 5000 } }] },
  ({ messages }) => `I could not do that: ${messages.at(-1).content}`,
])
const { content } = await new Agent({ provider, tools: bridge.tools }).run('Add 5000 bolts.', { principal: 'clerk' })
console.log(content)
