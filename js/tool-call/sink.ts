import { setImmediate } from 'node:timers/promises'

export const OUTPUT_NAMES = ['stdout', 'stderr'] as const
export type OutputName = (typeof OUTPUT_NAMES)[number]

/** `Uint8Array<ArrayBuffer>`, which web streams ask for, in a spelling that TypeScript before 5.7 knows too. */
export type Bytes = ReturnType<Uint8Array['slice']>

/** Where the bytes of one output go. */
export interface Sink {
  /** Gives a promise while the reader is behind. It throws once the output has ended. */
  write(chunk: Uint8Array): Promise<void> | undefined
  /** Has the reader get `reason` after what was written so far. */
  fail(reason: unknown): void
}

export type Outputs = Readonly<Record<OutputName, Sink>>

/** A writer that never waits would starve the event loop, and with it the timer that is to abort it. */
const DROPS_PER_TURN = 1024
let drops = 0

export const NOWHERE: Sink = {
  write: () => (++drops % DROPS_PER_TURN === 0 ? setImmediate() : undefined),
  fail() {},
}
