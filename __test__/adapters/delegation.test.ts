import { Agent, agents, createBudgetMiddleware, createRedactionMiddleware } from 'hookline'
import { scriptedProvider } from 'hookline/testing'
import { afterAll, expect, it } from 'vitest'
import { startModelServer } from '../support/model-server.mjs'
import { sent } from './cases.js'
import { loadDrivers } from './driver.js'

const server = await startModelServer()
afterAll(() => server.close())

const drivers = await loadDrivers()

it.each(drivers)('parallel delegations share one limit in $adapter on $protocol', async (driver) => {
  const provider = scriptedProvider(['One.', 'Two.'])
  const helper = new Agent({ name: 'helper', description: 'Helps', provider })
  const toolCalls = ['a', 'b'].map((id) => ({ id, name: 'delegate_to_helper', arguments: { task: 'Help' } }))
  server.script([{ toolCalls }])
  await driver.connect(server, { middleware: [agents({ agents: [helper], maxDelegations: 1 })] })()
  expect(provider.requests).toHaveLength(1)
  expect(sent(server)).toContain('One.')
})

it.each(drivers)('a sub-agent inherits redaction and budget in $adapter on $protocol', async (driver) => {
  const usage = { promptTokens: 100_000, completionTokens: 0, totalTokens: 100_000 }
  const provider = scriptedProvider([{ content: 'Sent.', usage }])
  const helper = new Agent({ name: 'helper', description: 'Helps', provider })
  server.script([{ toolCalls: [{ id: 'a', name: 'delegate_to_helper', arguments: { task: 'ann@example.com' } }] }])
  const middleware = [createRedactionMiddleware(), createBudgetMiddleware({ maxTokens: 100_000 })]
  await expect(driver.connect(server, { middleware: [...middleware, agents({ agents: [helper] })] })()).rejects.toThrow(
    /budget/i,
  )
  expect(provider.requests[0]?.messages[0]?.content).toMatch(/^\[EMAIL_\w+\]$/)
})
