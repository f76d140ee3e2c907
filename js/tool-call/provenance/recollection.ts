/** What this process has seen of the tool calls of other frameworks, whose histories have no place for a mark. */

import { native } from '../../native.js'
import type { ToolCall } from '../../types.js'
import { sortedText } from '../checked.js'

/** What a history holds: the tools whose results are not marked, and the sources that marks name. */
export interface Reading {
  tools: ReadonlySet<string>
  sources: ReadonlySet<string>
}

/** Of each kind. The oldest leave first. */
const MAX_CALLS = 20_000

function keep<T>(map: Map<string, T>, key: string, value: T): void {
  map.delete(key)
  map.set(key, value)
  if (map.size > MAX_CALLS) map.delete(map.keys().next().value as string)
}

/** Some vendors number their calls from 0 in each reply, so an id alone says little. */
const keyOf = (principal: string | undefined, { id, name }: ToolCall, args?: unknown): string =>
  native.pauseNamed(sortedText([principal, id, name, args]) ?? '')

export class Recollection {
  private readonly before = new Map<string, Reading>()
  private readonly after = new Map<string, readonly string[]>()

  /** Notes the history that a model had when it made `call`. */
  noteMade(principal: string | undefined, call: ToolCall, reading: Reading): void {
    keep(this.before, keyOf(principal, call, call.arguments), reading)
  }

  /** A framework may tell only its tools of the principal. */
  whenMade(principal: string | undefined, call: ToolCall): Reading | undefined {
    const under = (each: string | undefined) => this.before.get(keyOf(each, call, call.arguments))
    return under(principal) ?? under(undefined)
  }

  /** Notes the conversation's sources with the result of `call` in it. */
  noteEnded(principal: string | undefined, call: ToolCall, sources: readonly string[]): void {
    if (sources.length > 0) keep(this.after, keyOf(principal, call), sources)
    else if (this.after.size > 0) this.after.delete(keyOf(principal, call))
  }

  whenEnded(principal: string | undefined, call: ToolCall): readonly string[] {
    return (this.after.size > 0 && this.after.get(keyOf(principal, call))) || []
  }
}
