export interface ScriptedToolCall {
  /** Made up if absent. */
  id?: string
  name: string
  /** A string is sent as it is, so it can be broken JSON. */
  arguments?: unknown
  /** A Gemini thought signature (Chat Completions only). */
  signature?: string
}

/** `bound` ties a thinking block to all that came before it, as the newest Claude models do. */
export type ScriptedReasoning = { text: string; signature?: string; bound?: boolean } | { redacted: string }

export interface ScriptedError {
  message?: string
  type?: string
  code?: string
  [field: string]: unknown
}

/** Cache tokens are among the `promptTokens`, and reasoning among the `completionTokens`. */
export interface Bill {
  promptTokens: number
  completionTokens: number
  totalTokens: number
  cacheReadTokens: number
  cacheWriteTokens: number
  /** Those of the `cacheWriteTokens` that are kept for an hour. */
  cacheWriteHourTokens: number
  reasoningTokens: number
}

export interface ScriptedReply {
  /** A list gives the fragments of a stream; a string is streamed word by word. */
  text?: string | string[]
  toolCalls?: ScriptedToolCall[]
  reasoning?: ScriptedReasoning[]
  /** In place of the three above, for an order other than reasoning, text, tool calls. */
  blocks?: ({ text: string | string[] } | { toolCall: ScriptedToolCall } | { reasoning: ScriptedReasoning })[]
  /**
   * By default it is metered: four bytes are a token, a medium is 1,000, and the prompt cache works as the vendor's.
   * In a given usage the first two default to 10 and 5, and include the others.
   */
  usage?: Partial<Omit<Bill, 'totalTokens' | 'cacheReadTokens'> & { cachedTokens: number }>
  /** The model that the reply names. By default the request's. */
  model?: string
  /** `stop`, `tool_calls`, `length` and `content_filter` are translated; anything else is sent as it is. */
  finish?: string | null
  headers?: Record<string, string>
  /** An HTTP error, with `error` in the protocol's own envelope. */
  status?: number
  error?: ScriptedError
  /** The whole HTTP body: JSON, or a string as it is. */
  body?: unknown
  /** The whole stream: one server-sent event for each. */
  events?: (string | object)[]
  /** Breaks a stream after that many text fragments (default 0). A promise only pauses it. */
  cut?: { after?: number; by: 'close' | 'reset' | 'hang' | { error: ScriptedError } | Promise<unknown> }
  /** Sends nothing until the client disconnects. */
  hang?: boolean
  /** Resets the connection instead of answering. */
  reset?: boolean
}

export interface RecordedRequest {
  protocol: 'chat' | 'responses' | 'messages' | 'embeddings' | 'other'
  path: string
  url: string
  headers: Record<string, string | string[] | undefined>
  // biome-ignore lint/suspicious/noExplicitAny: tests reach freely into what was sent
  body: any
  stream: boolean
  /** Why it was answered with 400, as a vendor would. Such a request uses up no scripted reply. */
  refused?: string
  /** So far: nothing for an HTTP error, the prompt for a hang, and the prompt and what was sent for a cut stream. */
  bill: Bill
  /** Whether the connection ended before the reply did. Known once `closed` has resolved. */
  disconnected: boolean
  closed: Promise<void>
}

type Plain = string | ScriptedReply
export type Scripted = Plain | ((request: RecordedRequest) => Plain | Promise<Plain>)

export interface Settings {
  /** The reply once the script is used up. */
  fallback?: Scripted
  /** A prompt of more tokens is refused. Default 1,000,000. */
  contextWindow?: number
  /**
   * Whether to refuse what the vendor refuses; default true. In OpenAI's protocols the model's name says which vendor:
   * `gpt-…` and `o3…`, `gemini-3…`, `deepseek-v4…` or `mistral-…`. Any other gets only the rules that all share.
   */
  strict?: boolean
}

export interface ModelServer {
  port: number
  /** The base URL for Anthropic's SDK. */
  url: string
  /** The base URL for OpenAI's SDK: `url` and `/v1`. */
  openaiURL: string
  /** The variables that point both SDKs here. */
  env: Record<'OPENAI_BASE_URL' | 'OPENAI_API_KEY' | 'ANTHROPIC_BASE_URL' | 'ANTHROPIC_API_KEY', string>
  requests: RecordedRequest[]
  /** Replaces the script and forgets the requests so far, their bill and the prompt cache. */
  script(replies?: Scripted[], options?: Settings): void
  /** The sum of the requests' bills. */
  bill(): Bill
  /** Resolves with request number `count`, once it has arrived. */
  received(count?: number): Promise<RecordedRequest>
  close(): Promise<void>
}

export const DEFAULT_TEXT: string

/** The vector that the server gives that input, as 32-bit floats. An embedding request ignores a script's text. */
export function vectorFor(input: string | number[], request: { model: string; dimensions?: number }): number[]

/** Each request takes the next of `replies`, and `fallback` once they are used up. */
export function startModelServer(replies?: Scripted[], options?: Settings & { record?: boolean }): Promise<ModelServer>
