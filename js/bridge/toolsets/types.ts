/** The types that tie a toolset's commands to its middleware. */

import type { Middleware } from '../../pipeline/middleware.js'
import type { Bytes, OutputName } from '../../tool-call/sink.js'
import type { Input, JsonSchema, Output, Schema } from '../../tools/schema.js'
import type { Role, TOOLS, Tool, ToolCallInfo, ToolOutput } from '../../tools/tool.js'
import type { ToolError } from '../../tools/tool-error.js'
import type { MaybePromise } from '../../types.js'
import type { Invocation } from '../outputs/invocation.js'
import type { OutputStream } from '../outputs/writers.js'
import type { DEFINITION, Definition } from './definition.js'
import type { ToolDescription } from './describe.js'

type Args = Record<string, unknown>
type None = Record<never, never>
type At<Fields, Key> = Key extends keyof Fields ? Fields[Key] : unknown

/** What the compiler knows of one command. */
export interface CommandTypes {
  /** As a caller gives them, and as they are after validation. */
  input: unknown
  args: unknown
  result: unknown
  /** The payloads, by the error's name. */
  errors: unknown
  outputs: OutputName
}

export type CommandsTypes = Record<string, CommandTypes>

type Payloads<Schemas> = unknown extends Schemas ? None : { [Name in keyof Schemas]: Output<Schemas[Name]> }
type Listed<Outputs> = Outputs extends readonly (infer Name extends OutputName)[] ? Name : never
type WithStdin<Value, Flag, Stdin> = Flag extends true ? Value & Stdin : Value
type ArgsOf<Parameters, Flag> = WithStdin<Output<Parameters, Args>, Flag, { stdin: ReadableStream<Bytes> }>

/** What a command and its middleware have in common. */
export type CommandCall<Errors = None, Outputs extends OutputName = never> = ToolCallInfo & {
  /** Makes one of the command's declared errors, to throw. */
  error<Name extends keyof Errors & string>(name: Name, payload: Errors[Name]): ToolError
} & { readonly [Name in Outputs]: OutputStream }

/** The compiler infers one type for each command from each mapped type, so each field has a mapped type of its own. */
export type CommandDefinitions<Parameters, Results, Errors, Outputs, Stdin, Returns> = {
  [Name in keyof Parameters]: {
    description: string
    parameters: Parameters[Name] & Schema
    role?: Role
    readOnly?: boolean
    untrusted?: boolean
    execute?(
      args: ArgsOf<Parameters[Name], At<Stdin, Name>>,
      call: CommandCall<Payloads<At<Errors, Name>>, Listed<At<Outputs, Name>>>,
    ): unknown extends At<Results, Name> ? unknown : MaybePromise<Input<At<Results, Name>> | ToolOutput>
  }
} & { [Name in keyof Results]: { result?: Results[Name] & Schema } } & {
  [Name in keyof Errors]: { errors?: Errors[Name] & Record<string, Schema> }
} & { [Name in keyof Outputs]: { outputs?: Outputs[Name] & readonly OutputName[] } } & {
  [Name in keyof Stdin]: { stdin?: Stdin[Name] & boolean }
} & { [Name in keyof Returns]: { execute?(args: never, call: never): Returns[Name] } }

export type InferCommands<Parameters, Results, Errors, Outputs, Stdin, Returns> = {
  [Name in keyof Parameters & string]: {
    input: WithStdin<
      Input<Parameters[Name], Args>,
      At<Stdin, Name>,
      { stdin?: ReadableStream<Uint8Array> | Uint8Array | string }
    >
    args: ArgsOf<Parameters[Name], At<Stdin, Name>>
    result: unknown extends At<Results, Name> ? Awaited<At<Returns, Name>> : Output<At<Results, Name>>
    errors: Payloads<At<Errors, Name>>
    outputs: Listed<At<Outputs, Name>>
  }
}

/** One command of the toolset beneath a layer. */
export interface UnderlyingCommand<Command extends CommandTypes> {
  /** Sends complete arguments. The outputs pass through. */
  forward(args: Command['args']): Promise<Command['result']>
  /** The same, starting from the command's defaults. */
  call(...args: None extends Command['input'] ? [Command['input']?] : [Command['input']]): Promise<Command['result']>
  /** Gives the call under way, to rewrite its outputs. */
  start(args: Command['args'] | Command['input']): Invocation<Command['result']>
}

/** What typed and universal middleware know of a call. */
export interface LayerContext<Parameters> extends ToolCallInfo {
  /** The middleware's name. */
  readonly name: string
  readonly parameters: Parameters
  /** The toolset's name, or that of a tool that is in none. */
  readonly toolName: string
  /** The command's name. It is empty for a tool that is in no toolset. */
  readonly commandPath: readonly string[]
  /** The tool as this layer sees it, with every schema as JSON Schema. */
  describe(): ToolDescription
}

export type CommandContext<Parameters, Command extends CommandTypes, Beneath extends CommandsTypes> = CommandCall<
  Command['errors'],
  Command['outputs']
> &
  LayerContext<Parameters> & {
    readonly underlying: { readonly [Name in keyof Beneath]: UnderlyingCommand<Beneath[Name]> }
  }

export type CommandHandlers<Parameters, Presented extends CommandsTypes, Beneath extends CommandsTypes> = {
  [Name in keyof Presented]: (
    args: Presented[Name]['args'],
    context: CommandContext<Parameters, Presented[Name], Beneath>,
  ) => MaybePromise<Presented[Name]['result']>
}

export interface MiddlewareSpec<S extends Schema | undefined> {
  name: string
  /** A manifest can ask for exactly this. Default `'0.0.0'`. */
  version?: string
  summary?: string
  description?: string
  /** Further names that a manifest may use. */
  aliases?: readonly string[]
  /** What each installation is configured with. */
  parameters?: S
}

export type ParametersOf<S> = S extends undefined ? None : Output<S, Args>
type GivenFor<S> = S extends undefined ? Record<string, never> : Input<S, Args>

/** Called with its parameters, it gives a middleware. */
export interface MiddlewareDefinition<S = undefined> {
  (...parameters: None extends GivenFor<S> ? [GivenFor<S>?] : [GivenFor<S>]): Middleware
  readonly name: string
  readonly version: string
  readonly summary: string | undefined
  readonly description: string | undefined
  readonly aliases: readonly string[]
  /** The JSON Schema of its parameters. */
  readonly parameters: JsonSchema
  /** Never set. It makes a definition that is listed without being called a compile error. */
  readonly handle?: 'call the definition with its parameters'
  readonly [DEFINITION]: Definition
}

type ErrorNames<Commands extends CommandsTypes> = {
  [Name in keyof Commands]: keyof Commands[Name]['errors'] & string
}[keyof Commands]

type PayloadOf<Commands extends CommandsTypes, Key> = {
  [Name in keyof Commands]: Key extends keyof Commands[Name]['errors'] ? Commands[Name]['errors'][Key] : never
}[keyof Commands]

/** Commands that belong together. It can be an item of any `tools` list. */
export interface Toolset<Commands extends CommandsTypes> {
  readonly name: string
  readonly [TOOLS]: readonly Tool[]
  /** Its commands, with every schema as JSON Schema. */
  describe(): ToolDescription
  /** Whether `error` is the declared error of that name. */
  isError<Name extends ErrorNames<Commands>>(
    error: unknown,
    name: Name,
  ): error is ToolError & { errorName: Name; payload: PayloadOf<Commands, Name> }
  /**
   * Defines middleware for some of the commands. The others pass through.
   *
   * @example
   * const capped = inventory.middleware({
   *   name: 'capped',
   *   commands: { adjust: (args, ctx) => ctx.underlying.adjust.forward({ ...args, by: Math.min(args.by, 100) }) },
   * })
   */
  middleware<S extends Schema | undefined = undefined>(
    spec: MiddlewareSpec<S> & { commands: Partial<CommandHandlers<ParametersOf<NoInfer<S>>, Commands, Commands>> },
  ): MiddlewareDefinition<S>
  /**
   * Defines middleware that presents this toolset over another. It handles every command.
   *
   * @example
   * const compat = inventoryV2.adapter(inventoryV1, {
   *   name: 'v2-on-v1',
   *   commands: { show: ({ sku }, ctx) => ctx.underlying.get.call({ sku }) },
   * })
   */
  adapter<Beneath extends CommandsTypes, S extends Schema | undefined = undefined>(
    wrapped: Toolset<Beneath>,
    spec: MiddlewareSpec<S> & { commands: CommandHandlers<ParametersOf<NoInfer<S>>, Commands, NoInfer<Beneath>> },
  ): MiddlewareDefinition<S>
}
