/** Drives one of the engine's futures: performs the effects that it yields, and resumes it with the answers. */

import { AsyncResource } from 'node:async_hooks'
import { type Abortable, unwatch, watch } from '../abort.js'
import { fromNative, fromRefusal } from '../errors.js'
import { native } from '../native.js'
import { EFFECTS, PACKET_CAPACITY, type Progress, putProgress, type TaskEffects } from '../protocol.js'
import { type Effect, type Later, type Performer, Wire } from '../wire.js'

const { Wait, Done, Failed, Aborted } = native.Op
const { OpMask, TimerChanged, TasksWoken, IdShift } = native.Word
const { resume, resumeWithTexts } = native

export const NO_PROGRESS: Progress = { delivered: false, readerMs: 0, halted: false }

const LONGEST_TIMER_MS = 2 ** 31 - 1

const running: (Task<unknown> | undefined)[] = []
const freeSlots: number[] = []
let wakesAreDue = false

function wakeTasks(): void {
  wakesAreDue = false
  for (const slot of native.takeWoken(executor)) running[slot]?.wake()
}

const wire = new Wire(PACKET_CAPACITY, () => native.takeText(executor))
export const executor: number = native.connect(wakeTasks, wire.numbers)

/** The outcome of an effect that ends some other way: by `proceed`, or with its task. */
export const never = (): Promise<never> => new Promise(() => {})

export const taskAt = (slot: number): Task<unknown> | undefined => running[slot]

export abstract class Task<T> implements Abortable, Performer, TaskEffects {
  /** The task's name in the engine, or -1 when it is not running. */
  slot = -1
  /** Whether the caller has had their answer, or has given up. Hooks that have not started then never do. */
  stopped = false
  signals: AbortSignal[] | undefined
  /** Stops the effect under way, if it can be stopped. */
  protected cancel: ((reason: unknown) => void) | undefined
  private effect: Effect | undefined
  /** Turn the outcome of the effect under way into its answer. */
  private take: ((value: never) => unknown) | undefined
  private recover: ((error: unknown) => unknown) | undefined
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
  protected abstract result(): T
  protected progress(): Progress {
    return NO_PROGRESS
  }
  /** Whether the engine must hear even of a task whose caller gave up before it began. */
  protected startsAborted(): boolean {
    return false
  }
  /** Called before each effect. It must not run the user's code. */
  protected willPerform(): void {}
  /** Called whenever the task goes on to wait, and other code may run. */
  protected willWait(): void {}
  protected ended(): void {}

  effectsAt(_position: number): unknown {
    return undefined
  }

  answerCaller(failure: { error: unknown } | undefined): void {
    if (this.aborted) return
    if (failure === undefined) this.resolve(this.result())
    else this.reject(failure.error)
  }

  raise(refusal: string): never {
    throw fromRefusal(refusal)
  }

  run(signal: AbortSignal | undefined): Promise<T> {
    if (signal?.aborted && !this.startsAborted()) return Promise.reject(signal.reason)
    const promise = this.promise()
    this.slot = freeSlots.pop() ?? running.length
    running[this.slot] = this
    if (signal?.aborted) {
      this.aborted = this.stopped = true
      this.abortReason = signal.reason
      this.reject(signal.reason)
    } else if (signal !== undefined) {
      this.watch(signal)
    }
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

  /** Makes `other` part of the effect under way, so that it ends if that is cancelled. */
  attend<Other extends Abortable>(other: Other): Other {
    this.cancel = (reason) => other.abort(reason)
    return other
  }

  /** Tells the engine that the task's progress has changed. */
  protected tellProgress(): void {
    if (!this.advancing) this.inContext(this.poll)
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
  protected whenDone<V, A>(value: Later<V>, take: (value: V) => A, recover?: (error: unknown) => A): Later<A> {
    if (!(value instanceof Promise)) return take.call(this, value)
    this.take = take
    this.recover = recover
    return value as Promise<never>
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

  errorId(error: unknown): number {
    this.errors ??= []
    const known = this.errors.findIndex((each) => Object.is(each, error))
    return known >= 0 ? known : this.errors.push(error) - 1
  }

  /** The tasks of one call must agree on ids, because the engine remembers which errors `onError` has seen. */
  protected shareErrorIds(parent: Task<unknown>): void {
    parent.errors ??= []
    this.errors = parent.errors
  }

  errorAt(id: number): unknown {
    return this.errors?.[id]
  }

  /** The text that the task has ended with. */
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
    if (word & (TimerChanged | TasksWoken)) this.heedFlags(word)
    switch (word & OpMask) {
      case Wait:
        this.asyncContext ??= new AsyncResource('hookline')
        this.willWait()
        return undefined
      case Done:
        this.resolve(this.result())
        return this.end(undefined)
      case Failed:
        this.reject(this.errorAt(word >>> IdShift))
        return this.end(this.errorAt(word >>> IdShift))
      case Aborted:
        return this.end(this.abortReason)
      default:
        return this.perform(EFFECTS.get(word >>> IdShift) as Effect)
    }
  }

  private perform(effect: Effect): number | undefined {
    // Cancelling runs the user's code, which may use the wire, so it comes after the new effect has been read.
    const cancel = this.forgetEffect()
    this.effect = effect
    let answer: unknown
    try {
      this.willPerform()
      answer = effect.perform(this, wire.rewind())
    } catch (error) {
      cancel?.(error)
      return this.thrown(error, this.now())
    }
    cancel?.(this.abortReason)
    if (!(answer instanceof Promise)) return this.answer(answer, this.now())
    // A task that outlives an abort must not go on in the async context of whoever aborted it.
    if (this.timed && this.signals !== undefined) this.asyncContext ??= new AsyncResource('hookline')
    this.willWait()
    const serial = this.serial
    answer.then(
      (value) => serial === this.serial && this.advance(this.fulfilled, value),
      (error) => serial === this.serial && this.advance(this.rejected, error),
    )
    return undefined
  }

  private fulfilled(value: unknown, now: number): number {
    return this.take === undefined ? this.answer(value, now) : this.answerWith(this.take, value, now)
  }

  private rejected(error: unknown, now: number): number {
    return this.recover === undefined ? this.thrown(error, now) : this.answerWith(this.recover, error, now)
  }

  private answerWith(take: (value: never) => unknown, value: unknown, now: number): number {
    let answer: unknown
    try {
      answer = take.call(this, value as never)
    } catch (error) {
      return this.thrown(error, now)
    }
    return this.answer(answer, now)
  }

  private answer(answer: unknown, now: number): number {
    const word = this.abortFirst()
    if (word !== undefined) return word
    try {
      this.effect?.answer(this, wire.rewind(), answer as never)
    } catch (error) {
      return this.thrown(error, now)
    }
    const { texts, textCount } = wire
    if (textCount === 0) return resume(executor, this.slot, now)
    wire.rewind()
    return resumeWithTexts(executor, this.slot, now, texts, textCount)
  }

  private thrown(error: unknown, now: number): number {
    const word = this.abortFirst()
    if (word !== undefined) return word
    this.putProgress()
    return native.throwInto(executor, this.slot, now, this.errorId(error))
  }

  /** An abort that came during an effect counts before its outcome. Gives nothing if the task still wants that. */
  private abortFirst(): number | undefined {
    if (this.abortIsNews) {
      const word = this.poll()
      if ((word & OpMask) !== Wait) return word
      this.heedFlags(word)
    }
    this.cancel = undefined
    return undefined
  }

  private poll(): number {
    this.abortIsNews = false
    this.putProgress()
    return native.poll(executor, this.slot, this.now(), this.aborted)
  }

  private expire(): number {
    this.putProgress()
    return native.expire(executor, this.slot, this.now())
  }

  private putProgress(): void {
    const progress = this.progress()
    putProgress(wire.rewind(), progress)
  }

  private heedFlags(word: number): void {
    if (word & TasksWoken && !wakesAreDue) {
      wakesAreDue = true
      void Promise.resolve().then(wakeTasks)
    }
    if (word & TimerChanged) {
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

  /** Ignores the outcome of the effect under way, and gives the means to stop it. */
  private forgetEffect(): ((reason: unknown) => void) | undefined {
    this.serial++
    const cancel = this.cancel
    this.cancel = this.take = this.recover = undefined
    return cancel
  }

  private end(reason: unknown): undefined {
    running[this.slot] = undefined
    freeSlots.push(this.slot)
    this.slot = -1
    this.stopped = true
    if (this.timer !== undefined) clearTimeout(this.timer)
    if (this.signals !== undefined) for (const signal of this.signals) unwatch(signal, this)
    this.forgetEffect()?.(reason)
    this.ended()
    return undefined
  }
}

/** How many tasks the engine is running. It is 0 once every call has ended. */
export const runningTasks = (): number => native.taskCount(executor)
