/** Keeps a loop that is not ours from running a tool that a hook took away. */

import type { Plan } from '../pipeline/plan.js'
import { isRefused } from '../pipeline/routes.js'
import type { CompletionRequest, ToolCall } from '../types.js'

/** The names of the caller's tools that the model was not offered. One that access rules kept back refuses its own calls. */
export function withheldTools(plan: Plan, given: CompletionRequest, sent: CompletionRequest['tools']): string[] {
  const offered = new Set(sent?.map(({ name }) => name))
  return given.tools?.filter((tool) => !offered.has(tool.name) && !isRefused(plan, tool)).map(({ name }) => name) ?? []
}

/** Such a loop would run a tool that was not offered. Under a name that it does not know, the call is refused. */
export function disarm<T extends { toolCalls?: ToolCall[] }>(body: T, withheld: readonly string[]): T {
  if (!body.toolCalls?.some(({ name }) => withheld.includes(name))) return body
  const rename = (call: ToolCall): ToolCall =>
    withheld.includes(call.name) ? { ...call, name: `not_offered_${call.name}`.slice(0, 64) } : call
  return { ...body, toolCalls: body.toolCalls.map(rename) }
}
