/** The tools and middleware that a manifest may name. The engine knows them by their place in these lists. */

import { ConfigurationError, kindOf } from '../../errors.js'
import { checkMiddleware, type Middleware } from '../../pipeline/middleware.js'
import { checkTools, type Tool, type ToolList, toolsByName } from '../../tools/tool.js'
import type { Family } from '../toolsets/command.js'
import { DEFINITION, type Definition } from '../toolsets/definition.js'
import { describeFamily, describeSingle, type ToolDescription } from '../toolsets/describe.js'
import { familyOf } from '../toolsets/toolset.js'
import type { MiddlewareDefinition } from '../toolsets/types.js'

export type AnyDefinition = Pick<MiddlewareDefinition, 'name' | 'version' | 'aliases' | typeof DEFINITION>

/** A toolset, or a tool that is in none. */
export interface Shape {
  name: string
  family: Family | undefined
  tools: Tool[]
}

export interface Known {
  name: string
  version: string
  aliases: readonly string[]
  source: Definition | Middleware
}

export const isDefinition = (source: Known['source']): source is Definition => !('name' in source)

const toolsOf = ({ commands }: Family): Tool[] => Array.from(commands.values(), ({ tool }) => tool)

export class Catalog {
  readonly shapes: Shape[]
  readonly middleware: Known[]
  readonly json: string

  constructor(tools: ToolList, middleware: readonly (AnyDefinition | Middleware)[]) {
    toolsByName('loadManifest', checkTools('loadManifest', tools))
    if (!Array.isArray(middleware)) {
      throw new ConfigurationError(`loadManifest: \`middleware\` must be an array, not ${kindOf(middleware)}`)
    }
    this.shapes = tools.map((item) => {
      const family = familyOf(item)
      return { name: (item as Tool).name, family, tools: family ? toolsOf(family) : [item as Tool] }
    })
    this.middleware = middleware.map(know)
    checkDistinct('tools', ['middleware', ...this.shapes.map(({ name }) => name)])
    checkDistinct(
      'middleware',
      this.middleware.flatMap(({ name, aliases }) => [name, ...aliases]),
    )
    const definitions = this.middleware.map(({ source, ...names }) => ({ ...names, ...this.kindOf(source) }))
    const shapes = this.shapes.map(describe)
    this.json = JSON.stringify({ shapes, tools: tools.length, middleware: definitions }, wellFormed)
  }

  private kindOf(source: Known['source']): object {
    if (!isDefinition(source)) return { kind: 'plain' }
    if (source.wraps === undefined) return { kind: 'universal' }
    const wraps = this.idOf(source.wraps)
    return source.presents ? { kind: 'adapter', presents: this.idOf(source.presents), wraps } : { kind: 'typed', wraps }
  }

  private idOf(family: Family): number {
    const id = this.shapes.findIndex((shape) => shape.family === family)
    return id >= 0 ? id : this.shapes.push({ name: family.name, family, tools: toolsOf(family) }) - 1
  }
}

const describe = ({ family, tools }: Shape): ToolDescription =>
  family ? describeFamily(family) : describeSingle(tools[0] as Tool)

const wellFormed = (_key: string, value: unknown): unknown => (typeof value === 'string' ? value.toWellFormed() : value)

function know(item: AnyDefinition | Middleware, index: number): Known {
  if (typeof item === 'function' && DEFINITION in item) {
    const { name, version, aliases, [DEFINITION]: source } = item as AnyDefinition
    return { name, version, aliases, source }
  }
  checkMiddleware(`loadManifest: middleware[${index}]`, item)
  return { name: item.name, version: '0.0.0', aliases: [], source: item }
}

function checkDistinct(list: string, names: string[]): void {
  const seen = new Set<string>()
  for (const name of names) {
    if (seen.has(name)) throw new ConfigurationError(`loadManifest: in \`${list}\`, the name "${name}" is taken`)
    seen.add(name)
  }
}
