/** The tools of one `agents()`, as the model sees them. */

import { planOf } from '../../agent/agent.js'
import { CONTINUES } from '../../agent/delegated-mark.js'
import { REACH, type Reaching } from '../../tool-call/provenance/watchers.js'
import type { JsonSchema } from '../../tools/schema.js'
import type { Tool } from '../../tools/tool.js'
import { Caller } from './caller.js'
import { collect } from './collect.js'
import { continueTask, delegate, resumeTask } from './delegate.js'
import { describeAgent, type Team } from './team.js'

export interface ToolNames {
  delegate(agent: string): string
  continue: string
  /** Only with `async`. */
  background: { check: string; wait: string; abort: string } | undefined
}

interface Args {
  task: string
  name?: string
  background?: boolean
  taskId: string
  instructions?: string
  taskIds?: string[]
  timeoutSeconds?: number
  waitFor?: string
}

const MAX_TASK_IDS = 1000

const text = (description: string): JsonSchema => ({ type: 'string', description })

const BACKGROUND = { type: 'boolean', description: 'Return a taskId at once, and let the task run on.' }
const TASK_IDS = {
  type: 'array',
  items: { type: 'string' },
  maxItems: MAX_TASK_IDS,
  description: 'The ids of the tasks.',
}

export function toolsOf(team: Team, names: ToolNames): Tool[] {
  const tool = (
    name: string,
    description: string,
    properties: Record<string, JsonSchema>,
    required: string[],
    execute: (caller: Caller, args: Args) => unknown,
    members = team.roster.names,
  ): Reaching => ({
    name,
    description,
    parameters: { type: 'object', properties, required },
    execute(args, call) {
      const caller = new Caller(team, call)
      return caller.continued ? resumeTask(caller, caller.continued) : execute(caller, args as unknown as Args)
    },
    ...(team.pausesParent && { [CONTINUES]: true }),
    [REACH]() {
      const agents = members.flatMap((member) => team.roster.find(member) ?? [])
      return { tools: agents.flatMap((agent) => agent.getTools()), plans: agents.map(planOf) }
    },
  })
  const background = names.background && { background: BACKGROUND }
  const tools = team.roster.names.map((agent) =>
    tool(
      names.delegate(agent),
      `Gives a task to the sub-agent "${agent}". ${describeAgent(team.roster.peek(agent)) ?? ''}`.trimEnd(),
      {
        task: { ...text('What to do, with all that the sub-agent needs to know.'), minLength: 1 },
        name: text('A short label for the task.'),
        ...background,
      },
      ['task'],
      (caller, args) =>
        delegate(caller, agent, args.task, { name: args.name, background: background && args.background }),
      [agent],
    ),
  )
  tools.push(
    tool(
      names.continue,
      'Retries a failed, aborted or expired task from its last saved step, or follows up on a completed one.',
      {
        taskId: text('The id that a delegation returned.'),
        instructions: text('What to do next. A completed task needs them.'),
        ...background,
      },
      ['taskId'],
      (caller, args) => continueTask(caller, args.taskId, args.instructions, background && args.background),
    ),
  )
  if (names.background === undefined) return tools
  const { check, wait, abort } = names.background
  const waiting = {
    taskIds: TASK_IDS,
    timeoutSeconds: { type: 'integer', description: 'The longest wait. With 0, or without it, there is no limit.' },
    waitFor: text('"all" (the default), or "first" to return as soon as one task settles.'),
  }
  return [
    ...tools,
    readOnly(
      tool(
        check,
        'Gives the status of background tasks, and any results, without waiting.',
        { taskIds: TASK_IDS },
        [],
        (caller, args) => collect(caller, args.taskIds, { to: 'check' }),
      ),
    ),
    readOnly(
      tool(wait, 'Waits until background tasks have settled, and gives their results.', waiting, [], waitForTasks),
    ),
    tool(
      abort,
      'Stops background tasks whose results are no longer needed.',
      { taskIds: TASK_IDS },
      [],
      (caller, args) => collect(caller, args.taskIds, { to: 'abort' }),
    ),
  ]
}

const readOnly = (tool: Tool): Tool => ({ ...tool, readOnly: true })

function waitForTasks(caller: Caller, { taskIds, timeoutSeconds = 0, waitFor }: Args): unknown {
  if (waitFor && waitFor !== 'all' && waitFor !== 'first') return { note: '`waitFor` must be "all" or "first".' }
  return collect(caller, taskIds, { to: 'wait', seconds: timeoutSeconds, first: waitFor === 'first' })
}
