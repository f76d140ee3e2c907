/** Requests through a `Client` of either line of the SDK. */

import { isRecord, unwatch, watch } from '../../internal.js'
import type { CallParams, CallToolResult, McpTool } from './protocol.js'

/** A `Client` of `@modelcontextprotocol/client` 2, or of `@modelcontextprotocol/sdk` 1. */
export interface McpClient {
  getServerCapabilities(): { tools?: unknown } | undefined
  request(...args: never[]): Promise<unknown>
  callTool(...args: never[]): Promise<unknown>
}

type Methods = Record<'request' | 'callTool', (...args: unknown[]) => Promise<unknown>>

/** A schema that takes anything, in the forms that both lines read. The SDK's own refuses a whole list for one odd tool. */
const ANY_RESULT = {
  safeParse: (data: unknown) => ({ success: true, data }),
  '~standard': { version: 1, vendor: 'hookline', validate: (value: unknown) => ({ value }) },
}

/** The codes of either line of the SDK for a request that timed out, or whose connection closed. */
const CUT_OFF: unknown[] = [-32001, -32000, 'REQUEST_TIMEOUT', 'CONNECTION_CLOSED']
const UNKNOWN = '. The outcome of this call is unknown. Check whether it took effect before you repeat it'

/** The error stays the SDK's own, by which retries go. One error ends all the requests of a closed connection. */
function rethrow(error: unknown): never {
  const isCutOff = isRecord(error) && error instanceof Error && CUT_OFF.includes(error.code)
  if (isCutOff && !error.message.endsWith(UNKNOWN)) error.message += UNKNOWN
  throw error
}

export class Connection {
  readonly #client: Methods
  readonly #timeoutMs: number

  constructor(client: McpClient, timeoutMs: number) {
    this.#client = client as unknown as Methods
    this.#timeoutMs = timeoutMs
  }

  /** One page of the list of tools, unchecked. */
  async page(cursor: string | undefined, signal: AbortSignal | undefined): Promise<Record<string, unknown>> {
    const request = { method: 'tools/list', params: { cursor } }
    const page = await this.#send(signal, (options) => this.#client.request(request, ANY_RESULT, options))
    return isRecord(page) ? page : {}
  }

  call(tool: McpTool, args: CallParams['arguments'], signal: AbortSignal | undefined): Promise<CallToolResult> {
    const params = { name: tool.name, arguments: args }
    // Version 2 copies into HTTP headers the arguments that the input schema marks. The output is ours to check.
    const toolDefinition = { name: tool.name, inputSchema: tool.inputSchema }
    return this.#send(signal, (options) =>
      'getProtocolEra' in this.#client
        ? this.#client.callTool(params, { ...options, toolDefinition })
        : (this.#client as Methods).callTool(params, undefined, options),
    ).catch(rethrow) as Promise<CallToolResult>
  }

  /**
   * Gives a request a signal of its own. Version 1 never removes its listener, so a signal that outlives requests would
   * collect them, and on abort cancel requests that ended long ago.
   */
  async #send(signal: AbortSignal | undefined, request: (options: object) => Promise<unknown>): Promise<unknown> {
    signal?.throwIfAborted()
    const controller = new AbortController()
    if (signal) watch(signal, controller)
    try {
      return await request({
        signal: controller.signal,
        timeout: this.#timeoutMs,
        resetTimeoutOnProgress: true,
        onprogress() {},
      })
    } catch (error) {
      // The SDK reports an abort as a timeout.
      signal?.throwIfAborted()
      throw error
    } finally {
      if (signal) unwatch(signal, controller)
    }
  }
}
