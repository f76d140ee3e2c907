/**
 * Decides when a provider's stream is read on. At first it goes at the pace of its readers. Once they have kept it
 * waiting for a while, it is read ahead of them: a reader who has gone cannot always be told from a slow one, and the
 * call holds its permits until the provider has finished.
 */

import type { Order } from '../protocol.js'

/** More than any real reply has. Beyond it, the stream waits for its readers again. */
const MAX_CHUNKS_AHEAD = 100_000

interface Readers {
  /** Whether any wants another chunk. If none does, `nudge` is called when that may have changed. */
  want(nudge: () => void): boolean
  /** Nobody has read anything for `unreadMs`. */
  giveUp(): void
}

export class Pacing {
  private readonly order: Pick<Order, 'readAheadMs' | 'unreadMs'>
  private readonly readers: Readers
  /** When the last timed pause ended. */
  wokenAt = 0
  private readsAhead = false
  private chunksAhead = 0
  private unreadMs = 0
  private timer: NodeJS.Timeout | undefined
  private resume: (() => void) | undefined
  private pausedSince: number | undefined
  private pausedMs = 0

  constructor(order: Pacing['order'], readers: Readers) {
    this.order = order
    this.readers = readers
  }

  /** How long the readers have kept the provider waiting. */
  get readerMs(): number {
    return this.pausedMs + (this.pausedSince === undefined ? 0 : Math.max(0, Date.now() - this.pausedSince))
  }

  /** Whether to take the provider's next chunk now. If not, wait for `pause`, and ask again. */
  goesOn(): boolean {
    if (this.readers.want(this.nudge)) {
      this.chunksAhead = 0
      return true
    }
    const { readAheadMs, unreadMs } = this.order
    if (readAheadMs !== undefined && (!this.readsAhead || unreadMs !== undefined)) {
      this.timer ??= setTimeout(this.tick, readAheadMs)
    }
    return this.readsAhead && ++this.chunksAhead <= MAX_CHUNKS_AHEAD
  }

  pause(isTimed: boolean): Promise<void> {
    if (isTimed) this.pausedSince = Date.now()
    return new Promise(this.keep)
  }

  /** A reader has taken a chunk, come or gone. */
  readonly nudge = (): void => {
    this.unreadMs = 0
    this.wake()
  }

  /** Another attempt begins. */
  begin(): void {
    this.pausedMs = 0
  }

  /** The attempt has ended. */
  stop(): void {
    clearTimeout(this.timer)
    this.timer = undefined
    this.wake()
  }

  private readonly keep = (resume: () => void): void => {
    this.resume = resume
  }

  private readonly tick = (): void => {
    const { readAheadMs = 0, unreadMs } = this.order
    this.timer = undefined
    this.readsAhead = true
    this.wake()
    if (unreadMs === undefined || this.readers.want(this.nudge)) return
    this.unreadMs += readAheadMs
    if (this.unreadMs >= unreadMs) this.readers.giveUp()
    else this.timer = setTimeout(this.tick, readAheadMs)
  }

  private wake(): void {
    if (this.pausedSince !== undefined) {
      this.wokenAt = Date.now()
      this.pausedMs += Math.max(0, this.wokenAt - this.pausedSince)
      this.pausedSince = undefined
    }
    this.resume?.()
    this.resume = undefined
  }
}
