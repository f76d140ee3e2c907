/** Starts and continues tasks. Whatever goes wrong is text for the model, so that it can correct itself. */

import type { Agent } from '../../agent/agent.js'
import { pairToolCalls } from '../../agent/history.js'
import { loadProgress, type Progress } from '../../agent/progress.js'
import { runJob } from '../../driver/job.js'
import { HooklineError, messageOf } from '../../errors.js'
import type { Resume } from '../../tool-call/site.js'
import type { ToolResult } from '../../types.js'
import type { ArtifactReport, Caller } from './caller.js'
import { invocationOf, type TaskStatus } from './collect.js'
import { SubRun, taskIn } from './sub-run.js'

/** What a delegation tool or `continue_task` gives. Without a store, only unfinished work has a `taskId` and `status`. */
export interface DelegationResult {
  response: string
  artifacts?: ArtifactReport[]
  taskId?: string
  status?: TaskStatus
  name?: string
}

interface Manner {
  name?: string | undefined
  background?: boolean | undefined
  /** For a task that has paused its parent. */
  resume?: Resume[]
}

/** See `Continuation` in src/toolkit/delegation/task.rs. */
type Continuation =
  | { refusal: string; refund: boolean }
  | { progress: string[]; label: string | null; completed: boolean; interrupted: boolean }

const NUDGE = 'Continue the task from where you stopped.'

const unapprovedResult = (toolCallId: string): ToolResult => ({
  toolCallId,
  result: null,
  error: 'This call was not run: it, or a call before it, needs an approval that you cannot ask for',
})

const unregistered = (name: string): DelegationResult => ({ response: `Sub-agent "${name}" is not registered.` })

function refunded(caller: Caller, response: string): DelegationResult {
  caller.refund()
  return { response }
}

export async function delegate(caller: Caller, name: string, task: string, manner: Manner): Promise<DelegationResult> {
  const refusal = caller.spend()
  if (refusal !== null) return { response: refusal }
  const agent = caller.team.roster.find(name)
  if (agent === undefined) return unregistered(name)
  if (manner.background && agent.store === undefined) {
    const advice = 'Delegate to it synchronously, without "background".'
    return refunded(caller, `Sub-agent "${name}" has no store, so it cannot run in the background. ${advice}`)
  }
  const history = agent.store === undefined ? caller.history() : []
  return start(caller, name, agent, { messages: [...history, { role: 'user', content: task }], artifacts: [] }, manner)
}

export async function continueTask(
  caller: Caller,
  taskId: string,
  instructions: string | undefined,
  background: boolean | undefined,
): Promise<DelegationResult> {
  const name = caller.team.roster.nameIn(taskId)
  if (name === undefined) return { response: 'That task id belongs to none of the sub-agents. Copy it exactly.' }
  const refusal = caller.spend()
  if (refusal !== null) return { response: refusal }
  const agent = caller.team.roster.find(name)
  if (agent === undefined) return unregistered(name)
  const store = agent.store ?? caller.team.spareStore
  const notKept = `Sub-agent "${name}" has no store, and that task is not kept here, so it cannot be continued. Delegate again.`
  if (store === undefined) return refunded(caller, notKept)
  const steering = instructions?.trim() ? instructions : undefined
  let from: Continuation
  try {
    const job = taskIn(store, caller, taskId).continuation(steering !== undefined)
    from = JSON.parse(await runJob(job, caller.call.signal)) as Continuation
  } catch (error) {
    return refunded(caller, `The task could not be read: ${messageOf(error)}`)
  }
  if ('refusal' in from && !from.refund && agent.store === undefined) return refunded(caller, notKept)
  if ('refusal' in from) return from.refund ? refunded(caller, from.refusal) : { response: from.refusal }

  const { messages: saved, artifacts } = loadProgress(from.progress)
  const messages = from.interrupted ? pairToolCalls(saved, unapprovedResult) : saved
  // A provider would take a history that ends with the model's own words for the start of its reply, or refuse it.
  const content = steering ?? (messages.at(-1)?.role === 'assistant' ? NUDGE : undefined)
  if (content !== undefined) messages.push({ role: 'user', content })
  const progress = { messages, artifacts: from.completed ? [] : artifacts }
  return start(caller, name, agent, progress, {
    name: from.label ?? undefined,
    background: background && agent.store !== undefined,
  })
}

/** Goes on with a task that has paused its parent. An answer that cannot be taken fails the parent's run, and can be given again. */
export async function resumeTask(
  caller: Caller,
  { taskId, decisions }: NonNullable<Caller['continued']>,
): Promise<DelegationResult> {
  const { team, call, pausable } = caller
  try {
    const name = team.roster.nameIn(taskId) ?? ''
    const agent = team.roster.find(name)
    const store = agent && (agent.store ?? team.spareStore)
    const job = store && taskIn(store, caller, taskId).continuation(true)
    const from = job && (JSON.parse(await runJob(job, call.signal)) as Continuation)
    if (agent && from && 'interrupted' in from && from.interrupted) {
      const manner = { name: from.label ?? undefined, resume: decisions }
      return await start(caller, name, agent, loadProgress(from.progress), manner)
    }
    if (decisions.length === 0)
      return { response: 'The task waited for approval, and has expired. That call was not run.' }
    const message =
      "The sub-agent's task that waited for this approval is not found: it is too old, someone else's, or in a store that this process lacks"
    throw new HooklineError('APPROVAL_NOT_FOUND', message)
  } catch (error) {
    if (pausable) pausable.failure ??= { error }
    throw error
  }
}

async function start(
  caller: Caller,
  name: string,
  agent: Agent,
  from: Progress,
  manner: Manner,
): Promise<DelegationResult> {
  const label = manner.name ? { name: manner.name } : {}
  const number = agent.store === undefined ? caller.nextNumber() : 0
  const subRun = new SubRun(caller, name, agent, from, manner.resume)
  try {
    await subRun.begin(label.name)
  } catch (error) {
    if (manner.resume) throw error
    return refunded(caller, `Sub-agent "${name}" could not be started: ${messageOf(error)}`)
  }
  // If the call was aborted meanwhile, nobody would learn the id, so the task ends as a waited one does.
  if (manner.background && !caller.call.signal?.aborted) {
    void subRun.finish(true)
    return { response: 'The task has started in the background.', taskId: subRun.taskId, status: 'pending', ...label }
  }
  const ending = await subRun.finish(false)
  const { taskId, interrupts, failedAtOnce } = subRun
  if (manner.resume && failedAtOnce) throw failedAtOnce.error
  const { pausable, call } = caller
  if (pausable && taskId !== undefined && interrupts.length > 0) {
    pausable.delegated ??= new Map()
    pausable.delegated.set(call.id as string, { taskId, interrupts })
    return { response: `Sub-agent "${name}" is waiting for a person's approval.`, ...label }
  }
  const task =
    taskId === undefined
      ? label
      : ({ taskId, status: ending.is === 'interrupted' ? 'failed' : ending.is, ...label } as const)
  if (ending.is === 'aborted') return { response: `The task of sub-agent "${name}" was aborted.`, ...task }
  if (ending.is !== 'completed') return { response: ending.error, ...task }
  const invocation = taskId === undefined ? `${name}_${number}` : invocationOf(name, taskId)
  return { response: ending.response, ...caller.receive(name, invocation, ending.artifacts), ...task }
}
