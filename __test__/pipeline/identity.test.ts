import { cpSync, mkdtempSync, rmSync } from 'node:fs'
import { createRequire } from 'node:module'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import {
  Agent,
  composeMiddleware,
  createCacheMiddleware,
  createCircuitBreakerMiddleware,
  createFallbackMiddleware,
  createRateLimitMiddleware,
  createRetryMiddleware,
} from 'hookline'
import { afterAll, beforeAll, describe, expect, it } from 'vitest'
import {
  advance,
  ask,
  collect,
  contextOf,
  failureOf,
  httpError,
  model,
  reply,
  STOP,
  streamingModel,
  textOf,
  through,
  useFakeTime,
} from '../support/calls'
import { catchWarnings } from '../support/warnings.js'

useFakeTime()

const down = (name, order = [], fields = {}) =>
  model(() => order.push(name) && Promise.reject(httpError(503)), { name, ...fields })

describe('a second installed copy', () => {
  let folder = ''
  let other: typeof import('hookline')
  beforeAll(() => {
    folder = mkdtempSync(join(tmpdir(), 'hookline-copy-'))
    cpSync('dist', folder, { recursive: true, filter: (path) => !path.includes('types') })
    other = createRequire(import.meta.url)(join(folder, 'index.cjs'))
  })
  afterAll(() => rmSync(folder, { recursive: true }))

  it('has its built-ins refused at set-up, however they are listed', () => {
    const foreign = [other.createRetryMiddleware(), other.createCacheMiddleware(), other.toolApproval({ approved: [] })]
    for (const item of [...foreign, other.accessControl({ allow: ['read'] }), other.composeMiddleware(foreign)]) {
      for (const listed of [item, Object.fromEntries(Object.entries(item))]) {
        expect(() => composeMiddleware([listed])).toThrow('another installed copy of hookline')
      }
    }
  })

  it('has its withPrincipal honoured', async () => {
    const provider = model()
    const wrapped = through([createCacheMiddleware()], provider)
    for (const who of ['ann', 'bob']) await other.withPrincipal(who, () => wrapped.complete(ask()))
    expect(provider.calls.map(({ options }) => options.principal)).toEqual(['ann', 'bob'])
  })
})

it('keeps a built-in working that was rebuilt from its entries', async () => {
  const provider = model((_, __, number) => (number === 1 ? Promise.reject(httpError(503)) : reply()))
  const list = [createRetryMiddleware({ baseDelayMs: 0 }), createCacheMiddleware()]
  const wrapped = through(
    list.map((item) => Object.fromEntries(Object.entries(item))),
    provider,
  )
  await wrapped.complete(ask())
  expect([(await wrapped.complete(ask())).cached, provider.calls.length]).toEqual([true, 2])
})

it('runs a hook that was added to a pipeline, in a list and through its own methods', async () => {
  const pipeline = composeMiddleware([createRetryMiddleware()])
  const extended = { ...pipeline, beforeRequest: (context) => ({ ...context, systemPrompt: 'Added' }) }
  const provider = model()
  for (const wrapped of [through([extended], provider), through(extended, provider), extended.wrap(provider)]) {
    await wrapped.complete(ask())
  }
  await pipeline.wrap(provider).complete(ask())
  expect(provider.calls.map(({ request }) => request.messages[0].content)).toEqual(['Added', 'Added', 'Added', 'Hello'])
  expect((await extended.runBeforeRequest(contextOf())).systemPrompt).toBe('Added')
})

it.each([false, true])('sends what was keyed, whatever the caller does meanwhile (hooks: %s)', async (hasHook) => {
  const provider = model((request) => reply(request.messages.map(({ content }) => content).join()))
  const list = [createCacheMiddleware(), createRateLimitMiddleware({ maxRequestsPerMinute: 1, wait: true })]
  const wrapped = through(hasHook ? [{ name: 'hook', beforeRequest() {} }, ...list] : list, provider)
  await wrapped.complete(ask('first'))
  const request = ask('short', { providerOptions: { seed: 1 } })
  const waiting = wrapped.complete(request)
  request.messages[0].content = 'edited'
  request.messages.push({ role: 'user', content: 'longer' })
  request.providerOptions.seed = 2
  await advance(60_000)
  expect([(await waiting).content, provider.calls[1].request.providerOptions]).toEqual(['short', { seed: 1 }])
})

it("sends what was keyed, although the caller edits an agent's input meanwhile", async () => {
  const provider = model((request) => reply(request.messages[0].content))
  const middleware = [createCacheMiddleware(), createRateLimitMiddleware({ maxRequestsPerMinute: 1, wait: true })]
  const agent = new Agent({ provider, middleware })
  await agent.run('first')
  const { messages } = ask('short')
  const waiting = agent.run(messages)
  await advance(1000)
  messages[0].content = 'edited'
  await advance(60_000)
  expect((await waiting).content).toBe('short')
})

it('hands back what was keyed, to a caller by hand who went on with their messages', async () => {
  const limit = createRateLimitMiddleware({ maxRequestsPerMinute: 1, wait: true })
  const pipeline = composeMiddleware([createCacheMiddleware(), limit])
  await pipeline.runBeforeRequest(contextOf('first'))
  const given = contextOf('short')
  const waiting = pipeline.runBeforeRequest(given)
  given.messages.push({ role: 'user', content: 'longer' })
  await advance(60_000)
  expect(await waiting).toMatchObject({ ...ask('short'), request: ask('short') })
})

it.each([1, 32, 33, 500])('lets a hook define the messages anew, with %i of them', async (count) => {
  const provider = model()
  const replace = (context) => void Object.defineProperty(context, 'messages', { value: ask('Other').messages })
  const messages = Array.from({ length: count }, () => ({ role: 'user', content: 'Hello' }))
  await through([{ name: 'replace', beforeRequest: replace }], provider).complete({ messages })
  expect(provider.calls[0].request.messages).toEqual(ask('Other').messages)
})

it('holds a stream for afterResponse even if the middleware has an onChunk', async () => {
  const provider = streamingModel(async function* () {
    yield 'forbidden'
    yield STOP
  })
  const moderate = {
    name: 'moderate',
    afterResponse: (response) => ({ ...response, content: '[blocked]' }),
    onChunk() {},
  }
  const text = async (streaming) => textOf(await collect(through([{ ...moderate, streaming }], provider).stream(ask())))
  const warnings = catchWarnings('HOOKLINE_STREAM_HELD')
  expect([await text(undefined), await text('live')]).toEqual(['[blocked]', 'forbidden'])
  expect(warnings).toHaveLength(1)
})

describe('a provider', () => {
  it('is tried once, in the listed order, however many fallbacks name it', async () => {
    const order = []
    const [a, b, c] = ['a', 'b', 'c'].map((name) => down(name, order))
    const fallbacks = [[b], [c, a, b]].map((providers) => createFallbackMiddleware({ providers }))
    await failureOf(through(fallbacks, a).complete(ask()))
    expect(order).toEqual(['a', 'b', 'c'])
  })

  it('that is paused for long is not waited for, if the call can fall back', async () => {
    const paused = model((_, __, number) =>
      number === 1 ? Promise.reject(httpError(429, { 'retry-after': '120' })) : reply('Own'),
    )
    const limit = createRateLimitMiddleware({ maxRequestsPerMinute: 100, wait: true })
    const wrapped = through([createFallbackMiddleware({ providers: [model()] }), limit], paused)
    for (const text of ['a', 'b']) expect((await wrapped.complete(ask(text))).content).toBe(`Re: ${text}`)
    const bound = wrapped.complete(ask('c', { fallback: false }))
    await advance(120_000)
    expect((await bound).content).toBe('Own')
  })

  it('has a circuit for each credential', async () => {
    const breaker = createCircuitBreakerMiddleware({ failureThreshold: 1 })
    await failureOf(through([breaker], down('a', [], { id: 'm', credential: 'ann' })).complete(ask()))
    const call = (credential) => through([breaker], model(undefined, { id: 'm', credential })).complete(ask())
    expect([(await failureOf(call('ann'))).code, (await call('bob')).content]).toEqual(['CIRCUIT_OPEN', 'Re: Hello'])
  })

  it('that answers with nothing but a failure is retried', async () => {
    const provider = model((_, __, number) => (number === 1 ? reply('', { finishReason: 'error' }) : reply()))
    expect((await through([createRetryMiddleware({ baseDelayMs: 0 })], provider).complete(ask())).content).toBe('Hi')
  })
})

describe('a request’s traits', () => {
  it('keep it from a fallback', async () => {
    const spare = model()
    const wrapped = through([createFallbackMiddleware({ providers: [spare] })], down('a'))
    expect([(await failureOf(wrapped.complete(ask('Yes', { fallback: false })))).status, spare.calls.length]).toEqual([
      503, 0,
    ])
  })

  it('keep what drew on one account from another', async () => {
    const cache = createCacheMiddleware()
    const call = (credential) =>
      through([cache], model(undefined, { id: 'm', credential })).complete(ask('File', { fallback: false }))
    expect([await call('ann'), await call('bob'), await call('ann')].map(({ cached }) => cached)).toEqual([
      undefined,
      undefined,
      true,
    ])
  })

  it('keep it out of the cache and of shared calls', async () => {
    const provider = model(undefined, { traits: () => ({ cache: false }) })
    const wrapped = through([createCacheMiddleware()], provider)
    await Promise.all([wrapped.complete(ask()), wrapped.complete(ask())])
    await wrapped.complete(ask())
    expect(provider.calls).toHaveLength(3)
  })

  it('keep a reply that does not fit its format out of the cache', async () => {
    const replies = ['no JSON', '{"n":"one"}', '{"n":1}']
    const wrapped = through(
      [createCacheMiddleware()],
      model((_, __, number) => reply(replies[number - 1])),
    )
    const request = ask('Count', { responseFormat: { schema: { properties: { n: { type: 'number' } } } } })
    const seen = []
    for (const _ of [1, 2, 3, 4]) seen.push((await wrapped.complete(request)).content)
    expect(seen).toEqual([...replies, '{"n":1}'])
  })
})
