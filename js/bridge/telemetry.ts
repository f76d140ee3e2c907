import { BRAND, MAKER } from '../brand.js'
import { HooklineError, messageOf } from '../errors.js'
import { aFunction, checkOptions, required } from '../options.js'
import type { Middleware } from '../pipeline/middleware.js'
import { chainOf } from '../tool-call/call-info.js'
import { WATCHES } from '../tool-call/chain.js'
import type { Role, ToolCallInfo } from '../tools/tool.js'
import { ToolError, type ToolErrorKind } from '../tools/tool-error.js'

export type CallOutcome = 'ok' | 'error' | 'refused' | 'unknown' | 'invalid' | 'paused' | 'aborted'

/** One call that has ended. It holds neither the arguments nor the result. */
export interface CallRecord {
  id: string
  name: string
  role: Role
  principal: string | undefined
  durationMs: number
  outcome: CallOutcome
  /** What was thrown. */
  error?: unknown
}

export interface TelemetryOptions {
  /** The call does not wait for it. If it throws, the call is unaffected and the process gets one warning. */
  onCall(record: CallRecord): unknown
}

const OUTCOMES: Partial<Record<ToolErrorKind, CallOutcome>> = {
  'invalid-tool-name': 'unknown',
  'invalid-command-path': 'unknown',
  'invalid-input': 'invalid',
  'constraint-violation': 'refused',
}

function outcomeOf(failure: { error: unknown } | undefined, call: ToolCallInfo): CallOutcome {
  const chain = chainOf(call)
  if (chain?.paused !== undefined) return 'paused'
  if (chain?.site.signal?.aborted) return 'aborted'
  if (failure === undefined) return 'ok'
  if (failure.error instanceof HooklineError && failure.error.code === 'APPROVAL_DENIED') return 'refused'
  return (failure.error instanceof ToolError && OUTCOMES[failure.error.kind]) || 'error'
}

/**
 * Reports each tool call when it ends, refused, unknown and invalid ones too. List it first to time the whole chain.
 *
 * @example
 * telemetry({ onCall: ({ name, outcome, durationMs }) => console.log(name, outcome, durationMs) })
 */
export function telemetry(options: TelemetryOptions): Middleware {
  checkOptions('telemetry', options, { onCall: required(aFunction) })
  let hasWarned = false
  const warn = (error: unknown): void => {
    if (hasWarned) return
    hasWarned = true
    const warning = { type: 'HooklineWarning', code: 'HOOKLINE_TELEMETRY_FAILED' }
    process.emitWarning(`telemetry: onCall threw: ${messageOf(error)}`, warning)
  }
  const report = async (record: CallRecord): Promise<unknown> => options.onCall(record)
  const handle: Middleware['handle'] = async (name, args, role, next, call) => {
    const start = performance.now()
    let failure: { error: unknown } | undefined
    try {
      return await next(name, args)
    } catch (error) {
      failure = { error }
      throw error
    } finally {
      const { id, principal } = call
      const durationMs = performance.now() - start
      report({ id, name, role, principal, durationMs, outcome: outcomeOf(failure, call), ...failure }).catch(warn)
    }
  }
  return { name: 'telemetry', handle, [WATCHES]: true, [MAKER]: BRAND } as Middleware
}
