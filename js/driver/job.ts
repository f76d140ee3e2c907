import { type Handle, native } from '../native.js'
import { executor, Task } from './task.js'

class Job extends Task<string> {
  private readonly handle: Handle<'job'>

  constructor(handle: Handle<'job'>) {
    super(true)
    this.handle = handle
  }

  protected start(slot: number, now: number): number {
    return native.startJob(executor, slot, now, this.handle)
  }

  protected result(): string {
    return this.text()
  }
}

/** Runs async work of the engine that is not a call, and gives the text that it ends with. */
export function runJob(job: Handle<'job'>, signal?: AbortSignal): Promise<string> {
  return new Job(job).run(signal)
}
