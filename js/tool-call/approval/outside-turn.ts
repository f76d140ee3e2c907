/** All the calls of one reply, for a loop that keeps nothing between a pause and its resume but the interrupts' ids. */

import { native } from '../../native.js'
import type { ToolCall } from '../../types.js'
import type { Resume, ToolSite } from '../site.js'
import { approversFor } from './ahead.js'
import type { FoundPause } from './approvers.js'
import { checkDecisions } from './decisions.js'
import { OutsideCall, type ToolCallEnd } from './outside-loop.js'
import type { Review } from './review.js'

interface Step {
  call: OutsideCall
  pause: string
  found?: FoundPause | undefined
  review?: Review
  end?: ToolCallEnd
}

/**
 * Nothing runs while any call waits for approval, and then all start in their order. Each has its outcome recorded,
 * so it runs once however often the turn is resumed. It gives an end for each call, or else only the interrupts.
 */
export async function runTurn(
  site: ToolSite,
  replyId: string,
  toolCalls: readonly ToolCall[],
  decisions: readonly Resume[] = [],
): Promise<ToolCallEnd[]> {
  const calls = toolCalls.map((toolCall) => new OutsideCall(site, toolCall, replyId))
  if (toolCalls.every((toolCall) => approversFor(site, toolCall).length === 0)) {
    return Promise.all(calls.map((call) => call.send()))
  }
  checkDecisions(decisions)
  const earlier = await pausesOf(calls, replyId, decisions)
  const turn = native.pauseOf()
  const steps = calls.map((call, at): Step => ({ call, pause: earlier?.[at] ?? native.pauseOf(turn, at) }))
  await Promise.all(
    steps.map(async (step) => {
      step.found = earlier && (await step.call.find(step.pause))
      if (step.found === undefined) {
        step.end = await step.call.ask(step.pause)
        return
      }
      const { runs } = step.found
      step.review = await step.call.decide(
        step.found,
        decisions.filter(({ id }) => runs.some((run) => run.id === id)),
      )
      if (step.review.start === undefined) step.end = await step.call.resume(step.review)
    }),
  )
  if (steps.some(({ end }) => end !== undefined)) {
    for (const { call, found, review } of steps) if (found && review) await call.ledgers.keep(found, review.verdicts)
    return steps.flatMap(({ end }) => end ?? [])
  }
  const held = earlier !== undefined
  return Promise.all(
    steps.map(({ call, pause, review }) => call.send(review ?? call.review({ pause, held, resumed: held }))),
  )
}

/** The pause of each call, if one of `decisions` answers a pause of this very turn. */
async function pausesOf(
  calls: OutsideCall[],
  replyId: string,
  decisions: readonly Resume[],
): Promise<string[] | undefined> {
  for (const { id } of decisions) {
    const siblings = calls.map((_, at) => native.pauseOf(id, at))
    // 0.1.0 named each pause after its call.
    const pauses = siblings.includes(native.pauseOf(id)) ? siblings : calls.map((call) => call.digest(replyId))
    const found = await calls[pauses.indexOf(native.pauseOf(id))]?.find(id)
    if (found?.runs.some((run) => run.id === id)) return pauses
  }
  return undefined
}
