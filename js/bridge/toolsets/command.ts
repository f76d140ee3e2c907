/** A command of a toolset at run time: the tool that stands for it, and the `call` that it gets. */

import { CHAIN, chainOf, noteSideOutput } from '../../tool-call/call-info.js'
import type { ToolChain } from '../../tool-call/chain.js'
import type { OutputName } from '../../tool-call/sink.js'
import type { Schema } from '../../tools/schema.js'
import { type Audience, FAMILY, type Role, type Tool, type ToolCallInfo } from '../../tools/tool.js'
import { ToolError } from '../../tools/tool-error.js'
import type { Metadata } from '../../types.js'
import { type OutputStream, Writers } from '../outputs/writers.js'
import { checkResult, toToolError } from './outcome.js'
import { withStdin, withUnreadStdin } from './stdin.js'

export interface CommandSpec {
  description: string
  parameters: Schema
  result?: Schema
  errors?: Record<string, Schema>
  outputs?: readonly OutputName[]
  stdin?: boolean
  role?: Role
  readOnly?: boolean
  untrusted?: boolean
  execute?(args: unknown, call: unknown): unknown
}

/** A toolset without its types. */
export interface Family {
  name: string
  description: string | undefined
  commands: Map<string, Command>
}

export interface Command {
  family: Family
  name: string
  spec: CommandSpec
  tool: Tool
}

/** On a tool: the command that it stands for. */
export const COMMAND: unique symbol = Symbol('hookline.command')

export const commandOf = (tool: Tool | undefined): Command | undefined =>
  (tool as { [COMMAND]?: Command } | undefined)?.[COMMAND]

/** A `ToolCallInfo` with outputs. */
export class WritingCall implements ToolCallInfo {
  readonly id: string
  readonly principal: string | undefined
  readonly metadata: Metadata
  readonly role: Role
  readonly audience: Audience
  readonly error = ToolError.custom
  readonly [CHAIN]: ToolChain | undefined
  readonly #call: ToolCallInfo
  readonly #writers: Writers

  constructor(call: ToolCallInfo, writers: Writers) {
    this.id = call.id
    this.principal = call.principal
    this.metadata = call.metadata
    this.role = call.role
    this.audience = call.audience
    this[CHAIN] = chainOf(call)
    this.#call = call
    this.#writers = writers
  }

  get signal(): AbortSignal {
    return this.#call.signal
  }

  get stdout(): OutputStream {
    return this.#writers.stream('stdout')
  }

  get stderr(): OutputStream {
    return this.#writers.stream('stderr')
  }
}

export const writersFor = (toolName: string, declared: readonly OutputName[] = [], call: ToolCallInfo): Writers =>
  new Writers(
    toolName,
    declared,
    chainOf(call)?.outputs,
    () => call.signal,
    () => noteSideOutput(call),
  )

export function makeCommand(family: Family, name: string, spec: CommandSpec): Command {
  const command = { family, name, spec } as Command
  command.tool = {
    name: `${family.name}_${name}`,
    description: spec.description,
    parameters: spec.stdin ? withStdin(spec.parameters) : spec.parameters,
    execute: (args, call) => execute(command, spec.stdin ? withUnreadStdin(command.tool.name, args) : args, call),
    ...(spec.role && { role: spec.role }),
    ...(spec.readOnly && { readOnly: true }),
    ...(spec.untrusted && { untrusted: true }),
    [FAMILY]: { name: family.name },
    [COMMAND]: command,
  } as Tool
  return command
}

async function execute(command: Command, args: unknown, call: ToolCallInfo): Promise<unknown> {
  const { spec, tool } = command
  if (spec.execute === undefined) {
    throw new ToolError('invalid-command-path', `"${tool.name}" has no \`execute\`, and no adapter has handled it`)
  }
  const writers = writersFor(tool.name, spec.outputs, call)
  try {
    return await checkResult(command, await spec.execute(args, new WritingCall(call, writers)))
  } catch (error) {
    throw await toToolError(error, command, call)
  } finally {
    await writers.flush()
    writers.end()
  }
}
