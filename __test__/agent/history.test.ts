import { Agent } from 'hookline'
import { OpenAIProvider } from 'hookline/openai'
import { scriptedProvider } from 'hookline/testing'
import { describe, expect, it, onTestFinished } from 'vitest'
import { calling, deferred, recording, toolTexts } from '../approval/fixtures'
import { failureOf, model, reply, untilAborted } from '../support/calls'
import { startModelServer } from '../support/model-server.mjs'

const user = (content) => ({ role: 'user', content })
const step = (...ids) => [
  { role: 'assistant', content: `calls ${ids}`, toolCalls: ids.map((id) => ({ id, name: 'look', arguments: {} })) },
  ...ids.map((id) => ({ role: 'tool', content: id, toolCallId: id })),
]

async function sent(input, options = {}) {
  const provider = scriptedProvider(['Done.'])
  const { messages } = await new Agent({ provider, ...options }).run(input)
  return { contents: provider.requests[0].messages.map(({ content }) => content), messages }
}

describe('pairing', () => {
  it('leaves each call one result after an abort, so that a provider takes the next message', async () => {
    const server = await startModelServer([calling(['look'], ['slow'], ['look']), 'Still here.'])
    onTestFinished(() => server.close())
    const [controller, started] = [new AbortController(), deferred()]
    const tools = [
      recording('look'),
      recording('slow', undefined, (_, { signal }) => started.resolve(signal) ?? untilAborted(signal)),
    ]
    const provider = new OpenAIProvider({ model: 'test', apiKey: 'test', baseURL: server.openaiURL })
    const agent = new Agent({ provider, tools, toolConcurrency: 1 })
    let messages = []
    const onStep = (history) => {
      messages = history
    }
    const running = failureOf(agent.run('Go', { signal: controller.signal, onStep }))
    const signal = await started.promise
    controller.abort()
    expect([await running, signal.aborted, tools[0].runs.length]).toEqual([controller.signal.reason, true, 1])
    expect(toolTexts({ messages })).toEqual([
      'look done',
      expect.stringContaining('cancelled'),
      expect.stringContaining('cancelled'),
    ])
    expect((await agent.run([...messages, user('Hello?')])).content).toBe('Still here.')
  })

  it('ends at an abort although the tool pays it no heed', async () => {
    const controller = new AbortController()
    const deaf = recording('deaf', undefined, () => new Promise(() => controller.abort()))
    const agent = new Agent({ provider: scriptedProvider([calling(['deaf'])]), tools: [deaf] })
    expect(await failureOf(agent.run('Go', { signal: controller.signal }))).toBe(controller.signal.reason)
  })

  it('mends an input with missing, stray and misplaced results, and runs nothing', async () => {
    const look = recording('look')
    const [calls, a] = step('a', 'b')
    const input = [step('x')[1], user('Go'), calls, user('Wait'), a, a]
    expect((await sent(input, { tools: [look] })).contents).toEqual([
      'Go',
      'calls a,b',
      'a',
      expect.stringContaining('cancelled'),
      'Wait',
    ])
    expect(look.runs).toEqual([])
  })

  it('mends what a hook has cut', async () => {
    const middleware = [
      { name: 'tail', beforeRequest: (context) => ({ ...context, messages: context.messages.slice(-2) }) },
    ]
    expect((await sent([user('Go'), ...step('a'), user('More')], { middleware })).contents).toEqual(['More'])
  })
})

it('sends no half of an emoji, in text or in arguments', async () => {
  const half = 'Hi 😀'.slice(0, 4)
  const provider = scriptedProvider([calling(['cut', { text: half, [half]: [half] }]), 'Done.'])
  const result = await new Agent({ provider, tools: [recording('cut', { type: 'object' }, () => half)] }).run('\ud83d')
  expect(toolTexts(result)).toEqual([half])
  expect(provider.requests[1].messages.map(({ content }) => content)).toEqual(['\ufffd', '', 'Hi \ufffd'])
  expect(JSON.stringify(provider.requests[1].messages)).not.toContain('\\ud83d')
})

it('mends half of an emoji in the arguments of an old call', async () => {
  const [calls, result] = step('a')
  calls.toolCalls[0].arguments = { text: '\ud83d' }
  const provider = scriptedProvider(['Done.'])
  await new Agent({ provider }).run([user('Go'), calls, result])
  expect(provider.requests[0].messages[1].toolCalls[0].arguments).toEqual({ text: '\ufffd' })
})

it.each([250, 10_000])('gives the model an error for arguments that are %i levels deep', async (depth) => {
  const args = JSON.parse(`${'{"a":'.repeat(depth)}1${'}'.repeat(depth)}`)
  const provider = model((_, __, number) => reply('', number === 1 ? calling(['look', args, 'a']) : {}))
  const result = await new Agent({ provider, tools: [recording('look')] }).run('Go')
  expect(toolTexts(result)).toEqual([expect.stringContaining('nested too deeply')])
})

describe('memory', () => {
  const history = [user('One'), ...step('a'), user('Two'), ...step('b', 'c'), ...step('d')]

  it.each([
    [100, ['Rules', 'One', 'calls a', 'a', 'Two', 'calls b,c', 'b', 'c', 'calls d', 'd']],
    [7, ['Rules', 'Two', 'calls b,c', 'b', 'c', 'calls d', 'd']],
    [6, ['Rules', 'Two', 'calls d', 'd']],
    [1, ['Rules', 'Two', 'calls d', 'd']],
  ])('with maxMessages %i drops whole steps, oldest first, from the request only', async (maxMessages, expected) => {
    const { contents, messages } = await sent(history, { systemPrompt: 'Rules', memory: { maxMessages } })
    expect(contents).toEqual(expected)
    expect(messages.slice(0, -1)).toEqual(history)
  })

  it('goes by tokens', async () => {
    const input = [user('word '.repeat(500)), user('Short'), user('Last')]
    expect((await sent(input, { memory: { maxTokens: 100 } })).contents).toEqual(['Short', 'Last'])
  })

  it('never starts a request with the model’s own turn', async () => {
    expect((await sent(history, { memory: { maxMessages: 8 } })).contents[0]).toBe('Two')
  })
})
