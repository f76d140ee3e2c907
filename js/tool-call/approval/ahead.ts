/** Tells ahead of a call whether it will need approval, for loops that ask before they run anything. */

import { argumentsProblem } from '../../pipeline/shapes.js'
import type { Exposure } from '../../protocol.js'
import { NEEDS_NO_APPROVAL } from '../../tools/tool.js'
import type { Tool, ToolCall } from '../../types.js'
import { check } from '../checked.js'
import { HIDDEN_HISTORY } from '../provenance/watchers.js'
import type { ToolSite } from '../site.js'
import { type Approver, approversOf } from './approvers.js'

export const approversFor = (site: ToolSite, { name }: Pick<ToolCall, 'name'>): Approver[] =>
  approversOf(site.plan, [site.find(name)])

/** The first that will ask. It judges the model's own call, so that a free one passes its hooks once only. */
export async function whoAsks(site: ToolSite, toolCall: ToolCall): Promise<Approver | undefined> {
  const approvers = approversFor(site, toolCall)
  if (approvers.length === 0 || argumentsProblem(toolCall) !== undefined) return undefined
  const tool = site.find(toolCall.name)
  if (tool !== undefined && NEEDS_NO_APPROVAL in tool) return undefined
  const checked = tool && (await check(tool, toolCall.arguments ?? {}))
  if (typeof checked === 'string') return undefined
  const call = { id: toolCall.id, name: toolCall.name, arguments: checked?.output ?? toolCall.arguments }
  for (const approver of approvers) {
    if (!(await approver.isApproved(call, site.context))) return approver
    const exposure = site.conversation && JSON.stringify(await exposureOf(site, tool))
    if (exposure && approver.engine.asksAfter(call.name, exposure)) return approver
  }
  return undefined
}

/** A site that does not follow its conversation cannot vouch for it. */
export async function exposureOf({ conversation }: ToolSite, tool: Tool | undefined): Promise<Exposure> {
  const sources = (await conversation?.seen()) ?? [HIDDEN_HISTORY]
  return { readOnly: tool?.readOnly === true, sources: sources.map((source) => source.toWellFormed()) }
}
