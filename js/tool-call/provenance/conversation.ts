/** The untrusted sources that a model had read when it made a turn's calls, and those that their results add. */

import { runJob } from '../../driver/job.js'
import { ConfigurationError, kindOf } from '../../errors.js'
import { callNative } from '../../native.js'
import type { ToolCallInfo } from '../../tools/tool.js'
import { chainOf } from '../call-info.js'
import type { ToolSite } from '../site.js'
import type { Reading } from './recollection.js'
import { HIDDEN_HISTORY, type Named, possibleSources, trustIn, type Watcher } from './watchers.js'

/** What outlasts a turn: an agent's run, a script, a session. */
interface Scope {
  sources: Set<string>
  /** Those of the conversation that started it, which have to hear of its results too. */
  watchers: readonly Watcher[]
}

/** What one call has come into contact with. */
export class Trail {
  /** Under each name that it was given, in every bridge. */
  readonly tools = new Set<Named>()
  /** The scripts and sub-agents that it has run. */
  readonly scopes: Scope[] = []
  /** Whether those tell all that its result is made of. A cached or replayed result has nothing to tell. */
  isTraced = false
}

const SCOPES = new WeakMap<object, Scope>()

/** The watchers that a script or sub-agent has from its caller. */
export const inheritedWatchers = (owner: object | undefined): readonly Watcher[] =>
  (owner && SCOPES.get(owner)?.watchers) ?? []

interface Beginning {
  watchers: readonly Watcher[]
  /** The object that stands for the scope, if there is one. */
  owner?: object | undefined
  /** The door's own name for the conversation. */
  name?: string | undefined
  readings?: readonly Reading[]
}

type Place = Pick<ToolSite, 'find' | 'context' | 'principal'>

export class Conversation {
  readonly watchers: readonly Watcher[]
  /** As far as it is known without the store. Results of the same turn are not among them: the model had not read those. */
  readonly sources: Set<string>
  private readonly site: Place
  private readonly scope: Scope | undefined
  private readonly name: string | undefined
  private loading: Promise<string[]> | undefined
  private readonly named: [Watcher, string][] = []

  constructor(site: Place, { watchers, owner, name, readings = [] }: Beginning) {
    this.site = site
    this.name = name
    this.watchers = [...new Set([...watchers, ...inheritedWatchers(owner)])]
    this.scope = owner && (SCOPES.get(owner) ?? { sources: new Set(), watchers: [] })
    const tools = readings.flatMap(({ tools }) => Array.from(tools, (name) => site.find(name) ?? { name }))
    const marked = readings.flatMap(({ sources }) => [...sources])
    this.sources = new Set([...(this.scope?.sources ?? []), ...marked, ...possibleSources(this.watchers, tools)])
    if (owner && this.scope) SCOPES.set(owner, this.scope)
    for (const source of this.sources) if (source !== HIDDEN_HISTORY) this.scope?.sources.add(source)
  }

  /** `sources`, with what the store has under the conversation's name. It is the same for every call of the turn. */
  seen(): Promise<string[]> {
    this.loading ??= this.load()
    return this.loading
  }

  /** Takes the result of a call, and gives the sources that it has. It rejects if they cannot be stored. */
  async take({ tools, scopes, isTraced }: Trail = new Trail()): Promise<string[]> {
    const { watchers } = this
    const heeded = [...tools].filter((tool) => trustIn(watchers, tool) !== 'trusted')
    const direct = isTraced ? heeded.map(({ name, untrusted }) => ({ name, untrusted })) : heeded
    const inner = heeded.length === 0 ? [] : scopes.flatMap(({ sources }) => [...sources])
    const brought = [...new Set([...possibleSources(watchers, direct), ...inner])]
    for (const source of brought) this.scope?.sources.add(source)
    await this.share([...(await this.seen()), ...brought])
    return brought
  }

  private async load(): Promise<string[]> {
    for (const watcher of this.watchers) {
      const name = (await watcher.nameOf?.(this.site.context)) ?? this.name
      if (typeof name === 'string') this.named.push([watcher, name])
      else if (name !== undefined) {
        throw new ConfigurationError(`toolApproval: \`conversation\` must give a string, not ${kindOf(name)}`)
      }
    }
    // Under a name, the store has been told of every result, also of those that are out of sight here.
    const isNamed = this.named.length === this.watchers.length
    const own = [...this.sources].filter((source) => source !== HIDDEN_HISTORY || !isNamed)
    return [...new Set([...own, ...(await this.share(undefined))])]
  }

  /** Without `sources`, it only reads. */
  private async share(sources: string[] | undefined): Promise<string[]> {
    if (sources?.length === 0) return []
    const json = JSON.stringify((sources ?? []).map((source) => source.toWellFormed()))
    const { principal } = this.site
    const jobs = this.named.map(([{ engine }, name]) =>
      runJob(callNative(() => engine.shareSources(principal, name, json))),
    )
    return (await Promise.all(jobs)).flatMap((stored) => JSON.parse(stored) as string[])
  }
}

/**
 * Makes `owner` stand for a script or sub-agent that `call` runs. It starts with the caller's sources, and the call's
 * result gets its own. With `isWhole`, that result is made of nothing else.
 */
export async function descend(call: Partial<ToolCallInfo>, owner: object, isWhole: boolean): Promise<void> {
  const chain = chainOf(call)
  const [conversation, trail] = [chain?.site.conversation, chain?.whole.trail]
  if (conversation === undefined || trail === undefined) return
  const scope = { sources: new Set(await conversation.seen()), watchers: conversation.watchers }
  SCOPES.set(owner, scope)
  trail.scopes.push(scope)
  trail.isTraced = isWhole
}
