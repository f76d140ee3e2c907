import { describe, expect, it } from 'vitest'
import { DOORS } from './doors/index.mjs'
import { simulate } from './simulate.mjs'

type Options = Parameters<typeof simulate>[0]
type Result = Parameters<Parameters<typeof simulate>[1]>[0]

async function resultsOf(options: Options): Promise<Result[]> {
  const results: Result[] = []
  await simulate(options, (result) => results.push(result))
  return results
}

/** To play a failed world alone: `node bench/soak/worlds.mjs --count 1 --from SEED`, with the same door or store. */
async function expectNoBreach(options: Options): Promise<void> {
  const results = await resultsOf(options)
  const failed = results.filter(({ breaches }) => breaches.length > 0)
  expect(failed.map(({ seed, story, breaches }) => story ?? `seed ${seed}: ${breaches[0]?.detail}`).join('\n')).toBe('')
  expect(results.filter(({ work }) => work?.attempts).length).toBeGreaterThan(options.count * 0.8)
}

describe('simulated worlds', { timeout: 180_000 }, () => {
  it('break no invariant', () => expectNoBreach({ from: 1, count: 600 }))

  const foreign = Object.keys(DOORS).filter((door) => DOORS[door]?.isForeign)
  it.each(foreign)('break none through %s', (door) => expectNoBreach({ from: 1, count: 12, fixed: { door } }))

  it.each(['sqlite', 'redis', 'custom'])('break none on %s', (store) =>
    expectNoBreach({ from: 1, count: 20, fixed: { door: 'agent', store } }),
  )
})
