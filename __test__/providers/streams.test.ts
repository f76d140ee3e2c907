import { Agent, composeMiddleware, createCacheMiddleware, createTimeoutMiddleware, type StreamChunk } from 'hookline'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { ask, collect, textOf } from '../support/calls.js'
import { anthropic, callWeather, chatChunk, openai, streamed, useServer, VENDORS, weather } from './fixtures.js'

const server = await useServer()

describe.each(VENDORS)('$vendor', ({ make }) => {
  test('text goes out before the reply is over', async () => {
    let resume = (): void => {}
    server.script([
      { text: ['One ', 'two'], cut: { after: 1, by: new Promise<void>((resolve) => (resume = resolve)) } },
    ])
    const seen: unknown[] = []
    for await (const { type, data } of new Agent({ provider: make(server), maxIterations: 1 }).stream('Count')) {
      seen.push(type === 'content' ? data : type)
      resume()
    }
    expect(seen).toEqual(['One ', 'two', 'done'])
  })

  test('a stream that closes early is incomplete, and is not cached', async () => {
    server.script([{ text: ['a', 'b', 'c'], cut: { after: 2, by: 'close' } }, 'Whole'])
    const provider = composeMiddleware([createCacheMiddleware()]).wrap(make(server))
    const chunks: StreamChunk[] = []
    const read = async () => {
      for await (const chunk of provider.stream(ask())) chunks.push(chunk)
    }
    await expect(read()).rejects.toMatchObject({ code: 'INCOMPLETE_STREAM' })
    expect(textOf(chunks)).toBe('ab')
    expect((await streamed(provider)).content).toBe('Whole')
  })

  test('`lenient` takes a missing finish reason as a stop, but not a missing reply', async () => {
    server.script([], { fallback: { text: 'Fine', finish: null } })
    const lenient = make(server, { lenient: true })
    expect(await streamed(lenient)).toMatchObject({ content: 'Fine', finishReason: 'stop' })
    expect(await lenient.complete(ask())).toMatchObject({ content: 'Fine', finishReason: 'stop' })
    await expect(streamed(make(server))).rejects.toThrow(/incomplete.*lenient/)
    await expect(make(server).complete(ask())).rejects.toThrow(/_reason` must be.*lenient/)
    server.script([{ events: [] }])
    await expect(streamed(lenient)).rejects.toMatchObject({ code: 'INCOMPLETE_STREAM' })
  })

  test('an abort throws its reason and closes the connection, at any point', async () => {
    server.script([{ text: 'a b', cut: { after: 1, by: 'hang' } }, { hang: true }])
    const reason = new Error('Enough')
    const [during, before] = [new AbortController(), new AbortController()]
    const read = async () => {
      const stream = make(server, { lenient: true }).stream(ask(), { signal: during.signal })
      for await (const { delta } of stream) if (delta.content) during.abort(reason)
    }
    await expect(read()).rejects.toBe(reason)
    void server.received(2).then(() => before.abort(reason))
    await expect(make(server).complete(ask(), { signal: before.signal })).rejects.toBe(reason)
    await Promise.all(server.requests.map(({ closed }) => closed))
    expect(server.requests.map(({ disconnected }) => disconnected)).toEqual([true, true])
  })

  test('leaving a stream, or a timeout, closes the connection', async () => {
    server.script([{ text: 'a b', cut: { after: 1, by: 'hang' } }], { fallback: { text: 'a b', cut: { by: 'hang' } } })
    for await (const { delta } of make(server).stream(ask())) if (delta.content) break
    const timed = composeMiddleware([createTimeoutMiddleware({ idleMs: 20 })]).wrap(make(server))
    // Time passes only once the request is there, or there might be no connection to close.
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'Date'] })
    onTestFinished(() => void vi.useRealTimers())
    const failure = streamed(timed).catch((error: unknown) => error)
    await server.received(2)
    await vi.advanceTimersByTimeAsync(1000)
    expect(await failure).toMatchObject({ code: 'TIMEOUT' })
    await Promise.all(server.requests.map(({ closed }) => closed))
    expect(server.requests.map(({ disconnected }) => disconnected)).toEqual([true, true])
  })

  test.each([
    ['length', 'length'],
    ['content_filter', 'content_filter'],
    ['something_new', 'error'],
  ])('a reply that ends with %s is %s, and is not cached', async (finish, finishReason) => {
    server.script([], { fallback: { text: 'Some', finish } })
    const provider = composeMiddleware([createCacheMiddleware()]).wrap(make(server))
    expect(await provider.complete(ask())).toMatchObject({ finishReason })
    expect(await streamed(provider)).toMatchObject({ finishReason })
    expect(server.requests).toHaveLength(2)
  })

  test.each(['{"city": "Par', 'null', '["Paris"]', '"Paris"', `{"a":${'['.repeat(300)}${']'.repeat(300)}}`])(
    'broken arguments do not run, their sibling does, and the history stays valid (%#)',
    async (broken) => {
      const execute = vi.fn(weather.execute)
      const agent = new Agent({ provider: make(server), tools: [{ ...weather, parameters: {}, execute }] })
      for (const run of [() => agent.run('Go'), () => collect(agent.stream('Go'))]) {
        server.script([{ toolCalls: [{ name: 'weather', arguments: broken }, callWeather('Rome')] }])
        await run()
        const { content, tool_calls } = server.requests[1]?.body.messages[1] ?? {}
        expect(tool_calls ? JSON.parse(tool_calls[0].function.arguments) : content[0].input).toEqual({})
        expect(JSON.stringify(server.requests[1]?.body.messages.slice(2))).toMatch(/arguments.*Sunny in Rome/i)
      }
      expect(execute.mock.calls.map(([args]) => args)).toEqual([{ city: 'Rome' }, { city: 'Rome' }])
    },
  )

  test('empty arguments are none, unless the token limit cut them off', async () => {
    const toolCalls = [{ id: 'a', name: 'now', arguments: '' }]
    server.script([{ toolCalls }, { toolCalls, finish: 'length' }])
    expect((await streamed(make(server))).toolCalls).toEqual([{ id: 'a', name: 'now', arguments: {} }])
    expect((await streamed(make(server))).toolCalls?.[0]?.invalidArguments).toMatch(/token limit/)
  })

  test.each([{ body: '{"id":' }, { body: '<html>', headers: { 'content-type': 'text/html' } }, { body: [] }])(
    'a body that is no JSON object is an invalid reply: %j',
    async (reply) => {
      server.script([reply])
      await expect(make(server).complete(ask())).rejects.toMatchObject({ code: 'INVALID_REPLY' })
    },
  )
})

describe('fragments of parallel calls', () => {
  const piece = (json: string, more: { id?: string; index?: number; name?: string }) => {
    const { name, ...place } = more
    return chatChunk({ tool_calls: [{ ...place, function: { name, arguments: json } }] })
  }
  const name = 'weather'
  const [open, paris, rome] = ['{"city":', '"Paris"}', '"Rome"}']

  test.each<[string, [string, object][]]>([
    [
      'both at index 0',
      [
        [open, { id: 'a', index: 0, name }],
        [paris, { index: 0 }],
        [open, { id: 'b', index: 0, name }],
        [rome, { index: 0 }],
      ],
    ],
    [
      'no index',
      [
        [open, { id: 'a', name }],
        [paris, {}],
        [open, { id: 'b', name }],
        [rome, {}],
      ],
    ],
    [
      'interleaved, the id only first',
      [
        [open, { id: 'a', index: 0, name }],
        [open, { id: 'b', index: 1, name }],
        [paris, { index: 0 }],
        [rome, { index: 1 }],
      ],
    ],
    [
      'interleaved, by id alone',
      [
        [open, { id: 'a', name }],
        [open, { id: 'b', name }],
        [paris, { id: 'a', name }],
        [rome, { id: 'b', name }],
      ],
    ],
    [
      'no ids',
      [
        [open, { index: 0, name }],
        [paris, { index: 0 }],
        [open + rome, { index: 1, name }],
      ],
    ],
    [
      'neither ids nor indices',
      [
        [open + paris, { name }],
        [open + rome, { name }],
      ],
    ],
  ])('%s', async (_, pieces) => {
    server.script([{ events: [...pieces.map(([json, more]) => piece(json, more)), chatChunk({}, 'tool_calls')] }])
    const { toolCalls = [] } = await streamed(openai(server))
    expect(toolCalls).toMatchObject([callWeather(), callWeather('Rome')])
    expect(new Set(toolCalls.map(({ id }) => id).filter(Boolean)).size).toBe(2)
  })
})

test('an event that is not JSON is an error, not a gap', async () => {
  const log = vi.spyOn(console, 'error').mockImplementation(() => {})
  server.script([{ events: [chatChunk({ content: 'a' }), '{"choi', chatChunk({}, 'stop')] }])
  await expect(streamed(openai(server))).rejects.toMatchObject({ code: 'INVALID_REPLY' })
  log.mockRestore()
})

test('a refusal is text, and not a clean stop', async () => {
  server.script([{ events: [chatChunk({ refusal: 'I will ' }), chatChunk({ refusal: 'not.' }, 'stop')] }])
  expect(await streamed(openai(server))).toMatchObject({ content: 'I will not.', finishReason: 'content_filter' })
})

const chat = (message: unknown, more = {}) => ({ choices: [{ message, finish_reason: 'stop' }], ...more })

test.each([
  ['choices', openai, {}],
  ['choices[0]', openai, { choices: [] }],
  ['choices[0].message.content', openai, chat({ content: 5 })],
  ['choices[0].message.tool_calls[0].function.name', openai, chat({ tool_calls: [{ function: {} }] })],
  ['usage.prompt_tokens', openai, chat({ content: '' }, { usage: { prompt_tokens: -1 } })],
  ['content', anthropic, { content: 'Hello' }],
  ['content[1].text', anthropic, { content: [{ type: 'text', text: '' }, { type: 'text' }] }],
  ['usage.output_tokens', anthropic, { content: [], stop_reason: 'end_turn', usage: { output_tokens: '5' } }],
])('a malformed reply names `%s`', async (field, make, body) => {
  server.script([{ body }])
  const error = await make(server)
    .complete(ask())
    .catch((thrown) => thrown)
  expect(error).toMatchObject({ code: 'INVALID_REPLY', message: expect.stringContaining(`\`${field}\` must be`) })
})
