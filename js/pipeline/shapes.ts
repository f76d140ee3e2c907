/** Checks what hooks and providers return. Each check gives the problem, or nothing if there is none. */

import { isRecord } from '../data.js'
import { HooklineError, kindOf } from '../errors.js'
import { aSignal } from '../options.js'
import { FinishReasonValues } from '../protocol.js'
import type { FinishReason, Provider, ToolCall } from '../types.js'

export type Check = (value: unknown) => string | undefined

const wrong = (field: string, expected: string, value: unknown): string =>
  `\`${field}\` must be ${expected}, not ${kindOf(value)}`

const notA = (expected: string, value: unknown): string => `it must be ${expected}, not ${kindOf(value)}`

export const contextProblem: Check = (context) => {
  if (!isRecord(context)) return notA('the context', context)
  if (!Array.isArray(context.messages)) return wrong('messages', 'an array', context.messages)
  if (!Array.isArray(context.tools)) return wrong('tools', 'an array', context.tools)
  if (!isRecord(context.request)) return wrong('request', 'an object', context.request)
  if (!isRecord(context.metadata)) return wrong('metadata', 'an object', context.metadata)
  const { systemPrompt, principal, signal } = context
  if (signal !== undefined && !aSignal.test(signal)) return wrong('signal', aSignal.expected, signal)
  if (systemPrompt !== undefined && typeof systemPrompt !== 'string')
    return wrong('systemPrompt', 'a string', systemPrompt)
  if (principal === undefined || (typeof principal === 'string' && principal !== '')) return undefined
  return wrong('principal', 'a non-empty string', principal)
}

export const requestProblem: Check = (request) => {
  if (!isRecord(request)) return notA('an object', request)
  const { messages, tools } = request
  return tools === undefined || Array.isArray(tools) ? messagesProblem(messages) : wrong('tools', 'an array', tools)
}

export function messagesProblem(messages: unknown): string | undefined {
  if (!Array.isArray(messages)) return wrong('messages', 'an array', messages)
  for (let at = 0; at < messages.length; at++) {
    const message: unknown = messages[at]
    if (!isRecord(message)) return wrong(`messages[${at}]`, 'an object', message)
    const { role, content } = message
    if (typeof content !== 'string') return wrong(`messages[${at}].content`, 'a string', content)
    if (role !== 'user' && role !== 'assistant' && role !== 'tool' && role !== 'system') {
      return `\`messages[${at}].role\` must be 'system', 'user', 'assistant' or 'tool'`
    }
    if (message.parts === undefined && message.toolCalls === undefined) continue
    const problem = listsProblem(message)
    if (problem !== undefined) return `in \`messages[${at}]\`, ${problem}`
  }
  return undefined
}

export const toolCallProblem: Check = (call) => {
  if (!isRecord(call)) return notA('a tool call', call)
  if (typeof call.id !== 'string') return wrong('id', 'a string', call.id)
  return typeof call.name === 'string' ? undefined : wrong('name', 'a string', call.name)
}

export const toolResultProblem: Check = (result) => {
  if (!isRecord(result)) return notA('a tool result', result)
  if (typeof result.toolCallId !== 'string') return wrong('toolCallId', 'a string', result.toolCallId)
  const { error } = result
  return error === undefined || typeof error === 'string' ? undefined : wrong('error', 'a string', error)
}

function listsProblem({ toolCalls, parts }: Record<string, unknown>): string | undefined {
  if (parts !== undefined && !(Array.isArray(parts) && parts.every(isRecord)))
    return '`parts` must be an array of objects'
  if (toolCalls === undefined) return undefined
  if (!Array.isArray(toolCalls)) return wrong('toolCalls', 'an array', toolCalls)
  for (let at = 0; at < toolCalls.length; at++) {
    const problem = toolCallProblem(toolCalls[at])
    if (problem !== undefined) return `in \`toolCalls[${at}]\`, ${problem}`
  }
  return undefined
}

function endingProblem({ finishReason, usage }: Record<string, unknown>): string | undefined {
  if (finishReason != null && !FinishReasonValues.includes(finishReason as FinishReason)) {
    return `\`finishReason\` must be one of ${FinishReasonValues.join(', ')}`
  }
  if (usage == null) return undefined
  if (!isRecord(usage)) return wrong('usage', 'an object', usage)
  const isCount = (count: unknown): boolean => count == null || (Number.isFinite(count) && (count as number) >= 0)
  if (!isCount(usage.promptTokens)) return wrong('usage.promptTokens', 'a count', usage.promptTokens)
  return isCount(usage.completionTokens)
    ? undefined
    : wrong('usage.completionTokens', 'a count', usage.completionTokens)
}

export const responseProblem: Check = (response) => {
  if (!isRecord(response)) return notA('a response', response)
  if (typeof response.content !== 'string') return wrong('content', 'a string', response.content)
  if (response.finishReason == null) return '`finishReason` is missing'
  return listsProblem(response) ?? endingProblem(response)
}

export const chunkProblem: Check = (chunk) => {
  if (!isRecord(chunk)) return notA('a chunk', chunk)
  const { delta } = chunk
  if (!isRecord(delta)) return wrong('delta', 'an object', delta)
  if (delta.content != null && typeof delta.content !== 'string')
    return wrong('delta.content', 'a string', delta.content)
  return listsProblem(delta) ?? endingProblem(chunk)
}

/** The only argument of a call that a built-in has refused. Its value, the reason, outlasts any translation. */
export const REFUSED = 'hookline_refused'

export function refusalOf(call: { arguments?: unknown }): string | undefined {
  const reason = isRecord(call.arguments) ? call.arguments[REFUSED] : undefined
  return typeof reason === 'string' ? reason : undefined
}

/** Why a call's arguments cannot be used. That is the model's mistake, so it gets an error result and no error. */
export function argumentsProblem(call: ToolCall): string | undefined {
  if (call.invalidArguments !== undefined) return call.invalidArguments
  const args: unknown = call.arguments
  return args === undefined || isRecord(args) ? refusalOf(call) : `they must be a JSON object, not ${kindOf(args)}`
}

export function invalidReply(provider: Pick<Provider, 'name'>, problem: string): HooklineError {
  return new HooklineError('INVALID_REPLY', `Provider "${provider.name}" gave a malformed reply: ${problem}`)
}

export function invalidRequest(problem: string): HooklineError {
  return new HooklineError('INVALID_REQUEST', `The request is malformed: ${problem}`)
}
