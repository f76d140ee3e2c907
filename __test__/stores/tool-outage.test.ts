import { Agent, customStore, defineTool, ToolBridge, toolLimit } from 'hookline'
import { scriptedProvider } from 'hookline/testing'
import { expect, it } from 'vitest'
import { failureOf } from '../support/calls'

it("tells the model that a tool's limit has no store, and only the program why", async () => {
  const down = () => Promise.reject(new Error('connect ECONNREFUSED db.internal:5432'))
  const middleware = [toolLimit({ maxCallsPerMinute: 5, store: customStore({ get: down, compareAndSwap: down }) })]
  const tools = [defineTool({ name: 'look', description: '', parameters: { type: 'object' }, execute: () => 'Seen' })]
  const provider = scriptedProvider([{ toolCalls: [{ name: 'look' }] }, 'Sorry.'])

  await new Agent({ provider, tools, middleware }).run('Look.')
  expect(provider.requests[1].messages.at(-1).content).toBe('"tool-limit" cannot reach its store')

  const error = await failureOf(new ToolBridge({ tools, middleware }).call('look', {}))
  expect(error.code).toBe('STORE_UNAVAILABLE')
  expect(error.cause.message).toContain('db.internal:5432')
})
