/** Genkit's tool calls through the pipeline, with its interrupts as the way to pause. */

import {
  type GenerateMiddlewareDef,
  type MessageData,
  ToolInterruptError,
  type ToolRequestPart,
  type ToolResponsePart,
} from 'genkit'
import { type Adapter, Blocks, Data, type FrameworkTool, type Resuming, Tools } from '../../adapter/index.js'
import { type CallOptions, ConfigurationError, type Schema, ToolOutput, ToolPausedError } from '../../index.js'
import { PARTS } from './blocks.js'
import { readMessages } from './request.js'

type Hook = NonNullable<GenerateMiddlewareDef['tool']>

/** What the other hooks have seen of one `generate` call. */
export interface Run {
  adapter: Adapter
  thread: string
  options(): CallOptions
  messages: MessageData[]
  definitionOf(name: string): Promise<{ description: string | undefined; schema: Schema | undefined }>
}

const isControl = (error: unknown): boolean => Data.isRecord(error) && error.name === 'ToolInterruptError'

const argumentsOf = (input: unknown): Record<string, unknown> =>
  Data.isRecord(input) ? input : input == null || input === '' ? {} : { input }

/** The person's answer, if the call is the restart of one that hookline paused. */
function approvalOf({ toolRequest, metadata }: ToolRequestPart): Resuming {
  const { approvalId: id, approver } = (metadata?.interrupt ?? {}) as { approvalId?: string; approver?: string }
  const resumed = metadata?.resumed
  if (id === undefined || !resumed) return {}
  // It only names the pause. An answer counts for nothing where staff decide, and elsewhere a no is the safe one.
  if (approver === 'staff') return { answer: { id, approved: false } }
  const answer = resumed === true ? { approved: true } : (resumed as Record<string, unknown>)
  const approved = answer.approved ?? answer.toolApproved
  if (typeof approved !== 'boolean') {
    throw new ConfigurationError(
      `To restart the call to "${toolRequest.name}", give { approved: true } or { approved: false }`,
    )
  }
  const edited = metadata?.replacedInput === undefined ? undefined : argumentsOf(toolRequest.input)
  return { answer: { id, approved, reason: answer.reason as string | undefined, arguments: edited } }
}

/** Genkit answers these calls itself. Their approvals must not stay open for a later restart. */
export async function denyResponded(run: Run, responses: readonly ToolResponsePart[] = []): Promise<void> {
  for (const { toolRequest, metadata } of responses.length > 0 ? (run.messages.at(-1)?.content ?? []) : []) {
    const pause = (metadata?.interrupt as { approvalId?: unknown } | undefined)?.approvalId
    if (toolRequest === undefined || typeof pause !== 'string') continue
    const { ref, name, input } = toolRequest
    if (!responses.some(({ toolResponse }) => toolResponse.name === name && toolResponse.ref === ref)) continue
    const toolCall = { id: ref ?? name, name, arguments: argumentsOf(input) }
    const messages = () => readMessages(run.messages)
    await run.adapter.pauses.deny(
      { toolCall, options: run.options(), isResumed: true, messages, find: () => undefined },
      { pause },
    )
  }
}

export async function runTool(run: Run, ...[part, context, next]: Parameters<Hook>): ReturnType<Hook> {
  const { adapter } = run
  const { ref, name } = part.toolRequest
  const approval = approvalOf(part)
  // As the model gave it. An edit reaches the tool only as part of an answer.
  const input = (approval.answer && part.metadata?.replacedInput) ?? part.toolRequest.input
  const given = argumentsOf(input)
  let response: ToolResponsePart | undefined
  let parts: ToolOutput['parts'] | undefined
  const { description, schema } = await run.definitionOf(name)
  const tool: FrameworkTool = {
    description,
    check: Data.isRecord(input) ? adapter.checkAhead(schema) : undefined,
    schema: () => (Data.isRecord(input) ? schema : undefined),
    async run(args, call) {
      const changed = Data.isRecord(input) || !('input' in args) ? args : args.input
      const toolRequest = { ...part.toolRequest, input: Data.equals(args, argumentsOf(input)) ? input : changed }
      response = await next({ ...part, toolRequest }, { ...context, abortSignal: call.signal })
      if (Object.keys(response?.metadata ?? {}).length > 0) Tools.keepFromCache(call)
      const { output, content } = response?.toolResponse ?? {}
      parts = content && Blocks.read(PARTS, content).parts
      return parts ? new ToolOutput(output, parts) : output
    },
  }
  const end = await adapter.callTool(
    {
      toolCall: { id: ref ?? name, name, arguments: given },
      options: run.options(),
      // Genkit's `next` is tied to the tool that the model called.
      find: (wanted) => (wanted === name ? tool : undefined),
      messages: () => readMessages(run.messages),
      thread: run.thread,
      scope: run,
      run,
      turn: run.messages,
      isControl,
    },
    approval,
  )
  if (end.kind === 'threw') throw end.error
  if (end.kind === 'paused') {
    const { id: approvalId, ...question } = end.interrupt
    // Genkit cannot pause a restart, and its own error would not say why.
    if (approval.answer && question.approver === 'staff') throw new ToolPausedError(end.interrupt)
    throw new ToolInterruptError({ approvalId, ...question })
  }
  const head = { name, ...(ref !== undefined && { ref }) }
  if (end.kind === 'failed') return { toolResponse: { ...head, output: end.message }, metadata: { isError: true } }
  if (response && Data.equals(end.result, response.toolResponse.output) && Data.equals(end.parts, parts))
    return response
  const content = end.parts?.length ? { content: Blocks.write(PARTS, { parts: end.parts }) } : undefined
  return { ...response, toolResponse: { ...head, output: end.result, ...content } }
}
