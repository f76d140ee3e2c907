/** The results of `search_tools`, and how they are read back from a conversation. */

import type { CompletionRequest, Message, Tool } from '../../types.js'
import { answeredCalls } from '../answered-calls.js'

export const SEARCH_TOOLS = 'search_tools'

/** On the search tool of a prepared request: the tools that were left out, and the names of those that were found. */
export const OFFER: unique symbol = Symbol('hookline.toolOffer')

export type OfferedTool = Tool & { [OFFER]?: { waiting: Tool[]; found: string[] } }

export const foundIn = ({ tools = [] }: CompletionRequest): string[] =>
  tools.flatMap((tool: OfferedTool) => tool[OFFER]?.found ?? [])

const NO_MATCH = 'No tool matches. Try other words.'
/** The result where the tools are not known. Each request has the answer in its place. */
export const RECEIPT = 'The tools that match are filled in when this conversation is sent to the model.'

export const resultOf = (names: string[]): string[] | string => (names.length > 0 ? names : NO_MATCH)

/** A hook may have put words round the list. */
function namesIn(content: string): string[] | undefined {
  const start = content.indexOf('[')
  if (start < 0) return content.includes(NO_MATCH) ? [] : undefined
  try {
    const names: unknown[] = JSON.parse(content.slice(start, content.lastIndexOf(']') + 1))
    return names.every((name) => typeof name === 'string') ? names : undefined
  } catch {
    return undefined
  }
}

export interface Searches {
  /** The names that searches gave or that were called, oldest first. */
  used: Set<string>
  /** The messages to send, if they are not those that were given. */
  messages: Message[] | undefined
}

/** A search whose result cannot be read, because it is a receipt or has been cleared, is made again with `search`. */
export function readSearches(given: readonly Message[], search: (query: unknown) => string[]): Searches {
  const calls = answeredCalls(given)
  const used = new Set<string>()
  let messages: Message[] | undefined
  for (const [at, message] of given.entries()) {
    for (const { name } of message.toolCalls ?? []) used.add(name)
    const call = calls[at]
    if (call?.name !== SEARCH_TOOLS || message.isError) continue
    const names = namesIn(message.content) ?? search(call.arguments?.query)
    for (const name of names) used.add(name)
    if (!message.content.includes(RECEIPT)) continue
    messages ??= given.slice()
    messages[at] = { ...message, content: names.length > 0 ? JSON.stringify(names) : NO_MATCH }
  }
  return { used, messages }
}
