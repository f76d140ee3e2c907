import { randomUUID } from 'node:crypto'
import type { FunctionTool, RunContext, Tool } from '@openai/agents'
import {
  Adapter,
  Blocks,
  Check,
  Data,
  type FrameworkTool,
  type ToolEnd,
  type ToolRequest,
  Tools,
} from '../../adapter/index.js'
import {
  ConfigurationError,
  HooklineError,
  type JsonSchema,
  type MiddlewareList,
  type Part,
  type ToolCall,
  ToolPausedError,
  toJsonSchema,
} from '../../index.js'
import { type Details, detailsFor, isStockFailure } from './failures.js'
import { addNote, isRejected, notesOf } from './pauses.js'

const WHERE = 'wrapTools'

/** A tool's schema is the one object of it that a model is shown, so each wrapped tool gets a copy of its own. */
const WRAPPED = Symbol.for('hookline.wrapped')

export const isWrapped = ({ parameters }: { parameters: object }): boolean => WRAPPED in parameters

/** By each wrapped tool's schema. */
export const RUNNERS = new WeakMap<object, Adapter>()

/** The pauses whose denial each run has already put in the store. */
const RECORDED = new WeakMap<RunContext, Set<string>>()

/** An object for the turn that each run is in. The SDK asks `isEnabled` between turns. */
const TURNS = new WeakMap<RunContext, object>()

function turnOf(context: RunContext): object {
  const turn = TURNS.get(context) ?? {}
  TURNS.set(context, turn)
  return turn
}

function outputOf(result: unknown, parts: Part[] | undefined): unknown {
  const media = (parts ?? []).flatMap((part): object[] => {
    if (part.type === 'image') return [{ type: 'image', image: Blocks.urlOf(part) }]
    return part.type === 'file' ? [{ type: 'file', file: Blocks.urlOf(part) }] : []
  })
  return media.length > 0 ? [{ type: 'text', text: Data.textOf(result) }, ...media] : result
}

class Wrapper {
  private readonly adapter: Adapter
  private readonly tools: readonly FunctionTool[]

  constructor(adapter: Adapter, tools: readonly FunctionTool[]) {
    this.adapter = adapter
    this.tools = tools
  }

  wrap(tool: FunctionTool): FunctionTool {
    const { adapter } = this
    const descriptors = Object.getOwnPropertyDescriptors(tool)
    const wrapped: FunctionTool = Object.create(Object.getPrototypeOf(tool), descriptors)
    wrapped.parameters = Object.defineProperty({ ...tool.parameters }, WRAPPED, { value: true })
    RUNNERS.set(wrapped.parameters, adapter)
    if (this.tools.includes(tool) && !adapter.seesTools) return wrapped
    wrapped.invoke = async (context, input, details) => {
      const toolCall = Tools.parseCall(details?.toolCall?.callId ?? randomUUID(), tool.name, input)
      const end = await this.call(this.request(tool, context, toolCall, input, details), context, details)
      if (end.kind === 'result') return outputOf(end.result, end.parts)
      if (end.kind === 'threw') throw end.error
      // The state's yes is not the staff's, and the SDK does not ask again after one.
      if (end.kind === 'paused' && end.interrupt.approver === 'staff') throw new ToolPausedError(end.interrupt)
      const message = end.kind === 'failed' ? end.message : `The call to "${tool.name}" needs approval, and did not run`
      if (tool.outputSchema === undefined) return message
      // Text would not fit the tool's output schema.
      const error = new HooklineError('TOOL_FAILED', message)
      if (tool.errorFunction) return tool.errorFunction(context, error, details)
      throw error
    }
    if (adapter.asksApproval) {
      wrapped.needsApproval = async (context, args, callId = randomUUID()) => {
        // The SDK asks again when a run is resumed, and that must not open another pause.
        if (context.isToolApproved({ toolName: tool.name, callId })) return true
        const request = this.request(tool, context, Tools.callWith(callId, tool.name, args))
        return adapter.pauses.inTurn(request, async () => {
          const asksItself = await tool.needsApproval(context, args, callId)
          const noted = await this.noted(request, context)
          if (noted === undefined) return (await this.open(request, context)) !== undefined || asksItself
          return asksItself || !(await this.isDecidedByStaff(request, noted))
        })
      }
      // The SDK answers a rejected call itself. This is all that it asks of the tool before the model hears of it.
      wrapped.isEnabled = async (context, agent) => {
        TURNS.delete(context)
        await this.recordDenials(tool, context)
        return tool.isEnabled(context, agent)
      }
    }
    return wrapped
  }

  private async open(request: ToolRequest, context: RunContext): Promise<string | undefined> {
    const pause = await this.adapter.pauses.open(request)
    if (pause !== undefined) addNote(context, { pause, callId: request.toolCall.id, toolName: request.toolCall.name })
    return pause
  }

  /** The pause that this run has for the call. */
  private async noted(request: ToolRequest, context: RunContext): Promise<string | undefined> {
    const { id, name } = request.toolCall
    const note = notesOf(context).findLast(({ callId, toolName }) => callId === id && toolName === name)
    return note && this.adapter.pauses.find(request, note.pause)
  }

  private async isDecidedByStaff(request: ToolRequest, pause: string): Promise<boolean> {
    const staff = await this.adapter.pauses.withStaff(request, pause)
    return staff !== undefined && staff.waiting === undefined
  }

  private async recordDenials(tool: FunctionTool, context: RunContext): Promise<void> {
    for (const note of notesOf(context)) {
      if (note.toolName !== tool.name || RECORDED.get(context)?.has(note.pause) || !isRejected(context, note)) continue
      await this.adapter.pauses.deny(this.request(tool, context, Tools.callWith(note.callId, tool.name, {})), {
        pause: note.pause,
      })
      RECORDED.set(context, (RECORDED.get(context) ?? new Set<string>()).add(note.pause))
    }
  }

  private async call(request: ToolRequest, context: RunContext, details: Details): Promise<ToolEnd> {
    if (!this.adapter.asksApproval) return this.adapter.callTool(request)
    const { id, name } = request.toolCall
    const namespace = details?.toolCall?.namespace
    const toolName = namespace ? `${namespace}.${name}` : name
    if (!context.isToolApproved({ toolName, callId: id })) {
      const pause = this.adapter.pauses.involveStaff ? await this.noted(request, context) : undefined
      return this.adapter.callTool(request, { pause })
    }
    let pause = (await this.noted(request, context)) ?? (await this.adapter.pauses.find(request))
    // After `alwaysApprove` the SDK does not ask, so no pause has been opened.
    if (context.isToolApproved({ toolName, callId: randomUUID() })) pause ??= await this.open(request, context)
    return this.adapter.callTool(request, { pause, answer: { approved: true } })
  }

  private request(
    called: FunctionTool,
    context: RunContext,
    toolCall: ToolCall,
    input?: string,
    details?: Details,
  ): ToolRequest {
    const find = (name: string): FrameworkTool | undefined => {
      const tool = name === called.name ? called : this.tools.find((each) => each.name === name)
      if (tool === undefined || !this.tools.includes(tool)) return undefined
      return {
        description: tool.description,
        check: this.adapter.checkAhead(tool.parameters as JsonSchema),
        schema: () => tool.parameters as JsonSchema,
        async run(args, call) {
          const json = input !== undefined && Data.equals(args, toolCall.arguments) ? input : JSON.stringify(args)
          const noteFailure = (): void => Tools.keepFromCache(call)
          const output = await tool.invoke(context, json, detailsFor(details, call.signal, noteFailure))
          if (isStockFailure(output)) noteFailure()
          return output
        },
      }
    }
    const decided = (callId: string) => context.isToolApproved({ toolName: called.name, callId })
    return {
      toolCall,
      // After `alwaysApprove`, new calls count as approved too.
      isResumed: decided(toolCall.id) !== undefined && decided('') === undefined,
      options: this.adapter.callOptions(context.context, details?.signal),
      find,
      scope: context,
      run: context,
      turn: this.adapter.asksApproval ? turnOf(context) : undefined,
      isRejected: () => isRejected(context, { callId: toolCall.id, toolName: called.name }),
      // The SDK asks about the undecided calls of a resumed turn before it runs the approved ones.
      get position() {
        const at = notesOf(context).findLastIndex(({ callId }) => callId === toolCall.id)
        return at < 0 ? undefined : at
      },
    }
  }
}

/**
 * Puts hookline middleware round the function tools of the OpenAI Agents SDK, and adds the tools that the middleware
 * bring.
 *
 * @example
 * new Agent({ name: 'Assistant', model, tools: wrapTools([weather], [toolApproval({ approved: [] })]) })
 */
export function wrapTools<Context = unknown>(
  tools: readonly Tool<Context>[],
  middleware: MiddlewareList,
): Tool<Context>[] {
  if (!Array.isArray(tools) || !tools.every(Data.isRecord)) {
    throw new ConfigurationError(`${WHERE}: \`tools\` must be an array of tools, not ${Check.kindOf(tools)}`)
  }
  const adapter = new Adapter(WHERE, middleware)
  const given = tools as unknown as Tool[]
  adapter.checkToolNames(given.map(({ name }) => name))
  const local = given.find(({ type }) => type !== 'function' && type !== 'hosted_tool')
  if (local !== undefined && adapter.actsOnTools) {
    throw new ConfigurationError(
      `${WHERE}: "${local.name}" is a ${local.type} tool, which the SDK runs where middleware cannot see it. To run it without, add it to the agent's tools after this list`,
    )
  }
  const wrapper = new Wrapper(adapter, given.filter((tool) => tool.type === 'function') as FunctionTool[])
  const own = adapter.tools.map((tool) => ({
    type: 'function',
    name: tool.name,
    description: tool.description,
    parameters: toJsonSchema(tool),
    strict: false,
    needsApproval: async () => false,
    isEnabled: async () => true,
  }))
  const all = [...given, ...(own as unknown as FunctionTool[])]
  return all.map((tool) => (tool.type === 'function' ? wrapper.wrap(tool as FunctionTool) : tool)) as Tool<Context>[]
}
