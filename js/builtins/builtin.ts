/** Dresses one of the engine's built-ins as an ordinary middleware object. */

import { anotherCopy, BRAND, BUILTIN, hasForeignSymbol } from '../brand.js'
import { composeMiddleware, type Pipeline } from '../compose/pipeline.js'
import { callNative, type Handle, native } from '../native.js'
import { PLAN, type PlannedContext } from '../pipeline/draft.js'
import type { Middleware, MiddlewareContext } from '../pipeline/middleware.js'
import type { Builtin } from '../pipeline/plan.js'
import { TRIPWIRES } from '../pipeline/tripwires.js'
import type { CompletionResponse, ToolCall, ToolResult } from '../types.js'

/** A built-in's hooks, called directly, act like the manual methods of a pipeline that holds it alone. */
export interface DirectHooks {
  beforeRequest(context: MiddlewareContext): Promise<MiddlewareContext>
  afterResponse(response: CompletionResponse, context: MiddlewareContext): Promise<CompletionResponse>
  onError(error: Error, context: MiddlewareContext): Promise<void>
  onToolCall(toolCall: ToolCall, context: MiddlewareContext): Promise<ToolCall>
  onToolResult(result: ToolResult, context: MiddlewareContext): Promise<ToolResult>
}

export type BuiltinMiddleware<Hook extends keyof DirectHooks = never> = Omit<Middleware, Hook> & Pick<DirectHooks, Hook>

export const MODEL_HOOKS = ['beforeRequest', 'afterResponse', 'onError'] as const
export type ModelBuiltin = BuiltinMiddleware<(typeof MODEL_HOOKS)[number]>

export function asMiddleware<Hook extends keyof DirectHooks>(
  name: string,
  builtin: Builtin,
  hooks: readonly Hook[],
): BuiltinMiddleware<Hook> {
  let pipeline: Pipeline | undefined
  /** Nothing, when a hook that wraps this one calls it in a call where the engine is applying the built-in anyway. */
  const alone = (context: PlannedContext): Pipeline | undefined => {
    if (context?.[PLAN]?.list.some((item) => item[BUILTIN] === builtin)) return undefined
    if (context && hasForeignSymbol(context, [PLAN.description as string], PLAN)) {
      throw anotherCopy(`The middleware "${name}"`)
    }
    pipeline ??= composeMiddleware([{ name, [BUILTIN]: builtin } as Middleware])
    return pipeline
  }
  const all: DirectHooks = {
    beforeRequest: async (context) => alone(context)?.runBeforeRequest(context) ?? context,
    afterResponse: async (response, context) => alone(context)?.runAfterResponse(response, context) ?? response,
    onError: async (error, context) => alone(context)?.runOnError(error, context),
    onToolCall: async (toolCall, context) => alone(context)?.runOnToolCall(toolCall, context) ?? toolCall,
    onToolResult: async (result, context) => alone(context)?.runOnToolResult(result, context) ?? result,
  }
  builtin.brand = BRAND
  builtin.directHooks = new Set(Object.values(all))
  const chosen = Object.fromEntries(hooks.map((hook) => [hook, all[hook]])) as Pick<DirectHooks, Hook>
  return { name, ...(hooks.length === 0 ? TRIPWIRES : chosen), [BUILTIN]: builtin } as BuiltinMiddleware<Hook>
}

/** Makes the engine's half of a built-in. `kind` is the name under which it is registered there. */
export function makeBuiltin(kind: string, options: object, store?: Handle<'store'>): Handle<'builtin'> {
  return callNative(() => native.builtin(kind, encodeOptions(options), store))
}

/** Beyond any real limit or duration, and exact in both languages. It stands for `Infinity`. */
export const LARGEST = 1e15

/** Options as JSON for the engine. A function becomes `true`, and a fraction of a millisecond a whole one. */
export function encodeOptions(options: object): string {
  return JSON.stringify(options, (key, value: unknown) => {
    if (typeof value === 'number') return Math.min(key.endsWith('Ms') ? Math.ceil(value) : value, LARGEST)
    if (typeof value === 'string') return value.toWellFormed()
    return typeof value === 'function' ? true : value
  })
}

/** For the counts that the engine keeps in 32 bits. */
export const capped = (count: number | undefined): number | undefined => count && Math.min(count, 2 ** 32 - 1)
