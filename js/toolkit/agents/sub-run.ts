/** One run of a sub-agent. If the agent has a store, the run is a task there. See src/toolkit/delegation/task.rs. */

import { type Abortable, unwatch, watch } from '../../abort.js'
import type { Agent } from '../../agent/agent.js'
import { type Progress, ProgressWriter, saveProgress } from '../../agent/progress.js'
import { type AgentResult, LISTENERS } from '../../agent/run.js'
import { sumUsage } from '../../agent/usage.js'
import type { NativeTask } from '../../binding.js'
import { save } from '../../data.js'
import { runJob } from '../../driver/job.js'
import { messageOf } from '../../errors.js'
import { native } from '../../native.js'
import { handleOf, memoryStore, type Store } from '../../stores/store.js'
import { UNATTENDED } from '../../tool-call/approval/unattended.js'
import { type Artifact, mergeArtifacts, storable } from '../../tool-call/artifacts.js'
import { descend } from '../../tool-call/provenance/conversation.js'
import { hasWatchers } from '../../tool-call/provenance/watchers.js'
import type { Interrupt, Resume } from '../../tool-call/site.js'
import type { Metadata, Usage } from '../../types.js'
import type { Caller } from './caller.js'
import { findingsOf } from './findings.js'

export type Ending =
  | { is: 'completed'; response: string; artifacts: Artifact[] }
  | { is: 'failed' | 'interrupted'; error: string }
  | { is: 'aborted' }

const CUT_SHORT: Partial<Record<AgentResult['finishReason'], string>> = {
  length: 'its answer was cut off at the token limit',
  content_filter: 'its answer was blocked by a content filter',
  error: 'its model reported an error',
}

export const taskIn = (store: Store, { team, call }: Caller, id: string): NativeTask =>
  new native.NativeTask(store === team.spareStore ? team.spareLedger : team.ledger, handleOf(store), call.principal, id)

export class SubRun {
  /** Set once it has begun in a store. */
  taskId: string | undefined
  /** What it has paused for. */
  interrupts: Interrupt[] = []
  /** Set if it failed before it had saved a step. */
  failedAtOnce: { error: unknown } | undefined
  private readonly resume: Resume[] | undefined
  private readonly caller: Caller
  private readonly name: string
  private readonly agent: Agent
  private readonly from: Progress
  private readonly metadata: Metadata
  private latest: Progress
  private readonly controller = new AbortController()
  private task: NativeTask | undefined
  private readonly writer = new ProgressWriter()
  private hasLog = false
  private label: string | undefined
  /** Tokens that were spent when no run was there to count them. */
  private uncounted: Usage | undefined

  constructor(caller: Caller, name: string, agent: Agent, from: Progress, resume?: Resume[]) {
    this.resume = resume
    this.caller = caller
    this.name = name
    this.agent = agent
    this.from = from
    this.latest = from
    this.metadata = caller.handDown()
    const { run, call } = caller
    if (run?.isHeard) {
      LISTENERS.set(this.metadata, (event) =>
        run.tell({ type: 'sub_agent', data: { agent: name, toolCallId: call.id as string, event } }),
      )
    }
  }

  /** Rejects if the agent has a store that cannot be reached. Otherwise `finish` must follow. */
  async begin(label: string | undefined): Promise<void> {
    this.label = label
    // A task that is continued has results from before, which may not have been followed.
    const isNew = this.from.messages.every(({ role }) => role !== 'tool')
    if (hasWatchers()) await descend(this.caller.call, this.metadata, isNew)
    if (this.agent.store !== undefined) await this.beginIn(this.agent.store)
  }

  private async beginIn(store: Store): Promise<void> {
    const id = `${this.name}:${native.randomId()}`
    const task = taskIn(store, this.caller, id)
    await runJob(task.begin(this.label, saveProgress(this.latest)))
    this.task = task
    this.taskId = id
  }

  /** Runs the agent and records how that ended. It never rejects. */
  async finish(inBackground: boolean): Promise<Ending> {
    const { task, controller } = this
    if (inBackground || this.caller.pausable === undefined) UNATTENDED.add(this.metadata)
    const watches = this.watches(inBackground)
    for (const [signal, target] of watches) watch(signal, target)
    const attendance = task && new AbortController()
    if (task !== undefined) {
      const stop = (): void => controller.abort(new DOMException('The task was aborted', 'AbortError'))
      runJob(task.attend(), attendance?.signal).then(stop, () => {})
    }
    const ending = await this.withFindings(await this.execute())
    for (const [signal, target] of watches) unwatch(signal, target)
    await this.record(ending, inBackground)
    attendance?.abort()
    return ending
  }

  /** A background task outlives the runs above it, but not an abort of one that is still under way. */
  private watches(inBackground: boolean): [AbortSignal, Abortable][] {
    const { controller, caller } = this
    if (!inBackground) return caller.call.signal ? [[caller.call.signal, controller]] : []
    return caller.runs.flatMap((run): [AbortSignal, Abortable][] => {
      const abort = (reason: unknown): unknown => run.isOver || controller.abort(reason)
      return run.options.signal ? [[run.options.signal, { abort }]] : []
    })
  }

  private async execute(): Promise<Ending> {
    const { caller, from } = this
    const { signal } = this.controller
    try {
      const result = await this.agent.run(from.messages, {
        signal,
        principal: caller.call.principal,
        metadata: this.metadata,
        resume: this.resume,
        middleware: caller.inheritance(),
        onUsage: (usage) => this.count(usage),
        onStep: (messages, artifacts) => this.saveStep({ messages, artifacts }),
      })
      return this.endingOf(result)
    } catch (error) {
      if (this.latest === from) this.failedAtOnce = { error }
      return signal.aborted ? { is: 'aborted' } : this.failure(messageOf(error))
    }
  }

  /** Work that stopped halfway is reported, and becomes a task even without a store, so that it can go on. */
  private async withFindings(ending: Ending): Promise<Ending> {
    if (!('error' in ending)) return ending
    try {
      const findings = findingsOf(this.latest)
      if (findings === undefined) return ending
      const { team } = this.caller
      if (this.task === undefined) {
        team.spareStore ??= memoryStore()
        await this.beginIn(team.spareStore)
      }
      return { ...ending, error: `${ending.error}\n\n${findings}`.toWellFormed() }
    } catch {
      // A history that JSON has no form for can be neither shown nor kept.
      return ending
    }
  }

  private count(usage: Usage): void {
    const run = this.caller.runs.find(({ isOver }) => !isOver)
    if (run === undefined) this.uncounted = sumUsage(this.uncounted, usage)
    else run.addUsage(usage)
  }

  private async saveStep({ messages, artifacts }: Progress): Promise<void> {
    const { task } = this
    this.latest = { messages, artifacts: mergeArtifacts(this.from.artifacts, artifacts) }
    if (task === undefined) return
    const saving = await this.writer.write(this.latest, (text, isChange) => runJob(task.save(text, isChange)))
    this.hasLog ||= saving === 'logged'
    if (saving === 'lost') this.controller.abort(new DOMException('The task has expired', 'AbortError'))
  }

  private endingOf({ finishReason, content, interrupts, artifacts: made }: AgentResult): Ending {
    if (finishReason === 'interrupted') {
      this.interrupts = interrupts.map((interrupt) => ({ agent: this.name, ...interrupt }))
      const tools = [...new Set(interrupts.map(({ toolCall }) => `"${toolCall.name}"`))].join(', ')
      const error =
        `Sub-agent "${this.name}" stopped because its call to ${tools} needs approval, which a sub-agent cannot ask ` +
        'for. That call was not run. Tell the user, or do it another way.'
      return { is: 'interrupted', error }
    }
    const problem = CUT_SHORT[finishReason]
    if (problem !== undefined) return this.failure(content ? `${problem}. It began: ${content}` : problem)
    const artifacts = mergeArtifacts(this.from.artifacts, made)
    const response = content.trim() ? content : `The sub-agent gave no text, and ${artifacts.length} artifact(s).`
    return { is: 'completed', response: response.toWellFormed(), artifacts }
  }

  private failure(why: string): Ending {
    return { is: 'failed', error: `Sub-agent "${this.name}" failed: ${why}`.toWellFormed() }
  }

  /** If the store does not take the ending, the task shows as expired, and can go on from its last saved step. */
  private async record(ending: Ending, inBackground: boolean): Promise<void> {
    if (this.task === undefined) return
    const state = ending.is === 'completed' ? { ...ending, artifacts: save(storable(ending.artifacts)) } : ending
    try {
      const progress = this.hasLog ? saveProgress(this.latest) : undefined
      await runJob(this.task.end(JSON.stringify({ state, usage: this.uncounted }), progress, inBackground))
    } catch (error) {
      const message = `The end of a task of "${this.name}" could not be recorded: ${messageOf(error)}`
      process.emitWarning(message, { type: 'HooklineWarning', code: 'HOOKLINE_TASK_NOT_RECORDED' })
    }
  }
}
