/**
 * A sub-agent's pause as its parent's. The delegation ends with a marked result, and the run stops after that turn.
 * A resume makes the call again, which goes on with the sub-agent's task, and its result replaces the marked one.
 */

import { BUILTIN } from '../brand.js'
import { native } from '../native.js'
import { type Builtin, Plan } from '../pipeline/plan.js'
import { APPROVERS } from '../tool-call/approval/approvers.js'
import type { CompletionResponse, Message } from '../types.js'
import { CONTINUES, delegatedIn } from './delegated-mark.js'
import { offerFor } from './resume.js'
import type { Run } from './run.js'
import { Turn } from './turn.js'

/** Takes the sub-agents' answers out of the run's `decisions`, and lets their tasks go on. */
export async function resumeDelegated(run: Run): Promise<{ turn: Turn; reply: CompletionResponse; at: number }> {
  const { messages, unpaired } = run
  const marks = delegatedIn(messages)
  const at = messages.findLastIndex(({ role }) => role === 'assistant')
  const { content = '', toolCalls = [] } = messages[at] ?? {}
  const reply: CompletionResponse = { id: '', content, toolCalls, finishReason: 'tool_calls' }
  const open = toolCalls.filter(({ id }) => marks.has(id))
  const { context, asker, request } = await offerFor(run, { at, reply, open })
  // The delegations have passed approval once, so this turn has none, and for that reason no other tool.
  const tools = [...(request.tools ?? []), ...run.setup.tools].filter((tool) => CONTINUES in tool)
  const turn = new Turn(run, { context, asker, request: { ...request, tools } }, at)
  turn.plan = new Plan(
    'Agent',
    turn.plan.list.filter((item) => !APPROVERS.has(item[BUILTIN] as Builtin)),
  )
  turn.resumed = new Map()
  turn.continued = new Map()
  for (const [id, { taskId, pauses, steps, counts }] of marks) {
    const decisions = run.decisions.filter((decision) => pauses.includes(native.pauseOf(decision.id)))
    run.decisions = run.decisions.filter((decision) => !decisions.includes(decision))
    run.steps = Math.max(run.steps, Number(steps) || 0)
    run.counts = { ...counts, ...run.counts }
    turn.continued.set(id, { taskId, decisions })
  }
  const { length } = messages
  await run.runTools(turn, open)
  const results = messages.splice(length)
  if (turn.failure !== undefined) throw turn.failure.error
  for (const result of results) {
    const isIt = ({ toolCallId }: Message): boolean => toolCallId === result.toolCallId
    for (const list of [messages, unpaired ?? messages]) list[list.findLastIndex(isIt)] = result
  }
  return { turn, reply, at }
}
