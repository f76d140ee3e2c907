/** Where a request or reply holds text. Each function rewrites it, and shares whatever stays the same. */

import { isUtf8 } from 'node:buffer'
import { isPlain, isRecord, MAX_DEPTH } from '../data.js'
import type { MiddlewareContext } from '../pipeline/middleware.js'
import { invalidRequest } from '../pipeline/shapes.js'
import { describeSchema } from '../tools/schema.js'
import type { Tool } from '../tools/tool.js'
import type { CompletionRequest, Message, ToolCall } from '../types.js'

export type Rewrite = (text: string) => string

type Fields = Record<string, unknown>

export function mapList<T>(list: T[], rewrite: (item: T) => T): T[] {
  let changed: T[] | undefined
  for (let at = 0; at < list.length; at++) {
    const item = rewrite(list[at] as T)
    if (Object.is(item, list[at])) continue
    changed ??= list.slice()
    changed[at] = item
  }
  return changed ?? list
}

export function withFields<T extends object>(source: T, fields: Partial<T>): T {
  let result = source
  for (const key in fields) if (!Object.is(fields[key], source[key])) result = { ...result, [key]: fields[key] }
  return result
}

/** Symbols and fields that are not enumerable stay: the SDKs hang parsers on their objects that way. */
function mapFields(
  record: Fields,
  rewriteKey: Rewrite,
  rewriteField: (field: unknown, key: string) => unknown,
): Fields {
  const before = Object.entries(record)
  const after = before.map(([key, field]) => [rewriteKey(key), rewriteField(field, key)] as const)
  if (after.every(([key, field], at) => key === before[at]?.[0] && Object.is(field, before[at]?.[1]))) return record
  const others = Object.getOwnPropertyDescriptors(record)
  for (const [key] of before) delete others[key]
  return Object.defineProperties(Object.fromEntries(after), others)
}

function deeper(depth: number): number {
  if (depth < MAX_DEPTH) return depth + 1
  throw invalidRequest(`it holds a value that is more than ${MAX_DEPTH} levels deep, or contains itself`)
}

/** The user's or the model's own data, in which every string is text, keys too. */
export function rewriteData<T>(value: T, rewrite: Rewrite, depth = 0): T {
  if (typeof value === 'string') return rewrite(value) as T
  if (typeof value !== 'object' || value === null) return value
  const inner = (item: unknown): unknown => rewriteData(item, rewrite, deeper(depth))
  if (Array.isArray(value)) return mapList(value, inner) as T
  if (isPlain(value)) return mapFields(value, rewrite, inner) as T
  if (ArrayBuffer.isView(value) || value instanceof ArrayBuffer) return value
  // An instance of a class is sent as its JSON.
  const json = typeof (value as Fields).toJSON === 'function' ? (value as unknown as Date).toJSON() : { ...value }
  const rewritten = inner(json)
  return rewritten === json ? value : (rewritten as T)
}

/** Fields that hold the user's or the model's own data, where no name has a meaning to the protocol. */
const DATA = /^(arguments|args|variables|properties|\$defs|definitions|json)$/
/** What the vendor must get as it is: signed or sealed data, and the credentials that are meant for it. */
const SEALED =
  /signature$|^encrypted|^redacted_?(data|content)$|^(extra_?)?headers$|^authorization(_?token)?$|^authentication$|^api_?key$|^domain_secrets$/i
/** Fields that name something, if they also look the part. */
const NAMING = /^(id|ref|type|role|model|provider|status|name|tool_?name|tool_?choice)$|_ids?$|[a-z]Ids?$/
const NAME = /^[\w:./|=+-]*$/
const LOCATING = /(^|_)ur[li]$|[a-z]U(r[li]|R[LI])$|^(image|file|audio)$/
const ADDRESS = /^[a-z][a-z0-9+.-]*:\/\//i
const BINARY = /^(data|base64|bytes|blob|file_?data|image|file|audio|result|b64_json)$/i
const BASE64 = /^[\w+/\r\n-]*={0,2}\s*$/
const DATA_URL = /^data:([^,;\s]*)[^,]{0,200};base64,/i
const TEXT_TYPE =
  /^(text\b|message\/|application\/(x-)?([\w.-]+\+)?((nd)?json|jsonl|xml|ya?ml|toml|sql|sh|javascript|pem-file)\b)/i

const isTextType = (mediaType: unknown): boolean => typeof mediaType === 'string' && TEXT_TYPE.test(mediaType)

/** A text file keeps its encoding. Latin-1 gives back any bytes as they were. */
function rewriteFile(bytes: Uint8Array, rewrite: Rewrite): Uint8Array {
  const buffer = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength)
  const mark = buffer.length % 2 === 0 ? buffer.toString('hex', 0, 2) : ''
  const encoding = mark === 'fffe' || mark === 'feff' ? 'utf16le' : isUtf8(buffer) ? 'utf8' : 'latin1'
  const text = (mark === 'feff' ? Buffer.from(buffer).swap16() : buffer).toString(encoding)
  const rewritten = rewrite(text)
  if (rewritten === text) return bytes
  return mark === 'feff' ? Buffer.from(rewritten, encoding).swap16() : Buffer.from(rewritten, encoding)
}

function rewriteBase64(base64: string, rewrite: Rewrite): string {
  const bytes = Buffer.from(base64, 'base64')
  const rewritten = rewriteFile(bytes, rewrite)
  return rewritten === bytes ? base64 : (rewritten as Buffer).toString('base64')
}

function mediaTypeOf(holder: Fields): unknown {
  return holder.mediaType ?? holder.media_type ?? holder.mimeType ?? holder.mime_type ?? holder.contentType
}

function hasSignature(value: unknown, depth: number): boolean {
  if (!isRecord(value) || depth === 0) return false
  return Object.entries(value).some(([key, field]) =>
    /signature$/i.test(key) ? field : hasSignature(field, depth - 1),
  )
}

/** The vendor checks such reasoning against its signature. The model wrote it, so it has only placeholders. */
export function isSigned(reasoning: object): boolean {
  return hasSignature(reasoning, 3)
}

function rewriteString(text: string, key: string, holder: Fields, mediaType: unknown, rewrite: Rewrite): string {
  const head = DATA_URL.exec(text)
  if (head !== null) {
    const isText = isTextType(head[1]) || isTextType(mediaType)
    return isText ? head[0] + rewriteBase64(text.slice(head[0].length), rewrite) : text
  }
  const isOfPerson = /^user_?id$/i.test(key) || (key === 'name' && holder.role === 'user')
  if (NAMING.test(key) && !isOfPerson && NAME.test(text)) return text
  if (LOCATING.test(key) && ADDRESS.test(text)) return text
  if (BINARY.test(key) && holder.type !== 'text') {
    const isEncoded = mediaType !== undefined || holder.format !== undefined || text.length >= 256
    if (isEncoded && BASE64.test(text)) return isTextType(mediaType) ? rewriteBase64(text, rewrite) : text
    if (holder.type === 'redacted_thinking' || holder.type === 'reasoning.encrypted') return text
  }
  const isReasoning =
    key === 'thinking' || key === 'reasoning' || (key === 'text' && /^reasoning/.test(`${holder.type}`))
  if (isReasoning && isSigned(holder)) return text
  return key === 'arguments' ? rewriteJson(text, rewrite) : rewrite(text)
}

/** A number in JSON stays a number, so that the JSON stays valid. */
function rewriteJson(json: string, rewrite: Rewrite): string {
  let value: unknown
  try {
    value = JSON.parse(json)
  } catch {
    return rewrite(json)
  }
  const rewritten = rewriteData(value, rewrite)
  return rewritten === value ? json : JSON.stringify(rewritten)
}

/**
 * Data in a vendor's or a framework's shape. No list of its fields could stay complete, so every string is text unless
 * it is known to be an id, a signature, a credential, or the address or bytes of a medium.
 */
export function rewriteNative<T>(native: T, rewrite: Rewrite): T {
  const rewriteKey = (key: string): string => (/^[A-Za-z_$]*$/.test(key) ? key : rewrite(key))
  function visit(value: unknown, key: string, holder: Fields, mediaType: unknown, depth: number): unknown {
    if (typeof value === 'string') return rewriteString(value, key, holder, mediaType, rewrite)
    if (typeof value !== 'object' || value === null) return value
    if (value instanceof Uint8Array) return isTextType(mediaType) ? rewriteFile(value, rewrite) : value
    if (Array.isArray(value)) return mapList(value, (item) => visit(item, key, holder, mediaType, deeper(depth)))
    if (!isPlain(value)) return value
    if (DATA.test(key) || (key === 'input' && holder.type !== undefined)) return rewriteData(value, rewrite, depth)
    if (key === 'reasoningText' && isSigned(value)) return value
    const ownType = mediaTypeOf(value) ?? (key === 'data' ? mediaType : undefined)
    return mapFields(value, rewriteKey, (field, name) =>
      SEALED.test(name) ? field : visit(field, name, value, ownType, deeper(depth)),
    )
  }
  return visit(native, '', {}, undefined, 0) as T
}

function rewriteCall(call: ToolCall, rewrite: Rewrite): ToolCall {
  return withFields(call, {
    arguments: rewriteData(call.arguments, rewrite),
    providerData: call.providerData && rewriteNative(call.providerData, rewrite),
  })
}

/** An integration's `native` is never sent, but the cache's key has it, and a hit needs the values in it. */
function rewriteMessage(message: Message & { native?: unknown }, rewrite: Rewrite): Message {
  const { toolCalls, parts, native } = message
  const content = rewrite(message.content)
  if (toolCalls === undefined && parts === undefined && native === undefined) {
    return content === message.content ? message : { ...message, content }
  }
  return withFields(message, {
    content,
    toolCalls: toolCalls && mapList(toolCalls, (call) => rewriteCall(call, rewrite)),
    parts: rewriteNative(parts, rewrite),
    native: rewriteNative(native, rewrite),
  })
}

const rewriteMessages = (messages: Message[], rewrite: Rewrite): Message[] =>
  mapList(messages, (message) => rewriteMessage(message, rewrite))

function rewriteTool(tool: Tool & { native?: unknown }, rewrite: Rewrite): Tool {
  const schema = tool.parameters && describeSchema(tool.parameters)
  const rewritten = schema instanceof Error ? schema : rewriteData(schema, rewrite)
  const offered = withFields(tool, {
    description: tool.description && rewrite(tool.description),
    parameters: rewritten === schema ? tool.parameters : (rewritten as Tool['parameters']),
    native: rewriteNative(tool.native, rewrite),
  })
  // A tool may be an instance of a class.
  return offered === tool ? tool : { ...offered, name: tool.name, execute: (args, call) => tool.execute(args, call) }
}

const rewriteTools = (tools: Tool[], rewrite: Rewrite): Tool[] => mapList(tools, (tool) => rewriteTool(tool, rewrite))

export function rewriteRequest(request: CompletionRequest, rewrite: Rewrite): CompletionRequest {
  const changes: Fields = {}
  for (const key in request) {
    const field = request[key as keyof CompletionRequest]
    if (typeof field !== 'object' || field === null || key === 'toolChoice') continue
    if (key === 'messages') changes[key] = rewriteMessages(field as Message[], rewrite)
    else changes[key] = key === 'tools' ? rewriteTools(field as Tool[], rewrite) : rewriteNative(field, rewrite)
  }
  return withFields(request, changes)
}

/** A caller of the manual methods may send either of a context's two lists. */
export function rewriteContext(context: MiddlewareContext, rewrite: Rewrite): MiddlewareContext {
  const { systemPrompt, messages, tools, request } = context
  return withFields(context, {
    systemPrompt: systemPrompt && rewrite(systemPrompt),
    messages: rewriteMessages(messages, rewrite),
    tools: rewriteTools(tools, rewrite),
    request: rewriteRequest(request, rewrite),
  })
}
