/** Approval in a framework's own way of asking. A pause is named by a text, which the adapter has to get back. */

import { OutsideCall, type Ticket } from '../../internal.js'
import { Site, type ToolRequest } from './tools.js'

export { asksApproval, type PersonsAnswer, type Resuming, type Ticket } from '../../internal.js'

const callOf = (request: ToolRequest): OutsideCall => new OutsideCall(new Site(request), request.toolCall)

/** For a framework that asks before it runs a tool: gives the call's new pause, if it needs approval. */
export const openPause = async (request: ToolRequest): Promise<string | undefined> =>
  (await callOf(request).ask())?.pause

/** Like `openPause`, for a framework that can keep no pause, and names the question only in its answer. */
export const openPauseForTicket = (request: ToolRequest): Promise<boolean> => callOf(request).askForTicket()

/** The pause that belongs to that name of a question, if there is one. */
export const pauseOfTicket = (request: ToolRequest, ticket: Ticket): Promise<string | undefined> =>
  callOf(request).redeem(ticket)

/** For a framework that runs a paused step again: the pause of the call at `place`, which names that one step. */
export const pauseAt = (request: ToolRequest, place: string, turn: string): Promise<string> =>
  callOf(request).pauseAt(place, turn)

/** Gives `pause` if it is this very call's. Without one, it gives the pause that 0.1.0 opened for the call, if any. */
export async function findPause(request: ToolRequest, pause?: string): Promise<string | undefined> {
  const call = callOf(request)
  return (await call.find(pause ?? call.digest()))?.id
}

/** For a framework that answers a denied call itself: keeps the saved run from being approved after all. */
export async function recordDenial(
  request: ToolRequest,
  { pause, ticket }: { pause?: string; ticket?: Ticket },
): Promise<void> {
  const call = callOf(request)
  await (ticket === undefined ? call.deny(pause ?? call.digest()) : call.cancel(ticket))
}
