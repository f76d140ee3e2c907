/** The sub-agents of one `agents()`, and what their tools share. */

import { Agent } from '../../agent/agent.js'
import { anotherCopy } from '../../brand.js'
import { ConfigurationError } from '../../errors.js'
import type { Store } from '../../stores/store.js'

/** Looked in at each use, so it may hold agents that are made later, the orchestrator included. */
export type AgentRegistry =
  | readonly Agent[]
  | ReadonlyMap<string, Agent>
  | Readonly<Record<string, Agent>>
  | ((name: string) => Agent | undefined)

export interface Team {
  /** Tells this team's counts from another's in the same run. */
  key: string
  roster: Roster
  /** The tools whose calls are delegations. */
  delegating: ReadonlySet<string>
  historyLength: number
  inlinesArtifacts: boolean
  inherits: boolean
  pausesParent: boolean
  /** Keeps the unfinished tasks of agents that have no store. It is made for the first. */
  spareStore?: Store
  /** Options as JSON for the engine. */
  limits: string
  ledger: string
  spareLedger: string
}

const SUMMARY_LENGTH = 200

export class Roster {
  private readonly members = new Map<string, Agent | undefined>()
  private readonly registry: AgentRegistry | undefined

  constructor(agents: readonly (Agent | string)[], registry: AgentRegistry | undefined) {
    this.registry = registry
    for (const [at, member] of agents.entries()) {
      const name = typeof member === 'string' ? member : member.name
      if (name === undefined) throw new ConfigurationError(`agents: agents[${at}] needs a \`name\``)
      if (this.members.has(name)) throw new ConfigurationError(`agents: two agents are named "${name}"`)
      if (typeof member === 'string' && registry === undefined) {
        throw new ConfigurationError(`agents: "${name}" is only a name. Pass the Agent, or a \`registry\` that has it`)
      }
      this.members.set(name, typeof member === 'string' ? undefined : member)
    }
  }

  get names(): string[] {
    return [...this.members.keys()]
  }

  find(name: string): Agent | undefined {
    if (!this.members.has(name)) return undefined
    const found = this.members.get(name) ?? lookUp(this.registry as AgentRegistry, name)
    refuseForeign(found)
    return found instanceof Agent ? found : undefined
  }

  /** Like `find`, but calls no function of the user's, which may name an agent that is not made yet. */
  peek(name: string): Agent | undefined {
    return typeof this.registry === 'function' ? this.members.get(name) : this.find(name)
  }

  /** The name in a task id, if it is one of these agents'. */
  nameIn(taskId: string): string | undefined {
    const name = taskId.slice(0, Math.max(taskId.indexOf(':'), 0))
    return this.members.has(name) ? name : undefined
  }
}

/** An agent of another installed copy could not run under this copy's built-ins, nor use its stores. */
export function refuseForeign(member: unknown): void {
  if (member instanceof Agent || typeof (member as Partial<Agent> | undefined)?.getTools !== 'function') return
  throw anotherCopy(`agents: the agent "${(member as Agent).name}"`)
}

function lookUp(registry: AgentRegistry, name: string): unknown {
  if (typeof registry === 'function') return registry(name)
  if (registry instanceof Map) return registry.get(name)
  if (Array.isArray(registry)) return registry.find((agent) => agent?.name === name)
  return (registry as Record<string, unknown>)[name]
}

/** An agent's description, or else the start of its system prompt. */
export function describeAgent(agent: Agent | undefined): string | undefined {
  if (agent?.description) return agent.description
  const prompt = agent?.systemPrompt
  if (prompt === undefined || prompt.length <= SUMMARY_LENGTH) return prompt
  return `${prompt.slice(0, SUMMARY_LENGTH).replace(/\p{Surrogate}$/u, '')}…`
}
