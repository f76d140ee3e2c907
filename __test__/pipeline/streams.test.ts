import {
  createCacheMiddleware,
  createLoggingMiddleware,
  createRateLimitMiddleware,
  createRetryMiddleware,
} from 'hookline'
import { describe, expect, it, vi } from 'vitest'
import { runningTasks } from '../../dist/core.cjs'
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
  untilAborted,
  usage,
  useFakeTime,
} from '../support/calls'

useFakeTime()

const saying = (...pieces) => streamingModel(() => pieces)
const mask = (text) => text?.replaceAll('secret', '******')

describe('a stream', () => {
  it('passes the provider’s chunks on as they are, through every built-in', async () => {
    const provider = saying({}, 'Hel', 'lo', STOP, { usage: usage(1, 2) })
    const list = [
      createRateLimitMiddleware({ maxRequestsPerMinute: 9 }),
      createCacheMiddleware(),
      createRetryMiddleware(),
    ]
    expect(await collect(through(list, provider).stream(ask()))).toEqual(await collect(provider.stream(ask())))
  })

  it('is live, starts at the first pull, and reads no faster than its consumer', async () => {
    let produced = 0
    const provider = streamingModel(function* () {
      for (;;) yield String(++produced)
    })
    const stream = through([createCacheMiddleware()], provider).stream(ask())
    await advance()
    expect(produced).toBe(0)
    expect((await stream.next()).value.delta.content).toBe('1')
    await advance()
    expect(produced).toBe(1)
    await stream.return()
  })

  it('works on a provider that cannot stream', async () => {
    const chunks = await collect(through([], model()).stream(ask('x')))
    expect([textOf(chunks), chunks.at(-1).finishReason]).toEqual(['Re: x', 'stop'])
  })

  it('is incomplete without a finish reason, and is then not cached', async () => {
    const provider = saying('Hel', 'lo')
    const wrapped = through([createCacheMiddleware()], provider)
    for (const _ of [1, 2])
      await expect(collect(wrapped.stream(ask()))).rejects.toMatchObject({ code: 'INCOMPLETE_STREAM' })
    expect(provider.calls).toHaveLength(2)
  })

  it('names the field of a malformed chunk', async () => {
    await expect(collect(through([], saying({ delta: { content: 5 } })).stream(ask()))).rejects.toThrow(
      '`delta.content`',
    )
  })

  it('shows its failure to onError', async () => {
    const error = new Error('broken')
    const onError = vi.fn()
    const provider = streamingModel(function* () {
      yield 'a'
      throw error
    })
    expect(await failureOf(collect(through([{ name: 'spy', onError }], provider).stream(ask())))).toBe(error)
    expect(onError.mock.calls.map(([each]) => each)).toEqual([error])
  })

  it('is cached although the consumer stops at the finish reason', async () => {
    const provider = saying('a', STOP, { usage: usage(1, 1) })
    const wrapped = through([createCacheMiddleware()], provider)
    for await (const chunk of wrapped.stream(ask())) if (chunk.finishReason) break
    expect(await wrapped.complete(ask())).toEqual(reply('a', { usage: usage(1, 1), cached: true }))
  })
})

describe('leaving a stream', () => {
  it('aborts the provider, ends its generator and returns the permit', async () => {
    let ended = 0
    const provider = streamingModel(function* () {
      try {
        for (;;) yield 'more'
      } finally {
        ended++
      }
    })
    const wrapped = through([createRateLimitMiddleware({ maxConcurrent: 1 }), createCacheMiddleware()], provider)
    for (const _ of [1, 2]) for await (const _ of wrapped.stream(ask())) break
    await advance()
    expect(provider.calls.map(({ options }) => options.signal.aborted)).toEqual([true, true])
    expect(ended).toBe(2)
  })

  it('by abort rejects a pull that is waiting', async () => {
    const controller = new AbortController()
    const provider = streamingModel(async function* (_, { signal }) {
      yield 'a'
      await untilAborted(signal)
    })
    const call = track(collect(through([], provider).stream(ask(), { signal: controller.signal })))
    await advance()
    controller.abort('enough')
    await advance()
    expect(call).toMatchObject({ status: 'rejected', error: 'enough' })
  })
})

describe('retrying a stream', () => {
  const failingFirst = (...pieces) =>
    streamingModel(function* (_, __, number) {
      yield* pieces
      if (number === 1) throw httpError(529)
      yield* ['Hello', STOP]
    })
  const retry = () => createRetryMiddleware({ baseDelayMs: 0 })

  it('holds the start event, so that it goes out once', async () => {
    const chunks = await collect(through([retry()], failingFirst({})).stream(ask()))
    expect(chunks.map(({ delta }) => delta)).toEqual([{}, { content: 'Hello' }, {}])
  })

  it('stops once content has gone out', async () => {
    const provider = failingFirst('Hel')
    await expect(collect(through([retry()], provider).stream(ask()))).rejects.toMatchObject({ status: 529 })
    expect(provider.calls).toHaveLength(1)
  })

  it('goes on while the stream is held, and repeats no text', async () => {
    const list = [retry(), { name: 'held', streaming: 'hold' }]
    expect(textOf(await collect(through(list, failingFirst('Oh. ')).stream(ask())))).toBe('Oh. Hello')
  })

  it('is refused to a live layer after content, and so is a substitute reply', async () => {
    for (const recover of [(next) => next(), () => reply('substitute')]) {
      const layer = { name: 'layer', streaming: 'live', wrapRequest: (_, next) => next().catch(() => recover(next)) }
      const stream = through([layer], failingFirst('Hel')).stream(ask())
      await expect(collect(stream)).rejects.toMatchObject({ code: 'STREAM_ALREADY_STARTED' })
    }
  })
})

describe('a hook that sees the whole reply', () => {
  const censor = (fields) => ({
    name: 'censor',
    afterResponse: (each) => ({ ...each, content: mask(each.content) }),
    ...fields,
  })

  it('holds the stream by default, and a warning names it once', async () => {
    const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {})
    const wrapped = through([censor()], saying('a sec', 'ret', STOP))
    for (const _ of [1, 2]) expect(textOf(await collect(wrapped.stream(ask())))).toBe('a ******')
    await collect(through([censor({ streaming: 'hold' })], saying('a', STOP)).stream(ask()))
    expect(warn.mock.calls.map(([text]) => text)).toEqual([expect.stringContaining('"censor"')])
  })

  it('lets nothing out if it refuses, not even to onChunk', async () => {
    const onChunk = vi.fn()
    const refuse = { name: 'refuse', streaming: 'hold', afterResponse: () => Promise.reject(new Error('no')) }
    await expect(
      through([refuse, { name: 'tap', onChunk }], saying('a', STOP))
        .stream(ask())
        .next(),
    ).rejects.toThrow('no')
    expect(onChunk).not.toHaveBeenCalled()
  })

  it('lets chunks flow when it is live', async () => {
    const provider = streamingModel(async function* () {
      yield 'first'
      await sleep(1000)
    })
    const stream = through([censor({ streaming: 'live' })], provider).stream(ask())
    expect((await stream.next()).value.delta.content).toBe('first')
    await stream.return()
  })

  it('streams what a layer answers by itself', async () => {
    const layer = { name: 'own', streaming: 'live', wrapRequest: () => reply('own') }
    expect(textOf(await collect(through([layer], saying()).stream(ask())))).toBe('own')
  })
})

describe('onChunk', () => {
  const appending = (suffix, wait) => ({
    name: suffix,
    async onChunk(chunk) {
      await wait?.(chunk)
      if (chunk.delta.content) chunk.delta.content += suffix
    },
  })

  it('runs last to first, and keeps chunks in order when it is slow', async () => {
    const slow = appending('A', ({ delta }) => sleep(delta.content === '1B' ? 100 : 1))
    const call = track(collect(through([slow, appending('B')], saying('1', '2', STOP)).stream(ask())))
    await advance(200)
    expect(textOf(call.value)).toBe('1BA2BA')
  })

  it('shapes the reply that afterResponse gets, but not the cached one', async () => {
    const replies = []
    const spy = { name: 'spy', streaming: 'live', afterResponse: ({ content }) => void replies.push(content) }
    const wrapped = through([spy, appending('!'), createCacheMiddleware()], saying('a', STOP))
    for (const _ of [1, 2]) expect(textOf(await collect(wrapped.stream(ask())))).toBe('a!')
    expect(replies).toEqual(['a!', 'a!'])
  })

  it.each([['a'], [undefined]])('fails the call when it throws at %j, and onError sees that', async (content) => {
    const error = httpError(503)
    const onError = vi.fn()
    const provider = saying('a', 'b', STOP)
    const onChunk = ({ delta }) => {
      if (delta.content === content) throw error
    }
    const stream = through([{ name: 'broken', onChunk, onError }, createRetryMiddleware()], provider).stream(ask())
    expect(await failureOf(collect(stream))).toBe(error)
    expect(onError.mock.calls.map(([each]) => each)).toEqual([error])
    expect(provider.calls).toHaveLength(1)
  })
})

describe('a live layer that gives up on its stream', () => {
  it('aborts the provider and returns the permit', async () => {
    const provider = streamingModel(async function* () {
      for (;;) yield await sleep(60).then(() => 'word ')
    })
    const deadline = {
      name: 'deadline',
      streaming: 'live',
      wrapRequest: (_, next) => Promise.race([next(), sleep(100).then(() => Promise.reject(new Error('Too slow')))]),
    }
    const wrapped = through([deadline, createRateLimitMiddleware({ maxConcurrent: 1 })], provider)
    for (const number of [0, 1]) {
      const call = track(collect(wrapped.stream(ask())))
      await advance(1000)
      expect(call.error.message).toBe('Too slow')
      expect(provider.calls[number].options.signal.aborted).toBe(true)
    }
  })

  it('leaves nothing running when it throws as the caller aborts', async () => {
    const controller = new AbortController()
    const onChunk = () => {
      controller.abort('enough')
      throw new Error('broken')
    }
    const list = [createLoggingMiddleware({ logger: { info() {} } }), { name: 'broken', onChunk, onError() {} }]
    const before = runningTasks()
    const stream = through(list, saying('a', STOP)).stream(ask(), { signal: controller.signal })
    expect(await failureOf(collect(stream))).toBe('enough')
    await advance()
    expect(runningTasks()).toBe(before)
  })
})
