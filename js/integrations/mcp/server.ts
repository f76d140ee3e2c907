import {
  aFunction,
  aName,
  aString,
  checkOptions,
  checkValue,
  type Decision,
  either,
  type Interrupt,
  isRecord,
  isRefused,
  isStandardSchema,
  type MaybePromise,
  messageOf,
  native,
  required,
  rule,
  type Tool,
  ToolBridge,
  ToolError,
  ToolPausedError,
  toJsonSchema,
} from '../../internal.js'
import { hintsOf } from './hints.js'
import { type CallParams, type CallToolResult, INVALID_PARAMS, type McpTool } from './protocol.js'
import { failure, toMcpResult } from './results.js'
import { type InstalledServer, installedServerClass, type McpRequest, type ServerClass, setHandlers } from './sdk.js'

export interface McpServerOptions<Server = InstalledServer> {
  /**
   * The SDK's `Server` class. By default it is that of `@modelcontextprotocol/sdk` if that is installed, and else that of
   * `@modelcontextprotocol/server`.
   */
  Server?: ServerClass<Server>
  /** As the server introduces itself. Default `'hookline'`. */
  name?: string
  /** Default `'1.0.0'`. */
  version?: string
  /** Tells clients how to use the server. */
  instructions?: string
  /** Whom the calls are for. Default: no one, because an OAuth client id names an application and not its user. */
  principal?: string | ((request: McpRequest<Server>) => MaybePromise<string | undefined>)
  /** Answers a call that waits for approval, while the client waits. With no answer, the call does not run. It cannot answer for staff. */
  onPause?(interrupt: Interrupt, request: McpRequest<Server>): MaybePromise<Omit<Decision, 'id'> | undefined>
}

const aBridge = rule('a ToolBridge', (bridge) => bridge instanceof ToolBridge)

/**
 * Serves a bridge's tools over MCP, each call through its chain. Connect it to one transport.
 *
 * @example
 * const bridge = new ToolBridge({ tools: await mcpTools(upstream), middleware: [accessControl({ deny: ['delete_*'] })] })
 * await createMcpServer(bridge).connect(new StdioServerTransport())
 */
export function createMcpServer<Server = InstalledServer>(
  bridge: ToolBridge,
  options: McpServerOptions<Server> = {},
): NoInfer<Server> {
  checkValue('createMcpServer', 'bridge', bridge, required(aBridge))
  checkOptions('createMcpServer', options, {
    Server: aFunction,
    name: aName,
    version: aName,
    instructions: aString,
    principal: either(aName, aFunction),
    onPause: aFunction,
  })
  const { name = 'hookline', version = '1.0.0', instructions, Server = installedServerClass() } = options
  // The host should learn of a schema that cannot be listed, and not its first client.
  bridge.tools.forEach(describe)
  const settings = { capabilities: { tools: { listChanged: true } }, instructions }
  const server = new Server({ name, version }, settings as never)
  setHandlers(server as object, {
    list: () => ({ tools: bridge.tools.filter((tool) => !isRefused(undefined, tool)).map(describe) }),
    call: (params, request) =>
      call(bridge, server as object, params, request, options as McpServerOptions).then(toMcpResult, toFailure),
  })
  return server as Server
}

function describe(tool: Tool): McpTool {
  const { name, description, parameters } = tool
  const schema = toJsonSchema(tool)
  // MCP reads a schema as draft 2020-12 unless it says otherwise.
  const dialect = isStandardSchema(parameters) && { $schema: 'http://json-schema.org/draft-07/schema#' }
  const inputSchema: Record<string, unknown> = { ...dialect, ...schema, type: 'object' }
  if (isRecord(schema.properties)) {
    // Clients refuse the whole list if one property's schema is `true` or `false`.
    const asObject = (each: unknown): object => (isRecord(each) ? each : each ? {} : { not: {} })
    inputSchema.properties = Object.fromEntries(
      Object.entries(schema.properties).map(([key, each]) => [key, asObject(each)]),
    )
  }
  const hints = hintsOf(parameters) ?? (tool.readOnly && { annotations: { readOnlyHint: true } })
  return { ...hints, name, description, inputSchema }
}

/** Only the name and the arguments come from the client: never the role, the principal or an approval. */
async function call(
  bridge: ToolBridge,
  run: object,
  { name, arguments: args }: CallParams,
  request: McpRequest,
  { principal, onPause }: McpServerOptions,
): Promise<unknown> {
  const options = {
    run,
    rejoin: true,
    // Over HTTP without a session, each request may have a server of its own, so all of a principal's calls are one.
    conversation: isSessionless(request) ? 'mcp' : undefined,
    signal: request.signal,
    principal: typeof principal === 'function' ? await principal(request) : principal,
  }
  let outcome = bridge.call(name, args, options)
  for (;;) {
    try {
      return await outcome
    } catch (error) {
      if (!(error instanceof ToolPausedError)) throw error
      if (error.interrupt.approver === 'staff') {
        throw ToolError.constraintViolation(
          `The call to "${name}" is waiting for approval by staff, and has not run. Make the same call again later to get its outcome`,
        )
      }
      const decision = await onPause?.(error.interrupt, request)
      if (decision === undefined) {
        throw ToolError.constraintViolation(`The call to "${name}" needs a person's approval, and did not run`)
      }
      outcome = bridge.resume(error.interrupt, decision, options)
    }
  }
}

function isSessionless(request: object): boolean {
  const { sessionId, requestInfo, http } = request as Record<string, unknown>
  return sessionId === undefined && (requestInfo ?? http) !== undefined
}

function toFailure(error: unknown): CallToolResult {
  const kind = error instanceof ToolError ? error.kind : undefined
  if (kind === 'invalid-tool-name') throw Object.assign(new Error(messageOf(error)), { code: INVALID_PARAMS })
  // A complaint about arguments holds nothing that the client did not send, and may well name a field `token`.
  return failure(kind === 'invalid-input' ? messageOf(error) : native.scrub(messageOf(error)))
}
