/** Tool calls in a loop that is not ours: a framework's, or the user's own round a client. */

import { copy } from '../../data.js'
import { HooklineError } from '../../errors.js'
import { native } from '../../native.js'
import { metadataRequired } from '../../pipeline/metadata.js'
import type { Ticket as StoredTicket } from '../../protocol.js'
import type { ToolCall, ToolResult } from '../../types.js'
import { HIDDEN_HISTORY } from '../provenance/watchers.js'
import type { Decision, Interrupt, ToolSite } from '../site.js'
import { ToolCallTask } from '../task.js'
import { approversFor, whoAsks } from './ahead.js'
import { asksApproval, type FoundPause, Ledgers } from './approvers.js'
import { checkDecisions, decide } from './decisions.js'
import { Line } from './line.js'
import { Review } from './review.js'
import { digestOf, interruptOf } from './stored-call.js'

/** Without an `id`, it answers the pause's first interrupt. */
export type PersonsAnswer = Omit<Decision, 'id'> & { id?: string }

/** Which pause a call is at, and the answer to it. The pause of an answer with an `id` goes without saying. */
export interface Resuming {
  pause?: string | undefined
  answer?: PersonsAnswer | undefined
}

/** A framework's name for one question. See src/toolkit/approval/tickets.rs. */
export type Ticket = Pick<StoredTicket, 'name' | 'mark' | 'issuedAt' | 'reason'> & {
  /** What told the call from identical ones when it paused, if anything did. */
  tag?: string | undefined
}

export interface ToolCallEnd {
  /** Set if the call is paused. */
  interrupt?: Interrupt | undefined
  toolResult?: ToolResult | undefined
  cause?: unknown
  /** For the model, with the result. */
  note?: string | undefined
}

/** One call, as the loop shows it. */
export class OutsideCall {
  readonly site: ToolSite
  readonly toolCall: ToolCall
  private readonly replyId: string | undefined

  constructor(site: ToolSite, toolCall: ToolCall, replyId?: string) {
    this.site = site
    this.toolCall = toolCall
    this.replyId = replyId
  }

  get ledgers(): Ledgers {
    return new Ledgers(approversFor(this.site, this.toolCall), this.site)
  }

  /** The same for calls with the same id, tool and arguments. With their `turn`, it is what 0.1.0 named their pause. */
  digest(turn?: string): string {
    return digestOf(this.toolCall, turn)
  }

  /**
   * Runs the whole call. With an answer, the stored call runs, once. With only a pause, a call that is waiting pauses
   * again, one that has been decided gives its recorded outcome, and a new one that needs approval gets that pause.
   */
  async run({ answer, pause = answer?.id }: Resuming = {}): Promise<ToolCallEnd> {
    const { site, toolCall } = this
    if (approversFor(site, toolCall).length === 0) return this.send()
    const end = pause === undefined ? undefined : await this.resumeAt(pause, answer)
    if (end !== undefined) return end
    if (answer === undefined) return this.send(this.review({ pause }))
    // A framework also asks for reasons of its own, and a yes to that changes nothing for a call that is free here.
    if (answer.approved && answer.arguments === undefined && !(await whoAsks(site, toolCall))) return this.run()
    throw this.ledgers.notFound()
  }

  /** Opens a pause if the call needs approval, and never runs the tool. */
  async ask(pause?: string, probes = false): Promise<{ pause: string; interrupt: Interrupt } | undefined> {
    const announced = await whoAsks(this.site, this.toolCall)
    if (announced === undefined) return undefined
    const review = this.review({ pause, announced, probes })
    await this.send(review, withApprovalOnly(this.site))
    return review.waiting
  }

  /** Records a denial that the framework has answered itself. It does nothing to a pause that is gone or decided. */
  async deny(pause: string): Promise<void> {
    const found = await this.ledgers.find(pause)
    if (found === undefined) return
    await this.record(found, [{ approved: false }]).catch((error: unknown) => {
      if (!(error instanceof HooklineError && error.code.startsWith('APPROVAL_'))) throw error
    })
  }

  /** What staff have made of the call at `pause`, if it is theirs to decide: the interrupt, while it still waits. */
  async withStaff(pause: string): Promise<{ waiting: Interrupt | undefined } | undefined> {
    if (!approversFor(this.site, this.toolCall).some(({ isStaff }) => isStaff)) return undefined
    const runs = (await this.find(pause))?.runs ?? []
    const pending = runs.find(({ status }) => status === 'pending')
    if (!(pending ?? runs[0])?.staff) return undefined
    return { waiting: pending && interruptOf(this.toolCall.id, pending) }
  }

  /** The pause for a place that the framework has its own name for. `turn` is what 0.1.0 knew that place by. */
  async pauseAt(place: string, turn: string): Promise<string> {
    const [pause, earlier] = [this.digest(`at ${place}`), this.digest(turn)]
    return (await this.ledgers.adopt(earlier, pause)) ? earlier : pause
  }

  /** Like `ask`, for a framework that will show a ticket in place of the pause. It tells whether there is a pause. */
  async askForTicket(tag?: string): Promise<boolean> {
    const asked = await this.ask()
    if (asked !== undefined) await this.ledgers.enlist(this.digest(tag), asked.pause)
    return asked !== undefined
  }

  /** The pause that a ticket has, if there is one left for it. */
  async redeem(given: Ticket): Promise<string | undefined> {
    const { ledgers } = this
    const ticket = this.stored(given)
    const { pause, needsProbe } = await ledgers.redeem(ticket)
    if (!needsProbe) return pause
    const probe = (await this.ask(undefined, true))?.pause ?? native.pauseOf()
    return (await ledgers.redeem({ ...ticket, probe })).pause
  }

  /** Like `deny`. Without a ticket, the denial is of one of the identical calls that wait, or of 0.1.0's pause. */
  async cancel(ticket: Ticket | undefined): Promise<void> {
    if (ticket === undefined && (await this.find(this.digest()))) return this.deny(this.digest())
    await this.ledgers.cancel(this.stored(ticket ?? { name: this.digest(this.site.principal) }))
  }

  /** What is stored at `pause`, if it is about this very call. */
  async find(pause: string): Promise<FoundPause | undefined> {
    const found = await this.ledgers.find(pause)
    if (found?.paused === undefined) return undefined
    const { toolCall, replyId = this.replyId } = found.paused
    return replyId === this.replyId && digestOf(toolCall) === this.digest() ? found : undefined
  }

  async decide(found: FoundPause, answers: readonly (PersonsAnswer | Interrupt)[]): Promise<Review> {
    if (found.paused?.hadMetadata && !this.site.hasMetadata)
      throw metadataRequired(this.toolCall.name, 'the run that paused had metadata, and this one has none')
    return this.record(found, answers)
  }

  private async record(found: FoundPause, answers: readonly (PersonsAnswer | Interrupt)[]): Promise<Review> {
    const decisions = answers.map((answer) => ({ ...answer, id: answer.id ?? (found.runs[0]?.id as string) }))
    checkDecisions(decisions)
    return (await decide(this.site, this.ledgers, [found], decisions))[0] as Review
  }

  async resume(review: Review): Promise<ToolCallEnd> {
    return review.start === undefined ? { interrupt: review.asked?.interrupt } : this.send(review)
  }

  review(fields: Partial<Review>): Review {
    const hadMetadata = this.site.hasMetadata || undefined
    return Review.with({ ...fields, call: { toolCall: copy(this.toolCall), replyId: this.replyId, hadMetadata } })
  }

  async send(review?: Review, site = this.site): Promise<ToolCallEnd> {
    const { conversation } = site
    if (conversation !== undefined) await conversation.seen()
    const task = new ToolCallTask(site, copy(review?.start ?? this.toolCall), review)
    const { paused, toolResult, cause } = await task.run(site.signal)
    if (paused !== undefined) return { interrupt: paused.interrupt }
    if (task.failure !== undefined) throw task.failure.error
    if (conversation !== undefined) {
      const sources = [...conversation.sources, ...(await conversation.take(task.trail))]
      const known = sources.filter((source) => source !== HIDDEN_HISTORY)
      for (const { recollection } of conversation.watchers) recollection.noteEnded(site.principal, this.toolCall, known)
    }
    return { toolResult, cause, note: review?.note }
  }

  private async resumeAt(pause: string, answer: PersonsAnswer | undefined): Promise<ToolCallEnd | undefined> {
    const line = Line.of(this.site)
    const place = line.join()
    try {
      const review = await line.together(
        this.find(pause).then((found) => found && this.decide(found, answer ? [answer] : [])),
      )
      return review && (await this.resume(Object.assign(review, { place })))
    } finally {
      place.leave()
    }
  }

  private stored({ name, mark, issuedAt, reason, tag }: Ticket): StoredTicket {
    return {
      name: name.toWellFormed(),
      mark: mark?.toWellFormed(),
      issuedAt,
      reason: reason?.toWellFormed(),
      call: this.digest(tag),
    }
  }
}

/** The site without the tools that no approval stands before, to which a hook might send the call. */
function withApprovalOnly(site: ToolSite): ToolSite {
  if (asksApproval(site.plan)) return site
  const { plan, signal, principal, metadata, context, role, conversation } = site
  const find = (name: string) => (approversFor(site, { name }).length > 0 ? site.find(name) : undefined)
  return { plan, signal, principal, metadata, context, role, conversation, find }
}
