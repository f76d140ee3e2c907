import {
  createCacheMiddleware,
  createCircuitBreakerMiddleware,
  createFallbackMiddleware,
  createRateLimitMiddleware,
  createRedactionMiddleware,
  createRetryMiddleware,
} from 'hookline'
import { describe, expect, it } from 'vitest'
import {
  advance,
  ask,
  collect,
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

useFakeTime()

const layer = (wrapAttempt) => ({ name: 'layer', wrapAttempt })
const retry = () => createRetryMiddleware({ baseDelayMs: 0 })
const failing = (status) => model(() => Promise.reject(httpError(status)))
const hanging = () => model(() => new Promise(() => {}))

describe('wrapAttempt', () => {
  it('runs round every attempt of retry and fallback, and not for a hit', async () => {
    const seen = []
    const [primary, spare] = [failing(503), model(undefined, { name: 'spare' })]
    const watch = layer((attempt, next) => {
      seen.push([attempt.number, attempt.provider.name, attempt.isFallback, attempt.principal, attempt.metadata.tag])
      return next()
    })
    const list = [watch, createRetryMiddleware({ baseDelayMs: 0, maxRetries: 1 }), createCacheMiddleware()]
    const wrapped = through([...list, createFallbackMiddleware({ providers: [spare] })], primary)
    for (const _ of [1, 2]) await wrapped.complete(ask(), { principal: 'ann', metadata: { tag: 7 } })
    expect(seen).toEqual([
      [1, 'model', false, 'ann', 7],
      [2, 'model', false, 'ann', 7],
      [3, 'spare', true, 'ann', 7],
    ])
  })

  it('sends to the provider that it chooses, which has a circuit of its own', async () => {
    const [sick, well] = [failing(503), model(undefined, { model: 'well-1' })]
    const balance = layer((attempt, next) => next({ provider: attempt.number === 1 ? sick : well }))
    const breaker = createCircuitBreakerMiddleware({ failureThreshold: 1 })
    const wrapped = through([balance, retry(), breaker], model())
    expect(await wrapped.complete(ask())).toMatchObject({ content: 'Re: Hello', model: 'well-1' })
    expect((await failureOf(wrapped.complete(ask()))).code).toBe('CIRCUIT_OPEN')
    expect([sick.calls.length, well.calls.length]).toEqual([1, 1])
  })

  it('shows an inner layer the provider that an outer one chose', async () => {
    const other = model(undefined, { name: 'other' })
    const names = []
    const inner = layer(({ provider }, next) => {
      names.push(provider.name)
      void next()
    })
    await through([layer((_, next) => next({ provider: other })), inner], model()).complete(ask())
    expect([names, other.calls.length]).toEqual([['other'], 1])
  })

  it('keeps a request that only its own provider can answer with that provider', async () => {
    const [own, other] = [model(), model()]
    await through([layer((_, next) => next({ provider: other }))], own).complete(ask('Yes', { fallback: false }))
    expect([own.calls.length, other.calls.length]).toEqual([1, 0])
  })

  it('takes a throw for a failed attempt, which is classified, billed and never cached', async () => {
    const provider = model((_, __, number) => reply(number === 1 ? 'bad' : 'good'))
    const judge = layer(async (_, next) => {
      if ((await next()).content === 'bad') throw httpError(503)
    })
    const records = []
    const list = [judge, retry(), createCacheMiddleware(), { name: 'audit', onSettled: (r) => records.push(r) }]
    const wrapped = through(list, provider)
    expect([(await wrapped.complete(ask())).content, (await wrapped.complete(ask())).content]).toEqual(['good', 'good'])
    expect(records.map(({ attempts }) => attempts)).toEqual([2, 0])

    const final = httpError(400)
    expect(await failureOf(through([layer(() => Promise.reject(final)), retry()], model()).complete(ask()))).toBe(final)
  })

  it('does not turn a refusal beneath it into something to retry', async () => {
    let runs = 0
    const list = [layer((_, next) => ++runs && next()), retry(), createRateLimitMiddleware({ maxRequestsPerMinute: 1 })]
    const wrapped = through(list, model())
    await wrapped.complete(ask())
    expect([(await failureOf(wrapped.complete(ask()))).code, runs]).toEqual(['RATE_LIMITED', 2])
  })

  it('sees the redacted request, and cannot change what is sent', async () => {
    const provider = model()
    let seen = ''
    const meddle = layer(({ request }, next) => {
      seen = request.messages[0].content
      request.messages[0].content = 'changed'
      return next()
    })
    await through([meddle, createRedactionMiddleware()], provider).complete(ask('ann@example.com'))
    expect(seen).toMatch(/^\[EMAIL_/)
    expect(provider.calls[0].request.messages[0].content).toBe(seen)
  })

  it('can race two requests, and the loser is cut off and returns its permit', async () => {
    const [slow, quick] = [hanging(), model()]
    const hedge = layer((_, next) => Promise.any([next(), next({ provider: quick })]))
    const wrapped = through([hedge, createRateLimitMiddleware({ maxConcurrent: 2 })], slow)
    for (const _ of [1, 2, 3]) expect((await wrapped.complete(ask())).content).toBe('Re: Hello')
    expect(slow.calls.map(({ options }) => options.signal.aborted)).toEqual([true, true, true])
  })

  it('passes an abort on to its signal and to the provider', async () => {
    const provider = hanging()
    const controller = new AbortController()
    const signals = []
    const wrapped = through([layer((attempt, next) => signals.push(attempt.signal) && next())], provider)
    const call = failureOf(wrapped.complete(ask(), { signal: controller.signal }))
    await advance(0)
    controller.abort('gone')
    expect([await call, signals[0].reason, provider.calls[0].options.signal.reason]).toEqual(['gone', 'gone', 'gone'])
  })

  it('holds no stream, and sends nothing again once content has gone out', async () => {
    const provider = streamingModel(async function* (_, __, number) {
      if (number === 1) throw httpError(503)
      yield 'One'
      throw httpError(503)
    })
    const again = layer((_, next) => next().catch(() => next().catch(() => next())))
    const stream = through([again, retry()], provider).stream(ask())[Symbol.asyncIterator]()
    expect((await stream.next()).value.delta.content).toBe('One')
    expect((await failureOf(stream.next())).code).toBe('STREAM_ALREADY_STARTED')
    expect(provider.calls).toHaveLength(2)
  })

  it('charges a tenant only what a stream had sent when it was left', async () => {
    const provider = streamingModel(async function* () {
      yield 'One'
      await new Promise(() => {})
    })
    const quota = createRateLimitMiddleware({ maxTokensPerMinute: 5000, per: 'principal' })
    const wrapped = through([layer((_, next) => next()), quota], provider)
    const texts = []
    for (const _ of [1, 2]) {
      for await (const chunk of wrapped.stream(ask('Hi', { maxTokens: 4000 }), { principal: 'ann' })) {
        texts.push(chunk.delta.content)
        break
      }
    }
    expect(texts).toEqual(['One', 'One'])
  })

  it('streams the reply that it gives in place of one that has not gone out', async () => {
    const silent = streamingModel(async function* () {
      yield STOP
    })
    const substitute = layer(async (_, next) => ({ ...(await next()), content: 'Sorry.' }))
    expect(textOf(await collect(through([substitute], silent).stream(ask())))).toBe('Sorry.')
  })

  it.each([
    [() => 7, 'wrapAttempt returned the wrong kind of value'],
    [() => {}, 'wrapAttempt neither called next nor returned a response'],
    [(_, next) => next({ provider: 'gpt' }), '`provider` must be a provider'],
    [(_, next) => next(model()), 'it must be `{ provider }`'],
  ])('names the middleware that misuses it: %s', async (hook, message) => {
    const error = await failureOf(through([layer(hook)], model()).complete(ask()))
    expect([error.code, error.message]).toEqual(['INVALID_HOOK_RESULT', expect.stringContaining(message)])
    expect(error.message).toContain('Middleware "layer"')
  })
})
