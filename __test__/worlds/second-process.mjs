/** The second real process of a world. It does what `play` asks: opens a stage, takes a tick, or closes. */

import * as clock from './clock.mjs'
import { openStage } from './stage.mjs'

/** @type {Awaited<ReturnType<typeof openStage>>} */
let stage

async function answer({ open, at, turns }) {
  if (open) {
    stage = await openStage(...open, 1)
    return {}
  }
  if (at === undefined) return stage.close()
  turns.forEach(stage.schedule)
  await clock.advanceTo(at)
  return { turns: stage.outbox.splice(0), dueAt: clock.nextDueAt() }
}

clock.install()
process.on('message', async (message) => {
  process.channel.unref()
  const reply = await answer(message)
  process.channel.ref()
  process.send(reply)
})
