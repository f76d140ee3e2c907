/** A tool's result as the subject of an inspection, and the way back. */

import { type GuardrailError, messageOf } from '../../errors.js'
import type { GuardedRun } from '../../tool-call/guarded-run.js'
import { plansAround, type ToolSite } from '../../tool-call/site.js'
import type { ToolCallTask } from '../../tool-call/task.js'
import { ToolOutput } from '../../tools/tool.js'
import { toolMessage } from '../../tools/tool-message.js'
import type { ToolResult } from '../../types.js'
import { redactBeside } from '../redaction.js'
import { Inspection, subjectOf } from './inspection.js'
import { asData, hasShapeOf } from './replaced-data.js'

/** Gives the result itself if it passes, or else its replacement or the block. */
async function inspect(
  task: GuardedRun | ToolCallTask,
  site: ToolSite,
  tool: string | undefined,
  result: ToolResult,
): Promise<ToolResult | GuardrailError> {
  const { plan, principal, metadata } = site
  const { content } = toolMessage(result)
  const [text, placeholders, unredacted] = await redactBeside(plansAround(site), site, content).then(
    ([hidden, used]) => [hidden, used, undefined] as const,
    (error: unknown) => [content, undefined, { error }] as const,
  )
  if (task.stopped) return result
  const subject = subjectOf('toolResult', String(text), { tool, isError: result.error !== undefined })
  const inspection = new Inspection(
    { plan, principal, metadata, placeholders, ...(unredacted && { unredacted }) },
    'texts',
    [subject],
  )
  const finding = (await task.attend(inspection).inspect()).get(0)
  if (typeof finding !== 'string') return finding?.error ?? result
  const replaced = placeholders?.restore({ content: finding }).content ?? finding
  return result.error === undefined
    ? { ...result, result: asData(replaced, result.result) }
    : { ...result, error: replaced }
}

export async function checkToolResult(run: GuardedRun, failure: { error: unknown } | undefined): Promise<void> {
  const { chain, value, tool } = run
  const isOutput = value instanceof ToolOutput
  const given: ToolResult = { toolCallId: chain.id, result: isOutput ? value.result : value }
  if (failure !== undefined) given.error = messageOf(failure.error)
  const checked = await inspect(run, chain.site, tool.name, given)
  if (checked === given) return
  if (checked instanceof Error) throw checked
  if (checked.error !== undefined) throw new Error(checked.error)
  if (!hasShapeOf(given.result, checked.result)) chain.site.noteReshaped?.()
  run.value = isOutput ? new ToolOutput(checked.result, value.parts) : checked.result
}

export async function checkReportedResult(task: ToolCallTask): Promise<string | undefined> {
  const given = task.toolResult as ToolResult
  const { toolCallId } = given
  const calls = task.context.messages?.flatMap(({ toolCalls }) => toolCalls ?? [])
  const checked = await inspect(task, task.site, calls?.findLast(({ id }) => id === toolCallId)?.name, given)
  task.toolResult = checked instanceof Error ? { toolCallId, result: null, error: checked.message } : checked
  return checked instanceof Error ? checked.message : undefined
}
