/**
 * The part of a world that runs in one real process: its lists, doors and stores, and the turns taken at them.
 *
 * @import { Journal, Places, Turn, World } from './types.js'
 */

import { join } from 'node:path'
import { customStore, memoryStore, redisStore, sqliteStore } from 'hookline'
import { mapDatabase } from '../support/database.mjs'
import { nextId, resetIds, takeTurn } from './caller.mjs'
import * as clock from './clock.mjs'
import { decideAsStaff } from './middleware/approval.mjs'
import { KINDS } from './middleware/index.mjs'
import { toolsOf } from './tools.mjs'
import { fetchOf } from './vendor/fetch.mjs'
import { providerOf } from './vendor/provider.mjs'
import { openVendor } from './vendor/vendor.mjs'

/** Real time, which only a very busy machine uses up. */
const timeoutMs = 60_000

/** Gives each process its connection. @param {World} world @param {Places} places @param {string} name */
function connector({ store }, { folder, redisUrl }, name) {
  if (store === 'sqlite') return () => sqliteStore(join(folder, `${name}.db`), { timeoutMs })
  if (store === 'redis') return () => redisStore(redisUrl, { prefix: name, timeoutMs })
  if (store === 'custom') {
    const database = mapDatabase()
    return () => customStore({ ...database, timeoutMs })
  }
  const shared = store === 'memory' ? memoryStore() : undefined
  return () => shared
}

/** The turns that answer a turn's pause. @param {World} world @param {Turn} turn */
function answersTo(world, { caller, principal, topic, pause, pauses = 0 }) {
  return world.callers[caller].answers.map(({ afterMs, approved, misuse, ...conduct }, index) => {
    const saved = misuse === 'editedHistory' ? pause.saved.replaceAll('order-', 'order-edited-') : pause.saved
    return {
      ...conduct,
      caller,
      topic,
      pauses: pauses + 1,
      principal: misuse === 'otherPrincipal' ? 'dee' : principal,
      at: clock.now() + afterMs,
      resumes: { saved, shown: pause.shown, approved, misuse },
      isLast: index > 0 || misuse !== undefined,
    }
  })
}

/**
 * @param {World} world
 * @param {Places} places
 * @param {string} name Of the store, new for each play.
 * @param {0 | 1} self Which real process this is.
 */
export async function openStage(world, places, name, self) {
  const { default: door } = await import(`./doors/${world.door}.mjs`)
  clock.reset()
  resetIds(self)
  /** @type {Journal} */
  const journal = { turns: [], attempts: [], runs: [], charges: [], spending: [], leftovers: [] }
  const vendor = openVendor(world, journal)
  const tools = toolsOf(world, journal)
  const connect = connector(world, places, name)
  const sites = new Map()
  const inspections = []
  const lastReadings = []
  const atEnd = (read) => void lastReadings.push(read)
  /** The turns that the other real process is to take. */
  const outbox = []

  function entranceFor({ process, principal }) {
    if (!sites.has(process)) {
      const site = { world, journal, store: connect(), atEnd, provider: (name) => providerOf(vendor, name, 'shared') }
      const list = world.list.map((item) => KINDS[item.kind].make(item, site))
      sites.set(process, { store: site.store, list, entrances: {} })
    }
    const { list, entrances } = sites.get(process)
    const key = world.ownKeys ? principal : 'shared'
    const connection = { apiKey: key, baseURL: places.vendorUrl, fetch: fetchOf(vendor, key), maxRetries: 0 }
    entrances[key] ??= door({ world, list, tools, provider: providerOf(vendor, 'main', key), connection })
    return entrances[key]
  }

  async function take({ isLast, ...planned }) {
    const turn = { id: nextId(), ...planned, heard: '' }
    const askAgain = () =>
      take({ ...planned, at: clock.now(), manner: 'waits', stream: false, resumes: undefined, pauses: 0, isLast: true })
    journal.turns.push(turn)
    const enter = entranceFor(turn)
    const inbox = turn.resumes && sites.get(turn.process).list[world.list.findIndex((it) => it.approver === 'staff')]
    const afterStaff = async (visit) => {
      await decideAsStaff(inbox, turn)
      return enter({ ...visit, resumes: { ...visit.resumes, approved: true } })
    }
    inspections.push(await takeTurn(world, turn, inbox ? afterStaff : enter, askAgain))
    if (!turn.pause || isLast) return
    if (turn.pauses >= world.topics[turn.topic].steps.length) journal.leftovers.push(`turn ${turn.id} paused once more`)
    else answersTo(world, turn).forEach(schedule)
  }

  function schedule(planned) {
    if (world.forks && planned.process !== self) outbox.push(planned)
    else clock.after(planned.at - clock.now(), () => take(planned))
  }

  const report = (error) => journal.leftovers.push(`nobody caught ${error?.stack ?? error}`)
  process.on('unhandledRejection', report).on('uncaughtException', report)

  async function close() {
    for (const inspect of inspections) inspect()
    for (const read of lastReadings) await read()
    if (world.store !== 'none' && world.store !== 'memory') for (const { store } of sites.values()) await store.close()
    process.off('unhandledRejection', report).off('uncaughtException', report)
    return journal
  }

  return { schedule, outbox, close }
}
