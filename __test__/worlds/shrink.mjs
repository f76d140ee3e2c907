/** Takes from a world whatever it does not need in order to fail. @import { World } from './types.js' */

/** @template T @param {T[]} items */
const withoutOne = (items) => items.map((_, index) => items.toSpliced(index, 1))

/** @template T @param {T[]} items @param {(item: T) => Partial<T>[]} changesOf */
const withOneChanged = (items, changesOf) =>
  items.flatMap((item, index) => changesOf(item).map((change) => items.with(index, { ...item, ...change })))

const PLAIN = [{ manner: 'waits' }, { stream: false }, { process: 0 }]

/** @param {World} world @returns {Partial<World>[]} */
const simplifications = ({ list, callers, topics, troubles }) => [
  ...withoutOne(callers).map((callers) => ({ callers })),
  ...withoutOne(list).map((list) => ({ list })),
  ...Object.entries(troubles).flatMap(([name, all]) =>
    [[], all.slice(0, all.length >> 1), all.slice(0, -1)].map((some) => ({ troubles: { ...troubles, [name]: some } })),
  ),
  ...withOneChanged(callers, ({ answers }) => [
    ...PLAIN,
    { ambient: false },
    ...[...withoutOne(answers), ...withOneChanged(answers, () => PLAIN)].map((answers) => ({ answers })),
  ]).map((callers) => ({ callers })),
  ...withOneChanged(topics, ({ steps }) => [
    { spelling: 'plain' },
    ...withoutOne(steps).map((steps) => ({ steps })),
  ]).map((topics) => ({ topics })),
  { ownKeys: false },
  { reusesCallIds: false },
  { toolsFail: false },
  { forks: false },
]

/** @param {World} world @param {(world: World) => Promise<boolean>} fails @returns {Promise<World>} */
export async function shrink(world, fails) {
  for (let index = 0; index < simplifications(world).length; index++) {
    const simpler = { ...world, ...simplifications(world)[index] }
    if (JSON.stringify(simpler) === JSON.stringify(world) || !(await fails(simpler))) continue
    world = simpler
    index--
  }
  return world
}
