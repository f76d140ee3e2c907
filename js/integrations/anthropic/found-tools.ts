/**
 * Claude can take a tool's definition at the place in the conversation where it was found. A tool with `defer_loading` is
 * no part of the cached prefix, and a `tool_reference` in a result brings it in. So a search costs no cache miss.
 */

import { Tools } from '../../adapter/index.js'
import type { CompletionRequest } from '../../index.js'
import type { Fields } from '../clients/protocol.js'
import { standingRemedy } from '../clients/remedies.js'
import { recordsIn } from '../clients/traits.js'

const DEFERS = /claude-[a-z]+-(4-[5-9]|[5-9]|\d\d)\b/

/** Rewrites the content of each result of a search, in order. `onCall` is told of each call on the way. */
function mapSearchResults(body: Fields, change: (content: unknown) => unknown, onCall?: (name: unknown) => void) {
  const called = new Map<unknown, unknown>()
  const mapBlock = (block: Fields): Fields => {
    if (block.type === 'tool_use') {
      called.set(block.id, block.name)
      onCall?.(block.name)
    }
    const isSearch = block.type === 'tool_result' && called.get(block.tool_use_id) === Tools.SEARCH
    return isSearch && !block.is_error ? { ...block, content: change(block.content) } : block
  }
  return recordsIn(body.messages).map((turn) =>
    Array.isArray(turn.content) ? { ...turn, content: turn.content.map(mapBlock) } : turn,
  )
}

/** The API takes no text beside references, so only a result that is nothing but the list can become them. */
function namesIn(content: unknown): string[] {
  return typeof content === 'string' && /^\["[\w-]+"(,"[\w-]+")*\]$/.test(content) ? JSON.parse(content) : []
}

export function deferFoundTools(body: Fields, request: CompletionRequest): Fields {
  const found = Tools.found(request)
  if (found.length === 0 || !DEFERS.test(String(body.model))) return body
  const tools = recordsIn(body.tools)
  const offered = new Set(tools.map(({ name }) => name))
  // A tool that is called before any result has listed it stays among the others, as does one that is forced or marked.
  const unlisted = new Set<unknown>(found)
  unlisted.delete((body.tool_choice as Fields | undefined)?.name)
  for (const { name, cache_control: mark } of tools) if (mark) unlisted.delete(name)
  const deferred = new Set<unknown>()
  const refer = (content: unknown): unknown => {
    const names = namesIn(content).filter((name) => offered.has(name))
    const fresh = names.filter((name) => unlisted.delete(name))
    for (const name of fresh) deferred.add(name)
    return fresh.length === 0 ? content : names.map((name) => ({ type: 'tool_reference', tool_name: name }))
  }
  const messages = mapSearchResults(body, refer, (name) => unlisted.delete(name))
  if (deferred.size === 0) return body
  return {
    ...body,
    messages,
    tools: tools.map((tool) => (deferred.has(tool.name) ? { ...tool, defer_loading: true } : tool)),
  }
}

export const refusedDeferral = standingRemedy(
  /defer_loading|tool[_ ]reference/i,
  'the tools that a search has found are listed with the others',
  (body) => {
    const referred = new Set<unknown>()
    const messages = mapSearchResults(body, (content) => {
      const names = recordsIn(content).flatMap(({ type, tool_name: name }) => (type === 'tool_reference' ? [name] : []))
      for (const name of names) referred.add(name)
      return names.length === 0 ? content : JSON.stringify(names)
    })
    const listed = ({ defer_loading: _, ...tool }: Fields): Fields => tool
    const tools = recordsIn(body.tools).map((tool) => (referred.has(tool.name) ? listed(tool) : tool))
    return referred.size === 0 ? {} : { messages, tools }
  },
)
