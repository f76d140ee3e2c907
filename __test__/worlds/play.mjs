/** Plays a world to its end. @import { Journal, Places, World } from './types.js' */

import { fork } from 'node:child_process'
import { once } from 'node:events'
import * as clock from './clock.mjs'
import { LAST_WAVE_AT } from './draw.mjs'
import { openStage } from './stage.mjs'

const HORIZON_MS = 6 * LAST_WAVE_AT
/** How long a timer may outlive the last call. */
const LINGER_MS = 60_000

let plays = 0
/** @type {import('node:child_process').ChildProcess | undefined} */
let second

/** Asks the second process, which keeps this one busy only until it has answered. */
async function ask(message) {
  second ??= fork(new URL('second-process.mjs', import.meta.url), { serialization: 'advanced' })
  second.ref()
  second.channel.ref()
  second.send(message)
  const [answer] = await once(second, 'message')
  second.unref()
  second.channel.unref()
  return answer
}

/** @param {World} world @param {Places} places @returns {Promise<Journal>} */
export async function play(world, places) {
  const name = `world-${process.pid}-${++plays}`
  const stage = await openStage(world, places, name, 0)
  if (world.forks) await ask({ open: [world, places, name] })
  for (const [caller, { answers, ambient, ...turn }] of world.callers.entries()) stage.schedule({ ...turn, caller })

  // Two real processes take each tick at the same time, and wait for each other at its end.
  for (let at = 0; at < HORIZON_MS; ) {
    const asked = world.forks ? ask({ at, turns: stage.outbox.splice(0) }) : undefined
    await clock.advanceTo(at)
    const { turns = [], dueAt = Number.POSITIVE_INFINITY } = (await asked) ?? {}
    turns.forEach(stage.schedule)
    at = stage.outbox.length > 0 ? at : Math.min(clock.nextDueAt(), dueAt)
  }

  const isTicking = clock.nextDueAt() < Number.POSITIVE_INFINITY
  const journal = await stage.close()
  if (world.forks) for (const [key, events] of Object.entries(await ask({}))) journal[key].push(...events)
  const lastEnd = Math.max(...[...journal.turns, ...journal.attempts].map(({ endedAt }) => endedAt ?? HORIZON_MS))
  if (isTicking || clock.now() > lastEnd + LINGER_MS) journal.leftovers.push('a timer kept the process alive')
  return journal
}
