import type { ErrorCode } from './error-codes.js'
import type { Message } from './types.js'

/** The base of every error that hookline makes. Errors of providers, tools and hooks pass through as they are. */
export class HooklineError extends Error {
  override name = 'HooklineError'
  /** Stays the same from release to release, unlike the message. */
  readonly code: ErrorCode

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options)
    this.code = code
  }
}

/** `INVALID_OPTION`: a wrong value, an unknown key, or middleware that cannot work where it was put. */
export class ConfigurationError extends HooklineError {
  override name = 'ConfigurationError'
  declare readonly code: 'INVALID_OPTION'

  constructor(message: string, options?: ErrorOptions) {
    super('INVALID_OPTION', message, options)
  }
}

/** `RATE_LIMITED`, or `REQUEST_TOO_LARGE` for a request that can never fit. */
export class RateLimitError extends HooklineError {
  override name = 'RateLimitError'
  declare readonly code: 'RATE_LIMITED' | 'REQUEST_TOO_LARGE'
  /** When it is worth trying again. A request that can never fit has none. */
  declare readonly retryAfterMs?: number
  /** The limit for a minute that is used up, if one is. */
  declare readonly unit?: 'requests' | 'tokens'
  declare readonly limit?: number
}

/** `BUDGET_EXCEEDED`. */
export class BudgetExceededError extends HooklineError {
  override name = 'BudgetExceededError'
  declare readonly code: 'BUDGET_EXCEEDED'
  /** When the budget renews, if it does and the call would then fit. */
  declare readonly retryAfterMs?: number
  /** The limit that the call does not fit, and what is left of it. */
  declare readonly unit?: 'cost' | 'tokens'
  declare readonly limit?: number
  declare readonly remaining?: number
}

/** `CIRCUIT_OPEN`. */
export class CircuitOpenError extends HooklineError {
  override name = 'CircuitOpenError'
  declare readonly code: 'CIRCUIT_OPEN'
  declare readonly retryAfterMs: number
}

/** `TIMEOUT`. */
export class TimeoutError extends HooklineError {
  override name = 'TimeoutError'
  declare readonly code: 'TIMEOUT'
  /** The option that ran out. */
  declare readonly limit: 'requestMs' | 'firstChunkMs' | 'idleMs' | 'toolMs'
  declare readonly timeoutMs: number
}

/** `STORE_UNAVAILABLE`: a limit, budget or ledger cannot reach its store, and so refuses. */
export class StoreError extends HooklineError {
  override name = 'StoreError'
  declare readonly code: 'STORE_UNAVAILABLE'
}

/** `MAX_ITERATIONS`: the model was still calling tools at an agent's last iteration. */
export class MaxIterationsError extends HooklineError {
  override name = 'MaxIterationsError'
  declare readonly code: 'MAX_ITERATIONS'
  /** The history so far, from which another run can go on. */
  declare readonly messages: Message[]

  constructor(maxIterations: number, messages: Message[]) {
    super('MAX_ITERATIONS', `The agent passed its maximum iterations (${maxIterations}) without a final answer`)
    // Not enumerable, so that logging the error does not log the conversation.
    Object.defineProperty(this, 'messages', { value: messages })
  }
}

/** `INVALID_OUTPUT`: an agent's answer does not fit the run's `output`. */
export class InvalidOutputError extends HooklineError {
  override name = 'InvalidOutputError'
  declare readonly code: 'INVALID_OUTPUT'
  /** The history, which ends with that answer. */
  declare readonly messages: Message[]
  /** What is wrong with it. A path has a dot between its keys. */
  declare readonly issues: [path: string, message: string][]

  constructor(why: string, issues: InvalidOutputError['issues'], messages: Message[]) {
    super('INVALID_OUTPUT', `The agent's answer does not fit \`output\`: ${why}`)
    // Not enumerable, so that logging the error does not log the conversation.
    Object.defineProperties(this, { messages: { value: messages }, issues: { value: issues } })
  }
}

/** `LOOP_DETECTED`: a model went on repeating a call after `loopGuard` had told it. */
export class LoopError extends HooklineError {
  override name = 'LoopError'
  declare readonly code: 'LOOP_DETECTED'
  readonly tool: string
  /** The conversation so far, as the hooks left it. An `Agent` can go on from it, after a message of the user's. */
  declare readonly messages: Message[]

  constructor(tool: string, repeats: number, messages: Message[]) {
    super(
      'LOOP_DETECTED',
      `loopGuard: the model is in a loop. It repeated a call of "${tool}" ${repeats} times, with the same outcome`,
    )
    this.tool = tool
    Object.defineProperty(this, 'messages', { value: messages })
  }
}

/** `BLOCKED`: a guardrail's check has refused a text, or has given no verdict. `cause` is what the check threw. */
export class GuardrailError extends HooklineError {
  override name = 'GuardrailError'
  declare readonly code: 'BLOCKED'
  /** The guardrail's name. */
  declare readonly guardrail: string
  declare readonly stage: 'input' | 'output' | 'toolResult'
  declare readonly reason: string
  /** The check threw, timed out or gave no valid verdict. The text may be harmless, so it is worth trying later. */
  declare readonly checkFailed: boolean
}

const CLASSES: Partial<Record<ErrorCode, typeof HooklineError>> = {
  RATE_LIMITED: RateLimitError,
  REQUEST_TOO_LARGE: RateLimitError,
  BUDGET_EXCEEDED: BudgetExceededError,
  BLOCKED: GuardrailError,
  CIRCUIT_OPEN: CircuitOpenError,
  TIMEOUT: TimeoutError,
  STORE_UNAVAILABLE: StoreError,
}

/** Makes the error for one of the engine's refusals, which arrive as JSON. */
export function fromRefusal(json: string): HooklineError {
  const { code, message, details } = JSON.parse(json) as { code: ErrorCode; message: string; details: object }
  if (code === 'INVALID_OPTION') return Object.assign(new ConfigurationError(message), details)
  return Object.assign(new (CLASSES[code] ?? HooklineError)(code, message), details)
}

/** Makes the error for what a native function threw: a refusal, or a panic. */
export function fromNative(thrown: unknown): HooklineError {
  const message = messageOf(thrown)
  if (message.startsWith('{"code":')) return fromRefusal(message)
  return new HooklineError('INTERNAL', `A fault in hookline's engine: ${message}`, { cause: thrown })
}

/** The text of anything that was thrown. It never throws itself. */
export function messageOf(thrown: unknown): string {
  try {
    const message = (thrown as Partial<Error> | undefined)?.message
    if (typeof message === 'string' && message !== '') return message
    return typeof thrown === 'object' && !(thrown instanceof Error) ? JSON.stringify(thrown) : String(thrown)
  } catch {
    return 'an error that cannot be shown as text'
  }
}

/** Says what kind of value something is, for a message that must not quote the user's text. */
export function kindOf(value: unknown): string {
  if (value === null || typeof value === 'number' || typeof value === 'boolean') return String(value)
  if (value === undefined) return 'nothing'
  if (value === '') return 'an empty string'
  return Array.isArray(value) ? 'an array' : typeof value === 'object' ? 'an object' : `a ${typeof value}`
}
