/** Drives one of the engine's futures: performs the effects that it yields, and resumes it with the answers. */

import { AsyncResource } from 'node:async_hooks'
import type { Op } from '../binding.js'
import { fromNative, fromRefusal } from '../errors.js'
import { native } from '../native.js'
import { type Abortable, unwatch, watch } from './abort.js'

export type Effect = Exclude<keyof typeof Op, 'Wait' | 'Done' | 'Failed' | 'Aborted' | 'Raise'>
/** A kind of answer, and its three numbers. */
export type Numbers = readonly [kind: number, a: number, b: number, c: number]
export type Answer = undefined | boolean | string | Numbers

const OPS: (keyof typeof Op)[] = []
for (const name of Object.getOwnPropertyNames(native.Op) as (keyof typeof Op)[]) OPS[native.Op[name]] = name
const { Done, Thrown, Flag } = native.AnswerKind
const { resume, resumeWithText } = native

/** The parts of the word that a step returns. */
const OP = 63
const TIMER_CHANGED = 64
const TASKS_WOKEN = 128
const NUMBER_SHIFT = 8
const WAIT: number = native.Op.Wait

const LONGEST_TIMER_MS = 2 ** 31 - 1

const running: (Task<unknown> | undefined)[] = []
const freeSlots: number[] = []
let wakesAreDue = false

function wakeTasks(): void {
  wakesAreDue = false
  for (const slot of native.takeWoken(executor)) running[slot]?.wake()
}

export const executor: number = native.connect(wakeTasks)

/** The outcome of an effect that ends some other way: by `proceed`, or with its task. */
export const never = (): Promise<never> => new Promise(() => {})

export const taskAt = (slot: number): Task<unknown> | undefined => running[slot]

export abstract class Task<T> implements Abortable {
  /** The task's name in the engine, or -1 when it is not running. */
  slot = -1
  /** Whether the caller has had their answer, or has given up. Hooks that have not started then never do. */
  stopped = false
  signals: AbortSignal[] | undefined
  /** Stops the effect under way, if it can be stopped. */
  protected cancel: ((reason: unknown) => void) | undefined
  /** Turn the outcome of the effect under way into its answer. */
  private take: ((value: never) => Answer) | undefined
  private recover: ((error: unknown) => Answer) | undefined
  private errors: unknown[] | undefined
  private resolve!: (value: unknown) => void
  private reject!: (reason: unknown) => void
  /** Numbers the effects that take time, so that the answer to a cancelled one is ignored. */
  private serial = 0
  private advancing = false
  private aborted = false
  private abortIsNews = false
  private abortReason: unknown
  private timer: NodeJS.Timeout | undefined
  private asyncContext: AsyncResource | undefined
  /** Reading the clock is a good share of a step's cost, and only built-ins need it. */
  private readonly timed: boolean

  constructor(timed: boolean) {
    this.timed = timed
  }

  protected abstract start(slot: number, now: number): number
  protected abstract perform(effect: Effect, number: number): Answer | Promise<Answer>
  protected abstract result(): T
  /** Whether content has reached a reader. */
  protected delivered(): boolean {
    return false
  }
  /** How long the provider's stream has kept its reader waiting. */
  protected silenceMs(): number | undefined {
    return undefined
  }
  protected ended(): void {}

  run(signal: AbortSignal | undefined): Promise<T> {
    if (signal?.aborted) return Promise.reject(signal.reason)
    const promise = this.promise()
    this.slot = freeSlots.pop() ?? running.length
    running[this.slot] = this
    if (signal !== undefined) this.watch(signal)
    this.advance(this.start, this.slot)
    return promise
  }

  abort(reason: unknown): void {
    if (this.aborted || this.slot < 0) return
    this.aborted = this.abortIsNews = this.stopped = true
    this.abortReason = reason
    // The engine may let the work go on for others, but this caller waits no longer.
    this.reject(reason)
    this.wake()
  }

  /** A wake for a task that has never waited was meant for its slot's last task, and brings a stranger's context. */
  wake(): void {
    if (!this.advancing && (this.asyncContext !== undefined || this.aborted)) this.inContext(this.poll)
  }

  /** A new promise for the task's next result. */
  protected promise(): Promise<T> {
    return new Promise<T>((resolve, reject) => {
      this.resolve = resolve as (value: unknown) => void
      this.reject = reject
    })
  }

  protected settle(value: T): void {
    this.resolve(value)
  }

  /** Like `value.then(take, recover)` as methods, without a further promise, and never for a cancelled effect. */
  protected whenDone<V>(
    value: V | Promise<V>,
    take: (value: V) => Answer,
    recover?: (error: unknown) => Answer,
  ): Answer | Promise<Answer> {
    if (!(value instanceof Promise)) return take.call(this, value)
    this.take = take
    this.recover = recover
    return value as Promise<Answer>
  }

  /** Completes the effect under way from outside, in the async context of whoever calls this. */
  protected proceed(value: unknown): void {
    this.asyncContext = undefined
    this.advance(this.fulfilled, value)
  }

  protected watch(signal: AbortSignal): void {
    if (this.signals?.includes(signal)) return
    this.signals = [...(this.signals ?? []), signal]
    watch(signal, this)
  }

  protected errorId(error: unknown): number {
    this.errors ??= []
    const known = this.errors.findIndex((each) => Object.is(each, error))
    return known >= 0 ? known : this.errors.push(error) - 1
  }

  /** The tasks of one call must agree on ids, because the engine remembers which errors `onError` has seen. */
  protected shareErrorIds(parent: Task<unknown>): void {
    parent.errors ??= []
    this.errors = parent.errors
  }

  protected errorAt(id: number): unknown {
    return this.errors?.[id]
  }

  /** The text that came with the current effect. */
  protected text(): string {
    return native.takeText(executor)
  }

  private now(): number {
    return this.timed ? Date.now() : 0
  }

  private inContext(step: () => number): void {
    if (this.slot < 0) return
    if (this.asyncContext === undefined) this.advance(step, undefined)
    else this.asyncContext.runInAsyncScope(() => this.advance(step, undefined))
  }

  /** Takes one step, and further ones for as long as effects are answered at once. */
  private advance<A>(step: (argument: A, now: number) => number, argument: A): void {
    this.advancing = true
    try {
      let word: number | undefined = step.call(this, argument, this.now())
      while (word !== undefined)
        word = this.obey(word) ?? (this.abortIsNews && this.slot >= 0 ? this.poll() : undefined)
    } catch (panic) {
      this.end(fromNative(panic))
      this.reject(fromNative(panic))
    }
    this.advancing = false
  }

  /** Does what a word asks. Returns the next word, or nothing if the task now waits or has ended. */
  private obey(word: number): number | undefined {
    if (word & (TIMER_CHANGED | TASKS_WOKEN)) this.heedFlags(word)
    const op = OPS[word & OP] as keyof typeof Op
    const number = word >>> NUMBER_SHIFT
    switch (op) {
      case 'Wait':
        this.asyncContext ??= new AsyncResource('hookline')
        return undefined
      case 'Done':
        this.resolve(this.result())
        return this.end(undefined)
      case 'Failed':
        this.reject(this.errorAt(number))
        return this.end(this.errorAt(number))
      case 'Aborted':
        return this.end(this.abortReason)
      case 'Raise': {
        const error = fromRefusal(this.text())
        this.cancelEffect(error)
        return this.thrown(error, this.now())
      }
    }
    this.cancelEffect(this.abortReason)
    let answer: Answer | Promise<Answer>
    try {
      answer = this.perform(op, number)
    } catch (error) {
      return this.thrown(error, this.now())
    }
    if (!(answer instanceof Promise)) return this.answer(answer, this.now())
    const serial = this.serial
    answer.then(
      (value) => serial === this.serial && this.advance(this.fulfilled, value),
      (error) => serial === this.serial && this.advance(this.rejected, error),
    )
    return undefined
  }

  private fulfilled(value: unknown, now: number): number {
    return this.take === undefined ? this.answer(value as Answer, now) : this.answerWith(this.take, value, now)
  }

  private rejected(error: unknown, now: number): number {
    return this.recover === undefined ? this.thrown(error, now) : this.answerWith(this.recover, error, now)
  }

  private answerWith(take: (value: never) => Answer, value: unknown, now: number): number {
    let answer: Answer
    try {
      answer = take.call(this, value as never)
    } catch (error) {
      return this.thrown(error, now)
    }
    return this.answer(answer, now)
  }

  private answer(answer: Answer, now: number): number {
    if (this.abortIsNews) {
      const word = this.poll()
      if ((word & OP) !== WAIT) return word
      this.heedFlags(word)
    }
    this.cancel = undefined
    if (answer === undefined) return resume(executor, this.slot, now, Done, 0, 0, 0)
    if (typeof answer === 'string') return resumeWithText(executor, this.slot, now, answer)
    if (typeof answer === 'boolean') return resume(executor, this.slot, now, Flag, Number(answer), 0, 0)
    return resume(executor, this.slot, now, answer[0], answer[1], answer[2], answer[3])
  }

  private thrown(error: unknown, now: number): number {
    return this.answer([Thrown, this.errorId(error), Number(this.delivered()), 0], now)
  }

  private poll(): number {
    this.abortIsNews = false
    return native.poll(executor, this.slot, this.now(), this.aborted)
  }

  private expire(): number {
    return native.expire(executor, this.slot, this.now(), this.silenceMs())
  }

  private heedFlags(word: number): void {
    if (word & TASKS_WOKEN && !wakesAreDue) {
      wakesAreDue = true
      void Promise.resolve().then(wakeTasks)
    }
    if (word & TIMER_CHANGED) {
      clearTimeout(this.timer)
      const delayMs = native.timerDelay(executor, this.slot)
      if (delayMs !== null) this.setTimer(delayMs)
    }
  }

  private setTimer(delayMs: number): void {
    this.asyncContext ??= new AsyncResource('hookline')
    const restMs = delayMs - LONGEST_TIMER_MS
    const fire = restMs > 0 ? () => this.setTimer(restMs) : () => this.inContext(this.expire)
    this.timer = setTimeout(fire, Math.min(delayMs, LONGEST_TIMER_MS))
  }

  private cancelEffect(reason: unknown): void {
    this.serial++
    const cancel = this.cancel
    this.cancel = this.take = this.recover = undefined
    cancel?.(reason)
  }

  private end(reason: unknown): undefined {
    running[this.slot] = undefined
    freeSlots.push(this.slot)
    this.slot = -1
    this.stopped = true
    if (this.timer !== undefined) clearTimeout(this.timer)
    if (this.signals !== undefined) for (const signal of this.signals) unwatch(signal, this)
    this.cancelEffect(reason)
    this.ended()
    return undefined
  }
}

/** How many tasks the engine is running. It is 0 once every call has ended. */
export const runningTasks = (): number => native.taskCount(executor)
