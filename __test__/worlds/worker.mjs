/** The process in which a batch of worlds is played and judged. It sends `simulate` a result for each. */

import * as clock from './clock.mjs'
import { describe } from './describe.mjs'
import { drawWorld } from './draw.mjs'
import { judge } from './invariants/index.mjs'
import { play } from './play.mjs'
import { shrink } from './shrink.mjs'

const { from, to, fixed, shrinks, places } = JSON.parse(process.argv[2])

/** @param {import('./types.js').World} world */
async function examine(world) {
  const journal = await play(world, places)
  return { world, journal, breaches: judge(world, journal) }
}

/** Keeps the smallest world that breaks an invariant in the same way. @param {Awaited<ReturnType<typeof examine>>} failed */
async function smallest(failed) {
  const gistOf = ({ detail }) => detail.replace(/\d+/g, '').slice(0, 40)
  const gist = gistOf(failed.breaches.at(-1))
  await shrink(failed.world, async (world) => {
    const tried = await examine(world)
    const fails = tried.breaches.some((breach) => gistOf(breach) === gist)
    if (fails) failed = tried
    return fails
  })
  return failed
}

clock.install()
let shrunk = 0
for (let seed = from; seed < to; seed++) {
  const world = drawWorld(seed, fixed)
  if (world.store === 'redis' && !places.redisUrl) world.store = 'sqlite'
  const before = process.cpuUsage()
  const played = await examine(world)
  const { breaches, journal } = played
  const { user, system } = process.cpuUsage(before)
  const work = { attempts: journal.attempts.length, toolRuns: journal.runs.length, cpuMs: (user + system) / 1000 }
  const story = breaches.length > 0 && shrunk++ < shrinks ? describe(await smallest(played)) : undefined
  const store = world.forks ? `${world.store}, forked` : world.store
  await new Promise((resolve) => process.send({ seed, breaches, story, door: world.door, store, work }, resolve))
}
process.exit()
