import {
  Agent,
  type AgentResult,
  createCacheMiddleware,
  createFallbackMiddleware,
  createRedactionMiddleware,
  defineTool,
  type Message,
} from 'hookline'
import { describe, expect, test } from 'vitest'
import { collect } from '../support/calls.js'
import { anthropic, callWeather, openai, useServer, VENDORS, weather } from './fixtures.js'

const server = await useServer()
const other = await useServer()
const lastSent = (from = server) => from.requests.at(-1)?.body
const saved = (messages: Message[]): Message[] => JSON.parse(JSON.stringify(messages))

const MODES = [
  { mode: 'run', run: (agent: Agent, input: string | Message[]) => agent.run(input) },
  {
    mode: 'stream',
    run: async (agent: Agent, input: string | Message[]) =>
      (await collect(agent.stream(input))).at(-1)?.data as AgentResult,
  },
]

const SIGNED = {
  blocks: [
    { reasoning: { text: '', signature: 'sig-empty' } },
    { reasoning: { redacted: 'sig-redacted' } },
    { text: 'First. ' },
    { toolCall: { id: 'a', ...callWeather(), signature: 'sig-gemini' } },
    { reasoning: { text: 'Once more', signature: 'sig-later' } },
    { text: 'Second.' },
    { toolCall: { id: 'b', ...callWeather('Rome') } },
  ],
}

const SIGNED_BLOCKS = [
  { type: 'thinking', thinking: '', signature: 'sig-empty' },
  { type: 'redacted_thinking', data: 'sig-redacted' },
  { type: 'text', text: 'First. ' },
  { type: 'tool_use', id: 'a', name: 'weather', input: { city: 'Paris' } },
  { type: 'thinking', thinking: 'Once more', signature: 'sig-later' },
  { type: 'text', text: 'Second.' },
  { type: 'tool_use', id: 'b', name: 'weather', input: { city: 'Rome' } },
]

describe.each(MODES)('$mode', ({ run }) => {
  test.each(VENDORS)('a repeated tool-using run sends nothing to $vendor and answers the same', async ({ make }) => {
    server.script([{ toolCalls: [callWeather()] }, 'It is sunny.'])
    const options = { tools: [weather], systemPrompt: 'Be brief.', middleware: [createCacheMiddleware()] }
    const agent = new Agent({ provider: make(server), ...options })
    const [first, second] = [await run(agent, 'Weather?'), await run(agent, 'Weather?')]
    expect(server.requests.map(({ refused }) => refused)).toEqual([undefined, undefined])
    expect([first.content, second.content]).toEqual(['It is sunny.', 'It is sunny.'])
    expect(first.usage?.totalTokens).toBe(server.bill().totalTokens)

    await run(agent, [...saved(second.messages), { role: 'user', content: 'Thanks' }])
    expect(JSON.stringify(lastSent()).match(/Be brief/g)).toHaveLength(1)
  })

  test.each(VENDORS)("a hook's system prompt and tools reach $vendor", async ({ make }) => {
    const edit = { name: 'edit', beforeRequest: (context) => ({ ...context, systemPrompt: 'Edited', tools: [] }) }
    await run(new Agent({ provider: make(server), tools: [weather], systemPrompt: 'Old', middleware: [edit] }), 'Hi')
    expect(JSON.stringify(lastSent())).toContain('Edited')
    expect(JSON.stringify(lastSent())).not.toMatch(/Old|weather/)
  })

  test.each(VENDORS)('a tool that returns nothing, or half an emoji, does not stop $vendor', async ({ make }) => {
    const cut = defineTool({ ...weather, execute: ({ city }) => (city === 'Rome' ? undefined : '😀😀'.slice(0, 3)) })
    server.script([{ toolCalls: [callWeather(), callWeather('Rome')] }, 'Done'])
    expect((await run(new Agent({ provider: make(server), tools: [cut] }), 'Go')).content).toBe('Done')
    expect(JSON.stringify(lastSent())).toMatch(/😀\ufffd.*"null"/)
  })

  test('signed, empty and redacted blocks go back in order, through the cache and a saved history', async () => {
    server.script([SIGNED])
    const agent = new Agent({ provider: anthropic(server), tools: [weather], middleware: [createCacheMiddleware()] })
    await run(agent, 'Go')
    expect(lastSent().messages[1].content).toEqual(SIGNED_BLOCKS)
    const replayed = await run(agent, 'Go')
    await run(agent, [...saved(replayed.messages), { role: 'user', content: 'More' }])
    expect(server.requests).toHaveLength(3)
    expect(lastSent().messages[1].content).toEqual(SIGNED_BLOCKS)
  })

  test.each([
    ['works', weather.execute],
    ['fails', () => Promise.reject(new Error('Down'))],
  ])('a thought signature goes back with a call whose tool %s', async (_, execute) => {
    server.script([{ toolCalls: [{ ...callWeather(), signature: 'sig-gemini' }], finish: 'stop' }])
    const tools = [{ ...weather, execute }]
    const agent = new Agent({ provider: openai(server), tools, middleware: [createCacheMiddleware()] })
    await run(agent, 'Go')
    await run(agent, [...saved((await run(agent, 'Go')).messages), { role: 'user', content: 'More' }])
    const signatures = server.requests.slice(1).map(({ body }) => body.messages[1].tool_calls[0].extra_content)
    expect(signatures).toEqual(Array(2).fill({ google: { thought_signature: 'sig-gemini' } }))
  })

  test.each(VENDORS.flatMap((from) => VENDORS.map((to) => [from.vendor, to.vendor, from.make, to.make] as const)))(
    'nothing signed by %s reaches a fallback on another %s server',
    async (_from, _to, from, to) => {
      server.script([SIGNED, { status: 503 }])
      const middleware = [createFallbackMiddleware({ providers: [to(other)] })]
      await run(new Agent({ provider: from(server), tools: [weather], middleware }), 'Go')
      expect(JSON.stringify(lastSent())).toMatch(/sig-.*Sunny/)
      expect(JSON.stringify(lastSent(other))).toMatch(/First\. Second\..*Sunny in Rome/)
      expect(JSON.stringify(lastSent(other))).not.toMatch(/sig-|Once more|layout/)
    },
  )
})

describe.each(VENDORS)('$vendor', ({ make }) => {
  test('a history that was cut off while a tool ran is accepted', async () => {
    const messages: Message[] = [
      { role: 'tool', content: 'Its call was trimmed away', toolCallId: 'gone' },
      { role: 'user', content: 'Weather?' },
      { role: 'assistant', content: '', toolCalls: [{ id: 'a', ...callWeather() }] },
      { role: 'user', content: 'Never mind' },
    ]
    await make(server).complete({ messages })
    await new Agent({ provider: make(server) }).run(messages)
    for (const { body } of server.requests) expect(JSON.stringify(body)).toMatch(/cancelled.*Never mind/)
  })

  test('trimming to any length leaves a history that is accepted', async () => {
    for (let maxMessages = 1; maxMessages < 8; maxMessages++) {
      const turn = { toolCalls: [callWeather(), callWeather('Rome')] }
      server.script([turn, turn, turn, 'Done'])
      const agent = new Agent({ provider: make(server), tools: [weather], memory: { maxMessages } })
      expect((await agent.run('Go')).content).toBe('Done')
    }
  })
})

test('text that a hook rewrites is not sent again in its old form, and the signed blocks stay', async () => {
  server.script([{ blocks: [{ text: 'Write to ann@example.com. ' }, ...SIGNED.blocks] }])
  const middleware = [createRedactionMiddleware()]
  await new Agent({ provider: anthropic(server), tools: [weather], middleware }).run('Go')
  const [text, ...rest] = lastSent().messages[1].content
  expect(text.text).toMatch(/^Write to \[EMAIL_\w+\]\. First\. Second\.$/)
  expect(rest).toEqual(SIGNED_BLOCKS.filter(({ type }) => type !== 'text'))
})

test("another provider's call ids are made fit for Anthropic", async () => {
  const turn: Message[] = [
    { role: 'assistant', content: '', toolCalls: [{ id: 'functions.weather:0', ...callWeather() }] },
    { role: 'tool', content: 'Sunny', toolCallId: 'functions.weather:0' },
  ]
  await anthropic(server).complete({ messages: [{ role: 'user', content: 'Go' }, ...turn, ...turn] })
  const [, first, , second] = lastSent().messages
  expect(first.content[0].id).not.toBe(second.content[0].id)
  expect(turn[0]?.toolCalls?.[0]?.id).toBe('functions.weather:0')
})
