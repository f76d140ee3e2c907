import { copy } from '../../data.js'
import type { OutputName } from '../../tool-call/sink.js'
import { describeSchema, type JsonSchema, type Schema } from '../../tools/schema.js'
import type { Tool } from '../../tools/tool.js'
import { type CommandSpec, commandOf, type Family } from './command.js'

/** A schema that has no form as JSON Schema is given as `{}`. */
export interface CommandDescription {
  /** Empty for a tool that is in no toolset. */
  path: string[]
  description: string
  parameters: JsonSchema
  result?: JsonSchema
  errors: Record<string, JsonSchema>
  stdin: boolean
  outputs: OutputName[]
}

export interface ToolDescription {
  name: string
  description?: string
  commands: CommandDescription[]
}

function published(schema: Schema): JsonSchema {
  const description = describeSchema(schema)
  return description instanceof Error ? {} : copy(description)
}

function describeCommand(path: string[], spec: Omit<CommandSpec, 'execute'>): CommandDescription {
  const { description, parameters, result, errors = {}, stdin = false, outputs = [] } = spec
  return {
    path,
    description,
    parameters: published(parameters),
    ...(result && { result: published(result) }),
    errors: Object.fromEntries(Object.entries(errors).map(([name, schema]) => [name, published(schema)])),
    stdin,
    outputs: [...outputs],
  }
}

export function describeFamily({ name, description, commands }: Family): ToolDescription {
  const described = Array.from(commands.values(), (command) => describeCommand([command.name], command.spec))
  return { name, ...(description && { description }), commands: described }
}

/** A command's whole toolset, or a single tool. */
export function describeTool(tool: Tool): ToolDescription {
  const family = commandOf(tool)?.family
  return family === undefined ? describeSingle(tool) : describeFamily(family)
}

export function describeSingle({ name, description, parameters }: Tool): ToolDescription {
  return { name, description, commands: [describeCommand([], { description, parameters })] }
}
