import { type Bytes, NOWHERE, type Outputs } from '../../tool-call/sink.js'
import { ToolError } from '../../tools/tool-error.js'
import { Pipe, type PipeOwner } from './pipe.js'

/** A call under way. To take an output, start reading it; to drop it, cancel it. */
export interface Invocation<Result = unknown> {
  readonly stdout: ReadableStream<Bytes>
  readonly stderr: ReadableStream<Bytes>
  /** The result. In a middleware, an output that is not taken by now passes through to the middleware's own. */
  wait(): Promise<Result>
}

export class Started implements PipeOwner {
  readonly invocation: Invocation
  private readonly pipes: Pipe[]
  private readonly outcome: Promise<unknown>
  private readonly passesOn: boolean
  private waited: Promise<unknown> | undefined

  /** Without `onward`, an untaken output is kept for as long as it is small. */
  constructor(onward: Outputs | undefined, run: (outputs: Outputs) => Promise<unknown>) {
    const stdout = new Pipe('stdout', this, onward?.stdout ?? NOWHERE)
    const stderr = new Pipe('stderr', this, onward?.stderr ?? NOWHERE)
    this.pipes = [stdout, stderr]
    this.passesOn = onward !== undefined
    this.outcome = run({ stdout, stderr })
    this.outcome.then(
      () => this.end(false),
      (error) => this.end(!(error instanceof ToolError && error.kind === 'custom-error'), error),
    )
    this.invocation = {
      get stdout() {
        return stdout.stream
      },
      get stderr() {
        return stderr.stream
      },
      wait: () => {
        this.waited ??= this.wait()
        return this.waited
      },
    }
  }

  isWaiting(): boolean {
    return this.waited !== undefined || this.pipes.some((pipe) => pipe.isAwaited)
  }

  beganWaiting(): void {
    for (const pipe of this.pipes) if (!pipe.isAwaited) pipe.nudge()
  }

  end(failed: boolean, reason?: unknown): void {
    for (const pipe of this.pipes) pipe.end(failed, reason)
  }

  private async wait(): Promise<unknown> {
    // An output that is taken in the same statement, as in `Promise.all([wait(), read(stdout)])`, is taken in time.
    await undefined
    this.beganWaiting()
    if (this.passesOn) await Promise.all(this.pipes.map((pipe) => pipe.passOn()))
    return this.outcome
  }
}
