/** Holds what a command or its middleware returns and throws to what the command declares. */

import type { ErrorCode } from '../../error-codes.js'
import { HooklineError, messageOf } from '../../errors.js'
import { ToolPausedError } from '../../tool-call/site.js'
import { validate } from '../../tools/schema.js'
import { type ToolCallInfo, ToolOutput } from '../../tools/tool.js'
import { ToolError } from '../../tools/tool-error.js'
import type { Command } from './command.js'

export async function checkResult(command: Command | undefined, returned: unknown): Promise<unknown> {
  const schema = command?.spec.result
  if (schema === undefined) return returned
  const validation = await validate(schema, returned instanceof ToolOutput ? returned.result : returned)
  if (validation.problem !== undefined) {
    throw new ToolError('invalid-result', `Invalid result of tool "${command?.tool.name}": ${validation.problem}`)
  }
  return returned instanceof ToolOutput ? new ToolOutput(validation.value, returned.parts) : validation.value
}

const REFUSALS: ErrorCode[] = [
  'APPROVAL_DENIED',
  'BLOCKED',
  'RATE_LIMITED',
  'REQUEST_TOO_LARGE',
  'BUDGET_EXCEEDED',
  'CIRCUIT_OPEN',
  'TIMEOUT',
]

/** Whether a built-in has denied the call, or something has run out. */
const isRefusal = (error: unknown): boolean => error instanceof HooklineError && REFUSALS.includes(error.code)

/** What the caller gets for `error`. Without a `command`, a declared error is taken as it is. */
export async function toToolError(error: unknown, command: Command | undefined, call: ToolCallInfo): Promise<unknown> {
  if (error instanceof ToolPausedError) return error
  if (error instanceof ToolError) {
    const problem = error.kind === 'custom-error' && command !== undefined && (await undeclared(error, command))
    return problem ? new ToolError('invalid-result', `"${command.tool.name}" ${problem}`, { cause: error }) : error
  }
  const isCancelled = (error as Error | undefined)?.name === 'AbortError' || (call.signal?.aborted ?? false)
  const kind = isCancelled || isRefusal(error) ? 'constraint-violation' : 'invalid-result'
  return new ToolError(kind, messageOf(error), { cause: error })
}

async function undeclared({ errorName = '', payload }: ToolError, { spec }: Command): Promise<string | undefined> {
  const schema = spec.errors && Object.hasOwn(spec.errors, errorName) ? spec.errors[errorName] : undefined
  if (schema === undefined) return `failed with "${errorName}", which is not one of its \`errors\``
  const { problem } = await validate(schema, payload)
  return problem && `failed with "${errorName}", but the payload is invalid: ${problem}`
}
