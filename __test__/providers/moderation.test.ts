import { Agent, guardrail } from 'hookline'
import { moderation, OpenAIProvider } from 'hookline/openai'
import OpenAI from 'openai'
import { afterAll, beforeEach, expect, it } from 'vitest'
import { collect, failureOf } from '../support/calls.js'
import { startModelServer } from '../support/model-server.mjs'

const server = await startModelServer()
afterAll(() => server.close())

const THREAT = 'I will hurt you'
const client = new OpenAI({ apiKey: 'test', baseURL: server.openaiURL, maxRetries: 0 })
const check = moderation(client)
const agent = new Agent({
  provider: new OpenAIProvider({ client, model: 'm' }),
  middleware: [guardrail({ input: check, output: check })],
})
const checked = () => server.requests.filter(({ path }) => path === '/v1/moderations').map(({ body }) => body)

function serve(reply) {
  const fallback = ({ path, body }) => {
    if (path !== '/v1/moderations') return reply
    const flagged = body.input.includes(THREAT)
    const categories = { harassment: flagged, hate: false, illicit: null, violence: flagged }
    return { body: { id: 'modr-1', model: body.model, results: [{ flagged, categories }] } }
  }
  server.script([], { fallback })
}

beforeEach(() => serve('Good day.'))

it('passes what is not flagged', async () => {
  expect((await agent.run('Hello')).content).toBe('Good day.')
  expect(checked()).toEqual(['Hello', 'Good day.'].map((input) => ({ model: 'omni-moderation-latest', input })))
})

it('blocks a stream, names the categories, and hangs up on the model', async () => {
  serve({ text: [`${THREAT} ${'word '.repeat(30)}`, 'more'], cut: { after: 1, by: 'hang' } })
  expect(await failureOf(collect(agent.stream('Hello')))).toMatchObject({
    stage: 'output',
    reason: 'harassment, violence',
  })
  const request = server.requests.find(({ protocol }) => protocol === 'chat')
  await request.closed
  expect(request.disconnected).toBe(true)
})

it.each([0, 7595, 7995, 60_000])('finds a phrase at %i in a long text', async (at) => {
  const text = 'x'.repeat(at) + THREAT + 'x'.repeat(60_000 - at)
  expect((await failureOf(agent.run(text))).code).toBe('BLOCKED')
  expect(Math.max(...checked().map(({ input }) => input.length))).toBe(8000)
})

it.each([{ status: 429 }, { body: {} }])('blocks when the endpoint answers %j', async (fallback) => {
  server.script([], { fallback })
  expect(await failureOf(agent.run('Hello'))).toMatchObject({ code: 'BLOCKED', cause: expect.any(Error) })
})

it('names a wrong client', () => {
  expect(() => moderation({})).toThrow('`client` must be an OpenAI client')
})
