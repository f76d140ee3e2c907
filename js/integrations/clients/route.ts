/** One of a client's model endpoints, and its request as hooks see it. */

import {
  Data,
  type EventWriter,
  type Offer,
  type Readings,
  Tools,
  type TranslatedRequest,
} from '../../adapter/index.js'
import type { CompletionResponse, JsonSchema, Message, ResponseFormat, Tool, ToolChoice } from '../../index.js'
import { extraFields, withFields } from './exchange.js'
import { inRequest } from './fields.js'
import type { Endpoint, Fields, Wire } from './protocol.js'
import { recordsIn, traitsOf } from './traits.js'

export interface StreamAttempt {
  open(): PromiseLike<unknown>
  /** Ties the whole reply to the request that it came from, and gives it back. */
  identify(whole: Fields): Fields
  signal: AbortSignal | undefined
}

export interface Route extends Wire {
  /** Keeps the cache entries of routes apart. */
  name: string
  /** The fields of a body that `readMessages` reads. The first is the list of messages. */
  messageFields: string[]
  readMessages(body: Fields, endpoint: Endpoint): Message[]
  /** Those fields again, or nothing if the messages are still `source`. */
  writeMessages(messages: Message[], source: Message[], endpoint: Endpoint, model: string): Fields | undefined
  /** Where a tool has its name, description and schema. A tool without a schema is defined by the vendor. */
  readTool(tool: Fields): { name: unknown; description: unknown; parameters: unknown; isFunction: boolean }
  writeTool(offer: Offer, origin?: Fields): Fields
  readChoice(choice: Fields): ToolChoice | undefined
  writeChoice(choice: ToolChoice): unknown
  maxTokensField(body: Fields, endpoint: Endpoint): string
  /** Why such a request would get round the middleware. */
  problem?(body: Fields): string | undefined
  /** The tools that the messages define, besides those in `tools`. */
  inlineTools?(body: Fields): Fields[]
  /** Whether the server has the request's tools already, and refuses them again. */
  holdsTools?(body: Fields): boolean
  /** Whether it asks for something that no other provider can be asked for. */
  isExclusive(body: Fields): boolean
  /** The fields that ask for that format. */
  writeFormat(format: ResponseFormat | undefined, body: Fields): Fields
  /** What makes a stream report its usage. */
  usageFields?(body: Fields): Fields
  readReply(whole: Fields, endpoint: Endpoint): CompletionResponse
  /** `whole` is the reply before hooks changed it, or just the `model` for one that came from elsewhere. */
  writeReply(response: CompletionResponse, whole: Fields, endpoint: Endpoint): Fields
  readings(endpoint: Endpoint, attempt: StreamAttempt): Readings<Fields, Fields>
  writer(endpoint: Endpoint, body: Fields, emit: (event: Fields) => void): EventWriter<Fields, Fields>
}

/** Whether it has a role, a text and nothing else, like most messages. */
export function isPlainText(message: Fields): message is Fields & { content: string } {
  for (const key in message) if (key !== 'role' && key !== 'content') return false
  return typeof message.content === 'string'
}

const numberOrNothing = (value: unknown): number | undefined => (typeof value === 'number' ? value : undefined)

/** A key has JSON in place of objects, because the SDKs' helpers hang parsers on tools and formats. */
function readTool(route: Route, tool: Fields, isKeyed: boolean): Tool {
  const { name, description, parameters, isFunction } = route.readTool(tool)
  const rest = isKeyed ? JSON.stringify(tool) : undefined
  if (!isFunction) return Tools.hosted(String(name ?? tool.type), tool, rest)
  const offer = { name: inRequest.string(name, 'tools[].name'), description: String(description ?? '') }
  return Tools.from({ ...offer, parameters: (parameters ?? {}) as JsonSchema }, tool, rest)
}

export const toolsIn = (route: Route, body: Fields): Fields[] => [
  ...recordsIn(body.tools),
  ...(route.inlineTools?.(body) ?? []),
]

/** `isKeyed` says whether a cache will read it. */
export function readRequest(route: Route, endpoint: Endpoint, body: Fields, isKeyed: boolean): TranslatedRequest {
  const request: TranslatedRequest = { messages: route.readMessages(body, endpoint) }
  const maxTokensField = route.maxTokensField(body, endpoint)
  const choice = body.tool_choice
  if (body.tools != null)
    request.tools = inRequest.records(body.tools, 'tools').map((tool) => readTool(route, tool, isKeyed))
  if (choice != null)
    request.toolChoice = typeof choice === 'string' ? (choice as ToolChoice) : route.readChoice(choice as Fields)
  if (body.temperature != null) request.temperature = numberOrNothing(body.temperature)
  if (body[maxTokensField] != null) request.maxTokens = numberOrNothing(body[maxTokensField])
  const tools = toolsIn(route, body)
  Object.assign(request, traitsOf(route, body, tools))
  const isPortable =
    (choice == null || request.toolChoice !== undefined) &&
    tools.length === (request.tools?.length ?? 0) &&
    !route.isExclusive(body)
  if (!isPortable) request.fallback = false
  if (!isKeyed) return request
  const read = [...route.messageFields, 'tools', 'temperature', maxTokensField, 'stream', 'stream_options']
  const settings = Object.keys(body).filter((key) => body[key] !== undefined && !read.includes(key))
  request.native = JSON.stringify(settings.sort().map((key) => [key, body[key]]))
  return request
}

/** `body` with the changes that make `request` differ from `source`, which was read from it. */
export function writeRequest(
  route: Route,
  endpoint: Endpoint,
  body: Fields,
  source: TranslatedRequest,
  request: TranslatedRequest,
): Fields {
  const written = { ...body, ...route.writeMessages(request.messages, source.messages, endpoint, String(body.model)) }
  const { toolChoice, temperature, maxTokens, providerOptions } = request
  if (toolChoice !== source.toolChoice) written.tool_choice = toolChoice && route.writeChoice(toolChoice)
  if (temperature !== source.temperature) written.temperature = temperature
  if (maxTokens !== source.maxTokens) written[route.maxTokensField(body, endpoint)] = maxTokens
  if (!Data.equals(request.responseFormat, source.responseFormat))
    Object.assign(written, route.writeFormat(request.responseFormat, written))
  const tools = Tools.write(request.tools, route.writeTool)
  if (!Data.sameItems(tools, (body.tools ?? []) as Fields[]) && !route.holdsTools?.(body)) {
    // The vendors refuse these settings without tools.
    const none = { tools: undefined, tool_choice: undefined, parallel_tool_calls: undefined }
    Object.assign(written, tools.length > 0 ? { tools } : none)
  }
  if (providerOptions === undefined) return written
  return { ...withFields(written, extraFields(endpoint.name, providerOptions)), stream: body.stream }
}
