import {
  Agent,
  composeMiddleware,
  createBudgetMiddleware,
  createCacheMiddleware,
  createCircuitBreakerMiddleware,
  createFallbackMiddleware,
  createLoggingMiddleware,
  createPoolMiddleware,
  createRateLimitMiddleware,
  createRedactionMiddleware,
  createRetryMiddleware,
  createTimeoutMiddleware,
  memoryStore,
} from 'hookline'
import { describe, expect, it, vi } from 'vitest'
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

/** Answers with its own name, after `behave` has let it. */
const member = (name, behave = (..._) => undefined, fields = {}) =>
  model(async (...call) => (await behave(...call)) ?? reply(name), { id: 'endpoint', credential: name, ...fields })
const failing = (name, error) => member(name, () => Promise.reject(error))
const range = (count) => Array.from({ length: count }, (_, index) => index)
/** The call's own provider gets every call that it can take. */
const standby = (provider, fields = {}) => ({ provider, weight: 0, ...fields })
const pooled = ([own, ...providers], options = {}, others = []) =>
  through([...others, createPoolMiddleware({ providers, ...options })], own)
const answers = async (provider, count, from = 0) => {
  const names = []
  for (const index of range(count)) names.push((await provider.complete(ask(`Topic ${from + index}`))).content)
  return names
}
const share = (names, name) => names.filter((each) => each === name).length / names.length
const left = (remaining, limit = 60) => ({
  'x-ratelimit-limit-requests': String(limit),
  'x-ratelimit-remaining-requests': String(remaining),
  'x-ratelimit-reset-requests': `${limit - remaining}s`,
})

/** Starts a call every `gapMs`, and gives how each ended. */
async function steadily(provider, count, gapMs) {
  const calls = []
  for (const index of range(count)) {
    calls.push(track(provider.complete(ask(`Topic ${index}`))))
    await advance(gapMs)
  }
  await advance(5000)
  return calls.map(({ value, error }) => value?.content ?? error?.code)
}

describe('conversations', () => {
  it('stay on one member from turn to turn, whatever order another process lists them in', async () => {
    const [one, other] = ['abcd', 'dbca'].map((names) =>
      pooled(
        [...names].map((name) => member(name)),
        {},
        [createRedactionMiddleware()],
      ),
    )
    for (const index of range(40)) {
      const messages = [
        { role: 'system', content: 'Be brief' },
        { role: 'user', content: `I am user${index}@example.com` },
      ]
      const first = await one.complete({ messages })
      const later = [...messages, { role: 'assistant', content: 'Hi' }, { role: 'user', content: 'Go on' }]
      expect((await other.complete({ messages: later })).content).toBe(first.content)
    }
  })

  it('are shared by weight, or else by limit', async () => {
    const [a, b] = [member('a'), member('b')]
    expect(share(await answers(pooled([a, { provider: b, weight: 3 }]), 600), 'b')).toBeCloseTo(0.75, 1)
    const limited = [a, b].map((provider, at) => ({ provider, maxRequestsPerMinute: at ? 1000 : 4000 }))
    expect(share(await answers(pooled([a, ...limited]), 600), 'b')).toBeCloseTo(0.2, 1)
  })

  it('move only to a member that is added', async () => {
    const [before, after] = await Promise.all(
      ['abc', 'adbc'].map((names) => answers(pooled([...names].map((name) => member(name))), 1600)),
    )
    expect(new Set(after.filter((name, at) => name !== before[at]))).toEqual(new Set(['d']))
    expect(share(after, 'd')).toBeCloseTo(0.25, 1)
  })

  it('move only to an added member even if the members cannot be told apart', async () => {
    const nameless = (name) => model(() => reply(name))
    const [before, after] = await Promise.all(
      ['ab', 'abc'].map((names) => answers(pooled([...names].map(nameless)), 60)),
    )
    expect(new Set(after.filter((name, at) => name !== before[at]))).toEqual(new Set(['c']))
    expect(share(after, 'c')).toBeLessThan(0.5)
  })

  it('that open alike are told apart by their principal, or by `conversation`', async () => {
    const members = [...'abc'].map((name) => member(name))
    const served = async (provider, optionsOf) =>
      new Set(await Promise.all(range(30).map(async (n) => (await provider.complete(ask('Hi'), optionsOf(n))).content)))
    expect((await served(pooled(members), (n) => ({ principal: `user-${n}` }))).size).toBe(3)
    const named = pooled(members, { conversation: ({ metadata }) => metadata.chat })
    expect((await served(named, (n) => ({ metadata: { chat: `chat-${n}` } }))).size).toBe(3)
    expect((await served(named, (n) => ({ principal: `user-${n}`, metadata: { chat: 'one' } }))).size).toBe(1)
    await expect(named.complete(ask(), { metadata: { chat: 7 } })).rejects.toThrow(
      '`conversation` must return a string',
    )
  })

  it('keep their cached replies when the members change', async () => {
    const [own, cache] = [member('a'), createCacheMiddleware()]
    await through([cache], own).complete(ask())
    for (const others of [['b'], ['c', 'd']]) {
      expect(await pooled([own, ...others.map((name) => member(name))], {}, [cache]).complete(ask())).toMatchObject({
        cached: true,
      })
    }
  })

  it.each([
    'gpt-4o-mini',
    'gpt-4o-2024-05-13',
    'ft:gpt-4o-2024-08-06:acme::abc',
    'claude-haiku-4-5',
    'our-deployment',
    undefined,
  ])('of gpt-4o and of %s are never answered by each other’s members', async (name) => {
    const members = [member('a', undefined, { model: 'gpt-4o' }), member('b', undefined, { model: name })]
    expect(new Set(await answers(pooled(members), 20))).toEqual(new Set('a'))
    expect(new Set(await answers(pooled(members.reverse()), 20))).toEqual(new Set('b'))
  })

  it('go to the deployments that are said to serve their model', async () => {
    const [own, east, west, mini] = ['gpt-5', 'east', 'west', 'mini'].map((name) =>
      member(name, undefined, { model: name }),
    )
    const listed = [east, west, mini].map((provider) => ({
      provider,
      model: provider === mini ? 'gpt-5-mini' : 'gpt-5',
    }))
    expect(new Set(await answers(pooled([own, ...listed]), 40))).toEqual(new Set(['gpt-5', 'east', 'west']))
    expect(new Set(await answers(pooled([east, ...listed]), 40))).toEqual(new Set(['east', 'west']))
  })

  it('of another model get their own provider’s errors, and no pause', async () => {
    const error = httpError(429, { 'retry-after': '20' })
    const provider = pooled([failing('a', error), member('b', undefined, { model: 'gpt-4o' })])
    for (const _ of range(2)) expect(await failureOf(provider.complete(ask()))).toBe(error)
  })
})

describe('a 429 from every member', () => {
  const throttled = (seconds) => [...'abc'].map((name) => failing(name, httpError(429, { 'retry-after': seconds })))

  it('is a refusal at once if the wait is long, in spite of retry', async () => {
    const members = throttled('20')
    const provider = pooled(members, {}, [createRetryMiddleware()])
    for (const _ of range(2)) {
      const error = await failureOf(provider.complete(ask()))
      expect(error).toMatchObject({ name: 'RateLimitError', retryAfterMs: 20_000 })
    }
    expect(members.map(({ calls }) => calls.length)).toEqual([1, 1, 1])
  })

  it.each([
    ['2', undefined, 4000],
    ['20', true, 40_000],
  ])('that asks for %s s is retried within `wait`, and then refused', async (seconds, wait, takenMs) => {
    const provider = pooled(throttled(seconds), { wait }, [createRetryMiddleware({ baseDelayMs: 1 })])
    const [start, call] = [Date.now(), track(provider.complete(ask()))]
    await advance(60_000)
    expect([call.error.name, call.error.retryAfterMs, call.at - start]).toEqual([
      'RateLimitError',
      seconds * 1000,
      takenMs,
    ])
  })

  it('lets a fallback answer', async () => {
    const others = [createRetryMiddleware(), createFallbackMiddleware({ providers: [member('spare')] })]
    expect(await answers(pooled(throttled('20'), {}, others), 1)).toEqual(['spare'])
  })
})

describe('a failure', () => {
  it.each([429, 500, 401, 402])(
    'with status %i moves the call on at once, without a retry in the list',
    async (status) => {
      const errors = []
      const watcher = { name: 'watcher', onError: (error) => void errors.push(error.status) }
      const own = failing('a', httpError(status, { 'retry-after': '9' }))
      const call = track(pooled([own, standby(member('b'))], {}, [watcher]).complete(ask()))
      await advance()
      expect([call.value.content, errors]).toEqual(['b', [status]])
    },
  )

  it.each([httpError(400), Object.assign(httpError(400), { code: 'context_length_exceeded' })])(
    'of the request itself is sent nowhere else',
    async (error) => {
      const other = member('b')
      expect(await failureOf(pooled([failing('a', error), standby(other)]).complete(ask()))).toBe(error)
      expect(other.calls).toEqual([])
    },
  )

  it('moves a stream on only until content has gone out', async () => {
    const other = member('b')
    const breaking = (pieces) =>
      streamingModel(async function* () {
        yield* pieces
        throw httpError(500)
      })
    expect(textOf(await collect(pooled([breaking([]), standby(other)]).stream(ask())))).toBe('b')
    await expect(collect(pooled([breaking(['Half']), standby(other)]).stream(ask()))).rejects.toThrow('HTTP 500')
    expect(other.calls).toHaveLength(1)
  })

  it('of all members gives retry the one that may pass, and then the fallback its turn', async () => {
    const members = [failing('a', httpError(503)), standby(failing('b', httpError(401)))]
    const spare = member('spare')
    const others = [createRetryMiddleware({ maxRetries: 1 }), createFallbackMiddleware({ providers: [spare] })]
    const call = track(pooled(members, {}, others).complete(ask()))
    await advance(1000)
    expect([call.value.content, members[0].calls.length, spare.calls.length]).toEqual(['spare', 2, 1])
  })

  it('by a timeout or an open circuit moves on too', async () => {
    const own = member('a', (_, { signal }) => untilAborted(signal))
    const others = [
      createTimeoutMiddleware({ requestMs: 100 }),
      createCircuitBreakerMiddleware({ failureThreshold: 1 }),
    ]
    expect(await steadily(pooled([own, standby(member('b'))], {}, others), 2, 200)).toEqual(['b', 'b'])
    expect(own.calls).toHaveLength(1)
  })

  it('leaves a request that only its own provider can answer there', async () => {
    const [own, other] = [failing('a', httpError(500)), member('b')]
    const provider = pooled([own, { provider: other, weight: 1000 }])
    for (const index of range(5)) {
      await expect(provider.complete(ask(`${index}`, { fallback: false }))).rejects.toThrow('HTTP 500')
    }
    expect([own.calls.length, other.calls.length]).toEqual([5, 0])
  })
})

describe('a sick member', () => {
  it('that is dead gets one trial at a time, ever more rarely, and its conversations back once it answers', async () => {
    let isDead = true
    const own = member('a', () => (isDead ? Promise.reject(httpError(503)) : undefined))
    const provider = pooled([own, standby(member('b'))])
    const start = Date.now()
    expect(new Set(await steadily(provider, 100, 100))).toEqual(new Set(['b']))
    expect(own.calls.map(({ at }) => at - start)).toEqual([0, 100, 2100, 6100])
    isDead = false
    expect(await answers(provider, 3)).toEqual(['a', 'a', 'a'])
  })

  it('is not made of one stray failure, nor of requests that every member refuses', async () => {
    const refuses = ({ messages }) => (messages[0].content === 'Odd' ? Promise.reject(httpError(404)) : undefined)
    const own = member('a', (request, _, number) => (number === 1 ? Promise.reject(httpError(500)) : refuses(request)))
    const provider = pooled([own, standby(member('b', refuses))])
    expect(await answers(provider, 2)).toEqual(['b', 'a'])
    for (const _ of range(5)) await failureOf(provider.complete(ask('Odd')))
    expect(await answers(provider, 1)).toEqual(['a'])
  })

  it('with a revoked key is avoided, and the log names it without the key', async () => {
    const lines = []
    const write = (...line) => void lines.push(JSON.stringify(line))
    const logging = createLoggingMiddleware({ logger: { debug: write, info: write, warn: write, error: write } })
    const revoked = failing('secret-credential', httpError(401))
    await answers(pooled([member('a'), { provider: revoked, weight: 1e6 }], {}, [logging]), 20)
    expect(revoked.calls).toHaveLength(2)
    expect(lines.filter((line) => line.includes('The pool avoids providers[0]'))).toHaveLength(1)
    expect(lines.join()).not.toContain('secret-credential')
  })

  it('is still tried when all are sick', async () => {
    const members = [...'ab'].map((name) =>
      member(name, (_, __, n) => (n <= 3 ? Promise.reject(httpError(503)) : null)),
    )
    const provider = pooled(members)
    for (const _ of range(3)) await failureOf(provider.complete(ask()))
    expect(await provider.complete(ask())).toMatchObject({ finishReason: 'stop' })
  })

  it.each([500, 1e9])(
    'whose replies take %i ms instead of 50 is avoided within a few calls, and tried again',
    async (ms) => {
      let delayMs = 50
      const slow = member('slow', () => sleep(delayMs))
      const provider = pooled([slow, ...[...'bcd'].map((name) => member(name, () => sleep(50)))])
      const usual = share(await steadily(provider, 200, 10), 'slow')
      delayMs = ms
      slow.calls.length = 0
      await steadily(provider, 400, 10)
      expect(slow.calls.length).toBeLessThan(15)
      delayMs = 50
      expect(share(await steadily(provider, 200, 10), 'slow')).toBeCloseTo(usual, 1)
    },
  )

  it.each([
    [300, 250],
    [2000, 1000],
  ])(
    'whose replies took %i ms and slow tenfold gets under 1 in 100 calls that come every %i ms',
    async (usualMs, gapMs) => {
      let delayMs = usualMs
      const slow = member('slow', () => sleep(delayMs))
      const provider = pooled([slow, ...[...'bcd'].map((name) => member(name, () => sleep(usualMs)))])
      const usual = share(await steadily(provider, 100, gapMs), 'slow')
      delayMs *= 10
      slow.calls.length = 0
      await steadily(provider, 1200, gapMs)
      expect(slow.calls.length).toBeLessThan(12)
      delayMs = usualMs
      await advance(300_000)
      expect(share(await steadily(provider, 100, gapMs), 'slow')).toBeCloseTo(usual, 1)
    },
  )

  it.each([
    ['one long reply moves no call', 1, 0],
    ['two long replies at once move calls for 5 s', 2, 5],
  ])('is not shunned for long: %s', async (_, count, moved) => {
    const writer = member('a', async ({ maxTokens = 10 }) => {
      await sleep(100 + 10 * maxTokens)
      return reply('a', { usage: usage(10, maxTokens) })
    })
    const provider = pooled([writer, standby(member('b', () => sleep(200)))])
    await steadily(provider, 5, 1000)
    for (const _ of range(count)) track(provider.complete(ask('An essay', { maxTokens: 6000 })))
    await advance(10_000)
    expect(await steadily(provider, 70, 1000)).toEqual(range(70).map((at) => (at < moved ? 'b' : 'a')))
  })

  it('that hangs is avoided although its callers come one at a time, and each gives up', async () => {
    const own = member('a', (_, { signal }, number) => (number === 1 ? sleep(50) : untilAborted(signal)))
    const provider = pooled([own, standby(member('b'))])
    const calls = []
    for (const _ of range(5)) {
      const controller = new AbortController()
      calls.push(track(provider.complete(ask(), { signal: controller.signal })))
      await advance(1000)
      controller.abort()
    }
    expect(calls.map(({ value }) => value?.content)).toEqual(['a', undefined, undefined, 'b', 'b'])
  })

  it('is not made of long replies, nor of a slow reader', async () => {
    const writer = member('a', async ({ maxTokens = 10 }) => {
      await sleep(100 + 2 * maxTokens)
      return reply('a', { usage: usage(10, maxTokens) })
    })
    writer.stream = async function* () {
      yield* ['a', 'a'].map((content) => ({ id: 'r1', delta: { content } }))
      yield { id: 'r1', delta: {}, ...STOP }
    }
    const provider = pooled([writer, standby(member('b'))])
    const run = async () => {
      for (const maxTokens of [10, 10, 4000, 4000, 4000, 4000]) await provider.complete(ask('Hi', { maxTokens }))
      for (const _ of range(4)) for await (const _ of provider.stream(ask())) await sleep(400)
      return answers(provider, 1)
    }
    const done = track(run())
    await advance(60_000)
    expect([done.value, writer.calls.length]).toEqual([['a'], 7])
  })
})

describe('limits', () => {
  const limitedTo = (limits, options = {}, others = []) => {
    const members = [...'ab'].map((name) => member(name, () => reply(name, { usage: usage(100, 300) })))
    const listed = members.map((provider) => ({ provider, ...limits }))
    return [pooled([members[0], ...listed], { wait: true, ...options }, others), ...members]
  }

  it('are filled at every member before a call waits, and waiting calls go in order', async () => {
    const [provider, a, b] = limitedTo({ maxRequestsPerMinute: 2 })
    const start = Date.now()
    const calls = range(4).map(() => track(provider.complete(ask())))
    await advance(10_000)
    calls.push(...range(3).map(() => track(provider.complete(ask()))))
    await advance(50_000)
    expect(calls.map(({ at, status }) => status === 'fulfilled' && at - start)).toEqual([0, 0, 0, 0, 6e4, 6e4, 6e4])
    for (const { calls } of [a, b]) expect(calls.filter(({ at }) => at === start)).toHaveLength(2)
  })

  it('count a request from when it is sent, however long it was held up after its member was chosen', async () => {
    let delayMs = 50_000
    const slow = { name: 'slow', wrapAttempt: (_, next) => sleep(delayMs).then(() => next()) }
    const [provider, a, b] = limitedTo({ maxRequestsPerMinute: 1 }, {}, [slow])
    for (const _ of range(2)) track(provider.complete(ask()))
    await advance(61_000)
    delayMs = 0
    for (const _ of range(2)) track(provider.complete(ask()))
    await advance(60_000)
    for (const { calls } of [a, b]) expect(calls[1].at - calls[0].at).toBeGreaterThanOrEqual(60_000)
  })

  it('keep a call waiting without sending it again to a member that has refused it', async () => {
    const own = failing('a', httpError(429, { 'retry-after': '1' }))
    const provider = pooled([own, standby(member('b'), { maxRequestsPerMinute: 1 })], { wait: true })
    await provider.complete(ask())
    const call = track(provider.complete(ask()))
    await advance(60_000)
    expect([call.value.content, own.calls.length]).toEqual(['b', 2])
  })

  it('refuse with the time to wait when `wait` is off or too short, and a fallback may answer', async () => {
    for (const wait of [undefined, false, { maxMs: 1000 }]) {
      const [provider] = limitedTo({ maxRequestsPerMinute: 1 }, { wait })
      await answers(provider, 2)
      expect(await failureOf(provider.complete(ask()))).toMatchObject({ code: 'RATE_LIMITED', retryAfterMs: 60_000 })
    }
    const fallback = createFallbackMiddleware({ providers: [member('spare')] })
    const [provider] = limitedTo({ maxRequestsPerMinute: 1 }, { wait: false }, [fallback])
    expect((await answers(provider, 4)).sort()).toEqual(['a', 'b', 'spare', 'spare'])
  })

  it('of tokens settle to the usage, and a request that can never fit is refused', async () => {
    const [provider, a, b] = limitedTo({ maxTokensPerMinute: 1000 }, { wait: false })
    const call = (maxTokens) => provider.complete(ask('Hi', { maxTokens }))
    for (const _ of range(4)) await call(500)
    expect([a.calls.length, b.calls.length]).toEqual([2, 2])
    expect(await failureOf(call(500))).toMatchObject({ code: 'RATE_LIMITED' })
    expect(await failureOf(call(5000))).toMatchObject({ code: 'REQUEST_TOO_LARGE' })
  })

  it('hold for pools that are made for each request, and for a twin of the call’s own provider', async () => {
    const store = memoryStore()
    const call = () =>
      pooled([member('a'), { provider: member('a'), maxRequestsPerMinute: 2 }], { store, wait: false }).complete(ask())
    await Promise.all([call(), call()])
    expect(await failureOf(call())).toMatchObject({ code: 'RATE_LIMITED' })
  })

  it('count from when a request is sent, however long a limiter has kept it', async () => {
    const own = member('a', (_, __, number) => sleep(number === 1 ? 50_000 : 0))
    const limiter = createRateLimitMiddleware({ maxConcurrent: 1, wait: true })
    const provider = pooled([own, { provider: own, maxRequestsPerMinute: 2 }], { wait: { maxMs: 1e6 } }, [limiter])
    const calls = range(5).map(() => track(provider.complete(ask())))
    await advance(200_000)
    expect(calls.map(({ status }) => status)).toEqual(Array(5).fill('fulfilled'))
    for (const [index, { at }] of own.calls.slice(2).entries()) {
      expect(at - own.calls[index].at).toBeGreaterThanOrEqual(60_000)
    }
  })

  it('do not keep a call behind one that waits for its own provider, and an abort ends the wait', async () => {
    const own = member('a')
    const provider = pooled([own, { provider: own, maxRequestsPerMinute: 1 }, standby(member('b'))], { wait: true })
    await provider.complete(ask())
    const controller = new AbortController()
    const bound = track(provider.complete(ask('Hi', { fallback: false }), { signal: controller.signal }))
    expect(await answers(provider, 1)).toEqual(['b'])
    controller.abort(new Error('Gone'))
    await advance()
    expect([bound.error.message, vi.getTimerCount()]).toEqual(['Gone', 0])
  })
})

describe('what the vendor says', () => {
  it('in a 429 pauses that member for that long', async () => {
    const own = member('a', (_, __, n) => (n === 1 ? Promise.reject(httpError(429, { 'retry-after': '3' })) : null))
    expect((await steadily(pooled([own, standby(member('b'))]), 5, 1000)).join('')).toBe('bbbaa')
  })

  it('in the headers of a reply moves calls before any 429, even calls that come together', async () => {
    const own = member('a', (_, { onHeaders }, number) => (number === 1 ? onHeaders(left(3)) : sleep(10)))
    const provider = pooled([own, standby(member('b'))])
    await provider.complete(ask())
    const calls = range(5).map(() => track(provider.complete(ask())))
    await advance(10)
    expect(calls.map(({ value }) => value.content).join('')).toBe('aaabb')
  })

  it('in the headers of an error, or of a stream that is still running, counts too', async () => {
    const refusing = failing('a', new Error('Wrapped', { cause: httpError(500, new Headers(left(0))) }))
    await answers(pooled([refusing, standby(member('b'))]), 3)
    expect(refusing.calls).toHaveLength(1)
    const streaming = streamingModel(async function* (_, { onHeaders }) {
      onHeaders(left(0))
      yield 'Hi'
      await sleep(500)
      yield STOP
    })
    const provider = pooled([streaming, standby(member('b'))])
    const running = collect(provider.stream(ask()))
    await advance(10)
    expect(textOf(await collect(provider.stream(ask())))).toBe('b')
    await advance(500)
    await running
    expect(streaming.calls).toHaveLength(1)
  })

  it('of Anthropic’s tokens keeps only a large request away', async () => {
    const headers = {
      'anthropic-ratelimit-input-tokens-limit': '10000',
      'anthropic-ratelimit-input-tokens-remaining': '1000',
      'anthropic-ratelimit-input-tokens-reset': '2030-01-01T00:00:54Z',
    }
    const inner = member('a', (_, { onHeaders }) => onHeaders(headers))
    const provider = pooled([through([createRetryMiddleware()], inner), standby(member('b'))])
    const served = []
    for (const words of [1, 3000, 1]) served.push((await provider.complete(ask('word '.repeat(words)))).content)
    expect(served).toEqual(['a', 'b', 'a'])
  })

  it('is waited out when no member has room', async () => {
    const members = [...'ab'].map((name) => member(name, (_, { onHeaders }) => onHeaders(left(0))))
    const provider = pooled(members)
    await answers(provider, 2)
    const [start, call] = [Date.now(), track(provider.complete(ask()))]
    await advance(2000)
    expect([call.status, call.at - start]).toEqual(['fulfilled', 1000])
  })
})

describe('the pool', () => {
  it('serves an Agent, and shows a layer the member of each attempt', async () => {
    const seen = []
    const layer = { name: 'layer', wrapAttempt: (attempt, next) => seen.push(attempt.provider.credential) && next() }
    const middleware = [layer, createPoolMiddleware({ providers: [standby(member('b'))] })]
    const result = await new Agent({ provider: failing('a', httpError(429)), middleware }).run('Hello')
    expect([result.content, seen]).toEqual(['b', ['a', 'b']])
  })

  it('has an attempt priced and recorded as that of the member that was called', async () => {
    const records = []
    const prices = {
      east: { inputPerMillion: 1e6, outputPerMillion: 0 },
      west: { inputPerMillion: 2e6, outputPerMillion: 0 },
    }
    const others = [
      createBudgetMiddleware({ maxCost: 1e6, prices }),
      { name: 'watcher', onSettled: (record) => records.push(record) },
    ]
    const own = member('a', () => Promise.reject(httpError(429)), { name: 'east' })
    const west = member('b', () => reply('b', { usage: usage(10, 5) }), { name: 'west' })
    await pooled([own, standby(west)], {}, others).complete(ask())
    expect(records).toMatchObject([
      { provider: 'west', cost: 20, timeline: [{ provider: 'east', cost: 0 }, { provider: 'west' }] },
    ])
  })

  it('says that it does nothing by hand, and which member a door cannot use', async () => {
    const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {})
    const providers = [{ provider: member('b'), maxRequestsPerMinute: 1 }, { doGenerate() {} }]
    const pipeline = composeMiddleware([createPoolMiddleware({ providers })])
    await pipeline.runAfterResponse(reply(), await pipeline.runBeforeRequest(contextOf()))
    await answers(pipeline.wrap(member('a')), 5)
    const codes = warn.mock.calls.map(([, { code }]) => code)
    expect(codes).toEqual(['HOOKLINE_NEEDS_PROVIDER', 'HOOKLINE_POOL_MEMBER_UNUSED'])
  })

  it.each([
    [{}, '`providers` must be an array of one or more members, not nothing'],
    [{ providers: ['sk-secret'] }, /`providers\[0\]` must be a provider, .* not a string$/],
    [{ providers: [{ apiKey: 'sk-secret' }] }, /`providers\[0\]` must be a provider, .* not an object$/],
    [{ providers: [{ provider: member('a'), weight: -1 }] }, '`providers[0]`: `weight` must be a number, 0 or more'],
    [{ providers: [{ provider: member('a'), rpm: 1 }] }, 'unknown option `rpm`'],
    [{ providers: Array(2).fill(member('a')) }, '`providers[1]` has the provider or the `id` of an earlier item'],
    [{ providers: [member('a')], wait: { maxMs: -1 } }, '`wait`: `maxMs` must be'],
  ])('refuses bad options: %#', (options, message) => {
    expect(() => createPoolMiddleware(options)).toThrow(message)
  })
})
