// What a budget and a token limiter have in common: what they reserve, and what they charge.
import {
  createBudgetMiddleware,
  createRateLimitMiddleware,
  createRetryMiddleware,
  createTimeoutMiddleware,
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
  sleep,
  streamingModel,
  through,
  track,
  untilAborted,
  usage,
  useFakeTime,
} from '../support/calls'

useFakeTime()

const slowlyUsing = (prompt, completion) =>
  model(() => sleep(10).then(() => reply('x', { usage: usage(prompt, completion) })))
const fulfilled = (calls) => calls.filter(({ status }) => status === 'fulfilled').length
const refused = (calls, code) => calls.filter(({ error }) => error?.code === code).length

describe.each([
  ['a budget', 'BUDGET_EXCEEDED', (maxTokens, more = {}) => createBudgetMiddleware({ maxTokens, ...more })],
  [
    'a token limit',
    'RATE_LIMITED',
    (maxTokensPerMinute, more = {}) => createRateLimitMiddleware({ maxTokensPerMinute, ...more }),
  ],
  [
    "a tenant's token quota",
    'RATE_LIMITED',
    (maxTokensPerMinute, more = {}) => createRateLimitMiddleware({ maxTokensPerMinute, counts: 'calls', ...more }),
  ],
])('%s', (_, code, limitOf) => {
  /** The most that a further call may ask for, found with requests that the provider refuses and so cost nothing. */
  async function roomIn(limit) {
    const probe = through(
      [limit],
      model(() => Promise.reject(httpError(400))),
    )
    let [fits, tooLarge] = [0, 1_000_000]
    while (tooLarge - fits > 1) {
      const maxTokens = Math.floor((fits + tooLarge) / 2)
      if ((await failureOf(probe.complete(ask('', { maxTokens })))).status === 400) fits = maxTokens
      else tooLarge = maxTokens
    }
    return fits
  }
  const spentOf = async (limit, max) => (await roomIn(limitOf(max))) - (await roomIn(limit))

  it.each([
    ['report no usage', (stream) => collect(stream)],
    [
      'are left just before their end',
      async (stream) => {
        let count = 0
        for await (const _ of stream) if (++count === 20) break
      },
    ],
  ])('charges the text of streams that %s', async (_, read) => {
    const provider = streamingModel(async function* () {
      for (let piece = 0; piece < 20; piece++) yield 'word '.repeat(100)
      await sleep(1)
      yield STOP
    })
    const wrapped = through([limitOf(10_000)], provider)
    const calls = []
    for (let made = 0; made < 30; made++) {
      calls.push(track(read(wrapped.stream(ask()))))
      await advance(5)
    }
    // A stream has 2,000 words, and the estimate is a little under a token a word.
    expect([provider.calls.length, refused(calls, code)]).toEqual([6, 24])
  })

  it('holds against many calls at once that set no maxTokens', async () => {
    const wrapped = through([limitOf(10_000)], slowlyUsing(10, 2000))
    const calls = Array.from({ length: 200 }, () => track(wrapped.complete(ask())))
    await advance(1000)
    expect([fulfilled(calls), refused(calls, code)]).toEqual([5, 195])
  })

  it('sets more aside once it has seen longer replies', async () => {
    const wrapped = through([limitOf(200_000)], slowlyUsing(0, 50_000))
    const first = track(wrapped.complete(ask()))
    await advance(10)
    const calls = Array.from({ length: 200 }, () => track(wrapped.complete(ask())))
    await advance(1000)
    expect(fulfilled([first, ...calls])).toBe(4)
  })

  it('counts every attempt that timed out', async () => {
    const limit = limitOf(10_000)
    const provider = model((_, { signal }, number) =>
      number % 4 ? untilAborted(signal) : reply('x', { usage: usage(0, 1000) }),
    )
    const policies = [limit, createRetryMiddleware({ baseDelayMs: 0 }), createTimeoutMiddleware({ requestMs: 10 })]
    const call = track(through(policies, provider).complete(ask('', { maxTokens: 1000 })))
    await advance(100)
    expect([call.status, Math.round((await spentOf(limit, 10_000)) / 100)]).toEqual(['fulfilled', 40])
  })

  it('charges a lost reply that had no maxTokens as much as the others took', async () => {
    const limit = limitOf(10_000)
    await through(
      [limit],
      model(() => reply('x', { usage: usage(0, 3000) })),
    ).complete(ask(''))
    const hanging = model((_, { signal }) => untilAborted(signal))
    track(through([limit, createTimeoutMiddleware({ requestMs: 10 })], hanging).complete(ask('')))
    await advance(10)
    expect(Math.round((await spentOf(limit, 10_000)) / 100)).toBe(60)
  })

  it('charges a stream that is stopped early for its prompt and what was generated', async () => {
    const limit = limitOf(100_000)
    const provider = streamingModel(async function* (_, { signal }) {
      yield 'word '.repeat(14)
      await untilAborted(signal)
    })
    for await (const _ of through([limit], provider).stream(ask('word '.repeat(100), { maxTokens: 32_000 }))) break
    await advance()
    expect(await spentOf(limit, 100_000)).toSatisfy((spent) => spent > 105 && spent < 125)
  })

  it.each([
    ['at once', () => []],
    ['in the queue of a limiter', () => [createRateLimitMiddleware({ maxConcurrent: 4, wait: true })]],
  ])("delays small calls %s for the others' reservations, and refuses none", async (_, others) => {
    const provider = slowlyUsing(10, 20)
    const wrapped = through([limitOf(100_000), ...others()], provider)
    const calls = Array.from({ length: 200 }, (_, at) => track(wrapped.complete(ask(`${at}`, { maxTokens: 4096 }))))
    await advance(1000)
    expect(fulfilled(calls)).toBe(200)
    expect(provider.calls.map(({ request }) => Number(request.messages[0].content))).toEqual([...calls.keys()])
  })

  it('does not delay a call with a wait of 0', async () => {
    const wrapped = through([limitOf(1000, { wait: { maxMs: 0 } })], slowlyUsing(1, 1))
    const calls = [1, 2].map(() => track(wrapped.complete(ask('x', { maxTokens: 600 }))))
    await advance()
    expect(calls).toMatchObject([{ status: 'pending' }, { error: { code } }])
    await advance(10)
  })

  it('takes a usage of all zeros for none', async () => {
    const provider = model(() => reply('word '.repeat(1000), { usage: usage(0, 0) }))
    const wrapped = through([limitOf(2500)], provider)
    for (let made = 0; made < 10; made++) await wrapped.complete(ask()).catch(() => {})
    expect(provider.calls).toHaveLength(3)
  })

  it('counts a request once when it is in an inner and an outer list', async () => {
    const limit = limitOf(1000)
    const inner = through(
      [limit],
      model(() => reply('x', { usage: usage(100, 200) })),
    )
    await through([limit], inner).complete(ask('x', { maxTokens: 900 }))
    expect(await spentOf(limit, 1000)).toBe(300)
  })

  it('counts both the calls that a provider makes through it and its own request', async () => {
    const limit = limitOf(1000)
    const helper = through(
      [limit],
      model(() => reply('x', { usage: usage(10, 10) })),
    )
    const provider = model(async () => {
      await Promise.all([helper.complete(ask()), helper.complete(ask())])
      return reply('x', { usage: usage(100, 200) })
    })
    await through([limit], provider).complete(ask())
    expect(await spentOf(limit, 1000)).toBe(340)
  })
})

it.each([
  ['claude-sonnet-4-5', 10],
  ['gpt-5-mini', 2],
])('a token limit counts reads from the prompt cache as the vendor of %s does', async (name, admitted) => {
  const provider = model(() => reply('x', { usage: { ...usage(6000, 100), cacheReadTokens: 5900 } }), { model: name })
  const wrapped = through([createRateLimitMiddleware({ maxTokensPerMinute: 10_000 })], provider)
  for (let made = 0; made < 10; made++) await wrapped.complete(ask()).catch(() => {})
  expect(provider.calls).toHaveLength(admitted)
})

describe('an attempt whose provider throws', () => {
  const failure = (name, code?) => Object.assign(new Error('Failed'), { name, code })

  it.each([
    ['its own timeout', failure('APIConnectionTimeoutError'), 600],
    ['a reset before any response', new TypeError('fetch failed', { cause: failure('Error', 'ECONNRESET') }), 0],
    ['a reset in the response', new TypeError('terminated', { cause: failure('Error', 'ECONNRESET') }), 100],
    ['a refused connection', new TypeError('fetch failed', { cause: failure('Error', 'ECONNREFUSED') }), 0],
    ['an overload', httpError(529), 0],
  ])('%s is charged what the vendor may bill', async (_, error, spent) => {
    const wrapped = through(
      [createBudgetMiddleware({ maxTokens: 1000 })],
      model(() => Promise.reject(error)),
    )
    await failureOf(wrapped.complete(ask('word '.repeat(100), { maxTokens: 500 })))
    const { message } = await failureOf(wrapped.complete(ask('', { maxTokens: 2000 })))
    expect(Math.round(Number(message.match(/has spent (\d+)/)[1]) / 100) * 100).toBe(spent)
  })
})
