export const OUTPUT_NAMES = ['stdout', 'stderr'] as const
export type OutputName = (typeof OUTPUT_NAMES)[number]

/** Where the bytes of one output go. */
export interface Sink {
  /** Gives a promise while the reader is behind. It throws once nobody can read any more. */
  write(chunk: Uint8Array): Promise<void> | undefined
  /** Has the reader get `reason` after what was written so far. */
  fail(reason: unknown): void
}

export type Outputs = Readonly<Record<OutputName, Sink>>

export const NOWHERE: Sink = { write: () => undefined, fail() {} }
