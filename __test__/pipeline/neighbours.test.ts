import {
  createCacheMiddleware,
  createCircuitBreakerMiddleware,
  createRateLimitMiddleware,
  createTimeoutMiddleware,
} from 'hookline'
import { describe, expect, it } from 'vitest'
import {
  advance,
  ask,
  collect,
  failureOf,
  model,
  reply,
  STOP,
  sleep,
  streamingModel,
  textOf,
  through,
  useFakeTime,
} from '../support/calls'

useFakeTime()

const words = (count, gapMs = 0) => {
  const provider = streamingModel(async function* () {
    for (let at = 0; at < count; at++) {
      if (gapMs > 0) await sleep(gapMs)
      yield 'word '
    }
    yield STOP
  })
  return Object.assign(provider, { complete: async () => reply('whole') })
}

function deadline(ms) {
  const controller = new AbortController()
  setTimeout(() => controller.abort(new Error('late')), ms)
  return controller.signal
}

const hangsOnce = () => model((_, __, number) => (number === 1 ? new Promise(() => {}) : sleep(20).then(() => reply())))

describe('a request that hangs', () => {
  it.each([10, 100, 600])('fails only its own caller, of 40 who come %i ms apart with a deadline', async (gapMs) => {
    const provider = hangsOnce()
    const wrapped = through([createCacheMiddleware()], provider)
    const calls = []
    for (let at = 0; at < 40; at++) {
      calls.push(wrapped.complete(ask(), { signal: deadline(at === 0 ? 1000 : 1030) }).catch(() => undefined))
      await advance(gapMs)
    }
    await advance(2000)
    expect([(await Promise.all(calls)).filter(Boolean).length, provider.calls.length]).toEqual([39, 2])
    expect(provider.calls[0].options.signal.aborted).toBe(true)
  })

  it('does not keep callers without a deadline for good', async () => {
    const provider = hangsOnce()
    const wrapped = through([createCacheMiddleware()], provider)
    void wrapped.complete(ask(), { signal: deadline(60_000) }).catch(() => {})
    const followers = [wrapped.complete(ask()), collect(wrapped.stream(ask())).then(textOf), wrapped.complete(ask())]
    await advance(60_000)
    expect(await Promise.all(followers)).toMatchObject([{ content: 'Hi' }, 'Hi', { content: 'Hi' }])
    expect(provider.calls).toHaveLength(2)
  })

  it('is still waited for where a limit has no room for another', async () => {
    const provider = model(() => sleep(2000).then(() => reply()))
    const wrapped = through([createCacheMiddleware(), createRateLimitMiddleware({ maxConcurrent: 1 })], provider)
    void wrapped.complete(ask(), { signal: deadline(1000) }).catch(() => {})
    const followers = [wrapped.complete(ask()), wrapped.complete(ask())]
    await advance(2000)
    expect([await Promise.all(followers), provider.calls.length]).toMatchObject([
      [{ content: 'Hi' }, { content: 'Hi' }],
      1,
    ])
  })

  it('is not sent again for a follower whose stream has begun', async () => {
    const provider = words(10, 200)
    const wrapped = through([createCacheMiddleware()], provider)
    void collect(wrapped.stream(ask(), { signal: deadline(1000) })).catch(() => {})
    const follower = collect(wrapped.stream(ask()))
    await advance(3000)
    expect([textOf(await follower), provider.calls.length]).toEqual(['word '.repeat(10), 1])
  })
})

describe('a reader who is slow, or gone', () => {
  it('is not the provider’s fault, and opens no circuit', async () => {
    const list = [createTimeoutMiddleware({ requestMs: 100 }), createCircuitBreakerMiddleware({ failureThreshold: 1 })]
    const wrapped = through(list, words(20))
    const slow = (async () => {
      let text = ''
      for await (const chunk of wrapped.stream(ask())) {
        await sleep(300)
        text += chunk.delta.content ?? ''
      }
      return text
    })()
    await advance(10_000)
    expect([await slow, (await wrapped.complete(ask())).content]).toEqual(['word '.repeat(20), 'whole'])
  })

  it('returns its permit when the provider has finished, and can still read it all', async () => {
    const wrapped = through([createRateLimitMiddleware({ maxConcurrent: 1 })], words(50, 10))
    const stream = wrapped.stream(ask())[Symbol.asyncIterator]()
    const first = stream.next()
    await advance(2000)
    expect((await wrapped.complete(ask())).content).toBe('whole')
    await advance(600_000)
    expect(textOf([(await first).value, ...(await collect(stream))])).toBe('word '.repeat(50))
  })

  it('loses a stream that goes on and on, after some seconds in which it holds a permit and reads nothing', async () => {
    const provider = words(Infinity, 100)
    const wrapped = through([createRateLimitMiddleware({ maxConcurrent: 1 })], provider)
    const stream = wrapped.stream(ask())[Symbol.asyncIterator]()
    for (let at = 0; at < 5; at++) {
      void stream.next()
      await advance(6000)
    }
    expect((await failureOf(wrapped.complete(ask()))).code).toBe('RATE_LIMITED')
    await advance(3000)
    expect([provider.calls[0].options.signal.aborted, (await wrapped.complete(ask())).content]).toEqual([true, 'whole'])
    expect((await failureOf(collect(stream))).code).toBe('STREAM_NOT_READ')
  })

  it('may call the model from its loop or from onChunk, under a limit of one at a time', async () => {
    const answers = []
    const limit = createRateLimitMiddleware({ maxConcurrent: 1, wait: true })
    const side = async () => void answers.push((await through([limit], model()).complete(ask())).content)
    const reading = (async () => {
      for await (const _ of through([limit], words(2)).stream(ask())) await side()
      await collect(through([limit, { name: 'check', onChunk: side }], words(2)).stream(ask()))
    })()
    await advance(5000)
    await reading
    expect(answers).toEqual(Array(6).fill('Re: Hello'))
  })
})

it('refuses at once a request too large to read without holding up the others', async () => {
  const provider = model()
  const error = await failureOf(through([createCacheMiddleware()], provider).complete(ask('x'.repeat(50_000_000))))
  expect([error.code, provider.calls.length]).toEqual(['INVALID_REQUEST', 0])
  expect(error.message).toContain('at most 16000000')
})
