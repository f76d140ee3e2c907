/** Approval in a framework's own way of asking. A pause is named by a text, which the adapter has to get back. */

import type { Plan } from '../pipeline/plan.js'
import { approversOf } from '../tool-call/approval/approvers.js'
import { OutsideCall, type Ticket } from '../tool-call/approval/outside-loop.js'
import type { Interrupt } from '../tool-call/site.js'
import type { Askers } from './askers.js'
import { takePlace } from './sequences.js'
import { Site, type ToolRequest } from './tools.js'

/** Opens and finds the pauses of calls that need approval, for a framework that runs its own tool loop. */
export class Pauses {
  readonly #plan: Plan
  readonly #askers: Askers

  constructor(plan: Plan, askers: Askers) {
    this.#askers = askers
    this.#plan = plan
  }

  /** Whether a call can come to wait for staff. */
  get involveStaff(): boolean {
    return approversOf(this.#plan, []).some(({ isStaff }) => isStaff)
  }

  /**
   * For a framework that asks before it runs a tool: goes round `waits`, which finds out whether the call has to wait.
   * Later calls of the turn with the same `sequence` then do not overtake it.
   */
  async inTurn(request: ToolRequest, waits: () => Promise<boolean>): Promise<boolean> {
    const place = takePlace(this.#plan, request, true)
    let answer = true
    try {
      if (place !== undefined) await place.blocker()
      answer = await waits()
      return answer
    } finally {
      place?.leave(answer)
    }
  }

  /** For a framework that asks before it runs a tool: gives the call's new pause, if it needs approval. */
  async open(request: ToolRequest): Promise<string | undefined> {
    const asked = await (await this.#callOf(request)).ask()
    if (asked !== undefined) this.#askers.forget(request)
    return asked?.pause
  }

  /** Like `open`, for a framework that can keep no pause, and names the question only in its answer. */
  async openForTicket(request: ToolRequest, tag?: string): Promise<boolean> {
    return (await this.#callOf(request)).askForTicket(tag)
  }

  /** Rejects if it cannot be known whom a resumed call is for, or with what metadata. */
  async checkPrincipal(request: ToolRequest): Promise<void> {
    await this.#askers.settle(request)
  }

  /** The pause that belongs to that name of a question, if there is one. */
  async ofTicket(request: ToolRequest, ticket: Ticket): Promise<string | undefined> {
    return (await this.#callOf(request)).redeem(ticket)
  }

  /** For a framework that runs a paused step again: the pause of the call at `place`, which names that one step. */
  async at(request: ToolRequest, place: string, turn: string): Promise<string> {
    return (await this.#callOf(request)).pauseAt(place, turn)
  }

  /** Gives `pause` if it is this very call's. Without one, it gives the pause that 0.1.0 opened for the call, if any. */
  async find(request: ToolRequest, pause?: string): Promise<string | undefined> {
    const call = await this.#callOf(request)
    return (await call.find(pause ?? call.digest()))?.id
  }

  /** Nothing, unless the call at `pause` is for staff to decide. It has `waiting` until they have. */
  async withStaff(request: ToolRequest, pause: string): Promise<{ waiting: Interrupt | undefined } | undefined> {
    return (await this.#callOf(request)).withStaff(pause)
  }

  /** For a framework that answers a denied call itself: keeps the saved run from being approved after all. */
  async deny(request: ToolRequest, { pause, ticket }: { pause?: string; ticket?: Ticket }): Promise<void> {
    const call = await this.#callOf(request)
    this.#askers.forget(request)
    await (pause === undefined ? call.cancel(ticket) : call.deny(pause))
  }

  async #callOf(request: ToolRequest): Promise<OutsideCall> {
    return new OutsideCall(new Site(this.#plan, await this.#askers.settle(request)), request.toolCall)
  }
}
