/** Typed middleware and adapters. */

import { copy } from '../../data.js'
import { ConfigurationError } from '../../errors.js'
import { aFunction, anObject, checkOptions, checkValue, required } from '../../options.js'
import type { Middleware } from '../../pipeline/middleware.js'
import { ownChain } from '../../tool-call/call-info.js'
import type { ToolChain } from '../../tool-call/chain.js'
import type { Schema } from '../../tools/schema.js'
import { FAMILY, type FamilyTool, type Tool } from '../../tools/tool.js'
import type { Command, Family } from './command.js'
import { makeDefinition, SPEC_RULES } from './definition.js'
import { Context, Layer } from './layer.js'
import type { MiddlewareDefinition, MiddlewareSpec } from './types.js'

type Args = Record<string, unknown>
type Handler = (args: Args, context: Context) => unknown

export type TypedSpec = MiddlewareSpec<Schema | undefined> & { commands: object }

/** With `wraps`, it defines an adapter. */
export function defineTyped<S>(spec: TypedSpec, presents: Family, wraps?: Family): MiddlewareDefinition<S> {
  checkOptions(`${presents.name}.${wraps ? 'adapter' : 'middleware'}`, spec, {
    ...SPEC_RULES,
    commands: required(anObject),
  })
  const handlers = checkHandlers(spec, presents, wraps !== undefined)
  const what = `The middleware "${spec.name}"`
  const install = (parameters: unknown, actual?: Family): Middleware => {
    const installation = { name: spec.name, parameters, keepsErrors: false }
    const handle: Middleware['handle'] = (name, args, _role, next, call) => {
      const handled = handlers.get(name)
      const chain = ownChain(call, what)
      // What an inner adapter presents is for the adapter above it alone.
      const isHidden = wraps !== undefined && chain !== undefined && chain.find(name) === undefined
      if (handled === undefined || isHidden) return next(name, args)
      const layer = new Layer(installation, name, handled.command.tool, next, call)
      if (wraps !== undefined) layer.beneath = toolsBeneath(actual ?? wraps, chain)
      return layer.run(async () => {
        layer.checked = await chain?.validate(handled.command.tool, args)
        const context = new TypedContext(layer, wraps ?? presents)
        // A later version of the toolset may have arguments that this one would drop.
        const isOwn = chain?.find(name)?.parameters === handled.command.tool.parameters
        const given = isOwn ? copy(layer.checked?.output as Args) : { ...args, ...copy(layer.checked?.output) }
        return handled.handler.call(spec.commands, given, context)
      })
    }
    return { name: spec.name, handle, ...(wraps && { tools: presentedTools(presents) }) }
  }
  return makeDefinition(spec, wraps ? { presents, wraps, install } : { wraps: presents, install })
}

/** Gives the handlers by the name of their command's tool. */
function checkHandlers({ name, commands }: TypedSpec, family: Family, needsAll: boolean) {
  const where = `Middleware "${name}"`
  const names = [...family.commands.keys()]
  const handlers = new Map<string, { command: Command; handler: Handler }>()
  for (const [key, handler] of Object.entries(commands)) {
    const command = family.commands.get(key)
    if (command === undefined) {
      throw new ConfigurationError(`${where}: "${family.name}" has no command \`${key}\`. It has ${names.join(', ')}`)
    }
    checkValue(where, `commands.${key}`, handler, aFunction)
    if (handler !== undefined) handlers.set(command.tool.name, { command, handler })
  }
  const missing = names.filter((key) => !handlers.has(`${family.name}_${key}`))
  if (needsAll && missing.length > 0) {
    const rule = `an adapter must handle every command of "${family.name}"`
    throw new ConfigurationError(`${where}: ${rule}, and it lacks ${missing.join(', ')}`)
  }
  if (handlers.size === 0) throw new ConfigurationError(`${where}: \`commands\` must handle at least one command`)
  return handlers
}

function presentedTools({ name, commands }: Family): Tool[] {
  const family = { name, adapter: {} }
  return Array.from(commands.values(), ({ tool }) => ({ ...tool, [FAMILY]: family }))
}

/** The site's own tools come first, but not those that an adapter presents: they are what is being adapted. */
function toolsBeneath({ commands }: Family, chain: ToolChain | undefined): Map<string, Tool> {
  const tools = new Map<string, Tool>()
  for (const { tool } of commands.values()) {
    const own: FamilyTool | undefined = chain?.site.find(tool.name)
    tools.set(tool.name, own === undefined || own[FAMILY]?.adapter ? tool : own)
  }
  return tools
}

class TypedContext extends Context {
  readonly underlying: Record<string, unknown> = {}

  constructor(layer: Layer, { commands }: Family) {
    super(layer)
    for (const { name, tool } of commands.values()) {
      const forward = (args: Args = {}) => layer.forward(tool.name, args)
      this.underlying[name] = { forward, call: forward, start: (args: Args = {}) => layer.start(tool.name, args) }
    }
  }
}
