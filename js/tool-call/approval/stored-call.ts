/** Writes a run's arguments and outcome as text for the ledger, and reads them back. */

import { copy, equalsCopy, load, save } from '../../data.js'
import type { ErrorCode } from '../../error-codes.js'
import { HooklineError, messageOf } from '../../errors.js'
import { native } from '../../native.js'
import type { StoredRun } from '../../protocol.js'
import type { Tool, ToolCallInfo } from '../../tools/tool.js'
import { ToolError, type ToolErrorKind } from '../../tools/tool-error.js'
import { toolMessage } from '../../tools/tool-message.js'
import type { ToolCall } from '../../types.js'
import { argumentsFrom, check, inputBehind, sortedText } from '../checked.js'
import type { GuardedRun, SavedResult } from '../guarded-run.js'
import type { Interrupt } from '../site.js'

type Args = Record<string, unknown>

/** What the tool gets, or, if that cannot be stored, what its schema makes it from. */
type StoredArguments = { output: Args; input?: undefined } | { output?: undefined; input: Args }

interface Outcome extends SavedResult {
  error?: { message: string; kind?: ToolErrorKind; code?: ErrorCode; errorName?: string; payload?: unknown }
}

const asJson = <T>(value: T): T => JSON.parse(JSON.stringify(value)) as T

const unstorable = (tool: string): ToolError =>
  ToolError.invalidInput(`The call to "${tool}" needs approval, but its arguments cannot be stored as JSON`)

export function saveOrThrow(tool: string, value: unknown): string {
  const saved = save(value)
  if (saved === undefined) throw unstorable(tool)
  return saved
}

/** The same for calls with the same id, tool and arguments, and the same `turn`. */
export function digestOf({ id, name, arguments: args }: ToolCall, turn?: string): string {
  const text = sortedText([turn, id, name, args])
  if (text === undefined) throw unstorable(name)
  return native.pauseNamed(text)
}

export function saveArguments({ tool, args, chain }: GuardedRun): Pick<StoredRun, 'arguments' | 'input'> {
  const input = chain.inputFor(tool, args)
  const output = save({ output: args })
  if (output === undefined) return { arguments: saveOrThrow(tool.name, { input }) }
  return { arguments: output, input: equalsCopy(args, input) ? undefined : save(input) }
}

function readArguments(stored: StoredRun): { output: Args | undefined; input: Args } {
  const { output, input } = load(stored.arguments) as StoredArguments
  return { output, input: stored.input === undefined ? (input ?? output) : (load(stored.input) as Args) }
}

export const inputOf = (stored: StoredRun): Args => readArguments(stored).input

function shown(stored: StoredRun): Args {
  const { output, input } = readArguments(stored)
  return asJson(output ?? input)
}

export function interruptOf(toolCallId: string, stored: StoredRun): Interrupt {
  const toolCall = { id: toolCallId, name: stored.tool, arguments: shown(stored) }
  const why = stored.why && { why: stored.why.text, untrusted: stored.why.untrusted }
  return { id: stored.id, toolCall, ...(stored.staff && { approver: 'staff' as const }), ...why }
}

/** A person's arguments as input for the schema, or nothing if they are the ones shown. */
export function editOf(stored: StoredRun, edited: Args | undefined): Args | undefined {
  const output = shown(stored)
  if (edited === undefined || equalsCopy(edited, output)) return undefined
  const tool = { name: stored.tool } as Tool
  return inputBehind(edited, { tool, input: inputOf(stored), output }, tool)
}

export async function validated(tool: Tool, input: Args): Promise<Args> {
  const checked = await check(tool, input)
  if (typeof checked !== 'string') return checked.output
  throw ToolError.invalidInput(`The approved arguments for tool "${tool.name}" are invalid: ${checked}`)
}

/** The arguments that were approved. */
export async function argumentsOf(tool: Tool, stored: StoredRun): Promise<Args> {
  const { output, input } = stored.edit === undefined ? readArguments(stored) : { input: load(stored.edit) as Args }
  return argumentsFrom({ tool, input, output: output ?? (await validated(tool, input)) })
}

/** A precondition that throws says nothing: the tool will meet the same trouble, and report it. */
export async function preconditionOf(tool: Tool, args: Args, call: ToolCallInfo): Promise<string | undefined> {
  try {
    const text = await tool.precondition?.(copy(args), call)
    return typeof text === 'string' ? text.toWellFormed() : undefined
  } catch {
    return undefined
  }
}

/** A result that would not come back the same is kept as the text that the model gets. */
export function saveOutcome({ savedResult, chain }: GuardedRun, thrown: { error: unknown } | undefined): string {
  const { result, parts, artifacts } = savedResult
  if (thrown !== undefined) {
    const { error } = thrown
    const { code, kind, errorName, payload } = (error instanceof HooklineError ? error : {}) as Partial<ToolError>
    const known = { message: messageOf(error), code, kind, errorName }
    return save({ error: { ...known, payload }, artifacts }) ?? (save({ error: known, artifacts }) as string)
  }
  const exact = save(savedResult)
  if (exact !== undefined) return exact
  const { content, isError } = toolMessage({ toolCallId: chain.id, result })
  const outcome: Outcome = isError ? { error: { message: content }, artifacts } : { result: content, artifacts }
  return save({ ...outcome, parts }) ?? (save(outcome) as string)
}

/** Gives the run its recorded result, or throws the recorded error. */
export function replayOutcome(run: GuardedRun, saved: string): void {
  const { error, ...result } = load(saved) as Outcome
  run.savedResult = result
  if (error === undefined) return
  const { message, kind, code, ...declared } = error
  if (kind !== undefined) throw Object.assign(new ToolError(kind, message), declared)
  throw code === undefined ? new Error(message) : new HooklineError(code, message)
}
