import {
  type Tool as AiTool,
  asSchema,
  jsonSchema,
  type ModelMessage,
  type ToolExecutionOptions,
  type ToolSet,
} from 'ai'
import {
  Adapter,
  Check,
  Data,
  type FrameworkTool,
  iterate,
  type Ticket,
  type ToolRequest,
} from '../../adapter/index.js'
import {
  HooklineError,
  type JsonSchema,
  type Message,
  type MiddlewareList,
  type Part,
  ToolPausedError,
  toJsonSchema,
} from '../../index.js'
import { answerIn, latestCalls } from './approval.js'
import { tagOf, untagged, withoutTag } from './call-ids.js'
import { readMessages, writeOutput } from './request.js'

const WHERE = 'wrapAiSdkTools'

type Options = ToolExecutionOptions<unknown>

/** Version 6 of the AI SDK has another name for it. */
const contextOf = (options: Options & { experimental_context?: unknown }): unknown =>
  options.context ?? options.experimental_context

/** The output of a tool whose result has images or files, or is not of the shape that its `toModelOutput` takes. */
interface WithParts {
  type: 'hookline-output'
  content: string
  parts: Part[]
}

/** By the mark on each wrapped tool, which the wrapped model is shown. */
export const RUNNERS = new WeakMap<object, Adapter>()

const hasParts = (output: unknown): output is WithParts => Data.isRecord(output) && output.type === 'hookline-output'

/** Files are left out, because the AI SDK has not yet brought them into the form that a model gets. */
function readHistory(messages: ModelMessage[]): Message[] {
  const isRead = ({ type }: { type: string }): boolean =>
    ['text', 'reasoning', 'tool-call', 'tool-result'].includes(type)
  const prompt = messages.map(({ role, content }) => {
    if (typeof content !== 'string') return { role, content: content.filter(isRead).map(untagged) }
    return { role, content: role === 'system' ? content : [{ type: 'text', text: content }] }
  })
  return readMessages(prompt as Parameters<typeof readMessages>[0])
}

const WARNED = new Set<string>()

/** The AI SDK shows a tool's error to the model alone. */
function warnOnce(code: string, message: string): void {
  if (!WARNED.has(code)) process.emitWarning(message, { type: 'HooklineWarning', code: `HOOKLINE_${code}` })
  WARNED.add(code)
}

/** Adds the causes that only the AI SDK has. */
function explained({ code, message }: HooklineError, { toolCall, options }: ToolRequest): HooklineError {
  const causes = [
    `The call to "${toolCall.name}" did not run. ${message}`,
    'An approval is also not found if its call was edited in the history: send the call back as the model made it',
  ]
  if (options.principal === undefined) {
    causes.push(
      'If the run that paused had a principal, resume inside `withPrincipal(id, work)`: `providerOptions` do not reach a resumed call',
    )
    warnOnce(code, causes.join('. '))
  }
  return new HooklineError(code, causes.join('. '))
}

class Wrapper {
  private readonly adapter: Adapter
  private readonly tools: ToolSet

  constructor(adapter: Adapter, tools: ToolSet) {
    this.adapter = adapter
    this.tools = tools
  }

  wrap(name: string, tool: AiTool): AiTool {
    const { adapter } = this
    const isOwn = !Object.hasOwn(this.tools, name)
    const hookline = isOwn || tool.execute !== undefined ? {} : { external: true }
    RUNNERS.set(hookline, adapter)
    const wrapped = { ...tool, providerOptions: { ...tool.providerOptions, hookline } }
    if (!isOwn && (tool.execute === undefined || !adapter.seesTools)) return wrapped
    // Preliminary results would go out before the hooks had seen them.
    const isLive = tool.execute?.constructor.name === 'AsyncGeneratorFunction' && !adapter.changesToolResults
    wrapped.execute = (input, options) => {
      if (!isLive) return this.execute(this.request(name, input, options), options)
      return iterate(async (sink) => {
        let latest: unknown = sink
        const send = (output: unknown): void => {
          latest = output
          sink.send(output)
        }
        const output = await this.execute(this.request(name, input, options, send), options)
        if (output !== latest) sink.send(output)
      }, undefined)
    }
    wrapped.toModelOutput = (call) => {
      const { output } = call
      if (hasParts(output)) return writeOutput(output)
      if (tool.toModelOutput !== undefined) return tool.toModelOutput(call)
      return typeof output === 'string'
        ? { type: 'text', value: output }
        : { type: 'json', value: JSON.parse(Data.textOf(output) || 'null') }
    }
    if (adapter.asksApproval) {
      wrapped.needsApproval = async (input, options) => {
        const given = answerIn(options.messages, options.toolCallId)
        if (given !== undefined) return this.unlessWithStaff(this.request(name, input, options), given.ticket)
        const [{ pauses }, request] = [adapter, this.request(name, input, options)]
        if (await pauses.inTurn(request, () => pauses.openForTicket(request, tagOf(options.toolCallId)))) return true
        return typeof tool.needsApproval === 'function'
          ? tool.needsApproval(input, options)
          : tool.needsApproval === true
      }
    }
    return wrapped
  }

  /** The AI SDK cannot ask twice. A throw from here is the one way to stop before the model is told anything. */
  private async unlessWithStaff(request: ToolRequest, ticket: Ticket): Promise<true> {
    const { pauses } = this.adapter
    await pauses.checkPrincipal(request)
    const pause = pauses.involveStaff ? await pauses.ofTicket(request, ticket) : undefined
    const waiting = pause && (await pauses.withStaff(request, pause))?.waiting
    if (waiting) throw new ToolPausedError(waiting)
    return true
  }

  /** The AI SDK runs the calls that have an answer, in the answers' order, before it complains of those that have none. */
  private placeInTurn(request: ToolRequest, options: Options): void {
    for (const [position, { toolCallId, toolName, isOpen }] of latestCalls(options.messages).entries()) {
      if (toolCallId === options.toolCallId) request.position = position
      if (!isOpen) continue
      const toolCall = { id: withoutTag(toolCallId), name: toolName, arguments: {} }
      void this.adapter.pauses.inTurn({ ...request, toolCall, position }, async () => true)
    }
  }

  private async execute(request: ToolRequest, options: Options): Promise<unknown> {
    const given = this.adapter.asksApproval ? answerIn(options.messages, options.toolCallId) : undefined
    if (given !== undefined) this.placeInTurn(request, options)
    const resuming =
      given && this.adapter.pauses.ofTicket(request, given.ticket).then((pause) => ({ answer: given.answer, pause }))
    const end = await this.adapter.callTool(request, resuming).catch((error: unknown) => {
      if (error instanceof HooklineError && error.code === 'METADATA_REQUIRED') warnOnce(error.code, error.message)
      throw error instanceof HooklineError && error.code === 'APPROVAL_NOT_FOUND' ? explained(error, request) : error
    })
    if (end.kind === 'result') {
      const skipsOwnOutput = end.isReshaped && this.tools[request.toolCall.name]?.toModelOutput !== undefined
      return end.parts?.length || skipsOwnOutput
        ? { type: 'hookline-output', content: Data.textOf(end.result), parts: end.parts ?? [] }
        : end.result
    }
    if (end.kind === 'paused') {
      throw new HooklineError(
        'TOOL_PAUSED',
        `The call to "${end.interrupt.toolCall.name}" needs approval, and did not run`,
      )
    }
    throw end.error ?? new HooklineError('TOOL_FAILED', (end as { message: string }).message)
  }

  private request(name: string, input: unknown, options: Options, send?: (output: unknown) => void): ToolRequest {
    // Hooks and approvals work on objects, and a tool's input can be any value.
    const given = Data.isRecord(input) ? input : { input }
    const find = (wanted: string): FrameworkTool | undefined => {
      const tool = Object.hasOwn(this.tools, wanted) ? this.tools[wanted] : undefined
      if (tool?.execute === undefined) return undefined
      const isGiven = (args: unknown): boolean => wanted === name && Data.equals(args, given)
      const unwrap = (args: Record<string, unknown>): unknown =>
        given === input || wanted !== name ? args : args.input
      return {
        description: typeof tool.description === 'string' ? tool.description : undefined,
        schema: async () =>
          given === input || wanted !== name
            ? ((await asSchema(tool.inputSchema).jsonSchema) as JsonSchema)
            : undefined,
        async check(args) {
          // The AI SDK has validated the model's own input, and a second pass would transform it twice.
          const checked = isGiven(args) ? undefined : await asSchema(tool.inputSchema).validate?.(unwrap(args))
          if (checked?.success === false) throw checked.error
          return checked && Data.isRecord(checked.value) ? checked.value : args
        },
        async run(args, { signal }) {
          const output = tool.execute?.(isGiven(args) ? input : unwrap(args), { ...options, abortSignal: signal })
          if (typeof output?.[Symbol.asyncIterator] !== 'function') return output
          let last: unknown
          for await (last of output) send?.(last)
          return last
        },
      }
    }
    return {
      toolCall: { id: withoutTag(options.toolCallId), name, arguments: given },
      options: this.adapter.callOptions(contextOf(options), options.abortSignal),
      find,
      messages: () => readHistory(options.messages),
      scope: options.messages,
      turn: options.messages,
      isResumed: answerIn(options.messages, options.toolCallId) !== undefined,
    }
  }
}

/**
 * Puts hookline middleware round the AI SDK's tools, and adds the tools that the middleware bring.
 *
 * @example
 * await generateText({ model, prompt, tools: wrapAiSdkTools({ weather }, [toolApproval({ approved: [] })]) })
 */
export function wrapAiSdkTools<Tools extends ToolSet>(tools: Tools, middleware: MiddlewareList): Tools {
  Check.value(WHERE, 'tools', tools, Check.required(Check.anObject))
  const adapter = new Adapter(WHERE, middleware)
  adapter.checkToolNames(Object.keys(tools))
  const wrapper = new Wrapper(adapter, { ...tools })
  const own = adapter.tools.map(
    (tool) => [tool.name, { description: tool.description, inputSchema: jsonSchema(toJsonSchema(tool)) }] as const,
  )
  const all = [...Object.entries(tools), ...own]
  return Object.fromEntries(all.map(([name, tool]) => [name, wrapper.wrap(name, tool as AiTool)])) as Tools
}
