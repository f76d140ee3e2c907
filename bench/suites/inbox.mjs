// The staff's inbox, with few and with many requests waiting. No peer has one.

import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { defineTool, sqliteStore, ToolBridge, toolApproval } from 'hookline'
import { formatMicros, measure, note } from '../measure.mjs'

const folder = mkdtempSync(join(tmpdir(), 'hookline-'))
const store = sqliteStore(join(folder, 'state.db'), { timeoutMs: 30_000 })
const approval = toolApproval({ approved: [], approver: 'staff', store })
const refund = defineTool({ name: 'refund', description: 'Refunds', parameters: { type: 'object' }, execute() {} })
const bridge = new ToolBridge({ tools: [refund], middleware: [approval] })

let opened = 0
const open = () =>
  bridge.call('refund', { order: opened }, { principal: `user-${opened++ % 10}` }).catch((error) => {
    if (error.code !== 'TOOL_PAUSED') throw error
    return error.interrupt.id
  })

for (const waiting of [500, 20_000]) {
  while (opened < waiting) await Promise.all(Array.from({ length: 250 }, open))
  const works = {
    'a page of 50': () => approval.list({ limit: 50 }),
    "a page of one principal's 50": () => approval.list({ limit: 50, principal: 'user-3' }),
    'a pause and its decision': async () => approval.decide(await open(), { approved: true, by: 'maria' }),
  }
  const before = opened
  const times = await measure(Object.values(works), { rounds: 3 })
  opened = before
  for (const [at, work] of Object.keys(works).entries()) note(`${work}, ${waiting} waiting`, formatMicros(times[at]))
}
await store.close()
rmSync(folder, { recursive: true })
