// Starts one background task. It takes a step, reports its id, and answers with the next message that it is sent.
// With `inTool`, it reports and waits in the second call of that step. `longSteps` come before it.

import { once } from 'node:events'
import { Agent, agents, defineTool, redisStore, sqliteStore, ToolBridge } from 'hookline'
import { scriptedProvider } from 'hookline/testing'

const { address, leaseMs, inTool, longSteps } = JSON.parse(process.argv[2])
const store = address.startsWith('redis:') ? redisStore(address) : sqliteStore(address)
const look = defineTool({ name: 'look', description: 'Looks', parameters: { type: 'object' }, execute: () => 'Seen' })

async function answer(_, { signal }) {
  process.send((await launched).taskId)
  return (await once(process, 'message', { signal }))[0]
}

const ask = defineTool({ name: 'ask', description: 'Asks', parameters: { type: 'object' }, execute: answer })
const long = Array.from({ length: longSteps }, (_, at) => ({
  content: `${at}`.repeat(20_000),
  toolCalls: [{ name: 'look' }, { name: 'look' }],
}))
const provider = scriptedProvider([
  ...long,
  { toolCalls: [{ name: 'look' }, ...(inTool ? [{ name: 'ask' }] : [])] },
  answer,
])
const worker = new Agent({ provider, name: 'worker', tools: [look, ask], toolConcurrency: 1, store })
const bridge = new ToolBridge({ middleware: [agents({ agents: [worker], async: true, leaseMs })] })
const launched = bridge.call('delegate_to_worker', { task: 'Work', background: true })
