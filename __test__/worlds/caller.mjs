/** Takes one turn at a door, in the caller's manner. @import { Door, Turn, Visit, World } from './types.js' */

import { AsyncLocalStorage } from 'node:async_hooks'
import { getEventListeners } from 'node:events'
import { withPrincipal } from 'hookline'
import { after, now, sleep } from './clock.mjs'
import { promptOf } from './vendor/model.mjs'

/** What a caller who mutates adds to their messages. */
export const AFTERTHOUGHT = 'afterthought'

/** @type {AsyncLocalStorage<Turn>} */
const turns = new AsyncLocalStorage()
let lastId = 0

/** How the vendor and the tools know whom they work for, without taking hookline's word for it. */
export function currentTurn() {
  const turn = turns.getStore()
  if (!turn) throw new Error("This runs outside its caller's async context")
  return turn
}

/** Ids are even in the first process and odd in a forked one. @param {0 | 1} process */
export function resetIds(process) {
  lastId = process
}

export function nextId() {
  lastId += 2
  return lastId
}

const gaveUp = () => Object.assign(new Error('The caller gave up'), { code: 'GAVE_UP' })

/** Frameworks wrap errors, each in its own way. */
function codeOf(error) {
  if (!error) return undefined
  return typeof error.code === 'string' ? error.code : codeOf(error.cause ?? error.lastError ?? error.error)
}

/** @param {Turn} turn @param {() => Promise<void>} askAgain @returns {Visit['read']} */
const readerFor = (turn, askAgain) => async (events, textOf) => {
  const iterator = events[Symbol.asyncIterator]()
  const unclosable = { [Symbol.asyncIterator]: () => ({ next: () => iterator.next() }) }
  for await (const event of turn.manner === 'abandons' ? unclosable : { [Symbol.asyncIterator]: () => iterator }) {
    const text = textOf(event)
    if (!text) continue
    const isFirst = turn.heard === ''
    turn.heard += text
    if (isFirst && turn.manner === 'stalls') await (turn.asksMeanwhile ? askAgain() : sleep(turn.ms))
    if ((turn.manner === 'leaves' || turn.manner === 'abandons') && now() >= turn.at + turn.ms / 8) throw gaveUp()
  }
}

/** @param {Turn} turn @returns {Visit['lend']} */
const lenderFor = (turn) => (messages) => {
  if (turn.manner !== 'mutates') return messages
  const lent = structuredClone(messages)
  after(turn.ms, () => {
    if (turn.stream) lent[0].content += ` ${AFTERTHOUGHT}`
    else lent.push({ role: 'user', content: `topic-${turn.topic} ${AFTERTHOUGHT}` })
  })
  return lent
}

/**
 * Fills in how the turn ended. What it returns counts the signal's listeners, once the world is at rest.
 *
 * @param {World} world @param {Turn} turn @param {ReturnType<Door>} enter @param {() => Promise<void>} askAgain
 */
export async function takeTurn(world, turn, enter, askAgain) {
  const { ambient } = world.callers[turn.caller]
  const controller = new AbortController()
  const deadline = turn.manner === 'aborts' ? after(turn.ms, () => controller.abort(gaveUp())) : undefined
  const visit = {
    prompt: promptOf(world, turn.topic),
    resumes: turn.resumes,
    stream: turn.stream,
    signal: controller.signal,
    principal: ambient ? undefined : turn.principal,
    read: readerFor(turn, askAgain),
    lend: lenderFor(turn),
  }
  try {
    const { text, pause } = await turns.run(turn, () =>
      ambient ? withPrincipal(turn.principal, () => enter(visit)) : enter(visit),
    )
    turn.heard ||= text
    turn.pause = pause
  } catch (error) {
    turn.error = { code: controller.signal.aborted ? 'GAVE_UP' : codeOf(error), message: String(error?.message) }
  }
  deadline?.clear()
  turn.endedAt = now()
  return () => {
    turn.listeners = getEventListeners(controller.signal, 'abort').length
  }
}
