// Which stored state belongs to which middleware.
import { join } from 'node:path'
import {
  composeMiddleware,
  createBudgetMiddleware,
  createCacheMiddleware,
  createRateLimitMiddleware,
  memoryStore,
} from 'hookline'
import { describe, expect, test } from 'vitest'
import { advance, ask, model, reply, sleep, through, track, usage, useFakeTime } from '../support/calls.js'
import { open, PATIENT, tempFolder, verdictOf } from './places.js'

useFakeTime()

const DAY_MS = 86_400_000
const NEEDS_NAME = expect.objectContaining({ code: 'INVALID_OPTION', message: expect.stringContaining('`name`') })
const newFile = () => ['sqliteStore', join(tempFolder(), 'store.db'), PATIENT]

/** How many calls of 250 tokens go through in a row, up to 20, with a list that is made anew for each. */
async function served(makeList) {
  const provider = model(() => reply('x', { usage: usage(125, 125) }))
  const call = () => verdictOf(through(makeList(), provider).complete(ask(), { principal: 'ann' }))
  while (provider.calls.length < 20 && (await call()) === 'ok');
  return provider.calls.length
}

describe('middleware of one kind on one store', () => {
  const pairs = [
    [createBudgetMiddleware, { maxTokens: 1000, periodMs: DAY_MS }, { maxTokens: 2000, periodMs: 30 * DAY_MS }],
    [createRateLimitMiddleware, { maxRequestsPerMinute: 10 }, { maxTokensPerMinute: 1000 }],
    [createRateLimitMiddleware, { maxConcurrent: 1, per: () => 'a' }, { maxConcurrent: 1, per: () => 'b' }],
    [createCacheMiddleware, { maxSize: 1000 }, {}],
  ]

  test.each(pairs)('need names if their options differ (%#)', (create, one, other) => {
    const store = memoryStore()
    create({ ...one, store })
    expect(() => create({ ...other, store })).toThrow(NEEDS_NAME)
    expect(create({ ...other, store, name: 'other' }).name).toBe('other')
  })

  test.each(pairs)(
    'cannot be listed together under one name, whichever objects open the store (%#)',
    (create, ...both) => {
      const file = newFile()
      for (const name of [undefined, 'shared']) {
        expect(() => composeMiddleware(both.map((each) => create({ ...each, name, store: open(file) })))).toThrow(
          NEEDS_NAME,
        )
      }
    },
  )

  test('keep a daily and a monthly budget apart by their names', async () => {
    const store = memoryStore()
    const list = () => [
      createBudgetMiddleware({ maxTokens: 1000, periodMs: DAY_MS, store }),
      createBudgetMiddleware({ maxTokens: 2000, periodMs: 30 * DAY_MS, store, name: 'monthly' }),
    ]
    const days = []
    for (const _ of [1, 2, 3]) {
      days.push(await served(list))
      await advance(DAY_MS)
    }
    expect(days).toEqual([4, 4, 0])
  })

  test.each([
    [createBudgetMiddleware, { maxTokens: 1000, per: ({ principal }) => principal }],
    [createRateLimitMiddleware, { maxRequestsPerMinute: 4 }],
  ])(
    'are one policy if their options are the same, in one list or in a new list for each call (%#)',
    async (create, options) => {
      const store = memoryStore()
      expect(await served(() => [create({ ...options, store }), create({ ...options, store })])).toBe(4)
    },
  )

  test('share one queue when each call has a list of its own', async () => {
    const [store, provider] = [memoryStore(), model(() => sleep(10).then(() => reply()))]
    const limiter = () => createRateLimitMiddleware({ maxConcurrent: 1, wait: true, store })
    for (const text of 'abcd') track(through([limiter()], provider).complete(ask(text)))
    await advance(40)
    expect(provider.calls.map(({ request }) => request.messages[0].content).join('')).toBe('abcd')
  })
})

describe('after a deployment that changes its options', () => {
  /** Each deployment opens the file anew. */
  function deployments() {
    const file = newFile()
    return (options) => {
      const store = open(file)
      return served(() => [createBudgetMiddleware({ ...options, store })])
    }
  }

  test('a budget keeps what was spent, and renews once it is given a period', async () => {
    const deploy = deployments()
    expect([await deploy({ maxTokens: 500 }), await deploy({ maxTokens: 1000, periodMs: DAY_MS })]).toEqual([2, 2])
    await advance(1.5 * DAY_MS)
    expect(await deploy({ maxTokens: 1000, periodMs: DAY_MS })).toBe(4)
  })

  test.each([30 * DAY_MS, undefined])(
    'a daily budget whose period becomes %s does not renew the next day',
    async (periodMs) => {
      const deploy = deployments()
      await deploy({ maxTokens: 500, periodMs: DAY_MS })
      await deploy({ maxTokens: 500, periodMs })
      await advance(2 * DAY_MS)
      expect(await deploy({ maxTokens: 500, periodMs })).toBe(0)
    },
  )

  test('a cache does not serve what a longer ttlMs would have kept', async () => {
    const [file, provider] = [newFile(), model(undefined, { id: 'model' })]
    const call = (ttlMs) => through([createCacheMiddleware({ ttlMs, store: open(file) })], provider).complete(ask())
    await call(DAY_MS)
    await advance(120_000)
    expect([(await call(60_000)).cached, (await call(60_000)).cached]).toEqual([undefined, true])
  })
})
