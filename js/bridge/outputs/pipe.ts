/** One output of a started call, between its writer and whoever takes it. */

import { HooklineError } from '../../errors.js'
import { type Bytes, NOWHERE, type OutputName, type Sink } from '../../tool-call/sink.js'

/** How far a writer may run ahead of its reader. */
const WINDOW_BYTES = 64 * 1024
/** How much of an untaken output is kept while its owner waits for something else of the same call. */
const UNTAKEN_BYTES = 8 * 1024 * 1024
/** What keeping a chunk costs besides its bytes. */
const CHUNK_BYTES = 64

/** Something to wait for, again and again. */
class Bell {
  private rung: Promise<void> | undefined
  private resolve: (() => void) | undefined

  wait(): Promise<void> {
    this.rung ??= new Promise((resolve) => {
      this.resolve = resolve
    })
    return this.rung
  }

  ring(): void {
    this.resolve?.()
    this.rung = this.resolve = undefined
  }
}

export interface PipeOwner {
  /** Whether the owner waits for the call, so that holding its writer back would be a deadlock. */
  isWaiting(): boolean
  /** Called when that may have become true. */
  beganWaiting(): void
}

export class Pipe implements Sink {
  /** Whether a reader waits for the next chunk. */
  isAwaited = false
  private readonly name: OutputName
  private readonly owner: PipeOwner
  /** Where the output goes if nobody takes it. */
  private readonly onward: Sink
  private queue: (Uint8Array | undefined)[] = []
  private head = 0
  private bytes = 0
  private readonly change = new Bell()
  private ending: { failed: boolean; reason: unknown; byWriter: boolean } | undefined
  private readable: ReadableStream<Bytes> | undefined
  private wasRead = false
  private isDropped = false
  private passing: Promise<void> | undefined

  constructor(name: OutputName, owner: PipeOwner, onward: Sink) {
    this.name = name
    this.owner = owner
    this.onward = onward
  }

  get stream(): ReadableStream<Bytes> {
    this.readable ??= new ReadableStream<Bytes>(
      { pull: (controller) => this.pull(controller), cancel: () => this.drop() },
      { highWaterMark: 0 },
    )
    return this.readable
  }

  write(chunk: Uint8Array): Promise<void> | undefined {
    this.checkOpen()
    if (this.isDropped) return NOWHERE.write(chunk)
    this.queue.push(chunk)
    this.bytes += chunk.byteLength + CHUNK_BYTES
    this.change.ring()
    return this.hasRoom() ? undefined : this.untilRoom()
  }

  fail(reason: unknown): void {
    this.end(true, reason, true)
  }

  /** The first ending counts. */
  end(failed: boolean, reason?: unknown, byWriter = false): void {
    this.ending ??= { failed, reason, byWriter }
    this.change.ring()
  }

  /** Lets a writer that is held back look again. */
  nudge(): void {
    this.change.ring()
  }

  /** Sends the output onward, unless it has been taken. The promise says when all of it has gone. */
  passOn(): Promise<void> | undefined {
    if (!this.isTaken()) this.passing ??= this.pump()
    return this.passing
  }

  private isTaken(): boolean {
    return this.wasRead || this.isDropped || this.readable?.locked === true
  }

  private checkOpen(): void {
    if (this.ending === undefined) return
    throw this.ending.failed ? this.ending.reason : ended(this.name)
  }

  private hasRoom(): boolean {
    if (this.bytes <= WINDOW_BYTES) return true
    if (this.passing !== undefined || this.isTaken() || !this.owner.isWaiting()) return false
    if (this.bytes <= UNTAKEN_BYTES) return true
    void this.passOn()
    return false
  }

  private async untilRoom(): Promise<void> {
    while (!this.hasRoom()) {
      await this.change.wait()
      this.checkOpen()
    }
  }

  private shift(): Uint8Array | undefined {
    const chunk = this.queue[this.head]
    if (chunk === undefined) return undefined
    this.queue[this.head++] = undefined
    if (this.head * 2 >= this.queue.length) {
      this.queue = this.queue.slice(this.head)
      this.head = 0
    }
    this.bytes -= chunk.byteLength + CHUNK_BYTES
    this.change.ring()
    return chunk
  }

  private async pull(controller: ReadableStreamDefaultController<Bytes>): Promise<void> {
    if (this.passing !== undefined) {
      const advice = 'Start reading it before you wait for the call or for its other output'
      throw new HooklineError('OUTPUT_GONE', `${this.name} was not taken in time, and has gone. ${advice}`)
    }
    this.wasRead = true
    if (this.bytes === 0) {
      this.isAwaited = true
      this.owner.beganWaiting()
      while (this.bytes === 0 && this.ending === undefined && !this.isDropped) await this.change.wait()
      this.isAwaited = false
    }
    if (this.isDropped) return
    const chunk = this.shift()
    if (chunk !== undefined) controller.enqueue(chunk as Bytes)
    else if (this.ending?.failed) controller.error(this.ending.reason)
    else controller.close()
  }

  private drop(): void {
    if (this.passing !== undefined) return
    this.isDropped = true
    this.discard()
  }

  private discard(): void {
    this.queue = []
    this.head = this.bytes = 0
    this.change.ring()
  }

  private async pump(): Promise<void> {
    try {
      while (this.bytes > 0 || this.ending === undefined) {
        const chunk = this.shift()
        await (chunk === undefined ? this.change.wait() : this.onward.write(chunk))
      }
      // A call that failed is the owner's to pass on or recover from. An output that failed is not.
      if (this.ending.byWriter) this.onward.fail(this.ending.reason)
    } catch (error) {
      this.end(true, error)
      this.discard()
    }
  }
}

export const ended = (name: OutputName): HooklineError =>
  new HooklineError('OUTPUT_ENDED', `Nothing more can be written to ${name}: the call that it belongs to has ended`)
