/** What every adapter settles before a call: its options, whom the call is for, and who retries. */

import {
  aName,
  type CallOptions,
  checkCallOptions,
  checkOptions,
  currentPrincipal,
  isRecord,
  type MiddlewareList,
  Plan,
  type Rule,
  WATCHES,
} from '../../internal.js'

export interface AdapterOptions {
  /**
   * Names the model's endpoint and configuration, in place of what the adapter can read of them. Models with the same
   * `id` and model name share cache entries and a circuit breaker, across processes too.
   */
  id?: string
}

/** `rules` are for the options that an adapter has besides `id`. */
export function planFor(
  where: string,
  middleware: MiddlewareList,
  options: AdapterOptions = {},
  rules?: Record<string, Rule>,
): Plan {
  checkOptions(where, options, { id: aName, ...rules })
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

/** Whether the list counts or repeats attempts, so that an SDK beneath it must make one request for each. */
export const ownsAttempts = (plan: Plan): boolean => plan.order.ownsAttempts

/** Tracing marks its hook as well as itself: it does without the tools, where `telemetry` would miss their calls. */
const isBystander = ({ hook }: Plan['layers'][number]): boolean => WATCHES in hook

/** Whether a tool that runs outside the pipeline would escape a policy. */
export function actsOnTools({ layers, onToolCall, onToolResult, order }: Plan): boolean {
  return (
    onToolCall.length + onToolResult.length > 0 || order.guardsTools || order.screensTools || !layers.every(isBystander)
  )
}
