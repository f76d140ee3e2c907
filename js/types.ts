/** What travels between an agent and a model. */

import type { Tool } from './tools/tool.js'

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

export type ToolChoice = 'auto' | 'none' | 'required' | { name: string }

export interface CompletionRequest {
  messages: Message[]
  tools?: Tool[]
  temperature?: number
  maxTokens?: number
  stream?: boolean
  toolChoice?: ToolChoice
  /** Further fields for the provider's own request. */
  providerOptions?: Record<string, unknown>
}

export interface Usage {
  promptTokens: number
  completionTokens: number
  totalTokens: number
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
}

/** A piece of a reply. Text comes in fragments; tool calls and parts come whole. */
export interface StreamChunk {
  id: string
  delta: { content?: string; toolCalls?: ToolCall[]; parts?: Part[] }
  finishReason?: FinishReason
  usage?: Usage
  cached?: boolean
}

export interface CallOptions {
  signal?: AbortSignal
  /** Whom the call is for. It scopes the cache, approvals, tasks and per-principal limits. */
  principal?: string
  metadata?: Record<string, unknown>
}

export interface Provider {
  name: string
  /** Names the endpoint and model. A provider without one shares cache entries with no other object. */
  id?: string
  /** For prices and traces. */
  model?: string
  complete(request: CompletionRequest, options?: CallOptions): Promise<CompletionResponse>
  /** A stream is complete only if one of its chunks has a `finishReason`. */
  stream?(request: CompletionRequest, options?: CallOptions): AsyncIterable<StreamChunk>
}

export type MaybePromise<T> = T | PromiseLike<T>
