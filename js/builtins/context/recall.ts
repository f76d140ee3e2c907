/**
 * The tool that reads what was left out. Running it only leaves a receipt in the history, and each request has the answer
 * in the receipt's place, worked out from the messages before it. So it needs no state, and can reach nothing else.
 */

import { isRecord } from '../../data.js'
import { NEEDS_NO_APPROVAL } from '../../tools/tool.js'
import { ToolError } from '../../tools/tool-error.js'
import type { Message, Tool } from '../../types.js'
import { search } from './search.js'
import { type Body, head, isMedia, NOTE_TOKENS, RECALL } from './stubs.js'

export const RECEIPT = 'The recalled text is filled in when this conversation is sent to the model.'
export const OLD_ANSWER: Body = { content: '[Left out. Call recall again to see it.]' }

/** A longer message of the user's may have been cut. */
const QUESTION_LENGTH = 500

export interface Query {
  ref: number | undefined
  offset: number
  query: string
}

const placeIn = (value: unknown): number | undefined =>
  Number.isInteger(value) && (value as number) >= 0 ? (value as number) : undefined

export function queryOf(args: unknown): Query {
  const { ref, offset, query } = isRecord(args) ? args : ({} as Record<string, unknown>)
  return { ref: placeIn(ref), offset: placeIn(offset) ?? 0, query: typeof query === 'string' ? query.trim() : '' }
}

export const recallTool: Tool = {
  name: RECALL,
  description:
    'Gets back text that was left out of this conversation, without running anything again. ' +
    'Give `query` to search for words, or `ref` to read one message.',
  parameters: {
    type: 'object',
    properties: {
      query: { type: 'string', description: 'Words to search for' },
      ref: { type: 'integer', description: 'The number of a message' },
      offset: { type: 'integer', description: 'Where in that message to begin' },
    },
  },
  role: 'infra',
  readOnly: true,
  ...{ [NEEDS_NO_APPROVAL]: true },
  execute(args) {
    const { ref, query } = queryOf(args)
    if (ref === undefined && query === '') throw ToolError.invalidInput('Give `query`, or `ref`, or both')
    return RECEIPT
  },
}

/** A caller's own tool may have the same name. */
export const isRecall = ({ name, description }: Tool): boolean =>
  name === RECALL && String(description).includes(recallTool.description)

/** All that a message says, with a call's text arguments as they were written. */
export function fullText({ content, toolCalls = [] }: Message): string {
  const fields = (args: object): string[] =>
    Object.entries(args).map(([key, value]) => `${key}: ${typeof value === 'string' ? value : JSON.stringify(value)}`)
  const calls = toolCalls.flatMap(({ name, arguments: args }) => [`Call of ${name}`, ...fields(args ?? {})])
  return calls.length === 0 ? content : [...(content ? [content] : []), ...calls].join('\n')
}

const isOwn = ({ role, content, toolCalls }: Message): boolean =>
  role === 'tool' ? content.includes(RECEIPT) : toolCalls?.every(({ name }) => name === RECALL) === true

/** The answer to a call, from the messages that came before its result. */
export function answer({ ref, offset, query }: Query, earlier: readonly Message[], tokens: number): Body {
  const message = ref === undefined ? undefined : earlier[ref]
  if (ref !== undefined && message === undefined) return { content: `This conversation has no ref ${ref}.` }
  if (message === undefined || query !== '') {
    // The question that led to the search has its words, and is in sight.
    const asked = earlier.findLastIndex(({ role }) => role === 'user')
    const isSearched = (each: Message, at: number): boolean =>
      ref === undefined ? !isOwn(each) && (at !== asked || each.content.length > QUESTION_LENGTH) : at === ref
    const texts = earlier.map((each, at) => (isSearched(each, at) ? fullText(each) : ''))
    return { content: search(texts, query, tokens - NOTE_TOKENS) }
  }
  const text = fullText(message)
  const page = head(text, tokens - NOTE_TOKENS, offset).toWellFormed()
  const end = Math.min(offset + page.length, text.length)
  const rest = end < text.length ? `The rest: recall ref ${ref}, offset ${end}` : `The end of ref ${ref}`
  const parts = offset === 0 ? message.parts?.filter(isMedia) : undefined
  return { content: `${page}\n[${rest}, of ${text.length} characters]`, ...(parts?.length && { parts }) }
}
