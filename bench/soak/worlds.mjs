// The long form of the simulation in __test__/worlds. It exits with 1 if a world breaks an invariant.
//
//   node bench/soak/worlds.mjs [--count 100000] [--from SEED] [--door NAME] [--store NAME] [--shrinks 1]

import { parseArgs } from 'node:util'
import { simulate } from '../../__test__/worlds/simulate.mjs'

// So that the servers and workers end too.
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1))

const text = { type: 'string' }
const { values } = parseArgs({ options: { count: text, from: text, shrinks: text, door: text, store: text } })
const { count = 100_000, from = 1, shrinks = 1, ...fixed } = values
const startedAt = performance.now()
const totals = {}
let failed = 0

await simulate(
  { from: +from, count: +count, shrinks: +shrinks, fixed },
  ({ seed, breaches, story, door, store, work }) => {
    for (const { invariant, detail } of breaches) console.log(`FAILED seed ${seed} (${door}) ${invariant}: ${detail}`)
    if (story) console.log(`${story}\n`)
    if (breaches.length > 0) failed++
    for (const group of work ? [`door ${door}`, `store ${store}`] : []) {
      totals[group] ??= {}
      for (const [name, amount] of Object.entries({ worlds: 1, ...work })) {
        totals[group][name] = (totals[group][name] ?? 0) + Math.round(amount)
      }
    }
  },
)

console.table(Object.fromEntries(Object.entries(totals).sort()))
console.log(
  `${failed} of ${count} worlds broke an invariant, in ${Math.round((performance.now() - startedAt) / 1000)} s`,
)
if (failed > 0) console.log('To play one alone, run this again with --count 1 --from SEED')
process.exitCode = failed > 0 ? 1 : 0
