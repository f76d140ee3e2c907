// Resumes one approval when it is told to. Its tool adds a line to `log`.

import { once } from 'node:events'
import { appendFileSync } from 'node:fs'
import { Agent, defineTool, redisStore, sqliteStore, toolApproval } from 'hookline'
import { scriptedProvider } from 'hookline/testing'

const { address, log, messages, resume, dies, leaseMs } = JSON.parse(process.argv[2])
const store = address.startsWith('redis:') ? redisStore(address) : sqliteStore(address)
const pay = defineTool({
  name: 'pay',
  description: 'Pays',
  parameters: { type: 'object' },
  execute({ amount }) {
    appendFileSync(log, `${amount}\n`)
    if (dies) process.kill(process.pid, 'SIGKILL')
    return `Paid by ${process.pid}`
  },
})
const middleware = [toolApproval({ approved: [], store, leaseMs })]
const agent = new Agent({ provider: scriptedProvider(['Done.']), tools: [pay], middleware })

process.send('ready')
await once(process, 'message')
const outcome = await agent.run(messages, { resume, principal: 'ann' }).then(
  ({ toolResults: [{ result, error }] }) => result ?? error,
  ({ code }) => code,
)
process.send(outcome, () => process.disconnect())
