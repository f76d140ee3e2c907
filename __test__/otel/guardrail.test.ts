import { Agent, defineTool, guardrail } from 'hookline'
import { createTracingMiddleware } from 'hookline/otel'
import { scriptedProvider } from 'hookline/testing'
import { expect, it } from 'vitest'
import { failureOf } from '../support/calls.js'
import { startSdk } from './sdk.js'

it('a trace with content shows each block, and not its text', async () => {
  const { spans } = startSdk()
  const check = (text) => (text.includes('falcon') ? { block: 'a codename' } : undefined)
  const agent = new Agent({
    provider: scriptedProvider([{ toolCalls: [{ name: 'lookup' }] }, 'It is falcon.']),
    tools: [defineTool({ name: 'lookup', description: 'Looks up', parameters: {}, execute: () => 'falcon' })],
    middleware: [
      createTracingMiddleware({ content: true }),
      guardrail({ input: check, output: check, toolResult: check }),
    ],
  })
  await failureOf(agent.run('What is falcon?'))
  await failureOf(agent.run('Hello'))
  expect(spans().map(({ status }) => status.message)).toEqual([
    'Guardrail "guardrail" blocked the input: a codename',
    undefined,
    `The tool ran and succeeded, but its result is withheld. Do not repeat the call. Guardrail "guardrail" blocked the tool's result: a codename`,
    'Guardrail "guardrail" blocked the reply: a codename',
  ])
  const recorded = JSON.stringify(spans().map(({ attributes, events }) => [attributes, events]))
  expect(recorded).toContain('Hello')
  expect(recorded).not.toContain('falcon')
})
