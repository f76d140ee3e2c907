import {
  Agent,
  createCacheMiddleware,
  createRateLimitMiddleware,
  createRetryMiddleware,
  defineTool,
  memoryStore,
  withPrincipal,
} from 'hookline'
import { scriptedProvider } from 'hookline/testing'
import { describe, expect, it } from 'vitest'
import { z } from 'zod'
import {
  advance,
  ask,
  collect,
  failureOf,
  httpError,
  model,
  reply,
  STOP,
  sleep,
  streamingModel,
  textOf,
  through,
  track,
  usage,
  useFakeTime,
} from '../support/calls'

useFakeTime()

const tool = (parameters, description = 'A tool') =>
  defineTool({ name: 'tool', description, parameters, execute: () => 'ran' })
const message = (fields) => ({ messages: [{ role: 'user', content: 'x', ...fields }] })
const image = (data) => message({ parts: [{ type: 'image', mediaType: 'image/png', data }] })
const user = (content) => ({ role: 'user', content })

async function requestsFor(requests, options = {}) {
  const provider = model()
  const wrapped = through([createCacheMiddleware(options)], provider)
  for (const request of requests) await wrapped.complete(request)
  return provider.calls.length
}

describe('the key', () => {
  it.each([
    ['system prompt', ...['a', 'b'].map((content) => ({ messages: [{ role: 'system', content }, user('x')] }))],
    ['earlier history', { messages: [user('a'), user('x')] }, { messages: [user('b'), user('x')] }],
    ['message boundary', { messages: [user('a'), user('bc')] }, { messages: [user('ab'), user('c')] }],
    ['role', message({}), message({ role: 'assistant' })],
    ['lone surrogate', ask('\ud83d'), ask('\ud83e')],
    ['image text', image('AAAA'), image('AAAB')],
    ['image bytes', image(new Uint8Array([1, 2])), image(new Uint8Array([1, 3]))],
    ['unknown message field', message({ name: 'ann' }), message({ name: 'bob' })],
    ['tool choice', ask('x', { toolChoice: 'auto' }), ask('x', { toolChoice: 'none' })],
    ['temperature', ask('x', { temperature: 0 }), ask('x')],
    ['provider option', ask('x', { providerOptions: { top_k: 1 } }), ask('x', { providerOptions: { top_k: '1' } })],
    ['date', ...[1, 2].map((time) => ask('x', { providerOptions: { at: new Date(time) } }))],
    ['tool schema', ...[z.string(), z.number()].map((a) => ask('x', { tools: [tool(z.object({ a }))] }))],
    ['tool description', ...['a', 'b'].map((text) => ask('x', { tools: [tool({}, text)] }))],
  ])('tells requests apart by %s', async (_, one, other) => {
    expect(await requestsFor([one, other, one, other])).toBe(2)
  })

  it.each([
    [
      'ids, timestamps and metadata',
      message({ id: '1', timestamp: 1, metadata: { f() {} } }),
      message({ id: '2', timestamp: 2 }),
    ],
    [
      'the order of fields',
      ask('x', { providerOptions: { a: 1, b: 2 } }),
      { providerOptions: { b: 2, a: 1 }, messages: [{ content: 'x', role: 'user' }] },
    ],
    ['fields that are undefined', message({}), { ...message({ parts: undefined }), temperature: undefined, tools: [] }],
    ['which object defines a tool', ...[1, 2].map(() => ask('x', { tools: [tool(z.object({ a: z.string() }))] }))],
  ])('ignores %s', async (_, one, other) => {
    expect(await requestsFor([one, other])).toBe(1)
  })

  it('is bypassed by what cannot be keyed', async () => {
    const cycle = {}
    cycle.self = cycle
    for (const odd of [() => {}, new Map([[1, 2]]), new (class Odd {})(), cycle]) {
      expect(await requestsFor([1, 2].map(() => ask('x', { providerOptions: { odd } })))).toBe(2)
    }
  })

  it('follows edits to the objects of a long conversation that it has seen', async () => {
    const messages = Array.from({ length: 120 }, (_, at) => user(`${at} ${'x'.repeat(500)}`))
    messages[40].parts = [{ type: 'image', data: new Uint8Array(4) }]
    const provider = model()
    const wrapped = through([createCacheMiddleware()], provider)
    const edits = [
      () => {},
      () => (messages[3].content += '!'),
      () => messages[40].parts[0].data.fill(1),
      () => messages.splice(50, 1),
    ]
    for (const edit of edits) {
      edit()
      await wrapped.complete({ messages })
      await wrapped.complete({ messages: structuredClone(messages) })
    }
    expect(provider.calls).toHaveLength(edits.length)
  })

  it('keeps principals and providers apart, with a keyFn too', async () => {
    const cache = createCacheMiddleware({ keyFn: () => 'same' })
    const providers = [
      model(),
      model(),
      model(undefined, { id: 'a' }),
      model(undefined, { id: 'b' }),
      model(undefined, { id: 'b' }),
    ]
    for (const provider of providers) {
      for (const principal of [undefined, 'ann', 'bob', 'ann'])
        await through([cache], provider).complete(ask(), { principal })
    }
    expect(providers.map(({ calls }) => calls.length)).toEqual([3, 3, 3, 3, 0])
  })

  it('takes the principal from withPrincipal, also for a stream that is read elsewhere', async () => {
    const provider = model()
    const wrapped = through([createCacheMiddleware()], provider)
    await withPrincipal('ann', () => wrapped.complete(ask()))
    for (const name of ['ann', 'bob']) await collect(withPrincipal(name, () => wrapped.stream(ask())))
    expect(provider.calls.map(({ options }) => options.principal)).toEqual(['ann', 'bob'])
  })

  it('keeps pipelines that wrap one provider apart', async () => {
    const cache = createCacheMiddleware()
    const provider = model(undefined, { id: 'shared' })
    const signing = (name) => through([{ name: 'sign', afterResponse: () => reply(name) }, cache], provider)
    for (const name of ['ann', 'bob'])
      expect((await through([cache], signing(name)).complete(ask())).content).toBe(name)
  })

  it('is bypassed when keyFn gives nothing, and keyFn must give text', async () => {
    expect(await requestsFor([ask(), ask()], { keyFn: () => undefined })).toBe(2)
    await expect(requestsFor([ask()], { keyFn: () => ({}) })).rejects.toThrow('"cache": keyFn must return a string')
  })
})

describe('a hit', () => {
  const whole = reply('Let me look', {
    finishReason: 'tool_calls',
    parts: [
      { type: 'reasoning', text: '', provider: 'p', data: { signature: 'sig' } },
      { type: 'image', data: new Uint8Array([1]) },
    ],
    toolCalls: [{ id: '1', name: 'tool', arguments: { text: '\ud83d' }, providerData: { p: 'signature' } }],
    usage: usage(3, 4),
  })

  it('is the whole reply, marked, and safe from earlier callers', async () => {
    const wrapped = through(
      [createCacheMiddleware()],
      model(() => structuredClone(whole)),
    )
    for (const _ of [1, 2]) (await wrapped.complete(ask())).toolCalls[0].arguments.text = 'edited'
    expect(await wrapped.complete(ask())).toEqual({ ...whole, cached: true })
  })

  it('streams, and assembles to the same reply', async () => {
    const replies = []
    const spy = { name: 'spy', streaming: 'hold', onChunk() {}, afterResponse: (each) => void replies.push(each) }
    const wrapped = through([spy, createCacheMiddleware()], scriptedProvider([whole]))
    await collect(wrapped.stream(ask()))
    expect((await collect(wrapped.stream(ask()))).every(({ cached }) => cached)).toBe(true)
    expect(replies).toEqual([whole, { ...whole, cached: true }])
  })

  it('repeats an agent’s tool-using run, with its hooks and without usage', async () => {
    const provider = scriptedProvider([whole, { content: 'Done', usage: usage(1, 1) }])
    const loud = { name: 'loud', afterResponse: (each) => ({ ...each, content: `${each.content}!` }) }
    const agent = new Agent({ provider, tools: [tool({})], middleware: [createCacheMiddleware(), loud] })
    const first = await agent.run('x')
    expect(first).toMatchObject({ content: 'Done!', usage: usage(4, 5) })
    expect(await agent.run('x')).toEqual({ ...first, usage: usage(0, 0) })
  })

  it.each([
    ['cut short', { finishReason: 'length' }],
    ['filtered', { finishReason: 'content_filter' }],
    ['garbled', { toolCalls: [{ id: '1', name: 't', arguments: {}, invalidArguments: 'cut off' }] }],
    ['not saveable', { parts: [{ type: 'opaque', provider: 'p', data: new Map() }] }],
  ])('is never a reply that was %s', async (_, fields) => {
    const wrapped = through(
      [createCacheMiddleware()],
      model(() => reply('x', fields)),
    )
    await wrapped.complete(ask())
    expect(await wrapped.complete(ask())).toEqual(reply('x', fields))
  })
})

describe('bounds', () => {
  it('expires a reply five minutes after it was stored, however often it is used', async () => {
    const cache = createCacheMiddleware()
    const wrapped = through([cache], model())
    await wrapped.complete(ask())
    await advance(299_999)
    expect((await wrapped.complete(ask())).cached).toBe(true)
    await advance(1)
    expect(cache.stats()).toEqual({ hits: 1, misses: 1, size: 0, bytes: 0 })
  })

  it('evicts the least recently used', async () => {
    expect(
      await requestsFor(
        [...'abacab'].map((text) => ask(text)),
        { maxSize: 2 },
      ),
    ).toBe(4)
  })

  it('keeps within its bytes, and an oversized reply evicts nothing', async () => {
    const [a, b, huge] = [ask('a'.repeat(300)), ask('b'.repeat(300)), ask('c'.repeat(900))]
    expect(await requestsFor([a, b, a], { maxBytes: 500 })).toBe(3)
    expect(await requestsFor([a, huge, a], { maxBytes: 500 })).toBe(2)
  })

  it.each([{ maxSize: 0 }, { ttlMs: 0 }])('stores nothing with %j', async (options) => {
    expect(await requestsFor([ask(), ask()], options)).toBe(2)
  })

  it('forgets on clear, also a reply that is still on its way', async () => {
    const cache = createCacheMiddleware({ ttlMs: Infinity })
    const wrapped = through(
      [cache],
      model(() => sleep(10).then(() => reply())),
    )
    for (const text of ['stored', 'under way']) {
      void wrapped.complete(ask(text))
      await advance(text === 'stored' ? 10 : 5)
    }
    await cache.clear()
    await advance(10)
    expect(cache.stats().size).toBe(0)
  })

  it('is shared by name on one store', async () => {
    const [store, provider] = [memoryStore(), model()]
    for (const name of ['a', 'a', 'b'])
      await through([createCacheMiddleware({ store, name })], provider).complete(ask())
    expect(provider.calls).toHaveLength(2)
  })

  it('names a bad option', () => {
    expect(() => createCacheMiddleware({ ttl: 5 })).toThrow('unknown option `ttl`')
    expect(() => createCacheMiddleware({ ttlMs: Number.NaN })).toThrow('`ttlMs` must be')
  })
})

describe('identical calls in flight', () => {
  const slowModel = (answer = () => reply('x', { usage: usage(1, 1) })) =>
    model((...args) => sleep(100).then(() => answer(...args)))
  const slowStream = () =>
    streamingModel(async function* () {
      for (const piece of ['a', 'b', 'c', STOP]) yield await sleep(100).then(() => piece)
    })

  it('make one provider call for a thousand, each with a reply of its own', async () => {
    const provider = slowModel()
    const wrapped = through([createRateLimitMiddleware({ maxRequestsPerMinute: 1 }), createCacheMiddleware()], provider)
    const calls = Array.from({ length: 1000 }, () => wrapped.complete(ask()))
    await advance(100)
    const replies = await Promise.all(calls)
    expect(provider.calls).toHaveLength(1)
    expect(replies.filter(({ cached }) => cached)).toHaveLength(999)
    expect(new Set(replies.map((each) => each.usage)).size).toBe(1000)
  })

  it('share a stream live, from its start, with streamed and whole followers', async () => {
    const provider = slowStream()
    const wrapped = through([createCacheMiddleware()], provider)
    const leader = track(collect(wrapped.stream(ask())))
    await advance(150)
    const [late, whole] = [wrapped.stream(ask()), track(wrapped.complete(ask()))]
    expect((await late.next()).value).toMatchObject({ delta: { content: 'a' }, cached: true })
    const rest = track(collect(late))
    await advance(250)
    expect([textOf(leader.value), textOf(rest.value), whole.value.content]).toEqual(['abc', 'bc', 'abc'])
    expect(provider.calls).toHaveLength(1)
  })

  it('survive their leader leaving or stalling in mid-stream', async () => {
    for (const quit of [(stream) => stream.return(), () => {}]) {
      const provider = slowStream()
      const wrapped = through([createCacheMiddleware()], provider)
      const leader = wrapped.stream(ask())
      void leader.next()
      const follower = track(collect(wrapped.stream(ask())))
      await advance(150)
      await quit(leader)
      await advance(300)
      expect([textOf(follower.value), provider.calls.length]).toEqual(['abc', 1])
    }
  })

  it('abort the provider only when the last of them has left', async () => {
    const provider = slowModel()
    const wrapped = through([createCacheMiddleware()], provider)
    const controllers = [1, 2].map(() => new AbortController())
    const calls = controllers.map(({ signal }) => failureOf(wrapped.complete(ask(), { signal })))
    for (const [at, controller] of controllers.entries()) {
      expect(provider.calls[0].options.signal.aborted).toBe(false)
      controller.abort(at)
      expect(await calls[at]).toBe(at)
      await advance()
    }
    expect(provider.calls[0].options.signal.aborted).toBe(true)
  })

  it('share a failure, which is not stored', async () => {
    const provider = slowModel(() => Promise.reject(httpError(500)))
    const wrapped = through([createCacheMiddleware(), createRetryMiddleware({ maxRetries: 1 })], provider)
    for (const total of [2, 4]) {
      const calls = [1, 2, 3].map(() => track(wrapped.complete(ask())))
      await advance(2000)
      expect(calls.map(({ error }) => error.status)).toEqual([500, 500, 500])
      expect(provider.calls).toHaveLength(total)
    }
  })

  it('do not share a refusal that concerns the leader alone', async () => {
    const limit = createRateLimitMiddleware({ maxRequestsPerMinute: 1, per: ({ metadata }) => metadata.team })
    const wrapped = through(
      [createCacheMiddleware(), limit, createRetryMiddleware()],
      slowModel((_, __, number) => (number === 1 ? Promise.reject(httpError(500)) : reply())),
    )
    const calls = ['a', 'b'].map((team) => track(wrapped.complete(ask(), { metadata: { team } })))
    await advance(2000)
    expect(calls.map(({ status }) => status)).toEqual(['rejected', 'fulfilled'])
  })
})

describe('identical calls that a limit refuses', () => {
  it('do not sit through each other’s waits', async () => {
    const wrapped = through(
      [createCacheMiddleware(), createRateLimitMiddleware({ maxConcurrent: 1, wait: { maxMs: 1000 } })],
      model(() => sleep(600_000).then(() => reply())),
    )
    track(wrapped.complete(ask('Slow')))
    const calls = Array.from({ length: 50 }, () => track(wrapped.complete(ask())))
    await advance(3000)
    expect(calls.map(({ error }) => error?.code)).toEqual(calls.map(() => 'RATE_LIMITED'))
  })
})
