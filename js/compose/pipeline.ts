import { MEMBERS } from '../brand.js'
import { isRecord } from '../data.js'
import { ManualCalls } from '../driver/manual-call.js'
import { ConfigurationError } from '../errors.js'
import { native } from '../native.js'
import { NEVER_STOPPED, runHooks, runOnError } from '../pipeline/hooks.js'
import type { Middleware, MiddlewareContext } from '../pipeline/middleware.js'
import { additionsTo, type MiddlewareList, Plan } from '../pipeline/plan.js'
import { isRefused, withoutRefusedTools } from '../pipeline/routes.js'
import { TRIPWIRES } from '../pipeline/tripwires.js'
import { WATCHES } from '../tool-call/chain.js'
import type { ToolSite } from '../tool-call/site.js'
import { ToolCallTask } from '../tool-call/task.js'
import type { Tool } from '../tools/tool.js'
import type { CompletionResponse, Provider, ToolCall, ToolResult } from '../types.js'
import { type WrappedProvider, wrapProvider } from './wrap.js'

/** A list of middleware in working order. It can be an item of another list. */
export interface Pipeline extends Middleware {
  readonly [MEMBERS]: readonly Middleware[]
  /** The tools that its middleware bring. */
  readonly tools: readonly Tool[]
  /** The whole model call round `provider`, for use without `Agent`. */
  wrap(provider: Provider): WrappedProvider
  /** Before you call the model yourself. A cache hit sets `__cacheHit` and `__cachedResponse` in `metadata`. */
  runBeforeRequest(context: MiddlewareContext): Promise<MiddlewareContext>
  runAfterResponse(response: CompletionResponse, context: MiddlewareContext): Promise<CompletionResponse>
  /** With a retry middleware, it either waits and sets `__shouldRetry` in `metadata`, or rejects with the error. */
  runOnError(error: unknown, context: MiddlewareContext): Promise<void>
  runOnToolCall(toolCall: ToolCall, context: MiddlewareContext): Promise<ToolCall>
  runOnToolResult(result: ToolResult, context: MiddlewareContext): Promise<ToolResult>
}

const SKIPPED_ROUND_MODELS = ['wrapRequest', 'wrapAttempt', 'onChunk'] as const

type SkippedHook = (typeof SKIPPED_ROUND_MODELS)[number] | 'handle'

const EXTENDED = new WeakMap<Pipeline, Pipeline | undefined>()

/** The context without the tools that access rules would refuse, for a caller who sends them to the model by hand. */
function withOfferedTools(plan: Plan, context: MiddlewareContext): MiddlewareContext {
  if (!Array.isArray(context?.tools) || !isRecord(context.request)) return context
  const tools = context.tools.filter((tool) => !isRefused(plan, tool))
  const request = withoutRefusedTools(plan, context.request)
  return tools.length === context.tools.length && request === context.request ? context : { ...context, tools, request }
}

function promised<T>(work: () => T | Promise<T>): Promise<T> {
  try {
    return Promise.resolve(work())
  } catch (error) {
    return Promise.reject(error)
  }
}

/**
 * Puts a list of middleware in working order.
 *
 * @example
 * const pipeline = composeMiddleware([createCacheMiddleware(), createRetryMiddleware()])
 * const reply = await pipeline.wrap(provider).complete({ messages: [{ role: 'user', content: 'Hello' }] })
 */
export function composeMiddleware(middleware: MiddlewareList): Pipeline {
  const plan = new Plan('composeMiddleware', middleware)
  // A phase that holds only the user's hooks needs no decision, and so no call into the engine.
  const manual = plan.order.decidesModel ? new ManualCalls(plan) : undefined
  const restraint = plan.list[plan.order.restraints[0] ?? -1]
  const siteOf = (context: MiddlewareContext): ToolSite => {
    const { signal, principal, metadata } = context
    return { plan, context, signal, principal, metadata, find: () => undefined }
  }
  /** A guard may be written as one of the hooks that need hookline to make the call. */
  const warnOfSkipped = (hooks: readonly SkippedHook[], remedy: string): void => {
    for (const hook of hooks) {
      if (plan.order[hook].length === 0) continue
      // Tracing is no guard, and has spans for calls that are made by hand.
      const owners = plan.order[hook].filter(
        (at) => !(hook === 'wrapRequest' && WATCHES in (plan.list[at] as Middleware)),
      )
      const code = hook === 'handle' ? 'HOOKLINE_HANDLE_SKIPPED' : 'HOOKLINE_HOOK_SKIPPED'
      plan.warn(owners, code, `has \`${hook}\`, which the manual methods do not run: use ${remedy}`)
    }
  }
  const skipsModelHooks = SKIPPED_ROUND_MODELS.some((hook) => plan.order[hook].length > 0)
  const warnOfModelHooks = (): void => {
    if (skipsModelHooks) warnOfSkipped(SKIPPED_ROUND_MODELS, 'pipeline.wrap')
  }
  const warnOfLayers = (): void => warnOfSkipped(['handle'], 'a ToolBridge or an Agent')
  /** The pipeline that a method was called on, if that is a copy of this one with hooks or tools added. */
  const extended = (self: Pipeline | undefined): Pipeline | undefined => {
    if (self === pipeline || self?.[MEMBERS] !== plan.list) return undefined
    if (!EXTENDED.has(self)) EXTENDED.set(self, additionsTo(self).length > 0 ? composeMiddleware(self) : undefined)
    return EXTENDED.get(self)
  }
  const pipeline: Pipeline = {
    name: `pipeline(${plan.list.map(({ name }) => name).join(', ')})`,
    [MEMBERS]: plan.list,
    ...TRIPWIRES,
    tools: plan.tools,
    wrap(provider) {
      return extended(this)?.wrap(provider) ?? wrapProvider(plan, provider)
    },
    runBeforeRequest(given) {
      warnOfModelHooks()
      const context = plan.order.screensTools ? withOfferedTools(plan, given) : given
      return (
        extended(this)?.runBeforeRequest(context) ??
        manual?.begin(context) ??
        promised(() => runHooks('beforeRequest', plan.beforeRequest, context, undefined, NEVER_STOPPED))
      )
    },
    runAfterResponse(reply, context) {
      warnOfModelHooks()
      return (
        extended(this)?.runAfterResponse(reply, context) ??
        manual?.report({ reply }, context) ??
        promised(() => runHooks('afterResponse', plan.afterResponse, reply, context, NEVER_STOPPED))
      )
    },
    async runOnError(error, context) {
      await (extended(this)?.runOnError(error, context) ??
        manual?.report({ error }, context) ??
        runOnError(plan.onError, error, context))
    },
    async runOnToolCall(toolCall, context) {
      const other = extended(this)
      if (other !== undefined) return other.runOnToolCall(toolCall, context)
      if (restraint !== undefined) {
        const remedy = 'Run the tool through a ToolBridge or an Agent'
        throw new ConfigurationError(`"${restraint.name}" cannot stop a tool that you run yourself. ${remedy}`)
      }
      warnOfLayers()
      if (!plan.hasBuiltins) return runHooks('onToolCall', plan.onToolCall, toolCall, context, NEVER_STOPPED)
      return (await new ToolCallTask(siteOf(context), toolCall, undefined, native.Entry.OnToolCall).run(undefined))
        .toolCall
    },
    async runOnToolResult(result, context) {
      const other = extended(this)
      if (other !== undefined) return other.runOnToolResult(result, context)
      warnOfLayers()
      if (!plan.hasBuiltins) return runHooks('onToolResult', plan.onToolResult, result, context, NEVER_STOPPED)
      const toolCall = { id: result.toolCallId, name: '', arguments: {} }
      const task = new ToolCallTask(siteOf(context), toolCall, undefined, native.Entry.OnToolResult)
      task.toolResult = result
      return (await task.run(undefined)).toolResult as ToolResult
    },
  }
  return pipeline
}
