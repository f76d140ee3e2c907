/** Draws a world from a seed. @import { Answer, Caller, Conduct, Random, Topic, World } from './types.js' */

import { seeded } from '../support/random.mjs'
import { TICK_MS } from './clock.mjs'
import { DOORS } from './doors/index.mjs'
import { KINDS } from './middleware/index.mjs'
import { SECRETS } from './vendor/model.mjs'

/** When the last callers come, long after the others. They find out what is still held. */
export const LAST_WAVE_AT = 1_200_000

const PRINCIPALS = ['ann', 'bob', 'cy']
const STORES = { none: 500, memory: 472, sqlite: 4, redis: 12, custom: 12 }
const MANNERS = { waits: 12, aborts: 3, stalls: 2, leaves: 2, abandons: 1, mutates: 1 }
const TROUBLES = {
  overloaded: 4,
  throttled: 2,
  invalid: 1,
  unauthorized: 1,
  late: 3,
  reset: 2,
  dead: 1,
  errorFinish: 1,
  noUsage: 1,
  zeroUsage: 1,
}

/** @template T @param {number} length @param {(index: number) => T} make */
const times = (length, make) => Array.from({ length }, (_, index) => make(index))

/** @param {Random} random @param {Record<string, number>} weights */
function weighted(random, weights) {
  let rest = random.below(Object.values(weights).reduce((sum, weight) => sum + weight))
  return Object.keys(weights).find((name) => {
    rest -= weights[name]
    return rest < 0
  })
}

/** @param {Random} random @param {World} world */
function drawList(random, world) {
  const share = random.pick([0.25, 0.5, 0.8])
  const items = Object.entries(KINDS)
    .filter(([kind]) => !DOORS[world.door].lacks?.includes(kind) && random.chance(share))
    .flatMap(([kind, { most = 1, draw }]) =>
      times(1 + random.below(most), (index) => ({ kind, ...draw(random, world, index) })),
    )
  return random.shuffle(items)
}

/** A provider is healthy, has a bad attempt now and then, or has one trouble for a long time. @param {Random} random */
function drawTroubles(random) {
  const lasting = weighted(random, TROUBLES)
  return random.pick([
    () => [],
    () => times(12, () => (random.chance(0.3) ? weighted(random, TROUBLES) : null)),
    () => times(random.pick([1, 3, 40]), () => lasting),
  ])()
}

/** @param {Random} random @returns {Topic} */
function drawTopic(random) {
  const tool = () => weighted(random, { lookup: 3, refund: 4, wipe: 1, delegate_to_helper: 2 })
  return {
    secret: random.pick(SECRETS),
    promptWords: random.pick([0, 40, 300]),
    replyWords: random.pick([10, 150, 380]),
    steps: times(random.pick([0, 0, 1, 1, 2]), () => times(random.pick([1, 1, 2]), tool)),
    spelling: weighted(random, { plain: 5, glued: 3, upperCase: 1, unbracketed: 1 }),
    toolMs: random.pick([0, 100, 100, 3000]),
  }
}

/** @param {Random} random @param {World} world @returns {Conduct} */
function drawConduct(random, world) {
  const manner = weighted(random, MANNERS)
  return {
    manner,
    ms: random.pick(manner === 'stalls' ? [500, 3000, 30_000] : [50, 100, 200, 400, 1000, 3000]),
    asksMeanwhile: manner === 'stalls' && random.chance(0.4),
    stream: ['stalls', 'leaves', 'abandons'].includes(manner) || random.chance(0.35),
    process: random.below(world.processes),
  }
}

/** @param {Random} random @param {World} world @returns {Answer[]} */
function drawAnswers(random, world) {
  const approved = random.chance(0.75)
  return times(random.pick([0, 1, 1, 1, 2, 2, 3]), () => ({
    ...drawConduct(random, world),
    afterMs: random.pick([100, 100, 200, 2000, 70_000]),
    approved: random.chance(0.9) === approved,
    misuse: random.chance(0.15) ? random.pick(['otherPrincipal', 'editedHistory']) : undefined,
  }))
}

/** @param {Random} random @param {World} world @returns {Caller[]} */
function drawCallers(random, world) {
  const principals = PRINCIPALS.slice(0, 1 + random.below(3))
  const waves = random.pick([[0], [0, 2000], [0, 1000, 5000, 70_000]])
  const spread = random.pick([1, 8, 40])
  const asks = world.list.some(({ kind }) => kind === 'toolApproval')
  return times(random.chance(0.03) ? 24 : 2 + random.below(5), () => ({
    ...drawConduct(random, world),
    at: random.pick(waves) + TICK_MS * random.below(spread),
    principal: random.pick(principals),
    ambient: random.chance(0.2),
    topic: random.below(world.topics.length),
    answers: asks ? drawAnswers(random, world) : [],
  }))
}

/** Adds as many callers at once as it takes to need every permit, each with a question of their own. */
function addLastWave(/** @type {World} */ world) {
  const [first] = world.callers
  times(Math.max(1, ...world.list.map(({ maxConcurrent = 0 }) => maxConcurrent)), () => {
    const topic = world.topics.push({ ...world.topics[0], steps: [] }) - 1
    world.callers.push({ ...first, manner: 'waits', at: LAST_WAVE_AT, topic, answers: [] })
  })
}

/**
 * @param {number} seed
 * @param {Partial<Pick<World, 'door' | 'store'>>} [fixed] Stands in for what would be drawn.
 * @returns {World}
 */
export function drawWorld(seed, fixed = {}) {
  const random = seeded(Math.imul(seed, 0x9e3779b1))
  const doors = Object.fromEntries(Object.entries(DOORS).map(([name, { weight }]) => [name, weight]))
  const drawn = { door: weighted(random, doors), store: weighted(random, STORES) }
  const { door = drawn.door, store = drawn.store } = fixed
  const processes = store !== 'none' && random.chance(0.5) ? 2 : 1
  const world = {
    seed,
    door,
    store,
    processes,
    forks: processes === 2 && store !== 'memory' && store !== 'custom' && random.chance(0.25),
    // The manual methods are not told which provider is called.
    ownKeys: random.chance(0.2) && door !== 'manual',
    reusesCallIds: random.chance(0.2),
    maxTokens: random.pick([door === 'anthropic' ? 400 : undefined, 400, 400, 4000]),
    troubles: { main: drawTroubles(random), second: drawTroubles(random), member: drawTroubles(random) },
    topics: times(1 + random.below(3), () => drawTopic(random)),
  }
  world.list = drawList(random, world)
  world.callers = drawCallers(random, world)
  addLastWave(world)
  // In Genkit, a tool that throws ends the run.
  world.toolsFail = random.chance(0.25) && door !== 'genkit'
  return world
}
