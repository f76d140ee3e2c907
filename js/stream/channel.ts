/** Turns work that pushes values into an async iterator, which starts it, paces it and can end it. */

import { unwatch, watch } from '../abort.js'

/** The producer's end of a channel. */
export interface Sink<T> {
  send(value: T): void
  /** Whether the consumer has taken all that was sent and asked for more. If not, `nudge` is called at its next pull. */
  isHungry(nudge?: () => void): boolean
}

type Producer<T> = (sink: Sink<T>, signal: AbortSignal) => Promise<unknown>
type Pull<T> = { resolve(result: IteratorResult<T, undefined>): void; reject(reason: unknown): void }

const DONE = Object.freeze({ done: true, value: undefined })

export const leftEarly = (): Error => new DOMException('The stream was left before its end', 'AbortError')

class Channel<T> implements Sink<T> {
  private onHunger: (() => void) | undefined
  private readonly produce: Producer<T>
  private readonly signal: AbortSignal | undefined
  private controller: AbortController | undefined
  private buffer: T[] = []
  private taken = 0
  private readonly pulls: Pull<T>[] = []
  private ended = false
  private orphaned = false
  private failure: { error: unknown } | undefined

  constructor(produce: Producer<T>, signal: AbortSignal | undefined) {
    this.produce = produce
    this.signal = signal
  }

  isHungry(nudge?: () => void): boolean {
    if (this.pulls.length === 0) this.onHunger = nudge
    return this.pulls.length > 0
  }

  send(value: T): void {
    if (this.ended) return
    const pull = this.pulls.shift()
    if (pull === undefined) this.buffer.push(value)
    else pull.resolve({ done: false, value })
    if (this.orphaned) this.orphan()
  }

  pull(): Promise<IteratorResult<T, undefined>> {
    const { onHunger } = this
    this.onHunger = undefined
    if (this.taken < this.buffer.length) {
      const value = this.buffer[this.taken++] as T
      if (this.taken === this.buffer.length) this.clear()
      onHunger?.()
      return Promise.resolve({ done: false, value })
    }
    return new Promise((resolve, reject) => {
      this.pulls.push({ resolve, reject })
      if (this.ended) this.answerPulls()
      else if (this.controller === undefined) this.start()
      onHunger?.()
    })
  }

  /** The caller's signal fired. What is buffered is dropped, so the consumer hears of it with its next pull. */
  abort(reason: unknown): void {
    this.clear()
    this.end({ error: reason })
    this.controller?.abort(reason)
  }

  leave(): void {
    const wasRunning = !this.ended
    this.clear()
    this.end(undefined)
    this.failure = undefined
    if (wasRunning) this.controller?.abort(leftEarly())
  }

  /** The iterator is gone, so the pulls that are waiting are the last. */
  orphan(): void {
    this.orphaned = true
    if (this.pulls.length === 0) this.leave()
  }

  private clear(): void {
    this.buffer = []
    this.taken = 0
  }

  private start(): void {
    this.controller = new AbortController()
    if (this.signal !== undefined) watch(this.signal, this)
    if (this.ended) return
    const work = async (signal: AbortSignal): Promise<unknown> => this.produce(this, signal)
    work(this.controller.signal).then(
      () => this.end(undefined),
      (error: unknown) => this.end({ error }),
    )
  }

  private end(failure: { error: unknown } | undefined): void {
    if (this.ended) return
    this.ended = true
    this.failure = failure
    // The stack trace of an error can hold the iterator, which would then never be collected.
    ABANDONED.unregister(this)
    if (this.signal !== undefined) unwatch(this.signal, this)
    this.answerPulls()
  }

  private answerPulls(): void {
    for (const pull of this.pulls.splice(0)) {
      if (this.failure === undefined) pull.resolve(DONE)
      else pull.reject(this.failure.error)
      this.failure = undefined
    }
  }
}

/** A consumer that drops its iterator without ending it would otherwise hold a permit and a socket for ever. */
const ABANDONED = new FinalizationRegistry<Channel<unknown>>((channel) => channel.orphan())

/** Starts `produce` at the first pull. Its signal fires when `signal` does, or when the consumer leaves early. */
export function iterate<T>(produce: Producer<T>, signal: AbortSignal | undefined): AsyncIterableIterator<T> {
  const channel = new Channel(produce, signal)
  const iterator: AsyncIterableIterator<T> = {
    next: () => channel.pull(),
    return: async () => {
      channel.leave()
      return DONE
    },
    [Symbol.asyncIterator]() {
      return this
    },
  }
  // `for await` keeps `next` as well as the iterator, and so does anyone who takes the method alone.
  ABANDONED.register(iterator.next, channel as Channel<unknown>, channel)
  return iterator
}
