/** The effects that model calls and tool calls have in common. */

import type { Entry } from '../binding.js'
import { native } from '../native.js'
import { runOnError } from '../pipeline/hooks.js'
import type { MiddlewareContext } from '../pipeline/middleware.js'
import type { Plan } from '../pipeline/plan.js'
import { describeError } from './describe-error.js'
import { type Answer, type Effect, executor, Task } from './task.js'

/** A count of 0 or 1 in a number's lowest bit, and the rest of the number. */
export const split = (number: number): [rest: number, flag: boolean] => [number >> 1, (number & 1) === 1]

export abstract class Call<T> extends Task<T> {
  protected readonly plan: Plan
  private readonly entry: Entry
  protected readonly parent: Task<unknown> | undefined

  constructor(plan: Plan, entry: Entry, parent?: Task<unknown>) {
    super(plan.hasBuiltins)
    this.plan = plan
    this.entry = entry
    this.parent = parent
    if (parent !== undefined) this.shareErrorIds(parent)
  }

  abstract get context(): MiddlewareContext
  abstract get principal(): string | undefined
  /** Facts for a log line. `isEnd` asks about the reply or result, instead of the request or call. */
  protected abstract summarize(isEnd: boolean, content: boolean): object

  protected start(slot: number, now: number): number {
    return native.start(executor, slot, now, this.plan.handle, this.entry, this.parent?.slot ?? -1)
  }

  protected perform(effect: Effect, number: number): Answer | Promise<Answer> {
    switch (effect) {
      case 'OnError':
        return runOnError(this.plan.onError, this.errorAt(number), this.context)
      case 'DescribeError':
        return describeError(this.errorAt(number))
      case 'Principal':
        return this.principal
      case 'Callback': {
        const [name, error, detail] = JSON.parse(this.text()) as [string, number | null, never]
        return this.plan
          .builtinAt(number)
          .callbacks?.[name]?.(this, error === null ? undefined : this.errorAt(error), detail)
      }
      case 'Summarize': {
        const [isEnd, content] = split(number)
        return JSON.stringify(this.summarize(isEnd === 1, content))
      }
      case 'Log':
        this.plan.builtinAt(number).log?.(this.text())
        return undefined
      default:
        throw new Error(`${this.constructor.name} cannot perform ${effect}`)
    }
  }
}
