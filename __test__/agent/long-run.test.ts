import { expect, it } from 'vitest'
import { DOORS, longRun } from '../../bench/long-run/run.mjs'

it.each(Object.keys(DOORS))(
  '%s outlasts a 5 MB result, 150 tools and two kills, with no refusal and no tool run twice',
  async (door) => {
    expect(await longRun(door, { steps: 45, window: 16_000 })).toMatchObject({ faults: [], kills: 2 })
  },
  120_000,
)
