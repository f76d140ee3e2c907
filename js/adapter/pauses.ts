/** Approval in a framework's own way of asking. A pause is named by a text, which the adapter has to get back. */

import type { Plan } from '../pipeline/plan.js'
import { approversOf } from '../tool-call/approval/approvers.js'
import { OutsideCall, type Ticket } from '../tool-call/approval/outside-loop.js'
import type { Interrupt } from '../tool-call/site.js'
import { Site, type ToolRequest } from './tools.js'

export class Pauses {
  readonly #plan: Plan

  constructor(plan: Plan) {
    this.#plan = plan
  }

  /** Whether a call can come to wait for staff. */
  get involveStaff(): boolean {
    return approversOf(this.#plan, []).some(({ isStaff }) => isStaff)
  }

  /** For a framework that asks before it runs a tool: gives the call's new pause, if it needs approval. */
  async open(request: ToolRequest): Promise<string | undefined> {
    return (await this.#callOf(request).ask())?.pause
  }

  /** Like `open`, for a framework that can keep no pause, and names the question only in its answer. */
  openForTicket(request: ToolRequest): Promise<boolean> {
    return this.#callOf(request).askForTicket()
  }

  /** The pause that belongs to that name of a question, if there is one. */
  ofTicket(request: ToolRequest, ticket: Ticket): Promise<string | undefined> {
    return this.#callOf(request).redeem(ticket)
  }

  /** For a framework that runs a paused step again: the pause of the call at `place`, which names that one step. */
  at(request: ToolRequest, place: string, turn: string): Promise<string> {
    return this.#callOf(request).pauseAt(place, turn)
  }

  /** Gives `pause` if it is this very call's. Without one, it gives the pause that 0.1.0 opened for the call, if any. */
  async find(request: ToolRequest, pause?: string): Promise<string | undefined> {
    const call = this.#callOf(request)
    return (await call.find(pause ?? call.digest()))?.id
  }

  /** Nothing, unless the call at `pause` is for staff to decide. It has `waiting` until they have. */
  withStaff(request: ToolRequest, pause: string): Promise<{ waiting: Interrupt | undefined } | undefined> {
    return this.#callOf(request).withStaff(pause)
  }

  /** For a framework that answers a denied call itself: keeps the saved run from being approved after all. */
  async deny(request: ToolRequest, { pause, ticket }: { pause?: string; ticket?: Ticket }): Promise<void> {
    const call = this.#callOf(request)
    await (pause === undefined ? call.cancel(ticket) : call.deny(pause))
  }

  #callOf(request: ToolRequest): OutsideCall {
    return new OutsideCall(new Site(this.#plan, request), request.toolCall)
  }
}
