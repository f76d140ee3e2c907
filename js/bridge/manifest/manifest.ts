/** Makes bridges from the chains that the engine resolves. */

import type { NativeManifest } from '../../binding.js'
import { copy } from '../../data.js'
import { callNative } from '../../native.js'
import { aName, checkOptions, checkValue, required } from '../../options.js'
import type { Middleware } from '../../pipeline/middleware.js'
import { chainOf } from '../../tool-call/call-info.js'
import { ToolBridge } from '../bridge.js'
import { checkParameters } from '../toolsets/definition.js'
import { type Catalog, isDefinition, type Known, type Shape } from './catalog.js'

export interface AgentChoice {
  /** It may be left out if the manifest has at most one. */
  environment?: string
}

export interface Manifest {
  readonly agents: readonly string[]
  readonly environments: readonly string[]
  /** A new bridge with the agent's tools behind their chains. */
  forAgent(agent: string, options?: AgentChoice): ToolBridge
  /** The agent's chains as text, outermost first, with the line that installs each layer. */
  explain(agent: string, options?: AgentChoice): string
}

export interface Place {
  line: number
  column: number
}

export interface Installation {
  middleware: number
  place: Place
  parameters: unknown
  places: Record<string, Place>
}

/** See src/tools/manifest/resolve.rs. */
type Layer = { installation: number; source: 'agent' | 'environment'; beneath: number; presents: number }
type Chain = { tool: number; presents: number; layers: Layer[] }
type Resolved = { environment: string | null; shared: number[]; tools: Chain[] }

export class LoadedManifest implements Manifest {
  readonly agents: readonly string[]
  readonly environments: readonly string[]
  readonly #engine: NativeManifest
  readonly #catalog: Catalog
  readonly #installations: Installation[]

  constructor(
    engine: NativeManifest,
    catalog: Catalog,
    installations: Installation[],
    agents: string[],
    environments: string[],
  ) {
    this.#engine = engine
    this.#catalog = catalog
    this.#installations = installations
    this.agents = agents
    this.environments = environments
  }

  forAgent(agent: string, options: AgentChoice = {}): ToolBridge {
    const { shared, tools } = this.#resolve('manifest.forAgent', agent, options)
    return new ToolBridge({
      // Beneath an adapter, a tool is reached through that adapter alone.
      tools: tools.flatMap((chain) =>
        chain.layers.some((layer) => this.#adapts(layer)) ? [] : this.#shape(chain.tool).tools,
      ),
      middleware: [...shared.map((at) => this.#install(at)), ...tools.flatMap((chain) => this.#layersOf(chain))],
    })
  }

  explain(agent: string, options: AgentChoice = {}): string {
    const { environment, shared, tools } = this.#resolve('manifest.explain', agent, options)
    const lines = [environment === null ? agent : `${agent} in ${environment}`]
    for (const { tool, presents, layers } of tools) {
      const steps = [
        ...shared.map((at) => this.#describe(at, 'environment-wide')),
        ...layers.map(({ installation, source }) => this.#describe(installation, source)),
        `the tool ${this.#shape(tool).name}`,
      ]
      lines.push(`  ${this.#shape(presents).name}`, ...steps.map((step, at) => `    ${at + 1}. ${step}`))
    }
    return lines.join('\n')
  }

  #resolve(where: string, agent: string, options: AgentChoice): Resolved {
    checkValue(where, 'agent', agent, required(aName))
    checkOptions(where, options, { environment: aName })
    return JSON.parse(callNative(() => this.#engine.resolve(agent, options.environment))) as Resolved
  }

  #shape(id: number): Shape {
    return this.#catalog.shapes[id] as Shape
  }

  #lookUp(at: number): Installation & Known {
    const installation = this.#installations[at] as Installation
    return { ...installation, ...(this.#catalog.middleware[installation.middleware] as Known) }
  }

  #adapts({ installation }: Layer): boolean {
    const { source } = this.#lookUp(installation)
    return isDefinition(source) && source.presents !== undefined
  }

  #install(at: number, beneath?: Shape): Middleware {
    const { source, parameters } = this.#lookUp(at)
    if (!isDefinition(source)) return source
    return source.install(checkParameters(source.schema, copy(parameters ?? {})).value, beneath?.family)
  }

  /** All chains share one list, so each layer is confined to the names of its own tool. */
  #layersOf({ layers }: Chain): Middleware[] {
    const outermostAdapter = layers.find((layer) => this.#adapts(layer))
    return layers.map((layer) => {
      const inner = this.#install(layer.installation, this.#shape(layer.beneath))
      const names = new Set(this.#shape(layer.presents).tools.map(({ name }) => name))
      return {
        name: inner.name,
        tools: layer === outermostAdapter ? inner.tools : undefined,
        handle: (name, args, role, next, call) =>
          names.has(name) && chainOf(call)?.find(name)
            ? inner.handle?.(name, args, role, next, call)
            : next(name, args),
      }
    })
  }

  #describe(at: number, source: string): string {
    const { name, version, parameters, place } = this.#lookUp(at)
    const given = parameters === null ? '' : ` ${JSON.stringify(parameters)}`
    return `${name} ${version}${given} (${source}, line ${place.line})`
  }
}
