import { Agent, defineTool, InvalidOutputError, memoryStore } from 'hookline'
import { AnthropicProvider } from 'hookline/anthropic'
import { OpenAIProvider } from 'hookline/openai'
import { scriptedProvider } from 'hookline/testing'
import { expect, it, onTestFinished } from 'vitest'
import { z } from 'zod'
import { collect, failureOf } from '../support/calls'
import { startModelServer } from '../support/model-server.mjs'

const output = z.object({ city: z.string().transform((city) => city.toUpperCase()) })
const look = defineTool({ name: 'look', description: 'Looks', parameters: { type: 'object' }, execute: () => 'Seen' })
const looking = { toolCalls: [{ name: 'look' }] }

it.each([
  [
    'OpenAI',
    ({ openaiURL }) => new OpenAIProvider({ model: 'gpt-5', baseURL: openaiURL, apiKey: 'k' }),
    (body) => body.response_format.json_schema.schema,
  ],
  [
    'Anthropic',
    ({ url }) => new AnthropicProvider({ model: 'claude-sonnet-4-5', baseURL: url, apiKey: 'k' }),
    (body) => body.output_config.format.schema,
  ],
])("asks for %s's structured output, and forces a tool in the first call only", async (_, providerAt, schemaIn) => {
  const server = await startModelServer([looking, '{"city":"Paris"}'])
  onTestFinished(() => server.close())
  const agent = new Agent({ provider: providerAt(server), tools: [look] })
  const events = await collect(agent.stream('Where?', { output, toolChoice: { name: 'look' } }))
  expect(events.at(-1).data.output).toEqual({ city: 'PARIS' })
  const [first, second] = server.requests.map(({ body }) => body)
  expect(schemaIn(second).properties).toEqual({ city: { type: 'string' } })
  expect([JSON.stringify(first.tool_choice), second.tool_choice]).toEqual([expect.stringContaining('look'), undefined])
})

it('asks once for a repair, even at the last iteration', async () => {
  const provider = scriptedProvider(['{"city":1}', '```json\n{"city":"Rome"}\n```', 'Rome', '{}'])
  const agent = new Agent({ provider, maxIterations: 1 })
  expect((await agent.run('Where?', { output })).output).toEqual({ city: 'ROME' })
  expect(provider.requests[1].messages.at(-1).content).toContain('city: ')
  const error = await failureOf(agent.run('Where?', { output }))
  expect(error).toBeInstanceOf(InvalidOutputError)
  expect([error.issues[0][0], error.messages.length]).toEqual(['city', 4])
})

it('does not repair an answer that was cut off', async () => {
  const agent = new Agent({ provider: scriptedProvider([{ content: '{"ci', finishReason: 'length' }]) })
  await expect(agent.run('Where?', { output })).rejects.toThrow('cut short (length)')
})

it('gives a list, which vendors take only inside an object, and gives it again from a checkpoint', async () => {
  const provider = scriptedProvider(['{"value":[[],[[]]]}'])
  const options = { output: { type: 'array', items: { $ref: '#' } }, checkpoint: { store: memoryStore(), id: 'job' } }
  for (const _ of [1, 2]) expect((await new Agent({ provider }).run('Nest', options)).output).toEqual([[], [[]]])
  const { schema } = provider.requests[0].responseFormat
  expect(schema.properties.value).toEqual({ type: 'array', items: { $ref: '#/properties/value' } })
})

it('names a schema or a tool choice that cannot work', async () => {
  const agent = new Agent({ provider: scriptedProvider([]), tools: [look] })
  await expect(agent.run('Hi', { output: { type: 'nothing' } })).rejects.toThrow('`output`')
  await expect(agent.run('Hi', { toolChoice: { name: 'leap' } })).rejects.toThrow('no tool "leap"')
  await expect(agent.run('Hi', { toolChoice: 'any' })).rejects.toThrow('`toolChoice` must be')
})
