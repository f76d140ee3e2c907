/** The effects that model calls and tool calls have in common. */

import type { Entry } from '../binding.js'
import { native } from '../native.js'
import { runOnError } from '../pipeline/hooks.js'
import type { MiddlewareContext } from '../pipeline/middleware.js'
import type { Plan } from '../pipeline/plan.js'
import type { CallEffects } from '../protocol.js'
import { describeError } from './describe-error.js'
import { executor, Task } from './task.js'

const slotOf = (task: Task<unknown> | undefined): number | undefined =>
  task !== undefined && task.slot >= 0 ? task.slot : undefined

export abstract class Call<T> extends Task<T> implements CallEffects {
  readonly plan: Plan
  private readonly entry: Entry
  protected readonly parent: Task<unknown> | undefined

  constructor(plan: Plan, entry: Entry, parent?: Task<unknown>) {
    super(plan.hasBuiltins || plan.order.decidesModel)
    this.plan = plan
    this.entry = entry
    this.parent = parent
    if (parent !== undefined) this.shareErrorIds(parent)
  }

  abstract get context(): MiddlewareContext
  abstract get principal(): string | undefined
  /** Facts for a log line. `isEnd` asks about the reply or result, instead of the request or call. */
  abstract summarize(isEnd: boolean, content: boolean): object

  protected start(slot: number, now: number): number {
    return native.start(
      executor,
      slot,
      now,
      this.plan.handle,
      this.stopped ? native.Entry.Aborted : this.entry,
      slotOf(this.parent),
      slotOf(this.enclosing()),
    )
  }

  /** The task inside whose attempt this call is made. */
  protected enclosing(): Task<unknown> | undefined {
    return undefined
  }

  override effectsAt(position: number): unknown {
    return this.plan.builtinAt(position).effects
  }

  runOnError(error: unknown): Promise<void> {
    return runOnError(this.plan.onError, error, this.context)
  }

  describeError(error: unknown): string {
    return describeError(error)
  }

  getPrincipal(): string | undefined {
    return this.principal
  }
}
