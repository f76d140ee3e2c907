/** A framework's request as hooks see it, and the way back for what they have changed. */

import { checkCallOptions } from '../compose/wrap.js'
import { isRecord } from '../data.js'
import { type CacheMark, cacheMarkIn } from '../driver/cache-marks.js'
import { HooklineError, kindOf } from '../errors.js'
import { invalidRequest, messagesProblem } from '../pipeline/shapes.js'
import { toJsonSchema } from '../tools/tool.js'
import type { CallOptions, CompletionRequest, JsonSchema, Message, Tool } from '../types.js'
import { type ReadBody, sameBody } from './blocks.js'
import { acts, needsOwnVendor } from './traits.js'

/** The framework's own object that a message or tool was read from. It is enumerable, so it survives a spread. */
const ORIGIN: unique symbol = Symbol('hookline.origin')
/** On a tool that the vendor defines. It holds the vendor's definition. */
const HOSTED: unique symbol = Symbol('hookline.hosted')
const WHOLE: unique symbol = Symbol('hookline.whole')

/** `native` holds what hookline has no field for. It is plain data, so it counts in the cache key. */
export type Translated<T> = T & { native?: unknown; [ORIGIN]?: unknown; [HOSTED]?: Record<string, unknown> }
export type TranslatedRequest = CompletionRequest & {
  native?: unknown
  [WHOLE]?: TranslatedRequest
}

/** What goes between a message's text blocks. The model's own are joined as they were streamed. */
export const separatorOf = (role: Message['role']): string => (role === 'assistant' ? '' : '\n')

/** The usual message, which is text and nothing else. */
export function plainMessage(role: Message['role'], content: string, origin: unknown): Translated<Message> {
  return { role, content, [ORIGIN]: origin }
}

/** `rest` is whatever else in `origin` could change a reply. */
export function messageFrom(
  role: Message['role'],
  body: ReadBody,
  origin: unknown,
  rest?: unknown,
): Translated<Message> {
  const message = plainMessage(role, body.content, origin)
  if (body.toolCalls !== undefined) message.toolCalls = body.toolCalls
  if (body.parts !== undefined) message.parts = body.parts
  if (rest === undefined && body.native === undefined) return message
  message.native = [rest, body.native]
  const mark = cacheMarkIn(body.native) ?? cacheMarkIn(rest)
  if (mark !== undefined) message.cacheMark = mark
  return message
}

export function resultFrom(
  toolCallId: string,
  isError: boolean,
  body: ReadBody,
  origin: unknown,
  rest?: unknown,
): Translated<Message> {
  const message = messageFrom('tool', body, origin, rest)
  message.toolCallId = toolCallId
  if (isError) message.isError = true
  return message
}

function isSame(a: Message, b: Message): boolean {
  if (a === b) return true
  return a.role === b.role && a.toolCallId === b.toolCallId && a.isError === b.isError && sameBody(a, b)
}

/**
 * Adds a message to the framework's list. It can give `origin` as it is unless `changed`.
 * `mark` is the message's `cacheMark`, unless `origin` has one of its own.
 */
export type MessageWriter<Origin> = (
  message: Message,
  origin: Origin | undefined,
  changed: boolean,
  mark?: CacheMark,
) => void

/** Calls `write` for each message, unless they are all as they were read. It returns whether it did. */
export function writeMessages<Origin>(
  messages: readonly Translated<Message>[],
  source: readonly Translated<Message>[],
  write: MessageWriter<Origin>,
): boolean {
  const isInPlace = (message: Translated<Message>, at: number): boolean => {
    const read = source[at]
    return (
      read !== undefined &&
      (message[ORIGIN] ?? read[ORIGIN]) === read[ORIGIN] &&
      isSame(message, read) &&
      (message.cacheMark === undefined || read.cacheMark !== undefined)
    )
  }
  if (messages === source || (messages.length === source.length && messages.every(isInPlace))) return false
  let byOrigin: Map<unknown, Message> | undefined
  for (const [at, message] of messages.entries()) {
    if (isInPlace(message, at)) {
      write(message, source[at]?.[ORIGIN] as Origin, false)
      continue
    }
    byOrigin ??= new Map(source.map((each) => [each[ORIGIN], each]))
    const read = message[ORIGIN] === undefined ? undefined : byOrigin.get(message[ORIGIN])
    if (read?.role !== message.role) {
      write(message, undefined, true, message.cacheMark)
      continue
    }
    const mark = read.cacheMark ? undefined : message.cacheMark
    // The origin of a plain message is the caller's own object, and a copy that is marked would have its latest text.
    const isChanged =
      !isSame(message, read) || (mark !== undefined && (read as Translated<Message>).native === undefined)
    write(message, message[ORIGIN] as Origin, isChanged, mark)
  }
  return true
}

/** Finds the tool that a call was to, for frameworks whose results name their tool. */
export function toolNamer(messages: readonly Message[]): (toolCallId: string | undefined) => string {
  let names: Map<string | undefined, string> | undefined
  return (toolCallId) => {
    names ??= new Map(messages.flatMap(({ toolCalls = [] }) => toolCalls.map(({ id, name }) => [id, name] as const)))
    return names.get(toolCallId) ?? ''
  }
}

/** A tool as a provider is told of it. */
export interface Offer {
  name: string
  description: string
  parameters: JsonSchema
}

const OFFER: unique symbol = Symbol('hookline.offer')

function execute(): never {
  throw new HooklineError('INVALID_HOOK_RESULT', 'This tool is run by the framework, so a hook cannot execute it')
}

export function toolFrom(offer: Offer, origin: unknown, rest?: unknown): Translated<Tool> {
  const { name, description, parameters } = offer
  return { name, description, parameters, execute, native: rest, [ORIGIN]: origin, [OFFER]: offer } as Tool
}

/**
 * A tool that the vendor defines, such as a web search. Hooks can see it and take it away. `definition` has its `type`
 * as in the vendor's own API.
 */
export function hostedTool(name: string, origin: object, rest: unknown, definition: object = origin): Translated<Tool> {
  return {
    ...toolFrom({ name, description: '', parameters: {} }, origin, rest),
    [HOSTED]: definition as Record<string, unknown>,
    external: true,
  }
}

/**
 * The framework's tools. `write` is called for those that a hook has added or changed. A provider may be given the
 * tools of any framework, so its `isOwn` tells which are in its own form.
 */
export function writeTools<Native>(
  tools: readonly (Translated<Tool> & { [OFFER]?: Offer })[] = [],
  write: (offer: Offer, origin: Native | undefined) => Native,
  isOwn?: (origin: Record<string, unknown>) => boolean,
): Native[] {
  return tools.map((tool) => {
    const { name, description, parameters, [OFFER]: read } = tool
    const isSame = name === read?.name && description === read.description && parameters === read.parameters
    const isForeign = isOwn !== undefined && isRecord(tool[ORIGIN]) && !isOwn(tool[ORIGIN])
    if ((isSame && !isForeign) || tool[HOSTED]) return tool[ORIGIN] as Native
    return write(
      { name, description, parameters: toJsonSchema(tool) },
      isForeign ? undefined : (tool[ORIGIN] as Native),
    )
  })
}

/** Keeps a request from a fallback that would get less of it, and from the cache if the vendor acts on it. */
export function withTraits(request: TranslatedRequest): TranslatedRequest {
  const hosted = request.tools?.flatMap((tool: Translated<Tool>) => (tool[HOSTED] ? [tool[HOSTED]] : [])) ?? []
  if (hosted.length === 0 && !request.messages.some(needsOwnVendor)) return request
  return { ...request, fallback: false, ...(hosted.some(acts) && { cache: false }) }
}

/**
 * The request for any provider, with the tools that the framework adds out of the hooks' sight. A message's `native`
 * can quote text that has since been redacted, so it stays out.
 */
export function forAnyProvider(request: TranslatedRequest, unlisted: Tool[] = []): TranslatedRequest {
  const messages = request.messages.map(({ native, ...message }: Translated<Message>) => message)
  const tools = unlisted.length > 0 ? [...(request.tools ?? []), ...unlisted] : request.tools
  return { ...request, messages, ...(tools && { tools }), [WHOLE]: request }
}

/** Undoes `forAnyProvider`, for the framework's own model. */
export const forOwnModel = (request: TranslatedRequest): TranslatedRequest => request[WHOLE] ?? request

/** For a provider, whose caller may give it anything. */
export function checkRequest(where: string, request: CompletionRequest, options: CallOptions): void {
  const problem = isRecord(request) ? messagesProblem(request.messages) : `it must be an object, not ${kindOf(request)}`
  if (problem !== undefined) throw invalidRequest(problem)
  checkCallOptions(where, options)
}
