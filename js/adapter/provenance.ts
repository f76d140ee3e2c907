/** Tells a framework's tool calls what their model had read. Some frameworks show that only to the model. */

import type { Plan } from '../pipeline/plan.js'
import { Conversation } from '../tool-call/provenance/conversation.js'
import { read } from '../tool-call/provenance/history.js'
import type { Reading } from '../tool-call/provenance/recollection.js'
import { HIDDEN_HISTORY, hasWatchers, type Watcher, watchersOf } from '../tool-call/provenance/watchers.js'
import type { ToolSite } from '../tool-call/site.js'
import type { CompletionRequest, Message, Tool, ToolCall } from '../types.js'
import { HOLDS_HISTORY } from './traits.js'

const TURNS = new WeakMap<object, Map<Plan, Conversation>>()

const readWith = (watchers: readonly Watcher[], principal: string | undefined, messages: readonly Message[]): Reading =>
  read(messages, (call) => watchers.flatMap(({ recollection }) => recollection.whenEnded(principal, call)))

/** For the model's side: `request` is the framework's own, before any hook has trimmed it. */
export function noteCalls(
  plan: Plan,
  { request, options: { principal } }: { request: CompletionRequest; options: { principal?: string | undefined } },
  calls: readonly ToolCall[] | undefined,
): void {
  const watchers = calls?.length && hasWatchers() ? watchersOf(plan, [...plan.tools, ...(request.tools ?? [])]) : []
  if (watchers.length === 0) return
  const { tools, sources } = readWith(watchers, principal, request.messages)
  // The vendor runs these within a reply, so one that is on offer may have been read.
  const hosted = request.tools?.flatMap(({ name, external }) => (external ? name : [])) ?? []
  const hidden = HOLDS_HISTORY in request ? [HIDDEN_HISTORY] : []
  const reading = { tools: new Set([...tools, ...hosted]), sources: new Set([...sources, ...hidden]) }
  for (const { recollection } of watchers)
    for (const call of calls ?? []) recollection.noteMade(principal, call, reading)
}

interface Turn {
  tools: readonly Tool[]
  toolCalls: readonly ToolCall[]
  messages?: (() => Message[]) | undefined
  conversation?: string | undefined
}

/** For the tools' side. The calls of one turn share it. */
export function conversationAt(
  site: ToolSite,
  { tools, toolCalls, messages, conversation }: Turn,
): Conversation | undefined {
  const { plan, principal, turn } = site
  const known = turn && TURNS.get(turn)?.get(plan)
  const watchers = known?.watchers ?? watchersOf(plan, tools)
  if (watchers.length === 0) return undefined
  if (known !== undefined) return known
  const made = toolCalls.flatMap((call) => watchers.flatMap((it) => it.recollection.whenMade(principal, call) ?? []))
  const readings = messages ? [...made, readWith(watchers, principal, messages())] : made
  if (readings.length === 0) readings.push({ tools: new Set(), sources: new Set([HIDDEN_HISTORY]) })
  const begun = new Conversation(site, { watchers, owner: site.run, name: conversation, readings })
  if (turn) TURNS.set(turn, (TURNS.get(turn) ?? new Map()).set(plan, begun))
  return begun
}
