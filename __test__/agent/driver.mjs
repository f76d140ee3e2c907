// Drives a checkpointed run of three calls in one turn. It reports each call that starts, and never ends the second.

import { Agent, defineTool, redisStore, sqliteStore } from 'hookline'
import { scriptedProvider } from 'hookline/testing'

const { address, id, leaseMs } = JSON.parse(process.argv[2])
const store = address.startsWith('redis:') ? redisStore(address) : sqliteStore(address)
const pay = defineTool({
  name: 'pay',
  description: 'Pays',
  parameters: { type: 'object' },
  execute({ to }) {
    process.send(to)
    return to === 'b' ? new Promise(() => {}) : `Paid ${to}`
  },
})
const provider = scriptedProvider([{ toolCalls: ['a', 'b', 'c'].map((to) => ({ name: 'pay', arguments: { to } })) }])
await new Agent({ provider, tools: [pay], toolConcurrency: 1 }).run('Pay', { checkpoint: { store, id, leaseMs } })
