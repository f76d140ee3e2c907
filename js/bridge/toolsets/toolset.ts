import { isRecord } from '../../data.js'
import { ConfigurationError, kindOf } from '../../errors.js'
import {
  aBoolean,
  aFunction,
  aListOf,
  anObject,
  aString,
  checkOptions,
  checkValue,
  oneOf,
  required,
} from '../../options.js'
import { OUTPUT_NAMES } from '../../tool-call/sink.js'
import { aSchema, aToolName, TOOLS } from '../../tools/tool.js'
import { ToolError } from '../../tools/tool-error.js'
import { type CommandSpec, commandOf, type Family, makeCommand } from './command.js'
import { checkSchema } from './definition.js'
import { describeFamily } from './describe.js'
import { defineTyped, type TypedSpec } from './typed.js'
import type { CommandDefinitions, InferCommands, Toolset } from './types.js'

const COMMAND_RULES = {
  description: required(aString),
  parameters: required(aSchema),
  result: aSchema,
  errors: anObject,
  outputs: aListOf(oneOf(...OUTPUT_NAMES)),
  stdin: aBoolean,
  role: oneOf('tool', 'infra'),
  readOnly: aBoolean,
  untrusted: aBoolean,
  execute: aFunction,
}

/**
 * Defines commands that belong together. Each is a tool named `<toolset>_<command>`. A toolset that only an adapter
 * presents needs no `execute`.
 *
 * @example
 * const inventory = defineToolset({
 *   name: 'inventory',
 *   commands: {
 *     adjust: {
 *       description: 'Changes the stock of an item',
 *       parameters: z.object({ sku: z.string(), by: z.int() }),
 *       result: z.int(),
 *       execute: ({ sku, by }) => stock.add(sku, by),
 *     },
 *   },
 * })
 */
export function defineToolset<Parameters, Results, Errors, const Outputs, const Stdin, Returns>(definition: {
  name: string
  description?: string
  commands: CommandDefinitions<Parameters, Results, Errors, Outputs, Stdin, Returns>
}): Toolset<InferCommands<Parameters, Results, Errors, Outputs, Stdin, Returns>> {
  const family = makeFamily(definition)
  const toolset = {
    name: family.name,
    [TOOLS]: Array.from(family.commands.values(), ({ tool }) => tool),
    describe: () => describeFamily(family),
    isError: (error: unknown, name: string) => error instanceof ToolError && error.errorName === name,
    middleware: (spec: TypedSpec) => defineTyped(spec, family),
    adapter(wrapped: unknown, spec: TypedSpec) {
      const wraps = familyOf(wrapped)
      if (wraps !== undefined) return defineTyped(spec, family, wraps)
      throw new ConfigurationError(
        `${family.name}.adapter: the first argument must be a toolset, not ${kindOf(wrapped)}`,
      )
    },
  }
  return toolset as never
}

export function familyOf(toolset: unknown): Family | undefined {
  return isRecord(toolset) && TOOLS in toolset ? commandOf((toolset[TOOLS] as never[])[0])?.family : undefined
}

function makeFamily(definition: { name: string; description?: string; commands: object }): Family {
  const where = typeof definition?.name === 'string' ? `defineToolset("${definition.name}")` : 'defineToolset'
  checkOptions(where, definition, { name: required(aToolName), description: aString, commands: required(anObject) })
  const family: Family = { name: definition.name, description: definition.description, commands: new Map() }
  for (const [name, spec] of Object.entries(definition.commands) as [string, CommandSpec][]) {
    const within = `${where}: command "${name}"`
    checkValue(within, `${family.name}_${name}`, name && `${family.name}_${name}`, aToolName)
    checkOptions(within, spec, COMMAND_RULES)
    const errors = Object.entries(spec.errors ?? {}).map(([key, schema]) => [`errors.${key}`, schema] as const)
    for (const [key, schema] of errors) checkValue(within, key, schema, required(aSchema))
    for (const [key, schema] of [['parameters', spec.parameters], ['result', spec.result], ...errors] as const) {
      checkSchema(`${within}: \`${key}\``, schema)
    }
    family.commands.set(name, makeCommand(family, name, spec))
  }
  if (family.commands.size === 0) throw new ConfigurationError(`${where}: \`commands\` must hold at least one command`)
  return family
}
