/**
 * What the conformance suite needs of an adapter. Each file in `drivers/` exports a list of drivers as its default: one
 * for each protocol that the adapter is run against.
 */

import { readdirSync } from 'node:fs'
import type { Metadata, Middleware } from 'hookline'
import type { ModelServer } from '../support/model-server.mjs'

/** The rows of the support table in docs/integrations/README.md. Every test of the suite is under one of them. */
export const CAPABILITIES = {
  lossless: 'Unchanged requests and replies pass as they are',
  hooks: 'Model hooks',
  cache: 'Cache',
  limits: 'Limits, budgets and timeouts',
  redaction: 'Redaction',
  guardrails: 'Guardrails',
  fallback: 'Fallback',
  retry: 'Retries do not multiply at default settings',
  streaming: 'Streaming',
  abort: 'Abort',
  principal: 'Principal',
  toolHooks: 'Tool hooks',
  toolErrors: 'Tool hooks see the error that a tool throws',
  toolHookFailure: 'A throw in `onToolCall` ends the run',
  ownTools: "Middleware's tools (`filesystem`, `skills`)",
  approval: '`toolApproval`, single use',
  approvalEdits: 'An approver can edit the arguments',
} as const

export type Capability = keyof typeof CAPABILITIES

/** Each takes `{ city: string }`. */
export interface TestTool {
  name: string
  execute(args: { city: string }, signal: AbortSignal | undefined): unknown
}

export interface Setup {
  /** Nothing stands for the framework alone, without hookline. */
  middleware: Middleware[] | undefined
  tools?: TestTool[]
  system?: string
  model?: string
  apiKey?: string
  /** Turns off the retries that a framework makes outside its middleware, with their real waits. */
  triesOnce?: boolean
}

export interface Input {
  prompt?: string
  stream?: boolean
  /** Gets each piece of text of a stream as it arrives. */
  onText?(text: string): void
  signal?: AbortSignal
  /** Passed by the framework's own means. */
  principal?: string
  /** Passed by the means that the framework has for model calls. */
  metadata?: Metadata
  /** The base64 of a PNG, to send with the prompt. */
  image?: string
  /** Asks for structured output of the form `{ city: string }`. */
  structured?: boolean
  /** A provider's option that hookline has no field for, and that shows in the request's body. */
  option?: string
  /** The Responses API only: the id of the reply that this call continues. */
  continues?: string
  /** The Responses API only: offers a tool that the vendor runs. */
  hosted?: 'mcp' | 'web_search'
}

export interface Verdict {
  approved: boolean
  arguments?: { city: string }
}

export interface Outcome {
  /** The final answer. */
  text: string
  structured?: unknown
  /** The pieces of text that were streamed. */
  streamed: string[]
  /** All of the reply that the caller can get at, stream events included. */
  visible: unknown
  /** Set if the run waits for approval. It starts from the saved state, and so can be called twice. */
  resume?(verdict: Verdict): Promise<Outcome>
}

/** Runs one prompt to its end, tool calls included. It rejects with what the framework gives its caller. */
export type Run = (input?: Input) => Promise<Outcome>

export interface Driver {
  /** Its column in the support table. */
  adapter: string
  protocol: 'chat' | 'responses' | 'messages'
  lacks?: Capability[]
  connect(server: ModelServer, setup: Setup): Run
}

export const PROMPT = 'Hello'

/** The vendor would call this server. No test does. */
export const MCP_URL = 'https://shop.invalid/mcp'

/** As the Responses API has them. */
export const HOSTED = {
  mcp: { type: 'mcp', server_label: 'shop', server_url: MCP_URL, require_approval: 'never' },
  web_search: { type: 'web_search' },
} as const

export function listener({ onText }: Input): { streamed: string[]; hear(text: string): void } {
  const streamed: string[] = []
  return {
    streamed,
    hear(text) {
      streamed.push(text)
      onText?.(text)
    },
  }
}

export async function loadDrivers(): Promise<Driver[]> {
  const files = readdirSync(new URL('drivers/', import.meta.url)).sort()
  const modules = await Promise.all(files.map((file) => import(`./drivers/${file.replace(/\.ts$/, '')}.ts`)))
  return modules.flatMap((module) => module.default as Driver[])
}
