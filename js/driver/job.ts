import { type Handle, native } from '../native.js'
import { executor, Task } from './task.js'

class Job extends Task<string> {
  private readonly handle: Handle<'job'>
  private readonly effects: object | undefined

  constructor(handle: Handle<'job'>, effects: object | undefined) {
    super(true)
    this.handle = handle
    this.effects = effects
  }

  override effectsAt(): unknown {
    return this.effects
  }

  protected start(slot: number, now: number): number {
    return native.startJob(executor, slot, now, this.handle)
  }

  protected result(): string {
    return this.text()
  }
}

/** Runs async work of the engine that is not a call, and gives the text that it ends with. `effects` are its built-in's. */
export function runJob(job: Handle<'job'>, signal?: AbortSignal, effects?: object): Promise<string> {
  return new Job(job, effects).run(signal)
}
