import { isRecord } from '../data.js'
import { ConfigurationError, kindOf } from '../errors.js'
import { aBoolean, aFunction, aName, checkValue, oneOf, required } from '../options.js'
import { HookValues } from '../protocol.js'
import { checkTools, type Role, type Tool, type ToolCallInfo, type ToolList } from '../tools/tool.js'
import type {
  CompletionRequest,
  CompletionResponse,
  MaybePromise,
  Message,
  Metadata,
  Provider,
  StreamChunk,
  ToolCall,
  ToolResult,
} from '../types.js'
import type { CallRecord } from './record.js'

/** One model call, as hooks see it. Changes reach the provider, last for this call, and never rewrite history. */
export interface MiddlewareContext {
  messages: Message[]
  tools: Tool[]
  /** Sent as the first message. */
  systemPrompt?: string
  /** The caller's own object, shared by every call of a run. */
  metadata: Metadata
  /** Where both `messages` and `request.messages` changed, `messages` wins. Likewise `tools`. */
  request: CompletionRequest
  signal?: AbortSignal
  principal?: string
}

/** One try at a model call. Retry and fallback make further ones. */
export interface Attempt {
  /** From 1, within its call. */
  readonly number: number
  /** Where `next()` would send it. */
  readonly provider: Provider
  /** Whether that is a fallback's provider. */
  readonly isFallback: boolean
  /** A copy of what is sent, after the hooks and redaction. */
  readonly request: CompletionRequest
  readonly principal: string | undefined
  readonly metadata: Metadata
  /** Fires when the attempt is no longer wanted. */
  readonly signal: AbortSignal
}

/** What a hook returns: a replacement, or nothing for "unchanged". */
// biome-ignore lint/suspicious/noConfusingVoidType: a hook with no return statement must fit
export type Replacement<T> = MaybePromise<T | undefined | void>

export type NextRequest = (context?: MiddlewareContext) => Promise<CompletionResponse>
export type NextAttempt = (options?: { provider?: Provider }) => Promise<CompletionResponse>
export type NextToolCall = (name: string, args: Record<string, unknown>) => Promise<unknown>

/** A plain object or a class instance. Each hook may be sync or async, and keeps its `this`. */
export interface Middleware {
  name: string
  /** First to last, once a model call. */
  beforeRequest?(context: MiddlewareContext): Replacement<MiddlewareContext>
  /** Last to first, on cache hits too. */
  afterResponse?(response: CompletionResponse, context: MiddlewareContext): Replacement<CompletionResponse>
  /** First to last, for every failed attempt and every failing hook. A throw replaces the error. */
  onError?(error: Error, context: MiddlewareContext): unknown
  onToolCall?(toolCall: ToolCall, context: MiddlewareContext): Replacement<ToolCall>
  onToolResult?(result: ToolResult, context: MiddlewareContext): Replacement<ToolResult>
  /** Round the model call and its built-ins; the first is outermost. It may call `next` any number of times. */
  wrapRequest?(context: MiddlewareContext, next: NextRequest): Replacement<CompletionResponse>
  /** Round each attempt, inside retry; the first is outermost. A throw is a failed attempt. It holds no stream. */
  wrapAttempt?(attempt: Attempt, next: NextAttempt): Replacement<CompletionResponse>
  /** Once for each model call, however it ended. It is not waited for, and cannot change or fail the call. */
  onSettled?(record: CallRecord): unknown
  /** Each streamed chunk, last to first. */
  onChunk?(chunk: StreamChunk, context: MiddlewareContext): Replacement<StreamChunk>
  /** Round the tool call; the first is outermost. It may call `next` any number of times. */
  handle?(name: string, args: Record<string, unknown>, role: Role, next: NextToolCall, call: ToolCallInfo): unknown
  /** Tools that this middleware brings. */
  tools?: ToolList
  /**
   * With `afterResponse` or `wrapRequest`, a stream is held back until they have run, and a warning says so once.
   * `'live'` lets chunks flow; `'hold'` silences the warning.
   */
  streaming?: 'live' | 'hold'
  /**
   * With `true`, `beforeRequest`, `wrapRequest`, `wrapAttempt` and `onError` run for embedding calls too, where each input
   * is a user message. Otherwise only `onSettled` does, and a warning says so once; `false` silences it.
   */
  embeddings?: boolean
}

export { type Hook as HookName, HookValues as HOOKS } from '../protocol.js'

export function checkMiddleware(where: string, middleware: Middleware): void {
  if (!isRecord(middleware)) {
    const hint = typeof middleware === 'function' ? '. Call the factory, and pass what it returns' : ''
    throw new ConfigurationError(`${where} must be a middleware object, not ${kindOf(middleware)}${hint}`)
  }
  checkValue(where, 'name', middleware.name, required(aName))
  const named = `Middleware "${middleware.name}"`
  for (const hook of HookValues) checkValue(named, hook, middleware[hook], aFunction)
  checkValue(named, 'streaming', middleware.streaming, oneOf('live', 'hold'))
  checkValue(named, 'embeddings', middleware.embeddings, aBoolean)
  checkTools(named, middleware.tools ?? [])
}

/**
 * Checks a middleware, gives its hooks their types, and returns it.
 *
 * @example
 * const dated = createMiddleware({
 *   name: 'dated',
 *   beforeRequest: (context) => ({ ...context, systemPrompt: `Today is ${new Date().toDateString()}.` }),
 * })
 */
export function createMiddleware<T extends Middleware>(config: T & Middleware): T {
  checkMiddleware('createMiddleware: the argument', config)
  return config
}
