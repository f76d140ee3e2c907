/** The tools that a search looks through, and the engine's index of them. */

import type { NativeToolIndex } from '../../binding.js'
import { isRecord } from '../../data.js'
import { native } from '../../native.js'
import { describeSchema } from '../../tools/schema.js'
import type { Tool } from '../../types.js'

/** Bounds the walk through a schema, which may be huge or hold itself. */
const MAX_SCHEMA_NODES = 200

/** The names, descriptions and choices of a tool's arguments, the outer ones first. */
function wordsOf({ parameters }: Tool): string {
  const words: unknown[] = []
  const nodes: unknown[] = [describeSchema(parameters)]
  for (let at = 0; at < nodes.length && at < MAX_SCHEMA_NODES; at++) {
    const node = nodes[at]
    if (!isRecord(node)) continue
    const properties = isRecord(node.properties) ? node.properties : {}
    words.push(Object.keys(properties), node.description, node.enum)
    for (const inner of [Object.values(properties), node.items, node.anyOf, node.oneOf].flat()) {
      if (isRecord(inner)) nodes.push(inner)
    }
  }
  return words
    .flat()
    .filter((word) => typeof word === 'string')
    .join(' ')
}

/** Keeps the index of the latest list, since a program mostly has one. */
export class Ranking {
  private latest: { text: string; index: NativeToolIndex } | undefined
  private readonly limit: number

  constructor(limit: number) {
    this.limit = limit
  }

  /** Gives a function from a query to the names of the best of `tools`. */
  of(tools: readonly Tool[]): (query: unknown) => string[] {
    const text = JSON.stringify(
      tools.map((tool) => ({
        name: tool.name.toWellFormed(),
        description: String(tool.description ?? '').toWellFormed(),
        arguments: wordsOf(tool).toWellFormed(),
      })),
    )
    if (this.latest?.text !== text) this.latest = { text, index: new native.NativeToolIndex(text) }
    const { index } = this.latest
    return (query) => (typeof query === 'string' ? index.search(query, this.limit) : [])
  }
}

const MAX_PRINCIPALS = 1000

const areAlike = (a: readonly Tool[], b: readonly Tool[]): boolean =>
  a.length === b.length && a.every((tool, at) => tool.name === b[at]?.name && tool.description === b[at].description)

/**
 * A framework runs a tool apart from the model call, which alone knows what hooks and rules have left on offer. While all
 * of a principal's requests have the same tools, those must be the ones meant.
 */
export class SeenTools {
  /** Least recently seen first. `null` is for a principal whose requests have differed. */
  private readonly byPrincipal = new Map<string | undefined, readonly Tool[] | null>()
  /** Once someone has been forgotten, a principal who looks new may have had other tools. */
  private hasForgotten = false
  private common: readonly Tool[] | null | undefined

  note(principal: string | undefined, tools: readonly Tool[]): void {
    const merge = (earlier: readonly Tool[] | null | undefined): readonly Tool[] | null =>
      earlier === undefined ? tools : earlier !== null && areAlike(earlier, tools) ? earlier : null
    const { byPrincipal } = this
    this.common = merge(this.common)
    const known = byPrincipal.get(principal)
    byPrincipal.delete(principal)
    byPrincipal.set(principal, this.common ?? (known === undefined && this.hasForgotten ? null : merge(known)))
    if (byPrincipal.size > MAX_PRINCIPALS) this.hasForgotten = byPrincipal.delete(byPrincipal.keys().next().value)
  }

  of(principal: string | undefined): readonly Tool[] | undefined {
    return this.byPrincipal.get(principal) ?? undefined
  }
}
