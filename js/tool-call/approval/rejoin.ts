/** Lets a caller who keeps nothing between tries come back to a call that waits for staff, by making it again. */

import type { ToolCall } from '../../types.js'
import { type Resume, ToolPausedError, type ToolSite } from '../site.js'
import { approversOf, Ledgers } from './approvers.js'
import { decide } from './decisions.js'
import { Review } from './review.js'
import { digestOf } from './stored-call.js'

type Site = ToolSite & { review: Review | undefined; readonly resume: readonly Resume[] | undefined }

/** Gives the site the review of the pause that `toolCall` shares, and then has `send` make the call. */
export async function rejoining(site: Site, toolCall: ToolCall, send: () => Promise<unknown>): Promise<unknown> {
  const approvers = approversOf(site.plan, site.context.tools)
  if (!approvers.some(({ isStaff }) => isStaff)) return send()
  const ledgers = new Ledgers(approvers, site)
  // An answer names its own pause, which is the shared one of the call as it was first made.
  let found = site.resume?.[0] && (await ledgers.find(site.resume[0].id))
  const { name, arguments: args } = found?.paused?.toolCall ?? toolCall
  const call = digestOf({ id: '', name, arguments: args }, 'shared')
  const pause = found?.id ?? ((await ledgers.sharedPause(call)) as string)
  if (!site.resume?.length) {
    found = await ledgers.find(pause)
    site.review = found ? (await decide(site, ledgers, [found], []))[0] : Review.with({ pause })
  }
  let waits = false
  try {
    return await send()
  } catch (error) {
    // A caller who has left has not heard the outcome, and a repeat must not ask for the call anew.
    waits = error instanceof ToolPausedError || site.signal?.aborted === true || site.review?.failure !== undefined
    throw error
  } finally {
    // If this is lost, the next identical call gets the recorded outcome, and that one ends the pause.
    if (found || site.review?.waiting) await ledgers.leaveShared(call, pause, waits).catch(() => {})
  }
}
