// Opens requests one after another and reports each, or decides the given ones and reports those that it was first at.

import { once } from 'node:events'
import { defineTool, redisStore, sqliteStore, ToolBridge, toolApproval } from 'hookline'

const { address, name, opens = 0, ids = [], approved } = JSON.parse(process.argv[2])
const store = (address.startsWith('redis:') ? redisStore : sqliteStore)(address, { timeoutMs: 20_000 })
const first = []
const approval = toolApproval({ approved: [], approver: 'staff', name, store, onDecision: ({ id }) => first.push(id) })
const pay = defineTool({ name: 'pay', description: 'Pays', parameters: { type: 'object' }, execute() {} })
const bridge = new ToolBridge({ tools: [pay], middleware: [approval] })

process.send('ready')
await once(process, 'message')
for (let count = 0; count < opens; count++) process.send(await bridge.call('pay').catch((error) => error.interrupt.id))
await Promise.allSettled(ids.map((id) => approval.decide(id, { approved, by: String(process.pid) })))
process.send(first, () => process.disconnect())
