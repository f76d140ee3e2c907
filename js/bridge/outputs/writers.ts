/** The stdout and stderr that one command or one layer writes to. */

import { HooklineError, kindOf } from '../../errors.js'
import { NOWHERE, type OutputName, type Outputs } from '../../tool-call/sink.js'
import { ended } from './pipe.js'

/** Text is written as UTF-8. Bytes are not copied, so leave them unchanged once they are written. */
export type OutputStream = WritableStream<Uint8Array | string>

/** Closing it ends nothing: the outcome of the call decides whether the output is finished or failed. */
class Writer {
  readonly stream: OutputStream
  isClosed = false
  /** Chunks that the stream has accepted and not yet handed on. */
  private pending = 0
  private isOver = false
  private flushes: (() => void)[] = []

  constructor(write: (chunk: unknown) => Promise<void> | undefined, fail: (reason: unknown) => void) {
    const settle = (isOver: boolean): void => {
      this.isOver ||= isOver
      if (this.isOver || --this.pending === 0) for (const resolve of this.flushes.splice(0)) resolve()
    }
    const abort = (reason: unknown): void => {
      fail(reason)
      settle(true)
    }
    const sink = {
      write: async (chunk: unknown) => {
        try {
          await write(chunk)
        } catch (error) {
          settle(true)
          throw error
        }
        settle(false)
      },
      close: () => {
        this.isClosed = true
        settle(true)
      },
      abort,
    }
    // `size` is the one place where a stream tells of a write at once.
    const size = (): number => {
      this.pending++
      return 1
    }
    this.stream = new WritableStream(sink, { highWaterMark: 1, size })
  }

  flush(): Promise<void> | undefined {
    return this.isOver || this.pending === 0 ? undefined : new Promise((resolve) => this.flushes.push(resolve))
  }
}

export class Writers {
  /** The outputs that the command declares. The others lead nowhere. */
  readonly sinks: Outputs
  private readonly toolName: string
  private readonly declared: readonly OutputName[]
  private readonly signal: () => AbortSignal | undefined
  private readonly onWrite: () => void
  private open: Partial<Record<OutputName, Writer>> | undefined
  private hasEnded = false

  constructor(
    toolName: string,
    declared: readonly OutputName[],
    to: Outputs | undefined,
    signal: () => AbortSignal | undefined,
    onWrite: () => void,
  ) {
    const sinkOf = (name: OutputName) => (to !== undefined && declared.includes(name) ? to[name] : NOWHERE)
    this.sinks = { stdout: sinkOf('stdout'), stderr: sinkOf('stderr') }
    this.toolName = toolName
    this.declared = declared
    this.signal = signal
    this.onWrite = onWrite
  }

  /** A new stream follows one that was closed, so that several sources can be piped in one after another. */
  stream(name: OutputName): OutputStream {
    this.open ??= {}
    if (this.open[name]?.isClosed !== false) {
      const fail = (reason: unknown): void => (this.hasEnded ? undefined : this.sinks[name].fail(reason))
      this.open[name] = new Writer((chunk) => this.write(name, chunk), fail)
    }
    return this.open[name].stream
  }

  /** Waits for the writes that nobody waited for. */
  flush(): Promise<unknown> | undefined {
    return this.open && Promise.all(Object.values(this.open).map((writer) => writer.flush()))
  }

  end(): void {
    this.hasEnded = true
  }

  private write(name: OutputName, chunk: unknown): Promise<void> | undefined {
    if (this.hasEnded) throw ended(name)
    this.signal()?.throwIfAborted()
    const bytes = typeof chunk === 'string' ? Buffer.from(chunk) : chunk
    if (!ArrayBuffer.isView(bytes)) {
      throw new HooklineError('INVALID_OUTPUT', `${name} takes bytes or a string, not ${kindOf(chunk)}`)
    }
    if (bytes.byteLength === 0) return undefined
    if (!this.declared.includes(name)) {
      throw new HooklineError('INVALID_OUTPUT', `"${this.toolName}" does not list ${name} in its \`outputs\``)
    }
    this.onWrite()
    return this.sinks[name].write(new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.byteLength))
  }
}
