/** Saves a run as it goes, so that the same call can go on with it. See src/toolkit/delegation/checkpoint.rs. */

import type { NativeCheckpoint } from '../binding.js'
import { encodeOptions } from '../builtins/builtin.js'
import { runJob } from '../driver/job.js'
import { native } from '../native.js'
import { aName, aPositiveDuration, checkOptions, required } from '../options.js'
import { aStore, handleOf, type Store } from '../stores/store.js'
import { type Artifact, takeArtifacts } from '../tool-call/artifacts.js'
import { sortedText } from '../tool-call/checked.js'
import type { FinishReason, Message, ToolResult, Usage } from '../types.js'
import { loadProgress, type Progress, ProgressWriter } from './progress.js'

export interface CheckpointOptions {
  /** Where the run is saved. */
  store: Store
  /** Names the run among those of its principal. */
  id: string
  /** How long the run is kept after its last step. Default: a week. */
  ttlMs?: number
  /** How long after its process was last heard of the run counts as driven. Default 10,000. */
  leaseMs?: number
}

/** What a run knows besides its history and artifacts. */
export interface RunState {
  steps: number
  counts: Record<string, number> | undefined
  usage: Usage | undefined
  /** The pauses that the latest `resume` named, which the same call names again after a kill. */
  resumed: string[] | undefined
  /** In the middle of a turn: the place of its message, and the calls that have started and not ended. */
  turn?: { at: number; running: string[] }
  /** Once it has its answer, which is the last message. */
  answer?: { id: string; finishReason: FinishReason }
}

export type SavedRun = Progress<RunState> & { state: RunState }

const RULES = { store: required(aStore), id: required(aName), ttlMs: aPositiveDuration, leaseMs: aPositiveDuration }

const WEEK_MS = 7 * 86_400_000

export const unknownResult = (toolCallId: string): ToolResult => ({
  toolCallId,
  result: null,
  error:
    'Outcome unknown: this call had started when the run was cut off. It may or may not have taken effect, so check ' +
    'before you repeat it',
})

/** Of what a model is told. A restarted program may give its messages new ids and times. */
function digestOf(messages: readonly Message[]): string {
  // Loading it with the package would add a tenth to the time of an import.
  const hash = process.getBuiltinModule('node:crypto').createHash('sha256')
  for (const { role, content, toolCalls = [], parts = [] } of messages) {
    const media = parts.flatMap((part) => (part.type === 'image' || part.type === 'file' ? part : []))
    const sources = media.map(({ data, url }) =>
      data instanceof Uint8Array ? Buffer.from(data).toString('base64') : (data ?? url),
    )
    const calls = toolCalls.map(({ name, arguments: args }) => [name, sortedText(args)])
    hash.update(JSON.stringify([role, content, calls, sources]))
  }
  return hash.digest('base64url')
}

export class Checkpoint {
  private readonly native: NativeCheckpoint
  private readonly writer = new ProgressWriter()
  private readonly attendance = new AbortController()
  private writing: Promise<unknown> = Promise.resolve()
  private queued: Promise<unknown> | undefined

  static check(options: CheckpointOptions): void {
    checkOptions('agent.run: `checkpoint`', options, RULES)
  }

  constructor({ store, id, ttlMs = WEEK_MS, leaseMs = 10_000 }: CheckpointOptions, principal: string | undefined) {
    const ledger = encodeOptions({ name: 'checkpoint', ttlMs, leaseMs })
    this.native = new native.NativeCheckpoint(ledger, handleOf(store), principal, id)
  }

  /** Gives what an earlier call has saved. However it ends, `release` must follow. */
  async claim(input: readonly Message[], signal: AbortSignal | undefined): Promise<SavedRun | undefined> {
    const texts = JSON.parse(await runJob(this.native.claim(digestOf(input)), signal)) as string[]
    const saved = texts.length > 0 ? (loadProgress(texts) as SavedRun) : undefined
    if (saved?.state.answer === undefined) runJob(this.native.attend(), this.attendance.signal).catch(() => {})
    return saved
  }

  /** One save is under way at a time, and those that are asked for meanwhile become one. */
  save(latest: () => SavedRun, isPaused = false): Promise<unknown> {
    this.queued ??= this.writing.then(() => {
      this.queued = undefined
      const run = latest()
      const pausedAs = isPaused ? digestOf(run.messages) : undefined
      const milestone = JSON.stringify({ pausedAs, isFinished: run.state.answer !== undefined })
      return this.writer.write(run, (text, isChange) => runJob(this.native.save(text, isChange, milestone)))
    })
    this.writing = this.queued
    return this.queued
  }

  release(): void {
    this.attendance.abort()
    this.native.release()
  }
}

/** Saves each call of a turn before it starts and when it has ended. */
export class TurnJournal {
  /** The results so far, in the order in which they came, so that each save only adds. */
  readonly results = new Map<string | undefined, Message>()
  /** The calls that an earlier driver had started, whether or not it saw them end. */
  readonly earlier: ReadonlySet<string | undefined>
  private readonly running: Set<string>
  private readonly artifacts: Artifact[]
  private readonly calls: number
  private readonly save: () => Promise<unknown>

  /** `current` gives the run, whose turn has its message at `at`. `from` is that turn as it was cut off. */
  constructor(checkpoint: Checkpoint, current: () => SavedRun, at: number, from?: SavedRun) {
    const { messages, artifacts } = current()
    for (const result of from?.messages.slice(at + 1) ?? []) this.results.set(result.toolCallId, result)
    this.running = new Set(from?.state.turn?.running)
    this.earlier = new Set([...this.results.keys(), ...this.running])
    this.artifacts = artifacts
    this.calls = messages[at]?.toolCalls?.length ?? 0
    this.save = () =>
      checkpoint.save(() => ({
        messages: messages.concat([...this.results.values()]),
        artifacts: this.artifacts.slice(),
        state: { ...current().state, turn: { at, running: [...this.running] } },
      }))
  }

  starting(id: string): Promise<unknown> {
    this.running.add(id)
    return this.save()
  }

  /** A call that has paused has no result, and has not run. */
  async ended(id: string, result: Message | undefined, task: { artifacts: Artifact[] | undefined }): Promise<void> {
    this.running.delete(id)
    if (result !== undefined) {
      this.results.set(id, result)
      takeArtifacts(task, this.artifacts)
    }
    // The end of the step saves the last call.
    if (this.results.size < this.calls) await this.save()
  }
}
