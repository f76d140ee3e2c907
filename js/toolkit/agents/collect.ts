/** Reports on background tasks. See src/toolkit/delegation/collect.rs. */

import { load } from '../../data.js'
import { runJob } from '../../driver/job.js'
import { callNative, type Handle, native } from '../../native.js'
import { handleOf } from '../../stores/store.js'
import type { Artifact } from '../../tool-call/artifacts.js'
import type { Usage } from '../../types.js'
import type { ArtifactReport, Caller } from './caller.js'

export type TaskStatus = 'pending' | 'aborting' | 'completed' | 'failed' | 'aborted' | 'expired' | 'unknown'

export interface TaskReport {
  taskId: string
  agent?: string
  name?: string
  status: TaskStatus
  response?: string
  artifacts?: ArtifactReport[]
  error?: string
}

/** What the tools that check, wait and abort give. */
export interface TaskReports {
  tasks?: TaskReport[]
  timedOut?: boolean
  note?: string
}

export type Wanted = { to: 'check' | 'abort' } | { to: 'wait'; seconds: number; first: boolean }

type Report = { status: TaskStatus; usage: Usage | null } & Record<
  'label' | 'response' | 'artifacts' | 'error',
  string | null
>

/** Names one run of a sub-agent in the names of its artifacts. */
export const invocationOf = (agent: string, taskId: string): string =>
  `${agent}_${taskId.slice(agent.length + 1, agent.length + 9)}`

export async function collect(caller: Caller, taskIds: string[] | undefined, wanted: Wanted): Promise<TaskReports> {
  if (!taskIds?.length) return { note: 'Give the `taskIds` that the delegation tools returned.' }
  const { roster, ledger } = caller.team
  const places = taskIds.map((taskId): [string, Handle<'store'> | undefined] => {
    const store = roster.find(roster.nameIn(taskId) ?? '')?.store
    return [taskId, store && handleOf(store)]
  })
  const job = callNative(() => native.collectTasks(ledger, caller.call.principal, places, JSON.stringify(wanted)))
  const { reports, timedOut } = JSON.parse(await runJob(job, caller.call.signal)) as {
    reports: Report[]
    timedOut: boolean
  }
  const tasks = reports.map((report, at) => present(caller, taskIds[at] as string, report))
  if (timedOut) return { tasks, timedOut, note: 'The time ran out. The tasks that are pending keep running.' }
  const isEarly = wanted.to === 'wait' && wanted.first && wanted.seconds >= 0
  if (!isEarly || !tasks.some(({ status }) => status === 'pending')) return { tasks }
  return { tasks, note: 'One task has settled. The tasks that are pending keep running.' }
}

function present(
  caller: Caller,
  taskId: string,
  { status, label, response, artifacts, error, usage }: Report,
): TaskReport {
  const agent = caller.team.roster.nameIn(taskId)
  if (usage !== null) caller.run?.addUsage(usage)
  return {
    taskId,
    ...(agent && { agent }),
    ...(label && { name: label }),
    status,
    ...(response && { response }),
    ...(agent && artifacts && caller.receive(agent, invocationOf(agent, taskId), load(artifacts) as Artifact[])),
    ...(error && { error }),
  }
}
