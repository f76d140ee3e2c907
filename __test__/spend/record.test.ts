import {
  agents,
  composeMiddleware,
  createBudgetMiddleware,
  createCacheMiddleware,
  createFallbackMiddleware,
  createRetryMiddleware,
  createSpendMiddleware,
  memoryStore,
  type SpendOptions,
} from 'hookline'
import { describe, expect, test, vi } from 'vitest'
import { orchestrator, subAgent } from '../agents/fixtures.js'
import { calling } from '../approval/fixtures.js'
import {
  ask,
  contextOf,
  failureOf,
  httpError,
  model,
  reply,
  streamingModel,
  through,
  untilAborted,
  usage,
  useFakeTime,
} from '../support/calls.js'

useFakeTime()

const prices = { inputPerMillion: 1000, outputPerMillion: 2000 }
/** At `prices`, a call costs 0.2. */
const billed = (fields = {}, used = usage(100, 50)) => model(() => reply('Hi', { usage: used }), fields)

function recorded(options: SpendOptions = {}, provider = billed(), others = []) {
  const spend = createSpendMiddleware({ prices, ...options })
  const wrapped = through([spend, ...others], provider)
  const call = (principal?, metadata?) => wrapped.complete(ask(), { principal, metadata })
  const total = async (query = {}) => (await spend.report(query))[0]
  return { spend, wrapped, call, total }
}

const warnings = () => vi.spyOn(process, 'emitWarning').mockImplementation(() => {}).mock.calls
const keysOf = (rows, ...names) => rows.map((row) => names.map((name) => row[name]))

describe('what is recorded', () => {
  test('an empty record has one row of zeros, and none for any key', async () => {
    const { spend, total } = recorded()
    expect(new Set(Object.values(await total()))).toEqual(new Set([0]))
    expect(await spend.report({ by: 'day' })).toEqual([])
  })

  test('money adds up without residue', async () => {
    const { call, total } = recorded({ prices: { inputPerMillion: 0.1, outputPerMillion: 0.7 } })
    for (let made = 0; made < 1000; made++) await call()
    expect(await total()).toMatchObject({ calls: 1000, totalTokens: 150_000, cost: 0.045, costNanos: 45_000_000 })
  })

  test('each billed attempt counts under its own model, a refused one not at all, and the call once', async () => {
    const lost = Object.assign(new Error('aborted'), { code: 'ECONNRESET' })
    const flaky = model((_, __, number) => Promise.reject(number === 1 ? httpError(503) : lost), { model: 'first' })
    const others = [
      createRetryMiddleware({ maxRetries: 1, baseDelayMs: 0 }),
      createFallbackMiddleware({ providers: [billed({ model: 'second' })] }),
    ]
    const { spend, call } = recorded({}, flaky, others)
    await Promise.all([call(), vi.runAllTimersAsync()])
    expect(await spend.report({ by: 'model' })).toMatchObject([
      { model: 'first', calls: 0, attempts: 1, estimatedAttempts: 1, completionTokens: 0 },
      { model: 'second', calls: 1, attempts: 1, estimatedAttempts: 0, cost: 0.2 },
    ])
  })

  test('an aborted stream is an estimate of what had arrived', async () => {
    const stop = new AbortController()
    const hanging = streamingModel(async function* (_, { signal }) {
      yield 'word '.repeat(100)
      await untilAborted(signal)
    })
    const { wrapped, total } = recorded({ tags: () => ({ feature: 'chat' }) }, hanging)
    const read = async () => {
      for await (const _ of wrapped.stream(ask(), { signal: stop.signal, principal: 'ann' })) stop.abort()
    }
    await failureOf(read())
    const row = await total({ principal: 'ann', by: 'feature' })
    expect(row).toMatchObject({ feature: 'chat', calls: 1, estimatedTokens: row.totalTokens, estimatedCost: row.cost })
    expect(row.completionTokens).toBeGreaterThan(90)
  })

  test('an aborted whole reply is bounded by its time and by recent replies, and a budget takes the worst', async () => {
    const provider = model((_, { principal, signal }) =>
      principal ? untilAborted(signal) : reply('Hi', { usage: usage(10, 20) }),
    )
    const records = []
    const budget = createBudgetMiddleware({ maxTokens: 1e6 })
    const { wrapped, total } = recorded({}, provider, [
      budget,
      { name: 'log', onSettled: (each) => records.push(each) },
    ])
    async function abortedAfter(ms, principal, maxTokens = 16_000) {
      const stop = new AbortController()
      const failure = failureOf(wrapped.complete(ask('Hi', { maxTokens }), { principal, signal: stop.signal }))
      await vi.advanceTimersByTimeAsync(ms)
      stop.abort()
      await failure
      await vi.advanceTimersByTimeAsync(0)
      const { completionTokens } = await total({ principal })
      expect(records.at(-1).usage.completionTokens).toBe(completionTokens)
      return completionTokens
    }
    expect(await abortedAfter(300, 'cold')).toBe(60)
    expect((await budget.status()).tokens.used).toBeGreaterThan(16_000)
    await wrapped.complete(ask())
    expect([await abortedAfter(300, 'warm'), await abortedAfter(50, 'quick')]).toEqual([20, 10])
    expect(await abortedAfter(300, 'short', 5)).toBe(5)
  })

  test('a report warns of a name that no call has as a tag, and names a day that does not exist', async () => {
    const warned = warnings()
    const { spend, call } = recorded({ tags: { feature: 'chat' } })
    await spend.report({ by: 'feature' })
    await call()
    await spend.report({ by: ['principal', 'feature', 'tenant'] })
    expect(warned).toMatchObject([[expect.stringContaining("'tenant'"), { code: 'HOOKLINE_SPEND_UNKNOWN_TAG' }]])
    await expect(spend.report({ from: '2027-02-30' })).rejects.toThrow("'2027-02-30', and the calendar has no such day")
  })

  test('an estimate follows what the model has reported for requests of its size', async () => {
    const prompt = 'word '.repeat(2000)
    const reported = { ...usage(3000, 1), cacheReadTokens: 2700 }
    const lost = Object.assign(new Error('aborted'), { code: 'ECONNRESET' })
    const provider = model((_, { principal }) => (principal ? Promise.reject(lost) : reply('Hi', { usage: reported })))
    const { wrapped, total } = recorded({}, provider)
    for (let made = 0; made < 5; made++) await wrapped.complete(ask(prompt))
    await failureOf(wrapped.complete(ask(prompt), { principal: 'long' }))
    await failureOf(wrapped.complete(ask(), { principal: 'short' }))
    expect(await total({ principal: 'long' })).toMatchObject({ estimatedTokens: 3000, cacheReadTokens: 2700 })
    expect(await total({ principal: 'short' })).toMatchObject({ estimatedAttempts: 1, cacheReadTokens: 0 })
  })

  test('a reply that a hook refuses was still billed, and a call that a budget refuses was not', async () => {
    const veto = { name: 'veto', afterResponse: () => Promise.reject(new Error('no')) }
    const { call, total } = recorded({}, billed(), [veto, createBudgetMiddleware({ maxTokens: 150 })])
    expect([(await failureOf(call())).message, (await failureOf(call())).code]).toEqual(['no', 'BUDGET_EXCEEDED'])
    expect(await total()).toMatchObject({ calls: 1, cost: 0.2 })
  })

  test('hits and shared calls save what they would have cost', async () => {
    const { call, total } = recorded({}, billed(), [createCacheMiddleware()])
    await Promise.all([call(), call()])
    await call()
    const saving = { cachedCalls: 2, saved: 0.4, savedByCache: 0.4, savedTokens: 300 }
    expect(await total()).toMatchObject({ calls: 3, attempts: 1, totalTokens: 150, cost: 0.2, ...saving })
  })

  test("the vendor's prompt cache saves its discount, less what writing it cost", async () => {
    const uses = [{ cacheWriteTokens: 100_000 }, { cacheReadTokens: 100_000 }]
    const claude = model(() => reply('Hi', { usage: { ...usage(100_000, 1), ...uses.shift() } }), {
      model: 'claude-sonnet-4-5',
    })
    const { call, total } = recorded({ prices: undefined }, claude)
    await call()
    expect(await total()).toMatchObject({ cost: 0.375015, saved: -0.075 })
    await call()
    expect(await total()).toMatchObject({ cost: 0.40503, saved: 0.195, savedByPromptCache: 0.195 })
  })

  test('an unknown model has tokens and no cost, and is warned of once', async () => {
    const warned = warnings()
    const spend = createSpendMiddleware()
    for (const name of ['home-made', 'home-made', 'gpt-4o'])
      await through([spend], billed({ model: name })).complete(ask())
    const [known, unknown] = await spend.report({ by: 'model' })
    expect([known.cost, unknown.cost, unknown.totalTokens]).toEqual([0.00075, undefined, 300])
    expect(await spend.report()).toMatchObject([{ cost: 0.00075, unpricedAttempts: 2 }])
    expect(warned).toEqual([
      [expect.stringContaining('"home-made"'), expect.objectContaining({ code: 'HOOKLINE_SPEND_UNPRICED' })],
    ])
  })

  test('prices that are given once serve the record, the budget and onSettled alike', async () => {
    const { call, total } = recorded({ prices: undefined }, billed(), [createBudgetMiddleware({ maxCost: 99, prices })])
    await call()
    const onSettled = vi.fn()
    await recorded({}, billed(), [{ name: 'audit', onSettled }]).call()
    expect([(await total()).cost, onSettled.mock.calls[0][0].cost]).toEqual([0.2, 0.2])
  })

  test('a call by hand is recorded', async () => {
    const spend = createSpendMiddleware({ prices })
    const pipeline = composeMiddleware([spend])
    const context = await pipeline.runBeforeRequest(contextOf('Hello', { principal: 'ann' }))
    await pipeline.runAfterResponse(reply('Hi', { usage: usage(100, 50) }), context)
    expect(await spend.report({ by: 'principal' })).toMatchObject([{ principal: 'ann', calls: 1, cost: 0.2 }])
  })
})

describe('a call counts once', () => {
  test('with two middleware of one record in its list, and in each of two records', async () => {
    const store = memoryStore()
    const other = createSpendMiddleware({ store, prices, name: 'other' })
    const { call, total } = recorded({ store }, billed(), [createSpendMiddleware({ store, prices }), other])
    await call()
    expect([(await total()).calls, (await other.report())[0].calls]).toEqual([1, 1])
  })

  test('when its provider is wrapped in the same record, with a cache or without', async () => {
    const store = memoryStore()
    const inner = recorded({ store }, billed(), [createCacheMiddleware()])
    const { call, total } = recorded({ store }, inner.wrapped)
    await call()
    await call()
    expect(await total()).toMatchObject({ calls: 2, cachedCalls: 1, attempts: 1, cost: 0.2, saved: 0.2 })
  })

  test('and so does one that its provider makes on the side', async () => {
    const store = memoryStore()
    const side = recorded({ store }, billed({}, usage(10, 5)))
    const provider = model(() => side.call().then(() => reply('Hi', { usage: usage(100, 50) })))
    const { call, total } = recorded({ store }, provider)
    await call()
    expect(await total()).toMatchObject({ calls: 2, cost: 0.22 })
  })

  test.each([
    ['inherits the record', false, undefined, 3],
    ['inherits it and has it too', true, undefined, 3],
    ['is told not to inherit', false, false, 2],
  ])('in a sub-agent that %s', async (_, hasOwn, inherit, calls) => {
    const store = memoryStore()
    const spend = () => createSpendMiddleware({ store, prices })
    const leaf = subAgent('leaf', ['Done'], {
      middleware: hasOwn ? [spend(), agents({ agents: [subAgent('idle', [])] })] : [],
    })
    const main = orchestrator([calling(['delegate_to_leaf', { task: 'Go' }]), 'Done'], { agents: [leaf], inherit }, [
      spend(),
    ])
    await main.run('Hi', { principal: 'ann' })
    expect(await spend().report({ by: 'principal' })).toMatchObject([{ principal: 'ann', calls }])
  })
})

describe('tags', () => {
  test('tell rows apart, as text, whatever their order', async () => {
    const { spend, call } = recorded({ tags: ({ metadata }) => metadata as never })
    for (const tags of [{ team: 'a', beta: true }, { beta: true, team: 'a' }, { team: 7, beta: null }, undefined])
      await call('ann', tags)
    expect(keysOf(await spend.report({ by: ['team', 'beta'] }), 'team', 'beta', 'calls')).toEqual([
      ['7', null, 1],
      ['a', 'true', 2],
      [null, null, 1],
    ])
  })

  test('and principals may be any text, of any length', async () => {
    const odd = ['a\tb\n"\\', '\ud83d', '\ud83e', 'null', 'x'.repeat(5000), `${'x'.repeat(5000)}y`]
    const { spend, call, total } = recorded({
      tags: ({ principal }) => JSON.parse(`{"__proto__":${JSON.stringify(principal ?? '')}}`),
    })
    for (const principal of [...odd, undefined]) await call(principal)
    for (const principal of [...odd, null]) expect((await total({ principal })).calls).toBe(1)
    const rows = await spend.report({ by: ['principal', '__proto__'] })
    expect(rows.map(({ principal }) => principal)).toEqual(expect.arrayContaining([...odd.slice(0, 4), null]))
    expect(Object.values(rows[2]).slice(0, 2)).toEqual([odd[0], odd[0]])
  })

  test("of endless variety become '(other)', and lose no money or other principal's room", async () => {
    const { spend, call } = recorded({ maxTagSets: 3, tags: ({ metadata }) => metadata as never })
    for (let id = 0; id < 10; id++) {
      await call('ann', { id })
      if (id % 5 === 1) await spend.flush()
    }
    await call('ann', { id: 0 })
    await call('bob', { id: 99 })
    const rows = [
      ['(other)', 1.4],
      ['0', 0.4],
      ['1', 0.2],
      ['2', 0.2],
    ]
    expect(keysOf(await spend.report({ principal: 'ann', by: 'id' }), 'id', 'cost')).toEqual(rows)
    expect(keysOf(await spend.report({ principal: 'bob', by: 'id' }), 'id', 'cost')).toEqual([['99', 0.2]])
    expect(keysOf(await spend.report({ by: 'id' }), 'id', 'cost')).toEqual([['(other)', 1.6], ...rows.slice(1)])
  })

  test.each([
    [
      'threw: broken',
      () => {
        throw new Error('broken')
      },
    ],
    ['not a promise', () => Promise.reject(new Error('later'))],
    ['`user` is an object', () => ({ user: {} })],
    ['named `cost`', () => ({ cost: 1 })],
    ['more than 16', () => Object.fromEntries(Array.from({ length: 17 }, (_, at) => [at, at]))],
  ])('that are wrong (%s) are warned of, and the call is still recorded', async (problem, tags) => {
    const warned = warnings()
    const { call, total } = recorded({ tags: tags as never })
    await Promise.all([call(), call()])
    expect((await total()).cost).toBe(0.4)
    expect(warned.map(([message]) => message)).toEqual([expect.stringContaining(problem)])
  })

  test('cannot take the name of any field of a row', async () => {
    for (const name of Object.keys(await recorded().total({ by: [] })))
      expect(() => createSpendMiddleware({ tags: { [name]: 'a' } })).toThrow('which is a field of a report')
  })
})

describe('days', () => {
  async function callsAt(times, options = {}) {
    const { spend, call } = recorded(options)
    for (const time of times) {
      vi.setSystemTime(new Date(time))
      await call('ann')
    }
    return async (query = {}) => keysOf(await spend.report({ ...query, by: 'day' }), 'day', 'calls')
  }

  test('are those of the time zone', async () => {
    const times = ['2030-01-01T18:29:59Z', '2030-01-01T18:30:00Z', '2030-01-02T00:00:00Z']
    expect(await (await callsAt(times, { timeZone: 'Asia/Kolkata' }))()).toEqual([
      ['2030-01-01', 1],
      ['2030-01-02', 2],
    ])
    expect(await (await callsAt(times))()).toEqual([
      ['2030-01-01', 2],
      ['2030-01-02', 1],
    ])
  })

  test('run from the first to the last that is named, or up to a time', async () => {
    const days = await callsAt(['2030-01-31T23:00Z', '2030-02-01T00:00Z', '2030-02-28T23:59Z', '2030-03-01T00:00Z'])
    const february = [
      ['2030-02-01', 1],
      ['2030-02-28', 1],
    ]
    expect(await days({ from: '2030-02-01', to: '2030-02-28' })).toEqual(february)
    expect(await days({ from: new Date('2030-02-01'), to: new Date('2030-03-01'), principal: 'ann' })).toEqual(february)
    expect(await days({ from: '0001-01-01', to: '9999-12-31' })).toHaveLength(4)
    expect([await days({ from: '2031-01-01' }), await days({ to: '1960-01-01' })]).toEqual([[], []])
  })

  test('leave the store after retentionDays', async () => {
    const days = await callsAt(['2030-01-01T12:00Z'], { retentionDays: 7 })
    vi.setSystemTime(new Date('2030-01-08T23:59Z'))
    expect(await days()).toHaveLength(1)
    vi.setSystemTime(new Date('2030-01-10T00:00Z'))
    expect([await days({ from: '2030-01-01' }), await days({ from: '2030-01-01', principal: 'ann' })]).toEqual([[], []])
  })
})

describe('wrong input', () => {
  test.each([
    [{ retentionDays: 0 }, '`retentionDays` must be a whole number from 1 to 3,660'],
    [{ timeZone: 'Mars' }, '`timeZone` must be'],
    [{ tags: ['a'] }, '`tags` must be'],
    [{ prices: { inputPerMillion: 1 } }, '`outputPerMillion` must be'],
  ])('%o is refused at set-up', (options, message) => {
    expect(() => createSpendMiddleware(options as never)).toThrow(message)
  })

  test.each([
    [{ from: '2030-02-30' }, 'the calendar has no such day'],
    [{ to: new Date(Number.NaN) }, '`to` must be a day'],
    [{ from: '2030-01-02', to: '2030-01-01' }, '`to` is before `from`'],
    [{ by: ['cost'] }, "cannot hold 'cost'"],
    [{ principal: '' }, '`principal` must be'],
    [{ tenant: 'a' }, 'unknown option `tenant`'],
  ])('%o is no query', async (query, message) => {
    await expect(createSpendMiddleware().report(query as never)).rejects.toThrow(message)
  })
})
