/** A program may load one part of hookline by `require` and another by `import`. */

import { createRequire } from 'node:module'
import { Agent, Runner, tool, Usage } from '@openai/agents'
import { accessControl } from 'hookline'
import { wrapModel } from 'hookline/openai-agents'
import { expect, it } from 'vitest'
import { z } from 'zod'

const require = createRequire(import.meta.url)

it.each(['adapter', 'testing', 'otel', 'monty', 'ai-sdk'])('gives the same hookline/%s either way', async (subpath) => {
  const imported = { ...(await import(`../../dist/${subpath}.mjs`)) }
  const required = require(`hookline/${subpath}`)
  expect(Object.keys(imported).length).toBeGreaterThan(0)
  for (const name of Object.keys(imported)) expect(required[name]).toBe(imported[name])
})

it('takes tools that were wrapped by `require` in a model that was wrapped by `import`', async () => {
  const list = [accessControl({ allow: ['weather'] })]
  const weather = tool({ name: 'weather', description: 'Weather', parameters: z.object({}), execute: () => 'Sunny' })
  const output = [
    { type: 'message', role: 'assistant', status: 'completed', content: [{ type: 'output_text', text: 'Hi' }] },
  ]
  const agent = new Agent({
    name: 'Assistant',
    model: wrapModel({ getResponse: async () => ({ usage: new Usage(), output }) } as never, list),
    tools: require('hookline/openai-agents').wrapTools([weather], list),
  })
  expect((await new Runner({ tracingDisabled: true }).run(agent, 'Hello')).finalOutput).toBe('Hi')
})
