import { pathToFileURL } from 'node:url'
import { createSpendMiddleware, customStore } from 'hookline'
import { afterEach, describe, expect, test, vi } from 'vitest'
import { closedAfterTest, eventually, open, PATIENT, usePlaces } from '../stores/places.js'
import { ask, model, reply, through, usage } from '../support/calls.js'
import { mapDatabase } from '../support/database.mjs'
import { node, ROOT } from '../support/project.mjs'

const prices = { inputPerMillion: 1000, outputPerMillion: 2000 }
const billed = model(() => reply('Hi', { usage: usage(100, 50) }))

function recorded(store) {
  const spend = createSpendMiddleware({ store, prices })
  const wrapped = through([spend], billed)
  return { spend, call: (principal = 'ann') => wrapped.complete(ask(), { principal }) }
}

/** By the summaries, and by the principals' own rows. */
async function callsIn(store) {
  const { spend } = recorded(store)
  const [[{ calls }], rows] = [await spend.report(), await spend.report({ by: 'principal' })]
  return [calls, rows.reduce((sum, row) => sum + row.calls, 0)]
}

const warnings = () => vi.spyOn(process, 'emitWarning').mockImplementation(() => {}).mock.calls
afterEach(() => vi.restoreAllMocks())

const run = (place, ending) =>
  node(ROOT, [
    '--input-type=module',
    '--eval',
    `const hookline = await import('hookline')
    const { storeAt } = await import(${JSON.stringify(pathToFileURL(`${ROOT}/__test__/support/database.mjs`))})
    const store = storeAt(hookline, ${JSON.stringify(place)})
    const spend = hookline.createSpendMiddleware({ store, prices: ${JSON.stringify(prices)} })
    const complete = async () => ({ id: 'r1', content: 'Hi', finishReason: 'stop' })
    const wrapped = hookline.composeMiddleware([spend]).wrap({ name: 'model', complete })
    for (let made = 0; made < 100; made++) await wrapped.complete({ messages: [{ role: 'user', content: 'Hi' }] }, { principal: 'p' + made })
    ${ending}`,
  ])

for (const { kind, skip, newPlace } of usePlaces()) {
  describe.skipIf(skip)(`a spend record on ${kind}`, () => {
    test('adds up what twelve writers save at once', async () => {
      const place = newPlace()
      const write = async () => {
        const { spend, call } = recorded(open(place))
        for (let round = 0; round < 3; round++) {
          await Promise.all(['ann', 'bob', 'cy'].map(call))
          await spend.flush()
        }
      }
      await Promise.all(Array.from({ length: 12 }, write))
      const { spend } = recorded(open(place))
      expect(await spend.report({ principal: 'bob' })).toMatchObject([{ calls: 36, cost: 7.2 }])
      expect(await callsIn(open(place))).toEqual([108, 108])
    })

    test('is saved by itself, and when its store closes', async () => {
      const place = newPlace()
      const [store, reader] = [open(place), open(place)]
      const { call } = recorded(store)
      await call()
      const mine = { from: Date.now() - 60_000, principal: 'ann' }
      await eventually(async () => expect(await recorded(reader).spend.report(mine)).toMatchObject([{ calls: 1 }]))
      await call()
      await store.close()
      expect(await callsIn(reader)).toEqual([2, 2])
    })

    test('loses nothing when its process ends by itself', async () => {
      const place = newPlace()
      await run(place, '')
      expect(await callsIn(open(place))).toEqual([100, 100])
    })

    test(kind === 'custom' ? 'says what process.exit() loses' : 'loses nothing to process.exit()', async () => {
      const place = newPlace()
      const { stderr } = await run(place, 'void spend.flush(); await null; await null; process.exit()')
      if (kind === 'custom') expect(stderr).toContain('await `store.close()` before the process exits')
      else expect([stderr, await callsIn(open(place))]).toEqual(['', [100, 100]])
    })
  })
}

describe('a spend record in an outage', () => {
  /** `fault` can break the database's next calls. With `'answer'`, it makes a write and is then out of reach. */
  function faulty(database = mapDatabase()) {
    const state = { fault: undefined, calls: 0, database }
    const store = customStore({
      ...PATIENT,
      get(key) {
        state.calls++
        if (state.fault === 'all' || state.fault === 'gone') throw new Error('refused')
        return database.get(key)
      },
      compareAndSwap(...args) {
        state.calls++
        if (state.fault === 'all') throw new Error('refused')
        const wrote = database.compareAndSwap(...args)
        if (state.fault === undefined) return wrote
        state.fault = 'gone'
        throw new Error('reset')
      },
    })
    return { state, store: closedAfterTest(store) }
  }

  test('never touches the store during a call', async () => {
    const { state, store } = faulty()
    const { call } = recorded(store)
    for (let made = 0; made < 100; made++) await call()
    expect(state.calls).toBe(0)
  })

  test('fails no call, warns once, and saves everything when the store is back', async () => {
    const warned = warnings()
    const { state, store } = faulty()
    const { spend, call } = recorded(store)
    state.fault = 'all'
    await call()
    await expect(spend.report()).rejects.toMatchObject({ code: 'STORE_UNAVAILABLE' })
    await eventually(() => expect(warned).toHaveLength(1))
    await call()
    state.fault = undefined
    const reader = faulty(state.database).store
    await eventually(async () => expect(await callsIn(reader)).toEqual([2, 2]))
    expect(warned).toEqual([
      [expect.stringContaining('refused'), expect.objectContaining({ code: 'HOOKLINE_SPEND_NOT_SAVED' })],
    ])
  })

  test.each([0, 3, 70])('counts nothing twice after a lost answer, with %i other writers meanwhile', async (others) => {
    warnings()
    const { state, store } = faulty()
    const { spend, call } = recorded(store)
    await call()
    state.fault = 'answer'
    await expect(spend.flush()).rejects.toThrow('reset')
    for (let writer = 0; writer < others; writer++) {
      const other = recorded(faulty(state.database).store)
      await other.call()
      await other.spend.flush()
    }
    await call()
    state.fault = undefined
    expect(await callsIn(store)).toEqual([others + 2, others + 2])
  })

  test('lets its process end, with a warning', async () => {
    const { stderr } = await run(['sqliteStore', ROOT], '')
    expect(stderr.match(/has not saved its latest calls/g)).toHaveLength(1)
  })
})
