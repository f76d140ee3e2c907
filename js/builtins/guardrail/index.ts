import type { ModelCall } from '../../driver/model-call.js'
import { ConfigurationError } from '../../errors.js'
import { aBoolean, aFunction, aName, anInteger, aPositiveDuration, checkOptions } from '../../options.js'
import type { GuardrailEffects } from '../../protocol.js'
import type { GuardedRun } from '../../tool-call/guarded-run.js'
import type { ToolCallTask } from '../../tool-call/task.js'
import { asMiddleware, type BuiltinMiddleware, MODEL_HOOKS, makeBuiltin } from '../builtin.js'
import { Checks, type GuardrailCheck } from './check.js'
import { checkReply } from './reply.js'
import { checkRequest } from './request.js'
import { checkReportedResult, checkToolResult } from './tool-result.js'
import { CallWatch } from './watch.js'

export type { GuardrailCheck, GuardrailContext, GuardrailVerdict } from './check.js'

export interface GuardrailOptions {
  /** For errors, logs and traces. Default `'guardrail'`. */
  name?: string
  /** Sees each of the user's messages before the model does. */
  input?: GuardrailCheck
  /** Sees the reply and its reasoning before the caller does. On a stream it sees overlapping stretches. */
  output?: GuardrailCheck
  /** Sees each tool's result or error, as the model would read it. A block makes it an error result. */
  toolResult?: GuardrailCheck
  /** How far a stream stays behind the model. No part of a blocked phrase of up to this length goes out. Default 64. */
  holdChars?: number
  /** A check that takes longer blocks. Default 10,000. */
  timeoutMs?: number
  /** Runs `input` beside the model call, which the vendor then gets even if it is blocked. Default `false`. */
  parallel?: boolean
  /**
   * Whether checks see redaction's placeholders instead of the values. By default a check that gives a promise does,
   * and one that answers at once is asked again with the values.
   */
  redacted?: boolean
}

function watchOf(call: ModelCall): CallWatch {
  call.guard ??= new CallWatch(call)
  return call.guard as CallWatch
}

/** A call by hand is no `ModelCall`, but nothing ever runs beside it. */
const ON_MODEL_CALLS: Omit<GuardrailEffects<ModelCall>, 'checkToolResult' | 'checkReportedResult'> = {
  checkRequest,
  startParallelChecks: (call) => watchOf(call).checkInput(),
  holdText(call) {
    watchOf(call).holdsText = true
  },
  awaitChecks(call) {
    const watch = watchOf(call)
    // Thrown at once, it is the reason with which the provider is cut off.
    if (watch.failure !== undefined) throw watch.failure.error
    watch.finish()
    return watch.settled()
  },
  checkReply(call) {
    const watch = call.guard as CallWatch | undefined
    watch?.finish()
    return watch === undefined ? checkReply(call) : watch.settled().then(() => checkReply(call, watch.passed))
  },
}

const HOOKS = [...MODEL_HOOKS, 'onToolResult'] as const

/**
 * Runs your checks on input, replies and tool results, streamed or not. A check returns nothing, `{ block: reason }` or
 * `{ replace: text }`. One that throws or times out blocks.
 *
 * @example
 * guardrail({ name: 'codenames', output: (text) => (/project falcon/i.test(text) ? { block: 'a codename' } : undefined) })
 */
export function guardrail(options: GuardrailOptions): BuiltinMiddleware<(typeof HOOKS)[number]> {
  checkOptions('guardrail', options, {
    name: aName,
    input: aFunction,
    output: aFunction,
    toolResult: aFunction,
    holdChars: anInteger(0),
    timeoutMs: aPositiveDuration,
    parallel: aBoolean,
    redacted: aBoolean,
  })
  const { name = 'guardrail', input, output, toolResult, holdChars, timeoutMs, parallel, redacted } = options
  const stages = { input, output, toolResult }
  if (!(input ?? output ?? toolResult)) {
    throw new ConfigurationError('guardrail: give at least one of `input`, `output` and `toolResult`')
  }
  const effects: GuardrailEffects<ModelCall & GuardedRun & ToolCallTask> & { checks: Checks } = {
    ...ON_MODEL_CALLS,
    checkToolResult,
    checkReportedResult,
    checks: new Checks(stages, redacted),
  }
  const handle = makeBuiltin('guardrail', { name, ...stages, holdChars, timeoutMs, parallel })
  return asMiddleware(name, { handle, effects }, HOOKS)
}
