/** Whoever calls one of the delegation tools: a run of an agent, a bridge, or another framework's loop. */

import type { Run } from '../../agent/run.js'
import { Turn } from '../../agent/turn.js'
import type { NativeLineage } from '../../binding.js'
import { native } from '../../native.js'
import type { Middleware } from '../../pipeline/middleware.js'
import { UNATTENDED } from '../../tool-call/approval/unattended.js'
import { type Artifact, addArtifact } from '../../tool-call/artifacts.js'
import { chainOf, ownChain } from '../../tool-call/call-info.js'
import type { Resume, ToolSite } from '../../tool-call/site.js'
import type { ToolCallInfo } from '../../tools/tool.js'
import type { Message, ToolCall } from '../../types.js'
import { inheritedFrom } from './inherit.js'
import type { Team } from './team.js'

export interface ArtifactReport {
  name: string
  content?: string
}

/** The caller that started each sub-agent's run, by that run's `metadata`, which reaches all of its tools. */
const PARENTS = new WeakMap<object, Caller>()
const LINEAGES = new WeakMap<object, Map<Team, NativeLineage>>()

export class Caller {
  readonly team: Team
  readonly call: Partial<ToolCallInfo>
  readonly run: Run | undefined
  /** Set if a sub-agent's pause can become that of the run that made this call. */
  readonly pausable: Turn | undefined
  private readonly site: ToolSite | undefined
  private readonly parent: Caller | undefined

  constructor(team: Team, call: Partial<ToolCallInfo> = {}) {
    // In another copy's chain, its sub-agents would escape the caller's redaction, budgets and limits on delegation.
    const chain = ownChain(call, 'This tool of agents()')
    this.team = team
    this.call = call
    this.site = chain?.whole.site
    this.run = this.site instanceof Turn ? this.site.run : undefined
    const { site } = chain ?? {}
    const isDirect = site instanceof Turn && site === this.site && !UNATTENDED.has(site.metadata)
    this.pausable = isDirect && team.pausesParent ? site : undefined
    this.parent = call.metadata && PARENTS.get(call.metadata)
  }

  /** The paused task that this call goes on with, whatever its arguments say. */
  get continued(): { taskId: string; decisions: Resume[] } | undefined {
    return this.site instanceof Turn ? this.site.continued?.get(this.call.id as string) : undefined
  }

  /** This run and those above it. */
  get runs(): Run[] {
    return [...(this.run ? [this.run] : []), ...(this.parent?.runs ?? [])]
  }

  /** Takes a delegation from the tree's budget, and gives the refusal if there is none left. */
  spend(): string | null {
    const refusal = this.lineage.spend()
    this.noteSpending()
    return refusal
  }

  refund(): void {
    this.lineage.refund()
    this.noteSpending()
  }

  /** The `metadata` for a sub-agent's run. */
  handDown(): Record<string, unknown> {
    const metadata = { ...this.call.metadata }
    PARENTS.set(metadata, this)
    return metadata
  }

  /** The middleware that a sub-agent's run gets besides its own. */
  inheritance(): Middleware[] | undefined {
    const inherited = this.team.inherits ? inheritedFrom(chainOf(this.call as ToolCallInfo)) : []
    return inherited.length > 0 ? inherited : undefined
  }

  /** Numbers the delegations that have no task id. */
  nextNumber(): number {
    if (this.run === undefined) return this.lineage.used()
    return this.count('sequence', (this.run.counts?.[`${this.team.key} sequence`] ?? 0) + 1)
  }

  /** Text only: a sub-agent that saw calls of tools that it lacks would answer wrongly, or not at all. */
  history(): Message[] {
    const { historyLength } = this.team
    if (historyLength === 0) return []
    const messages = this.site?.context.messages ?? []
    const spoken = messages.filter(({ role, content }) => (role === 'user' || role === 'assistant') && content.trim())
    return spoken.slice(-historyLength).map(({ role, content }) => ({ role, content }))
  }

  /** Adds a sub-agent's artifacts to the run's. Without a run they have no other place than the tool's result. */
  receive(source: string, invocationId: string, artifacts: readonly Artifact[]): { artifacts?: ArtifactReport[] } {
    const reports = artifacts.map(({ name: own, content, metadata }): ArtifactReport => {
      const name = `${invocationId}/${own}`
      addArtifact(this.call as ToolCallInfo, { name, content, metadata: { ...metadata, source, invocationId } })
      return this.team.inlinesArtifacts || this.run === undefined ? { name, content } : { name }
    })
    return reports.length > 0 ? { artifacts: reports } : {}
  }

  private get lineage(): NativeLineage {
    const owner = this.run ?? this.site?.scope ?? this.site?.context ?? this
    const lineages = LINEAGES.get(owner) ?? new Map<Team, NativeLineage>()
    const lineage =
      lineages.get(this.team) ?? new native.NativeLineage(this.parent?.lineage, this.team.limits, this.usedEarlier())
    LINEAGES.set(owner, lineages.set(this.team, lineage))
    return lineage
  }

  /** A run remembers across a pause. In another framework's loop, the history since the user spoke has to tell. */
  private usedEarlier(): number {
    if (this.run !== undefined) return Math.max(Number(this.run.counts?.[`${this.team.key} used`]) || 0, 0)
    const messages = this.site?.context.messages ?? []
    const since = messages.slice(messages.findLastIndex(({ role }) => role === 'user') + 1)
    const answered = since.findLastIndex(({ role }) => role === 'tool') + 1
    const callsIn = (part: Message[]): ToolCall[] => part.flatMap(({ toolCalls = [] }) => toolCalls)
    const siblings = callsIn(since.slice(answered))
    const ahead = siblings.slice(
      0,
      Math.max(
        siblings.findIndex(({ id }) => id === this.call.id),
        0,
      ),
    )
    return [...callsIn(since.slice(0, answered)), ...ahead].filter(({ name }) => this.team.delegating.has(name)).length
  }

  private noteSpending(): void {
    this.count('used', this.lineage.used())
    this.parent?.noteSpending()
  }

  private count(what: string, value: number): number {
    if (this.run !== undefined) this.run.counts = { ...this.run.counts, [`${this.team.key} ${what}`]: value }
    return value
  }
}
