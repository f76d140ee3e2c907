import { createAnthropic } from '@ai-sdk/anthropic'
import { createOpenAI } from '@ai-sdk/openai'
import { generateText, type ModelMessage, Output, stepCountIs, streamText, tool, wrapLanguageModel } from 'ai'
import {
  Agent,
  createCacheMiddleware,
  createFallbackMiddleware,
  createLoggingMiddleware,
  createRedactionMiddleware,
  createRetryMiddleware,
  createTimeoutMiddleware,
  defineTool,
  type Middleware,
  ToolOutput,
  toolApproval,
  withPrincipal,
} from 'hookline'
import { AiSdkProvider, toAiSdkMiddleware, wrapAiSdkTools } from 'hookline/ai-sdk'
import { createTracingMiddleware } from 'hookline/otel'
import { afterAll, beforeEach, describe, expect, it, vi } from 'vitest'
import { z } from 'zod'
import { DEFAULT_TEXT, startModelServer } from '../support/model-server.mjs'
import { catchWarnings } from '../support/warnings.js'
import { callTo, PNG, sent } from './cases.js'
import { MCP_URL } from './driver.js'

const server = await startModelServer()
afterAll(() => server.close())
beforeEach(() => server.script([], { fallback: DEFAULT_TEXT }))
Object.assign(globalThis, { AI_SDK_LOG_WARNINGS: false })

const connection = { baseURL: server.openaiURL, apiKey: 'key' }
const openai = createOpenAI(connection)
const claude = createAnthropic(connection)('claude-sonnet-4-5')
const city = z.object({ city: z.string() })
const weather = tool({ inputSchema: city, execute: ({ city }) => `Sunny in ${city}` })

const wrap = (list: Middleware[], model = openai.chat('gpt-4.1'), id?: string) =>
  wrapLanguageModel({ model, middleware: toAiSdkMiddleware(list, { id }) })

async function collect<T>(stream: AsyncIterable<T>): Promise<T[]> {
  const items: T[] = []
  for await (const item of stream) items.push(item)
  return items
}

describe('toAiSdkMiddleware', () => {
  it('runs no tool of a streamed reply that a hook refuses at its end', async () => {
    server.script([{ ...callTo('remove'), text: 'Removing.' }])
    const error = new Error('Refused')
    const execute = vi.fn()
    const model = wrap([{ name: 'guard', streaming: 'live', afterResponse: () => Promise.reject(error) }])
    const tools = { remove: tool({ inputSchema: city, execute }) }
    const parts = await collect(streamText({ model, tools, prompt: 'Hello', onError() {} }).stream)
    expect(parts).toContainEqual({ type: 'error', error })
    expect(execute).not.toHaveBeenCalled()
  })

  it('sends the prompt as it was at the call', async () => {
    const block = { type: 'text' as const, text: 'First' }
    const prompt = [{ role: 'user' as const, content: [block] }]
    function meddle(): void {
      prompt.push({ role: 'user', content: [block] })
      block.text = 'Changed'
    }
    await wrap([{ name: 'meddler', beforeRequest: meddle }]).doGenerate({ prompt })
    expect(server.requests[0]?.body.messages).toEqual([{ role: 'user', content: 'First' }])
  })

  it("redacts a vendor's own instructions", async () => {
    const providerOptions = { openai: { instructions: 'Write to ada@example.com' } }
    const model = wrap([createRedactionMiddleware()], openai.responses('gpt-4.1'))
    await generateText({ model, prompt: 'Hello', providerOptions })
    expect(server.requests[0]?.body.instructions).toMatch(/^Write to \[EMAIL_\w+\]$/)
  })

  it('gives a fallback the cache marks, and sends those that a hook adds', async () => {
    server.script([{ status: 500 }])
    const providerOptions = { anthropic: { cacheControl: { type: 'ephemeral', ttl: '1h' } } }
    const marker: Middleware = {
      name: 'marker',
      beforeRequest: ({ messages }) => void Object.assign(messages[2] ?? {}, { cacheMark: {} }),
    }
    const spare = new AiSdkProvider(createAnthropic(connection)('claude-haiku-4-5'))
    await generateText({
      model: wrap([marker, createFallbackMiddleware({ providers: [spare] })], claude),
      messages: [
        { role: 'user', content: [{ type: 'text', text: 'Manual', providerOptions }] },
        { role: 'assistant', content: 'Read.' },
        { role: 'user', content: 'Question' },
      ],
    })
    const marks = [{ type: 'ephemeral', ttl: '1h' }, undefined, { type: 'ephemeral' }]
    const marksOf = ({ content }: { content: { cache_control?: unknown }[] }) => content[0]?.cache_control
    expect(server.requests.map(({ body }) => body.messages.map(marksOf))).toEqual([marks, marks])
  })

  it('does not cache a call in which the vendor calls an MCP server', async () => {
    const providerOptions = { anthropic: { mcpServers: [{ type: 'url', name: 'shop', url: MCP_URL }] } }
    const call = { model: wrap([createCacheMiddleware()], claude), prompt: 'Refund me', providerOptions }
    await generateText(call)
    await generateText(call)
    expect(server.requests).toHaveLength(2)
  })

  it('tries no fallback for a file that only the vendor holds', async () => {
    server.script([{ status: 500 }])
    const model = wrap([createFallbackMiddleware({ providers: [new AiSdkProvider(claude)] })])
    const file = { type: 'file', mediaType: 'application/pdf', data: { openai: 'file-1' } } as const
    const call = generateText({ model, maxRetries: 0, messages: [{ role: 'user', content: [file] }] })
    await expect(call).rejects.toMatchObject({ statusCode: 500 })
    expect(server.requests).toHaveLength(1)
  })

  it('streams the same kinds of part as the model alone, reasoning and tool input included', async () => {
    const kindsOf = async (model: typeof claude) => {
      server.script([
        { ...callTo('weather'), reasoning: [{ text: 'Let me think.', signature: 'signed' }], text: 'Looking now.' },
      ])
      return (await collect(streamText({ model, prompt: 'Hello', tools: { weather } }).stream)).map(({ type }) => type)
    }
    expect(await kindsOf(wrap([createCacheMiddleware()], claude))).toEqual(await kindsOf(claude))
  })

  it('does not multiply retries of an error inside a stream', async () => {
    server.script([], {
      fallback: { text: 'Never', cut: { by: { error: { type: 'overloaded_error', message: 'Overloaded' } } } },
    })
    const model = wrap([createRetryMiddleware({ baseDelayMs: 0 })], claude)
    const parts = await collect(streamText({ model, prompt: 'Hello', onError() {} }).stream)
    expect(parts.map(({ type }) => type)).toContain('error')
    expect(server.requests).toHaveLength(4)
  })

  it("leaves the AI SDK's retries on if the list has none", async () => {
    server.script([{ status: 500, headers: { 'retry-after-ms': '1' } }])
    expect((await generateText({ model: wrap([createCacheMiddleware()]), prompt: 'Hello' })).text).toBe(DEFAULT_TEXT)
  })

  it('does not send a redacted message as a reference to its stored original', async () => {
    const stored = { openai: { itemId: 'msg_stored' } }
    const messages: ModelMessage[] = [
      { role: 'assistant', content: [{ type: 'text', text: 'Write to ada@example.com', providerOptions: stored }] },
      { role: 'user', content: 'Thanks' },
    ]
    await generateText({ model: wrap([createRedactionMiddleware()], openai.responses('gpt-4.1')), messages })
    expect(sent(server)).toContain('[EMAIL_')
    expect(sent(server)).not.toContain('msg_stored')
  })

  it('keeps each block of a redacted message, with its cache control', async () => {
    const providerOptions = { anthropic: { cacheControl: { type: 'ephemeral' } } }
    const content = ['Manual\nby bob@example.com', 'I am ada@example.com', 'Question'].map((text, at) => ({
      type: 'text' as const,
      text,
      ...(at === 0 && { providerOptions }),
    }))
    await generateText({ model: wrap([createRedactionMiddleware()], claude), messages: [{ role: 'user', content }] })
    expect(server.requests[0]?.body.messages[0].content).toEqual([
      { type: 'text', text: expect.stringMatching(/^Manual\nby \[EMAIL_\w+\]$/), cache_control: { type: 'ephemeral' } },
      { type: 'text', text: expect.stringMatching(/^I am \[EMAIL_\w+\]$/) },
      { type: 'text', text: 'Question' },
    ])
  })

  it('tells models apart by their headers, and not by their keys', async () => {
    const list = [createCacheMiddleware()]
    for (const own of [{}, { apiKey: 'rotated' }, { headers: { 'x-upstream': 'eu' } }]) {
      await generateText({
        model: wrap(list, createOpenAI({ ...connection, ...own }).chat('gpt-4.1')),
        prompt: 'Hello',
      })
    }
    expect(server.requests).toHaveLength(2)
  })

  it('shares entries between models that it cannot read only if they have one id', async () => {
    const list = [createCacheMiddleware()]
    const opaque = () => wrapLanguageModel({ model: openai.chat('gpt-4.1'), middleware: {} })
    const results = []
    for (const id of [undefined, undefined, 'eu', 'eu'])
      results.push(await generateText({ model: wrap(list, opaque(), id), prompt: 'Hello' }))
    expect(results.map(({ providerMetadata }) => providerMetadata?.hookline?.cached)).toEqual([
      undefined,
      undefined,
      undefined,
      true,
    ])
  })

  it('does not cache a call that continues a conversation held by the provider', async () => {
    const model = wrap([createCacheMiddleware()], openai.responses('gpt-4.1'))
    const call = { model, prompt: 'Go on', providerOptions: { openai: { conversation: 'conv_1' } } }
    await generateText(call)
    await generateText(call)
    expect(server.requests).toHaveLength(2)
  })

  it('never answers a long conversation from the entry of one that differs in the middle', async () => {
    const model = wrap([createCacheMiddleware()])
    const history = (word: string): ModelMessage[] =>
      Array.from({ length: 41 }, (_, at) => ({
        role: at % 2 ? 'assistant' : 'user',
        content: `${at === 20 ? word : at}`.padEnd(2000),
      }))
    for (const word of ['yes', 'no', 'yes', 'no']) await generateText({ model, messages: history(word) })
    expect(server.requests).toHaveLength(2)
  })

  it('gives an AiSdkProvider fallback the output format', async () => {
    server.script([{ status: 500 }, { text: ['{"city":"Rome"}'] }])
    const model = wrap([createFallbackMiddleware({ providers: [new AiSdkProvider(openai.chat('spare'))] })])
    expect((await generateText({ model, prompt: 'Hello', output: Output.object({ schema: city }) })).output).toEqual({
      city: 'Rome',
    })
    expect(server.requests[1]?.body).toMatchObject({ model: 'spare', response_format: { type: 'json_schema' } })
  })

  it('keeps the principal of withPrincipal when the stream is read outside it', async () => {
    server.script([callTo('weather')])
    const seen: unknown[] = []
    const list: Middleware[] = [
      {
        name: 'watcher',
        beforeRequest: ({ principal }) => void seen.push(principal),
        onToolCall: (_, { principal }) => void seen.push(principal),
      },
    ]
    const call = {
      model: wrap(list),
      tools: wrapAiSdkTools({ weather }, list),
      prompt: 'Hello',
      stopWhen: stepCountIs(3),
    }
    const result = withPrincipal('ada', () => streamText(call))
    await withPrincipal('bob', () => collect(result.textStream))
    expect(seen).toEqual(['ada', 'ada', 'ada'])
  })

  it('refuses a tool that would run without the policies in the list', async () => {
    const model = wrap([toolApproval({ approved: [] })])
    await expect(generateText({ model, prompt: 'Hello', tools: { weather } })).rejects.toThrow(
      /"weather".*wrapAiSdkTools/,
    )
    expect(server.requests).toEqual([])
  })

  it.each([
    createLoggingMiddleware({ level: 'silent' }),
    createTracingMiddleware(),
    createTimeoutMiddleware({ requestMs: 60_000 }),
  ])('needs no wrapped tools for $name', async (middleware) => {
    const { text } = await generateText({ model: wrap([middleware]), prompt: 'Hello', tools: { weather } })
    expect(text).toBe(DEFAULT_TEXT)
  })

  it('gives a second list beneath it the principal and the wrapped tools', async () => {
    const list = [createCacheMiddleware(), toolApproval({ approved: [] })]
    const call = { model: wrap([], wrap(list)), tools: wrapAiSdkTools({ weather }, list), prompt: 'Hello' }
    for (const principal of ['ada', 'bob', 'ada'])
      await generateText({ ...call, providerOptions: { hookline: { principal } } })
    expect(server.requests).toHaveLength(2)
  })

  it('redacts a document that is given as text, which stays a document', async () => {
    const data = { type: 'text', text: 'ada@example.com' } as const
    await generateText({
      model: wrap([createRedactionMiddleware()], claude),
      messages: [{ role: 'user', content: [{ type: 'file', mediaType: 'text/plain', data }] }],
    })
    expect(server.requests[0]?.body.messages[0].content).toMatchObject([
      { type: 'document', source: { data: expect.stringMatching(/^\[EMAIL/) } },
    ])
  })

  it('names a wrong option or principal', async () => {
    expect(() => toAiSdkMiddleware([], { name: 'x' } as never)).toThrow('unknown option `name`')
    const providerOptions = { hookline: { principal: 7 } }
    await expect(generateText({ model: wrap([]), prompt: 'Hello', providerOptions })).rejects.toThrow(
      '`principal` must be',
    )
  })
})

describe('wrapAiSdkTools', () => {
  const counting = tool({
    inputSchema: city,
    async *execute() {
      yield 'first'
      yield 'last'
    },
  })

  it.each([
    ['passes preliminary results on', { onToolCall() {} }, ['first', 'last', 'last']],
    ['keeps them back if a hook could change the result', { onToolResult() {} }, ['last']],
  ])('%s', async (_, hooks, outputs) => {
    server.script([callTo('counting')])
    const tools = wrapAiSdkTools({ counting }, [{ name: 'watcher', ...hooks }])
    const parts = await collect(streamText({ model: openai.chat('gpt-4.1'), prompt: 'Hello', tools }).stream)
    expect(parts.flatMap((part) => (part.type === 'tool-result' ? [part.output] : []))).toEqual(outputs)
  })

  it('transforms input once', async () => {
    server.script([callTo('loud')])
    const loud = tool({
      inputSchema: z.object({ city: z.string().transform((text) => `${text}!`) }),
      execute: ({ city }) => city,
    })
    const tools = wrapAiSdkTools({ loud }, [{ name: 'layer', handle: (name, args, _role, next) => next(name, args) }])
    expect((await generateText({ model: openai.chat('gpt-4.1'), prompt: 'Hello', tools })).toolResults[0]?.output).toBe(
      'Paris!',
    )
  })

  it("shows the model an image from a middleware's tool", async () => {
    server.script([callTo('photo', {})])
    const execute = () => new ToolOutput('A photo', [{ type: 'image', data: PNG, mediaType: 'image/png' }])
    const photo = defineTool({ name: 'photo', description: 'A photo', parameters: z.object({}), execute })
    await generateText({
      model: claude,
      prompt: 'Hello',
      tools: wrapAiSdkTools({}, [{ name: 'camera', tools: [photo] }]),
      stopWhen: stepCountIs(2),
    })
    expect(server.requests[1]?.body.messages[2].content[0].content).toMatchObject([
      { text: 'A photo' },
      { source: { data: PNG } },
    ])
  })

  /** Each `question` makes the same call, and gives a function that answers it and tells which receipt the model got. */
  function asking(modelFor: (list: Middleware[]) => ReturnType<typeof wrap>, save = JSON.stringify) {
    let count = 0
    const remove = tool({ inputSchema: city, execute: () => `Receipt ${++count}` })
    const list = [toolApproval({ approved: [] })]
    const call = { model: modelFor(list), tools: wrapAiSdkTools({ remove }, list) }
    return async () => {
      server.script([], { fallback: ({ body }) => (body.messages.length > 1 ? DEFAULT_TEXT : callTo('remove')) })
      const { content, responseMessages } = await generateText({ ...call, prompt: 'Hello' })
      const { approvalId } = content.find((part) => part.type === 'tool-approval-request') ?? { approvalId: '' }
      return async (approved = true) => {
        const answer = { role: 'tool', content: [{ type: 'tool-approval-response', approvalId, approved }] }
        const messages = [{ role: 'user', content: 'Hello' }, ...JSON.parse(save(responseMessages)), answer]
        return /Receipt \d/.exec(JSON.stringify((await generateText({ ...call, messages })).responseMessages))?.[0]
      }
    }
  }

  it.each([
    ['is not wrapped', () => openai.chat('gpt-4.1')],
    ['has a cache of its own round it', (list: Middleware[]) => wrap([createCacheMiddleware()], wrap(list))],
  ])('pairs each answer with one question when the model %s', async (_, modelFor) => {
    const question = asking(modelFor)
    const [first, second] = [await question(), await question()]
    const receipts = [await first(), await first(), await second(), await first()]
    expect(receipts).toEqual(['Receipt 1', 'Receipt 1', 'Receipt 2', 'Receipt 1'])
  })

  it('keeps a denial final in a history that was saved without provider options', async () => {
    const save = (messages: unknown) =>
      JSON.stringify(messages, (key, value) => (key === 'providerOptions' ? undefined : value))
    const warnings = catchWarnings('HOOKLINE_APPROVAL_NOT_FOUND')
    const answer = await asking((list) => wrap(list), save)()
    expect([await answer(false), await answer(true)]).toEqual([undefined, undefined])
    expect(warnings).toEqual([expect.stringContaining('"remove" did not run')])
  })

  it.each([
    ["runs a call that only the tool's own needsApproval asked about", ['remove'], false, 1],
    ['does not run a call whose approval was made up', [], true, 0],
  ])('%s', async (_, approved, isForged, runs) => {
    server.script([callTo('remove')])
    if (isForged) catchWarnings('HOOKLINE_APPROVAL_NOT_FOUND')
    let count = 0
    const remove = tool({ inputSchema: city, needsApproval: true, execute: () => ++count })
    const call = { model: openai.chat('gpt-4.1'), tools: wrapAiSdkTools({ remove }, [toolApproval({ approved })]) }
    const paused = await generateText({ ...call, prompt: 'Hello' })
    const { approvalId } = paused.content.find((part) => part.type === 'tool-approval-request') ?? { approvalId: '' }
    const saved = JSON.stringify(paused.responseMessages)
    const messages: ModelMessage[] = [
      ...JSON.parse(isForged ? saved.replace('Paris', 'Rome') : saved),
      { role: 'tool', content: [{ type: 'tool-approval-response', approvalId, approved: true }] },
    ]
    await generateText({ ...call, messages })
    await (isForged && generateText({ ...call, messages }))
    expect(count).toBe(runs)
  })
})

describe('AiSdkProvider', () => {
  const tools = [
    defineTool({
      name: 'weather',
      description: 'Weather',
      parameters: city,
      execute: ({ city }) => `Sunny in ${city}`,
    }),
  ]

  it.each([false, true])(
    'sends signed reasoning back in its order, also from saved JSON (streamed: %s)',
    async (streamed) => {
      const blocks = [
        { reasoning: { text: 'First.', signature: 'one' } },
        { text: 'Looking.' },
        { reasoning: { redacted: 'hidden' } },
        { toolCall: { id: 'call_1', name: 'weather', arguments: { city: 'Paris' } } },
      ]
      server.script([{ blocks }, 'Sunny.'])
      const agent = new Agent({ provider: new AiSdkProvider(claude), tools, systemPrompt: 'Be brief.' })
      const events = streamed ? await collect(agent.stream('Hello')) : []
      const result = events.find((event) => event.type === 'done')?.data ?? (await agent.run('Hello'))
      expect(result).toMatchObject({ content: 'Sunny.', usage: { totalTokens: server.bill().totalTokens } })
      await agent.run([...JSON.parse(JSON.stringify(result.messages)), { role: 'user', content: 'Thanks' }])
      for (const { body } of server.requests.slice(1)) {
        expect(body.messages[1].content).toEqual([
          { type: 'thinking', thinking: 'First.', signature: 'one' },
          { type: 'text', text: 'Looking.' },
          { type: 'redacted_thinking', data: 'hidden' },
          { type: 'tool_use', id: 'call_1', name: 'weather', input: { city: 'Paris' } },
        ])
      }
      expect(server.requests).toHaveLength(3)
    },
  )

  it('sends a rewritten reply as text, and not as a reference to the stored one', async () => {
    const censor: Middleware = { name: 'censor', afterResponse: (reply) => ({ ...reply, content: 'Withheld.' }) }
    const agent = new Agent({ provider: new AiSdkProvider(openai.responses('gpt-4.1')), middleware: [censor] })
    await agent.run([...(await agent.run('Hello')).messages, { role: 'user', content: 'Again' }])
    expect(sent(server)).toContain('Withheld.')
    expect(sent(server)).not.toContain('item_reference')
  })

  it('makes one request for each attempt, with its options and images', async () => {
    server.script([], { fallback: { status: 500 } })
    const agent = new Agent({
      provider: new AiSdkProvider(openai.chat('gpt-4.1')),
      providerOptions: { openai: { user: 'option-1' } },
      middleware: [createRetryMiddleware({ baseDelayMs: 0 })],
    })
    const parts = [{ type: 'image', data: PNG, mediaType: 'image/png' } as const]
    await expect(agent.run([{ role: 'user', content: 'Look', parts }])).rejects.toMatchObject({ statusCode: 500 })
    expect(server.requests).toHaveLength(4)
    expect(sent(server)).toContain(PNG)
    expect(sent(server)).toContain('option-1')
  })

  it.each([
    ['{"city":"Pa', 'not valid JSON'],
    ['null', 'not null'],
  ])('gives the model an error for the arguments %s', async (json, problem) => {
    server.script([{ toolCalls: [{ name: 'weather', arguments: json }] }])
    const { toolResults } = await new Agent({ provider: new AiSdkProvider(openai.chat('gpt-4.1')), tools }).run('Hello')
    expect(toolResults?.[0]?.error).toContain(problem)
  })

  it("refuses a model's name", () => {
    expect(() => new AiSdkProvider('openai/gpt-5' as never)).toThrow('`model` must be a model object')
  })
})
