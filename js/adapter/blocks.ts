/**
 * Between a framework's list of content blocks and hookline's text, tool calls and parts.
 *
 * Nothing is converted back unless a hook has changed it, and then the original blocks are the template. So a field
 * that hookline knows nothing of still arrives.
 */

import { isDeepStrictEqual } from 'node:util'
import { copy, equalsCopy } from '../data.js'
import type { Part, ToolCall } from '../types.js'
import { readArguments } from './arguments.js'

/** What a message, a reply and a chunk's delta have in common. */
export interface Body {
  content?: string
  toolCalls?: ToolCall[]
  parts?: Part[]
}

/** What one block means. `rest` is whatever else in it could change a reply, and counts in the cache key. */
export type Piece =
  | { text: string; call?: undefined; part?: undefined; rest?: unknown }
  | { text?: undefined; call: ToolCall; part?: undefined; rest?: unknown }
  | { text?: undefined; call?: undefined; part: Part; rest?: unknown }

export interface Dialect<Block> {
  read(block: Block): Piece
  /** `template` is the block that it replaces. No copy of that block's old text may be left in the result. */
  text(text: string, template?: Block): Block
  call(call: ToolCall, template?: Block): Block
  /** Nothing, for a part that belongs to another provider. */
  part(part: Part): Block | undefined
}

export interface ReadBody extends Body {
  content: string
  /** The order of the blocks and their `rest`. One block of plain text has none. */
  native?: unknown
}

/** `separator` goes between text blocks. A reply has none, so that its text is what was streamed. */
export function readBlocks<Block>(dialect: Dialect<Block>, blocks: readonly Block[], separator = ''): ReadBody {
  const body: ReadBody = { content: '' }
  const layout: unknown[] = []
  let texts = 0
  let hasRest = false
  for (const block of blocks) {
    const { text, call, part, rest } = dialect.read(block)
    if (text !== undefined) body.content += texts++ === 0 ? text : separator + text
    else if (call !== undefined) body.toolCalls = append(body.toolCalls, call)
    else body.parts = append(body.parts, part)
    layout.push(text?.length ?? call === undefined, rest)
    hasRest ||= rest !== undefined
  }
  if (hasRest || blocks.length > 1) body.native = layout
  return body
}

function append<T>(list: T[] | undefined, item: T): T[] {
  if (list === undefined) return [item]
  list.push(item)
  return list
}

/** The slower test is for bytes that have come back from a store. */
const equals = (a: unknown, b: unknown): boolean => equalsCopy(a, b) || isDeepStrictEqual(a, b)

const sameList = (a: unknown[] | undefined, b: unknown[] | undefined): boolean =>
  a === b || (a?.length || b?.length ? equals(a, b) : true)

export function sameBody(a: Body, b: Body): boolean {
  return (a.content ?? '') === (b.content ?? '') && sameList(a.toolCalls, b.toolCalls) && sameList(a.parts, b.parts)
}

/** The blocks of `body`. Those of `template` that still hold are kept as they are, and in their order. */
export function writeBlocks<Block>(
  dialect: Dialect<Block>,
  body: Body,
  template: readonly Block[] = [],
  separator = '',
): Block[] {
  const pieces = template.map((block) => dialect.read(block))
  const oldTexts = pieces.flatMap(({ text }) => text ?? [])
  const texts = spread(body.content ?? '', oldTexts, separator)
  const calls = [...(body.toolCalls ?? [])]
  const parts = [...(body.parts ?? [])]
  const unchanged = pieces.map(({ part }) => part && take(parts, (each) => equals(each, part)))
  const blocks: Block[] = []
  let nextText = 0
  for (const [at, { text, call, part }] of pieces.entries()) {
    const block = template[at] as Block
    if (text !== undefined) {
      const now = texts[nextText++]
      if (now === text) blocks.push(block)
      else if (now) blocks.push(dialect.text(now, block))
    } else if (call !== undefined) {
      const now = take(calls, ({ id }) => id === call.id)
      if (now !== undefined) blocks.push(equalsCopy(now, call) ? block : dialect.call(now, block))
    } else if (unchanged[at] !== undefined) {
      blocks.push(block)
    } else {
      // A part that was changed keeps its place, which vendors have rules about.
      const now = take(parts, ({ type }) => type === part.type)
      const written = now && dialect.part(now)
      if (written !== undefined) blocks.push(written)
    }
  }
  if (oldTexts.length === 0 && body.content) {
    const firstCall = blocks.findIndex((block) => dialect.read(block).call !== undefined)
    blocks.splice(firstCall < 0 ? blocks.length : firstCall, 0, dialect.text(body.content))
  }
  const written = (list: Part[]): Block[] => list.flatMap((part) => dialect.part(part) ?? [])
  const isMedia = ({ type }: Part): boolean => type === 'image' || type === 'file'
  return [
    ...written(parts.filter((part) => !isMedia(part))),
    ...blocks,
    ...written(parts.filter(isMedia)),
    ...calls.map((call) => dialect.call(call)),
  ]
}

function take<T>(list: T[], test: (item: T) => boolean): T | undefined {
  const at = list.findIndex(test)
  return at < 0 ? undefined : list.splice(at, 1)[0]
}

/**
 * Shares a text out over the blocks that held `old`. Those at its start and end stay. The others keep their lines if
 * there are as many as before, and otherwise the last of them takes all that is left.
 */
function spread(text: string, old: string[], separator: string): (string | undefined)[] {
  let [first, last] = [0, old.length - 1]
  let rest = text
  for (; first < last && rest.startsWith(old[first] + separator); first++) {
    rest = rest.slice((old[first] + separator).length)
  }
  for (; first < last && rest.endsWith(separator + old[last]); last--) {
    rest = rest.slice(0, rest.length - (separator + old[last]).length)
  }
  const lines = separator !== '' && first < last ? rest.split(separator) : []
  const counts = lines.length > 0 ? old.slice(first, last + 1).map((each) => each.split(separator).length) : []
  const isAligned = lines.length > 0 && lines.length === counts.reduce((sum, count) => sum + count)
  let used = 0
  return old.map((each, at) => {
    if (at < first || at > last) return each
    if (!isAligned) return at === last ? rest : undefined
    const start = used
    used += counts[at - first] as number
    return lines.slice(start, used).join(separator)
  })
}

/** The fields of `source` that are set and not among `known`, or nothing if there are none. */
export function restOf(source: object, ...known: string[]): Record<string, unknown> | undefined {
  let rest: Record<string, unknown> | undefined
  for (const key in source) {
    const value = (source as Record<string, unknown>)[key]
    if (value === undefined || known.includes(key)) continue
    rest ??= {}
    rest[key] = value
  }
  return rest
}

/** A tool call whose arguments a framework holds as a value. A string there is what it could not parse. */
export function callWith(id: string, name: string, args: unknown): ToolCall {
  return { id, name, ...readArguments(typeof args === 'string' ? JSON.stringify(args) : (args ?? undefined)) }
}

/** A tool call whose arguments a framework holds as JSON. */
export const parseCall = (id: string, name: string, json: string): ToolCall => ({ id, name, ...readArguments(json) })

const REFUSAL = 'Refused: '

/** A call's arguments as JSON. Those that are invalid become the reason, which no framework can parse and run. */
export const argumentsJson = ({ arguments: args, invalidArguments }: ToolCall): string =>
  invalidArguments === undefined ? JSON.stringify(args) : `${REFUSAL}${invalidArguments}`

/** What to tell the model of a call whose arguments `argumentsJson` wrote as a reason. A framework speaks of broken JSON. */
export const refusalText = (name: string, json: string): string | undefined =>
  json.startsWith(REFUSAL) ? `Invalid arguments for tool "${name}": ${json.slice(REFUSAL.length)}` : undefined

/** The value that a JSON text stands for. Any other text stands for itself. */
export function parseOrKeep(text: string): unknown {
  try {
    return JSON.parse(text)
  } catch {
    return text
  }
}

export const textOf = (value: unknown): string => (typeof value === 'string' ? value : (JSON.stringify(value) ?? ''))

/** A body that a hook may edit in place. */
export function detached({ content, toolCalls, parts }: Body): Body {
  return { content, ...(toolCalls && { toolCalls: copy(toolCalls) }), ...(parts && { parts: copy(parts) }) }
}
