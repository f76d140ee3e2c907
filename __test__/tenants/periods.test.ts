import { join } from 'node:path'
import { createBudgetMiddleware, memoryStore } from 'hookline'
import { describe, expect, test, vi } from 'vitest'
import { open, PATIENT, tempFolder, verdictOf } from '../stores/places.js'
import { ask, failureOf, model, reply, through, usage, useFakeTime } from '../support/calls.js'

useFakeTime()

const at = (time: string) => vi.setSystemTime(new Date(time))
const spend = (budget) =>
  through(
    [budget],
    model(() => reply('Hi', { usage: usage(50, 50) })),
  ).complete(ask())
const resetOf = async (options) => {
  const { tokens } = await createBudgetMiddleware({ maxTokens: 100, ...options }).status()
  return tokens.resetAt
}

test.each([
  ['day', undefined, '2030-01-01T23:59:59.999Z', '2030-01-02T00:00Z'],
  ['day', undefined, '2030-01-02T00:00Z', '2030-01-03T00:00Z'],
  ['week', 'UTC', '2030-01-06T12:00Z', '2030-01-07T00:00Z'],
  ['week', 'Asia/Tokyo', '2030-01-06T15:00Z', '2030-01-13T15:00Z'],
  ['month', 'UTC', '2032-02-29T12:00Z', '2032-03-01T00:00Z'],
  ['month', 'Pacific/Kiritimati', '2030-12-31T10:00Z', '2031-01-31T10:00Z'],
  ['day', 'Asia/Kathmandu', '2030-01-01T12:00Z', '2030-01-01T18:15Z'],
  // Days of 23 and 25 hours.
  ['day', 'America/New_York', '2024-03-10T05:00Z', '2024-03-11T04:00Z'],
  ['day', 'America/New_York', '2024-11-03T04:00Z', '2024-11-04T05:00Z'],
  // Midnight is skipped, passed twice, or put off by an hour.
  ['day', 'America/Havana', '2024-03-09T12:00Z', '2024-03-10T05:00Z'],
  ['day', 'America/Havana', '2024-11-02T12:00Z', '2024-11-03T04:00Z'],
  ['day', 'America/Santiago', '2024-04-07T03:30Z', '2024-04-07T04:00Z'],
])('a %s in %s that runs at %s ends at %s', async (period, timeZone, now, end) => {
  at(now)
  expect(new Date(await resetOf({ period, timeZone }))).toEqual(new Date(end))
})

test.each(['America/Santiago', 'Australia/Lord_Howe', 'Africa/Cairo', 'America/St_Johns'])(
  'each day of a year in %s ends when its date changes',
  async (timeZone) => {
    const dates = new Intl.DateTimeFormat('en', { timeZone })
    const budget = createBudgetMiddleware({ maxTokens: 1, period: 'day', timeZone })
    at('2024-01-01T12:00Z')
    for (let day = 0; day < 366; day++) {
      const { resetAt } = (await budget.status()).tokens
      expect(dates.format(resetAt - 1)).toBe(dates.format(Date.now()))
      expect(dates.format(resetAt)).not.toBe(dates.format(Date.now()))
      vi.setSystemTime(resetAt)
    }
  },
)

describe.each([
  ['memory', memoryStore],
  ['SQLite', () => open(['sqliteStore', join(tempFolder(), 'store.db'), PATIENT])],
])('in %s', (_, newStore) => {
  test('a budget renews with the calendar, whenever its first call was', async () => {
    at('2030-03-31T20:00Z')
    const budget = createBudgetMiddleware({
      maxTokens: 100,
      period: 'month',
      timeZone: 'Europe/Paris',
      store: newStore(),
    })
    await spend(budget)
    const { retryAfterMs } = await failureOf(spend(budget))
    expect(Math.round(retryAfterMs / 60_000)).toBe(120)
    at('2030-03-31T21:59Z')
    expect(await verdictOf(spend(budget))).toBe('BUDGET_EXCEEDED')
    at('2030-03-31T22:00Z')
    expect(await verdictOf(spend(budget))).toBe('ok')
  })

  test.each([
    [{ periodMs: 3_600_000 }, { period: 'month' }, '2030-01-10T12:30Z', 'BUDGET_EXCEEDED'],
    [{ period: 'day' }, { period: 'month' }, '2030-01-10T13:00Z', 'BUDGET_EXCEEDED'],
    [{ period: 'month' }, { period: 'day' }, '2030-01-10T13:00Z', 'BUDGET_EXCEEDED'],
    [{ period: 'month' }, { period: 'day' }, '2030-01-11T00:00Z', 'ok'],
    [{ period: 'day' }, { period: 'day', timeZone: 'Asia/Tokyo' }, '2030-01-10T15:00Z', 'ok'],
    [{ period: 'day' }, {}, '2030-01-10T13:00Z', 'BUDGET_EXCEEDED'],
    [{}, { period: 'month' }, '2030-02-01T00:00Z', 'ok'],
  ])('what was spent under %j is judged under %j at %s: %s', async (before, after, time, verdict) => {
    const common = { maxTokens: 100, store: newStore(), name: 'plan' }
    at('2030-01-10T12:00Z')
    await spend(createBudgetMiddleware({ ...common, ...before }))
    at(time)
    expect(await verdictOf(spend(createBudgetMiddleware({ ...common, ...after })))).toBe(verdict)
  })
})

test.each([
  [{ period: 'year' }, '`period` must be one of'],
  [{ period: 'day', timeZone: 'Mars/Olympus' }, '`timeZone` must be the name of a time zone'],
  [{ timeZone: 'UTC' }, '`timeZone` needs a `period`'],
  [{ period: 'day', periodMs: 5 }, 'not both'],
  [{ thresholds: [0.5] }, '`thresholds` needs `onThreshold`'],
  [{ thresholds: [80], onThreshold() {} }, 'at most 1'],
])('%j is refused', (options, message) => {
  expect(() => createBudgetMiddleware({ maxTokens: 1, ...options })).toThrow(message)
})
