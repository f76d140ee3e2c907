/** Writes a run's arguments and outcome as text for the ledger, and reads them back. */

import { type Artifact, addArtifact, artifactsOf, storable } from '../../agent/artifacts.js'
import { toolMessage } from '../../agent/history.js'
import { equalsCopy, load, save } from '../../data.js'
import type { GuardedRun } from '../../driver/guarded-run.js'
import { HooklineError, messageOf } from '../../errors.js'
import type { Interrupt } from '../../tools/chain.js'
import { argumentsFrom, check, inputBehind } from '../../tools/checked.js'
import { type Tool, ToolOutput } from '../../tools/tool.js'
import { ToolError, type ToolErrorKind } from '../../tools/tool-error.js'
import type { Part } from '../../types.js'

type Args = Record<string, unknown>

/** See `Approval` in src/toolkit/approval/case.rs. */
export interface Approval {
  id: string
  place: { depth: number; number: number }
  tool: string
  arguments: string
  input: string | null
  edit: string | null
  state: { is: 'pending' | 'denied' | 'running' } | { is: 'done'; outcome: string }
}

/** What the tool gets, or, if that cannot be stored, what its schema makes it from. */
type StoredArguments = { output: Args; input?: undefined } | { output?: undefined; input: Args }

interface Outcome {
  result?: unknown
  parts?: Part[]
  error?: { message: string; kind?: ToolErrorKind; code?: string; errorName?: string; payload?: unknown }
  artifacts: Artifact[]
}

const asJson = <T>(value: T): T => JSON.parse(JSON.stringify(value)) as T

export function saveOrThrow(tool: string, value: unknown): string {
  const saved = save(value)
  if (saved !== undefined) return saved
  throw ToolError.invalidInput(`The call to "${tool}" needs approval, but its arguments cannot be stored as JSON`)
}

export function saveArguments({ tool, args, chain }: GuardedRun): Pick<Approval, 'arguments' | 'input'> {
  const input = chain.inputFor(tool, args)
  const output = save({ output: args })
  if (output === undefined) return { arguments: saveOrThrow(tool.name, { input }), input: null }
  return { arguments: output, input: (equalsCopy(args, input) ? undefined : save(input)) ?? null }
}

function readArguments(approval: Approval): { output: Args | undefined; input: Args } {
  const { output, input } = load(approval.arguments) as StoredArguments
  return { output, input: approval.input === null ? (input ?? output) : (load(approval.input) as Args) }
}

export const inputOf = (approval: Approval): Args => readArguments(approval).input

function shown(approval: Approval): Args {
  const { output, input } = readArguments(approval)
  return asJson(output ?? input)
}

export function interruptOf(toolCallId: string, approval: Approval): Interrupt {
  return { id: approval.id, toolCall: { id: toolCallId, name: approval.tool, arguments: shown(approval) } }
}

/** A person's arguments as input for the schema, or nothing if they are the ones shown. */
export function editOf(approval: Approval, edited: Args | undefined): Args | undefined {
  const output = shown(approval)
  if (edited === undefined || equalsCopy(edited, output)) return undefined
  const tool = { name: approval.tool } as Tool
  return inputBehind(edited, { tool, input: inputOf(approval), output }, tool)
}

export async function validated(tool: Tool, input: Args): Promise<Args> {
  const checked = await check(tool, input)
  if (typeof checked !== 'string') return checked.output
  throw ToolError.invalidInput(`The approved arguments for tool "${tool.name}" are invalid: ${checked}`)
}

/** Makes `run` the run that was approved. */
export async function loadCall(run: GuardedRun, approval: Approval): Promise<void> {
  const { tool } = run
  const { output, input } = approval.edit === null ? readArguments(approval) : { input: load(approval.edit) as Args }
  run.args = argumentsFrom({ tool, input, output: output ?? (await validated(tool, input)) })
}

/** A result that would not come back the same is kept as the text that the model gets. */
export function saveOutcome({ value, chain }: GuardedRun, thrown: { error: unknown } | undefined): string {
  const artifacts = storable(artifactsOf(chain))
  if (thrown !== undefined) {
    const { error } = thrown
    const { code, kind, errorName, payload } = (error instanceof HooklineError ? error : {}) as Partial<ToolError>
    const known = { message: messageOf(error), code, kind, errorName }
    return save({ error: { ...known, payload }, artifacts }) ?? (save({ error: known, artifacts }) as string)
  }
  const { result, parts } = value instanceof ToolOutput ? value : { result: value, parts: undefined }
  const exact = save({ result, parts, artifacts })
  if (exact !== undefined) return exact
  const { content, isError } = toolMessage({ toolCallId: chain.id, result })
  const outcome: Outcome = isError ? { error: { message: content }, artifacts } : { result: content, artifacts }
  return save({ ...outcome, parts }) ?? (save(outcome) as string)
}

/** Gives the recorded result, or throws the recorded error. */
export function replayOutcome({ chain }: GuardedRun, saved: string): unknown {
  const { result, parts, error, artifacts } = load(saved) as Outcome
  for (const artifact of artifacts) addArtifact(chain.info, artifact)
  if (error === undefined) return parts === undefined ? result : new ToolOutput(result, parts)
  const { message, kind, code, ...declared } = error
  if (kind !== undefined) throw Object.assign(new ToolError(kind, message), declared)
  throw code === undefined ? new Error(message) : new HooklineError(code, message)
}
