import { Agent, createCacheMiddleware, createMiddleware, defineTool, loggingMiddleware, toJsonSchema } from 'hookline'
import { scriptedProvider } from 'hookline/testing'
import { describe, expect, it, vi } from 'vitest'
import { z } from 'zod'
import { collect, failureOf } from '../support/calls'

const LOOK = { toolCalls: [{ name: 'look', arguments: { at: 'sky' } }] }
const look = defineTool({
  name: 'look',
  description: 'Looks',
  parameters: z.object({ at: z.string() }),
  execute: ({ at }) => `saw ${at}`,
})

const WAYS = {
  run: (agent) => agent.run('Look'),
  stream: async (agent) => (await collect(agent.stream('Look'))).at(-1).data,
}

describe.each(Object.entries(WAYS))('hooks in an agent’s %s', (_, run) => {
  const agentWith = (middleware, replies = [LOOK, 'Blue.']) =>
    new Agent({ provider: scriptedProvider(replies), tools: [look], middleware })

  it.each(['beforeRequest', 'afterResponse', 'onToolCall', 'onToolResult'])(
    'fail it by a throw in %s, which onError sees once',
    async (hook) => {
      const error = new Error('Refused')
      const onError = vi.fn()
      const guard = createMiddleware({ name: 'guard', streaming: 'hold', [hook]: () => Promise.reject(error), onError })
      expect(await failureOf(run(agentWith([guard])))).toBe(error)
      expect(onError.mock.calls.map(([seen]) => seen)).toEqual([error])
    },
  )

  it('can edit the tool calls of a reply', async () => {
    const afterResponse = (reply) => ({
      ...reply,
      toolCalls: reply.toolCalls?.map((call) => ({ ...call, arguments: { at: 'sea' } })),
    })
    const { toolResults } = await run(agentWith([{ name: 'editor', streaming: 'hold', afterResponse }]))
    expect(toolResults.map(({ result }) => result)).toEqual(['saw sea'])
  })

  it('cost no cache hit by rewriting messages, and a hit joins the history', async () => {
    const beforeRequest = (context) => ({
      ...context,
      messages: context.messages.map((message) => ({ ...message, content: message.content.toUpperCase() })),
    })
    const agent = agentWith([createCacheMiddleware(), { name: 'shout', beforeRequest }], ['Blue.'])
    await run(agent)
    expect((await run(agent)).messages).toMatchObject([{ content: 'Look' }, { role: 'assistant', content: 'Blue.' }])
  })

  it('include the ready-made logger', async () => {
    const write = vi.spyOn(process.stderr, 'write').mockReturnValue(true)
    const { content } = await run(agentWith([loggingMiddleware]))
    const lines = write.mock.calls.length
    write.mockRestore()
    expect([content, lines]).toEqual(['Blue.', 6])
  })
})

it('describes a record, a refinement and a union to the model as what they are', () => {
  const parameters = z.object({
    counts: z.record(z.string(), z.number()),
    even: z.number().refine((number) => number % 2 === 0),
    either: z.union([z.boolean(), z.null()]),
  })
  const tool = defineTool({ name: 'tally', description: 'Tallies', parameters, execute() {} })
  const { properties } = toJsonSchema(tool)
  expect(properties).toMatchObject({ counts: { type: 'object' }, even: { type: 'number' } })
  expect(properties.either.type).not.toBe('string')
})
