import { toStandardJsonSchema } from '@valibot/to-json-schema'
import { type } from 'arktype'
import { Agent, defineTool, toJsonSchema } from 'hookline'
import { scriptedProvider } from 'hookline/testing'
import * as v from 'valibot'
import { expect, it } from 'vitest'
import { z } from 'zod'

const JSON_SCHEMA = { type: 'object', properties: { city: { type: 'string' } }, required: ['city'] }

const weather = (parameters) =>
  defineTool({ name: 'weather', description: '', parameters, execute: ({ city }) => city })

it.each([
  ['Zod', z.object({ city: z.string() })],
  ['Valibot', toStandardJsonSchema(v.object({ city: v.string() }))],
  ['ArkType', type({ city: 'string' })],
  ['JSON Schema', JSON_SCHEMA],
])('a tool with a %s schema is described to the model, and its arguments are checked', async (_, parameters) => {
  const toolCalls = ['Paris', 7].map((city) => ({ name: 'weather', arguments: { city } }))
  const agent = new Agent({ provider: scriptedProvider([{ toolCalls }, 'Done']), tools: [weather(parameters)] })
  expect(toJsonSchema(weather(parameters))).toMatchObject(JSON_SCHEMA)
  expect((await agent.run('x')).toolResults).toMatchObject([
    { result: 'Paris' },
    { error: expect.stringContaining('city') },
  ])
})

it('a schema that cannot describe itself gives an error that says what to do', () => {
  expect(() => toJsonSchema(weather(v.object({ city: v.string() })))).toThrow('toStandardJsonSchema()')
})
