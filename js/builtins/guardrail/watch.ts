/** The inspections that run beside one model call, and the chunks that wait for them. */

import { AsyncResource } from 'node:async_hooks'
import type { ModelCall, Watch } from '../../driver/model-call.js'
import { Valve } from '../../stream/valve.js'
import type { StreamChunk } from '../../types.js'
import type { Later } from '../../wire.js'
import { Inspection } from './inspection.js'
import { inspectOutput, type Passed, reasoningIn, withPassedReasoning } from './reply.js'
import { subjectsOf } from './request.js'

export class CallWatch implements Watch {
  failure: { error: unknown } | undefined
  readonly passed: Passed = new Map()
  /** Whether text waits for an inspection of the stream. */
  holdsText = false
  private readonly call: ModelCall
  /** Chunks of a shared stream arrive in another caller's async context. */
  private readonly asyncContext = new AsyncResource('hookline')
  private valve: Valve | undefined
  private readonly running = new Map<Inspection, Promise<void>>()
  private ofInput: Inspection | undefined
  private ofStream: Inspection | undefined
  /** Set once the provider has finished. What is left then goes out when the call is delivered. */
  private isOver = false

  constructor(call: ModelCall) {
    this.call = call
  }

  /** Checks that answer at once are heard first, so that what they block is neither sent nor counted. */
  checkInput(): Later<void> {
    const { call } = this
    const inspection = new Inspection(call, 'parallel', subjectsOf(call))
    this.ofInput = inspection
    const { messages } = call.request
    this.follow(inspection, () => inspection.inspect().then(() => call.noteChecked(messages)))
    return inspection.stopped ? this.settled() : undefined
  }

  hold(chunk: StreamChunk): void {
    if (this.failure !== undefined) return
    this.valve ??= this.open()
    const texts = this.holdsText && chunk.delta.parts ? reasoningIn(chunk.delta.parts) : undefined
    if (texts?.length) this.follow(...inspectOutput(this.call, texts, this.passed))
    this.valve.add(chunk)
  }

  /** Puts the end of the stream before the checks. */
  finish(): void {
    if (this.isOver) return
    this.isOver = true
    for (const chunk of this.call.rest ?? []) this.hold(chunk)
    this.valve?.end()
  }

  async settled(): Promise<void> {
    await Promise.all(this.running.values())
    if (this.failure !== undefined) throw this.failure.error
  }

  flush(): boolean {
    for (const chunk of this.valve?.drain(true) ?? []) this.call.pass(withPassedParts(chunk, this.passed))
    return this.valve !== undefined
  }

  reset(): void {
    if (this.isOver) return
    this.valve = undefined
    for (const inspection of this.running.keys()) if (inspection !== this.ofInput) this.drop(inspection)
  }

  abort(): void {
    for (const inspection of this.running.keys()) this.drop(inspection)
  }

  private open(): Valve {
    const valve = new Valve(this.holdsText, () => this.flow())
    if (this.holdsText) {
      const inspection = new Inspection(this.call, 'stream', [], valve)
      this.ofStream = inspection
      this.follow(inspection, () => inspection.inspect().then(() => this.passed.set(valve.given, valve.passed)))
    }
    return valve
  }

  private follow(inspection: Inspection, run: () => Promise<unknown>): void {
    const passed = (): unknown => this.running.delete(inspection) && this.flow()
    const failed = (error: unknown): void => {
      if (!this.running.has(inspection)) return
      this.failure = { error }
      this.abort()
      this.call.halt()
    }
    this.running.set(
      inspection,
      this.asyncContext.runInAsyncScope(run).then(passed).then(undefined, failed) as Promise<void>,
    )
  }

  private drop(inspection: Inspection): void {
    this.running.delete(inspection)
    inspection.abort(undefined)
  }

  /** Nothing goes out while input or reasoning is being checked. */
  private flow(): void {
    const waits = this.running.size > Number(this.ofStream !== undefined && this.running.has(this.ofStream))
    if (waits || this.isOver || this.failure !== undefined) return
    for (const chunk of this.valve?.drain(false) ?? []) {
      if (this.call.pass(withPassedParts(chunk, this.passed))) this.call.noteDelivery()
    }
  }
}

const withPassedParts = (chunk: StreamChunk, passed: Passed): StreamChunk =>
  chunk.delta.parts ? { ...chunk, delta: withPassedReasoning(chunk.delta, passed) } : chunk
