/** What every adapter settles before a call: its options, whom the call is for, and who retries. */

import {
  aName,
  BUILTIN,
  type CallOptions,
  checkCallOptions,
  checkOptions,
  currentPrincipal,
  isRecord,
  type MiddlewareList,
  Plan,
} from '../../internal.js'

export interface AdapterOptions {
  /**
   * Names the model's endpoint and configuration, in place of what the adapter can read of them. Models with the same
   * `id` and model name share cache entries and a circuit breaker, across processes too.
   */
  id?: string
}

export function planFor(where: string, middleware: MiddlewareList, options: AdapterOptions = {}): Plan {
  checkOptions(where, options, { id: aName })
  return new Plan(where, middleware)
}

/** `carrier` is the framework's own place for a caller's data, which may hold `principal` and `metadata`. */
export function callOptions(where: string, carrier: unknown, signal: AbortSignal | null | undefined): CallOptions {
  const given: CallOptions = isRecord(carrier) ? carrier : {}
  const options = {
    signal: signal ?? undefined,
    principal: given.principal ?? currentPrincipal(),
    metadata: isRecord(given.metadata) ? given.metadata : undefined,
  }
  checkCallOptions(where, options)
  return options
}

/** Whether the list retries, so that a framework's loop round it must not. */
export const retries = (plan: Plan): boolean => plan.list.some((item) => item[BUILTIN]?.callbacks?.onRetry)

/** Whether the list counts or repeats attempts, so that an SDK beneath it must make one request for each. */
export const ownsAttempts = (plan: Plan): boolean => retries(plan) || plan.fallbacks.length > 0

/** Whether any of the list acts on tool calls. */
export function actsOnTools({ layers, onToolCall, onToolResult, order }: Plan): boolean {
  return layers.length + onToolCall.length + onToolResult.length > 0 || order.guardsTools
}
