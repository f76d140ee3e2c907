import { Agent } from '../../agent/agent.js'
import { BRAND, MAKER } from '../../brand.js'
import { encodeOptions } from '../../builtins/builtin.js'
import { sameItems } from '../../data.js'
import { ConfigurationError } from '../../errors.js'
import {
  aBoolean,
  aFunction,
  aListOf,
  aName,
  anInteger,
  anObject,
  aPositiveDuration,
  aString,
  checkOptions,
  either,
  oneOf,
  required,
  rule,
} from '../../options.js'
import type { Middleware } from '../../pipeline/middleware.js'
import { aToolName, type Tool, toolsByName } from '../../tools/tool.js'
import { PromptBlock } from '../prompt-block.js'
import { type AgentRegistry, describeAgent, Roster, refuseForeign, type Team } from './team.js'
import { type ToolNames, toolsOf } from './tools.js'

export interface AgentsOptions {
  /** Agents that have a `name`, or names to look up in `registry`. */
  agents: readonly (Agent | string)[]
  /** Where the names in `agents` are looked up. */
  registry?: AgentRegistry
  /** Default `'delegate_to'`; `''` gives bare names. One that is given also goes before the shared tools' names. */
  toolPrefix?: string
  /** The most delegations in one run, with those of its sub-agents and theirs. Default 100. */
  maxDelegations?: number
  /** The most levels of sub-agents. Default 3. */
  maxDepth?: number
  /** How many recent user and assistant messages a sub-agent without a store gets. Default 0. */
  historyLength?: number
  /** With `'session'`, the model gets only the names of artifacts. Default `'inline'`. */
  artifactStrategy?: 'inline' | 'session'
  /** Whether sub-agents also run under their parent's redaction, guardrails, budgets and spend record. Default true. */
  inherit?: boolean
  /**
   * What a sub-agent's call that needs approval does. With `'pause'`, it is among the `interrupts` of the parent's run,
   * whose `resume` answers it. With `'stop'`, the default, the sub-agent stops and the parent's model is told.
   */
  approvals?: 'stop' | 'pause'
  /** Lets agents that have a store run in the background. Default false. */
  async?: boolean
  /** How long a task is kept after its last change. Default 86,400,000 (a day). */
  ttlMs?: number
  /** How long after its process was last heard of a task counts as expired. Default 10,000. */
  leaseMs?: number
}

const anAgent = rule('an Agent', (value) => {
  refuseForeign(value)
  return value instanceof Agent
})

/** Tasks that are kept unasked, in memory, are kept no longer than this. */
const MAX_SPARE_TTL_MS = 3_600_000

const RULES = {
  agents: required(aListOf(either(anAgent, aName))),
  registry: either(aListOf(anAgent), anObject, aFunction),
  toolPrefix: aString,
  maxDelegations: anInteger(0),
  maxDepth: anInteger(1),
  historyLength: anInteger(0),
  artifactStrategy: oneOf('inline', 'session'),
  inherit: aBoolean,
  approvals: oneOf('stop', 'pause'),
  async: aBoolean,
  ttlMs: aPositiveDuration,
  leaseMs: aPositiveDuration,
}

/**
 * Lets a model hand tasks to other agents: a tool for each, and a `<sub-agents>` block in the system prompt.
 *
 * @example
 * const researcher = new Agent({ provider, name: 'researcher', description: 'Finds and sums up sources' })
 * const orchestrator = new Agent({ provider, middleware: [agents({ agents: [researcher] })] })
 */
export function agents(options: AgentsOptions): Middleware & { tools: readonly Tool[] } {
  checkOptions('agents', options, RULES)
  if (options.agents.length === 0) throw new ConfigurationError('agents: `agents` must not be empty')
  const { maxDelegations, maxDepth, historyLength = 0, ttlMs = 86_400_000, leaseMs = 10_000 } = options
  const roster = new Roster(options.agents, options.registry)
  const names = toolNames(options)
  const team: Team = {
    key: names.continue,
    roster,
    delegating: new Set([...roster.names.map(names.delegate), names.continue]),
    historyLength,
    inlinesArtifacts: options.artifactStrategy !== 'session',
    inherits: options.inherit !== false,
    pausesParent: options.approvals === 'pause',
    limits: encodeOptions({ maxDelegations, maxDepth }),
    ledger: encodeOptions({ name: 'agents', ttlMs, leaseMs }),
    spareLedger: encodeOptions({ name: 'agents', ttlMs: Math.min(ttlMs, MAX_SPARE_TTL_MS), leaseMs }),
  }
  const tools = toolsOf(team, names)
  toolsByName('agents', tools)
  for (const { name } of tools) {
    if (aToolName.test(name)) continue
    const remedy = "Change the agent's name or `toolPrefix`"
    throw new ConfigurationError(`agents: the tool name "${name}" must be ${aToolName.expected}. ${remedy}`)
  }
  let latest: { facts: unknown[]; block: PromptBlock } | undefined
  return {
    name: 'agents',
    ...{ [MAKER]: BRAND },
    tools,
    embeddings: false,
    beforeRequest(context) {
      const members = roster.names.map((name) => roster.find(name))
      const facts = members.flatMap((agent) => [agent, agent?.systemPrompt])
      if (!latest || !sameItems(facts, latest.facts))
        latest = { facts, block: blockOf(roster, members, names, options) }
      return latest.block.addTo(context)
    },
  }
}

function toolNames({ toolPrefix, async }: AgentsOptions): ToolNames {
  const prefixed = (prefix: string | undefined, name: string): string => (prefix ? `${prefix}_${name}` : name)
  const shared = (verb: string): string => prefixed(toolPrefix, `${verb}_background_tasks`)
  return {
    delegate: (agent) => prefixed(toolPrefix ?? 'delegate_to', agent),
    continue: prefixed(toolPrefix, 'continue_task'),
    background: async ? { check: shared('check'), wait: shared('wait_for'), abort: shared('abort') } : undefined,
  }
}

function blockOf(
  roster: Roster,
  members: (Agent | undefined)[],
  names: ToolNames,
  options: AgentsOptions,
): PromptBlock {
  // The first line tells this block from that of another `agents()`, which must have another prefix.
  const which = options.toolPrefix ? `the ${options.toolPrefix}_ tools` : 'the tools'
  const guidance: [string, ...string[]] = [
    `You can hand a task to a sub-agent with ${which} below.`,
    'A sub-agent does not see this whole conversation, so put all that it needs into the task.',
  ]
  if (members.some((agent) => agent?.store !== undefined)) {
    guidance.push(`With the taskId from a result, ${names.continue} retries that task or follows up on it.`)
    if (names.background !== undefined) {
      const { check, wait, abort } = names.background
      guidance.push(
        'With "background": true, a delegation returns a taskId at once, so that several can run in parallel. ' +
          `Collect them with ${wait} or ${check} before you answer, and stop those you no longer need with ${abort}.`,
      )
    }
  }
  const entries = roster.names.map((name, at) => ({
    name: names.delegate(name),
    description: describeAgent(members[at]) ?? 'No description is available.',
  }))
  return new PromptBlock({ tag: 'sub-agents', guidance, entries })
}
