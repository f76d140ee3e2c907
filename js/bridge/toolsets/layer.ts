/** One pass of a call through a typed or universal middleware. */

import { HooklineError } from '../../errors.js'
import type { NextToolCall } from '../../pipeline/middleware.js'
import type { Checked } from '../../tool-call/checked.js'
import { Detour } from '../../tool-call/detour.js'
import type { Outputs } from '../../tool-call/sink.js'
import type { Tool, ToolCallInfo } from '../../tools/tool.js'
import { type Invocation, Started } from '../outputs/invocation.js'
import type { Writers } from '../outputs/writers.js'
import { type Command, commandOf, WritingCall, writersFor } from './command.js'
import { describeTool, type ToolDescription } from './describe.js'
import { checkResult, toToolError } from './outcome.js'
import type { LayerContext } from './types.js'

type Args = Record<string, unknown>
type Next = (name: string, args: Args, detour: Detour) => Promise<unknown>

export interface Installation {
  name: string
  parameters: unknown
  /** Whether an error from beneath goes on as it is, even if it is no `ToolError`. */
  keepsErrors: boolean
}

export class Layer {
  readonly installation: Installation
  /** The name that was called, and its tool if there is one. */
  readonly name: string
  readonly tool: Tool | undefined
  readonly command: Command | undefined
  readonly call: ToolCallInfo
  readonly writers: Writers
  /** For an adapter: the tools that it wraps. */
  beneath: ReadonlyMap<string, Tool> | undefined
  checked: Checked | undefined
  private readonly next: Next
  private readonly started: Started[] = []
  private readonly errorsBeneath: unknown[] = []
  /** What the same command last gave beneath, which has been validated there. */
  private beneathGave: { result: unknown } | undefined
  private hasEnded = false

  constructor(
    installation: Installation,
    name: string,
    tool: Tool | undefined,
    next: NextToolCall,
    call: ToolCallInfo,
  ) {
    this.installation = installation
    this.name = name
    this.tool = tool
    this.command = commandOf(tool)
    this.next = next
    this.call = call
    this.writers = writersFor(name, this.command?.spec.outputs, call)
  }

  /** Runs the handler, and holds its outcome to the command's declaration. */
  async run(handler: () => unknown): Promise<unknown> {
    try {
      const returned = await handler()
      if (this.beneathGave && (returned === undefined || returned === this.beneathGave.result))
        return this.beneathGave.result
      return await checkResult(this.command, returned)
    } catch (error) {
      const isFromBeneath = this.errorsBeneath.includes(error)
      if (isFromBeneath && this.installation.keepsErrors) throw error
      throw await toToolError(error, isFromBeneath ? undefined : this.command, this.call)
    } finally {
      this.hasEnded = true
      await this.writers.flush()
      this.writers.end()
      for (const started of this.started) started.end(false)
    }
  }

  async forward(name: string, args: Args, outputs: Outputs = this.writers.sinks): Promise<unknown> {
    if (this.hasEnded) {
      throw new HooklineError('CALL_ENDED', `Middleware "${this.installation.name}" made a call after it had returned`)
    }
    // What the layer has written goes out ahead of what passes through.
    const flushed = this.writers.flush()
    if (flushed !== undefined) await flushed
    try {
      const result = await this.next(name, args, new Detour(outputs, this.beneath, this.checked))
      if (name === this.name && this.beneath === undefined) this.beneathGave = { result }
      return result
    } catch (error) {
      this.errorsBeneath.push(error)
      throw error
    }
  }

  start(name: string, args: Args): Invocation {
    const started = new Started(this.writers.sinks, (outputs) => this.forward(name, args, outputs))
    this.started.push(started)
    return started.invocation
  }
}

export class Context extends WritingCall implements LayerContext<unknown> {
  readonly name: string
  readonly parameters: unknown
  readonly toolName: string
  readonly commandPath: readonly string[]
  readonly describe: () => ToolDescription

  constructor({ installation, name, tool, command, call, writers }: Layer) {
    super(call, writers)
    this.name = installation.name
    this.parameters = installation.parameters
    this.toolName = command?.family.name ?? name
    this.commandPath = command === undefined ? [] : [command.name]
    this.describe = () => (tool === undefined ? { name, commands: [] } : describeTool(tool))
  }
}
