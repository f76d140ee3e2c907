/** What travels between an agent and a model. */

export interface Message {
  role: 'system' | 'user' | 'assistant' | 'tool'
  content: string
  id?: string
  timestamp?: number
  metadata?: Record<string, unknown>
  /** On an assistant message: the tools that the model called. */
  toolCalls?: ToolCall[]
  /** On a tool message: the call that it answers. */
  toolCallId?: string
  /** On a tool message: whether `content` describes a failure. */
  isError?: boolean
  parts?: Part[]
  /** Asks a vendor whose prompt cache needs marks to keep the request up to the end of this message. */
  cacheMark?: { ttl?: '5m' | '1h' }
}

/** Whatever a message holds besides its text and tool calls, in order. */
export type Part = MediaPart | ReasoningPart | OpaquePart

/** An image or file, given as `data` (base64 or bytes, with its `mediaType`) or as a `url`. */
export interface MediaPart {
  type: 'image' | 'file'
  data?: string | Uint8Array
  url?: string
  mediaType?: string
  filename?: string
}

export interface ReasoningPart {
  type: 'reasoning'
  text: string
  /** The only provider that gets this part back. */
  provider?: string
  /** What that provider needs back unchanged, such as a signature. */
  data?: unknown
}

/** Something that only `provider` understands. It gets it back unchanged, and no other provider sees it. */
export interface OpaquePart {
  type: 'opaque'
  provider: string
  data: unknown
}

export interface ToolCall {
  id: string
  name: string
  arguments: Record<string, unknown>
  /** Why the model's arguments could not be read. Such a call does not run. */
  invalidArguments?: string
  /** Opaque data by provider, such as a thought signature. */
  providerData?: Record<string, unknown>
}

export interface ToolResult {
  toolCallId: string
  result: unknown
  error?: string
  /** Images or files for the model to look at. */
  parts?: Part[]
}

/** Who makes a call: a model or script (`'tool'`), or the host itself (`'infra'`). Only the host sets it. */
export type Role = 'tool' | 'infra'

/** Who reads a result: a model, which may be given a page of it, or a program, which needs all of it. */
export type Audience = 'model' | 'program'

/**
 * The caller's own data, which reaches the hooks, tools and policies of a call. Declare your keys to have them typed.
 *
 * @example
 * declare module 'hookline' {
 *   interface Metadata { plan?: 'free' | 'pro' }
 * }
 */
export interface Metadata {
  [key: string]: unknown
}

export interface ToolCallInfo {
  readonly id: string
  /** Fires when the call is aborted or times out. */
  readonly signal: AbortSignal
  readonly principal: string | undefined
  readonly metadata: Metadata
  readonly role: Role
  readonly audience: Audience
}

export interface Tool<Args = Record<string, unknown>, Result = unknown> {
  name: string
  description: string
  parameters: Schema
  execute(args: Args, call: ToolCallInfo): Result
  role?: Role
  /** It changes nothing and sends nothing out, so it stays approved after an untrusted result. */
  readOnly?: boolean | undefined
  /** Its results may hold a stranger's words. See `afterUntrusted` of `toolApproval`. */
  untrusted?: boolean | undefined
  /** While a call waits for approval, the turn's later calls of tools with the same `sequence` wait behind it. */
  sequence?: string
  /**
   * Describes what a call relies on, such as a digest of the file that it replaces. It is asked when the call pauses
   * for approval and again after the yes. If the two differ, the call does not run.
   */
  precondition?(args: Args, call: ToolCallInfo): MaybePromise<string | undefined>
  /** Set by an adapter on a tool that no tool middleware sees, such as one that the vendor runs. */
  external?: boolean
}

/** The part of https://standardschema.dev that hookline uses. */
export interface StandardSchema<Input = unknown, Output = Input> {
  readonly '~standard': {
    readonly vendor: string
    readonly validate: (value: unknown) => StandardResult<Output> | Promise<StandardResult<Output>>
    readonly types?: { readonly input: Input; readonly output: Output } | undefined
  }
}

export type StandardIssue = {
  readonly message: string
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined
}
export type StandardResult<Output> =
  { readonly value: Output; readonly issues?: undefined } | { readonly issues: readonly StandardIssue[] }

export type JsonSchema = { readonly [keyword: string]: unknown }
export type Schema = StandardSchema | JsonSchema

export type ToolChoice = 'auto' | 'none' | 'required' | { name: string }

/** Asks for a reply in JSON. Without a `schema`, any JSON will do. */
export interface ResponseFormat {
  name?: string
  description?: string
  schema?: JsonSchema
  strict?: boolean
}

/** What policies must know of a request, and cannot see in a vendor's own fields. */
export interface RequestTraits {
  /** `false`: the vendor acts on this request or holds state for it, so its reply is never stored or shared. */
  cache?: false
  /** `false`: only its own provider can answer it, so no fallback is tried. */
  fallback?: false
  /** The cache stores only a reply that fits it. */
  responseFormat?: ResponseFormat
}

export interface CompletionRequest extends RequestTraits {
  messages: Message[]
  tools?: Tool[]
  temperature?: number
  maxTokens?: number
  stream?: boolean
  toolChoice?: ToolChoice
  /** Set in an embedding call, whose inputs are the messages. */
  embeddings?: boolean
  /** Further fields for the provider's own request. */
  providerOptions?: Record<string, unknown>
}

export interface Usage {
  promptTokens: number
  completionTokens: number
  totalTokens: number
  /** Among `promptTokens`: those that the vendor read from its prompt cache. */
  cacheReadTokens?: number
  /** Among `promptTokens`: those that it wrote to its prompt cache. */
  cacheWriteTokens?: number
  /** Among `cacheWriteTokens`: those that it keeps for an hour, at a higher price. */
  cacheWriteHourTokens?: number
  /** Among `completionTokens`. */
  reasoningTokens?: number
  /** Set where the vendor did not report all of it. */
  estimated?: boolean
}

export type FinishReason = 'stop' | 'tool_calls' | 'length' | 'error' | 'content_filter'

export interface CompletionResponse {
  id: string
  content: string
  toolCalls?: ToolCall[]
  parts?: Part[]
  /** Set when the reply came from the cache. Its `usage` is then that of the call that made it, and costs nothing. */
  cached?: boolean
  usage?: Usage
  finishReason: FinishReason
  /** The model that answered. */
  model?: string
  /** The vendor's name for the request, which its support asks for. */
  requestId?: string
}

/** A piece of a reply. Text comes in fragments; tool calls and parts come whole. */
export interface StreamChunk {
  id: string
  delta: { content?: string; toolCalls?: ToolCall[]; parts?: Part[] }
  finishReason?: FinishReason
  usage?: Usage
  cached?: boolean
  model?: string
  requestId?: string
}

export interface CallOptions {
  /** Aborts the call, which rejects with its reason. */
  signal?: AbortSignal
  /** Whom the call is for. It scopes the cache, approvals, tasks and per-principal limits. */
  principal?: string
  /** Your own object, which hooks and tools get. */
  metadata?: Metadata
}

/** What a provider is called with. */
export interface AttemptOptions extends CallOptions {
  /** Given to a provider in a pool. Call it with the headers of the vendor's response, as soon as they arrive. */
  onHeaders?(headers: Headers | Record<string, string>): void
}

export interface Provider {
  name: string
  /** Names the endpoint and model. A provider without one shares cache entries with no other object. */
  id?: string
  /** For prices and traces. */
  model?: string
  /** Names the key or account, and is never the key itself. A vendor's pause and a circuit concern one credential. */
  credential?: string
  /** Where requests go, without any secret. For prices and traces. */
  url?: string
  /** What this provider's own settings, or `providerOptions`, make of a request. The request's own fields win. */
  traits?(request: CompletionRequest): RequestTraits | undefined
  complete(request: CompletionRequest, options?: AttemptOptions): Promise<CompletionResponse>
  /** A stream is complete only if one of its chunks has a `finishReason`. */
  stream?(request: CompletionRequest, options?: AttemptOptions): AsyncIterable<StreamChunk>
}

export type MaybePromise<T> = T | PromiseLike<T>
