/** Where the chunks of one model call go out: through the `onChunk` hooks, one at a time, to the consumer. */

import { runHooks } from '../pipeline/hooks.js'
import type { MiddlewareContext } from '../pipeline/middleware.js'
import type { Step } from '../pipeline/plan.js'
import type { CompletionResponse, StreamChunk } from '../types.js'
import { Assembly } from './assembly.js'
import type { Sink } from './channel.js'

/** The part of a call that an outlet needs. */
export interface Writer {
  readonly context: MiddlewareContext
  readonly stopped: boolean
  abort(reason: unknown): void
  /** An `onChunk` hook threw. */
  interrupt(error: unknown): void
}

export class Outlet {
  /** The one call whose chunks go out. `wrapRequest` can start several. */
  writer: Writer | undefined
  stopped = false
  firstChunkAt: number | undefined
  private readonly hooks: Step<'onChunk'>[]
  private readonly sink: Sink<StreamChunk>
  private readonly assembly: Assembly | undefined
  /** The hooks at work on earlier chunks. */
  private busy: Promise<void> | undefined
  private onIdle: (() => void) | undefined
  /** The chunks from the finish reason on. They wait for the end of the call, so that no error can follow them. */
  private readonly ending: StreamChunk[] = []

  constructor(hooks: Step<'onChunk'>[], sink: Sink<StreamChunk>) {
    this.hooks = hooks
    this.sink = sink
    this.assembly = hooks.length > 0 ? new Assembly() : undefined
  }

  get finished(): boolean {
    return this.ending.length > 0
  }

  /** Whether the consumer wants another chunk. If not, `nudge` is called when that may have changed. */
  wants(nudge: () => void): boolean {
    if (this.busy === undefined) return this.sink.isHungry(nudge)
    this.onIdle = nudge
    return false
  }

  /** Returns whether `writer` owns the outlet. The first to ask does. */
  claim(writer: Writer): boolean {
    this.writer ??= writer
    return this.writer === writer
  }

  write(chunk: StreamChunk): void {
    const work = this.busy === undefined ? this.pass(chunk) : this.busy.then(() => this.pass(chunk))
    if (work === undefined) return
    const busy = work.then(() => {
      if (this.busy === busy) this.busy = undefined
      this.onIdle?.()
    })
    this.busy = busy
  }

  /** Waits for the hooks, and gives the reply as they have let it out. */
  async drain(reply: CompletionResponse): Promise<CompletionResponse> {
    await this.busy
    if (this.assembly === undefined) return reply
    const { toolCalls, parts, ...rest } = reply
    return { ...rest, ...this.assembly.reply, id: reply.id }
  }

  /** Ends a call that went well. */
  close(): void {
    for (const chunk of this.ending) this.sink.send(chunk)
  }

  private pass(chunk: StreamChunk): Promise<void> | undefined {
    if (this.stopped) return undefined
    const isEnding = this.finished || Boolean(chunk.finishReason)
    try {
      const passed =
        this.hooks.length === 0 ? chunk : runHooks('onChunk', this.hooks, chunk, this.writer?.context, this)
      if (!(passed instanceof Promise)) return this.emit(passed, isEnding)
      return passed.then((each) => this.emit(each, isEnding)).catch((error: unknown) => this.fail(error))
    } catch (error) {
      return this.fail(error)
    }
  }

  private emit(chunk: StreamChunk, isEnding: boolean): undefined {
    if (this.stopped) return
    this.assembly?.add(chunk)
    if (isEnding) this.ending.push(chunk)
    else this.sink.send(chunk)
    this.firstChunkAt ??= Date.now()
  }

  private fail(error: unknown): undefined {
    this.stopped = true
    this.writer?.interrupt(error)
  }
}
