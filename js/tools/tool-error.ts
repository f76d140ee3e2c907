import { inspect } from 'node:util'
import { HooklineError } from '../errors.js'

export type ToolErrorKind =
  | 'invalid-tool-name'
  | 'invalid-command-path'
  | 'invalid-input'
  | 'constraint-violation'
  | 'invalid-result'
  | 'custom-error'

/** A model reads only the message, so the payload is part of it. */
const textOf = (payload: unknown): string =>
  typeof payload === 'string' ? payload : inspect(payload, { depth: 8, breakLength: Infinity, compact: true })

/** `TOOL_ERROR`: why a tool call has no result. `cause` keeps what happened beneath. */
export class ToolError extends HooklineError {
  override name = 'ToolError'
  declare readonly code: 'TOOL_ERROR'
  readonly kind: ToolErrorKind
  /** For a `custom-error`: which of the command's declared errors it is, and its data. */
  declare readonly errorName?: string
  declare readonly payload?: unknown

  constructor(kind: ToolErrorKind, message: string, options?: ErrorOptions) {
    super('TOOL_ERROR', message, options)
    this.kind = kind
  }

  /** The arguments are wrong. */
  static invalidInput(message: string, options?: ErrorOptions): ToolError {
    return new ToolError('invalid-input', message, options)
  }

  /** The arguments are well formed, but a policy forbids the call. */
  static constraintViolation(message: string, options?: ErrorOptions): ToolError {
    return new ToolError('constraint-violation', message, options)
  }

  /** One of a command's declared errors. In a command or its middleware, `error(name, payload)` is the typed way. */
  static custom(errorName: string, payload?: unknown, options?: ErrorOptions): ToolError {
    const message = payload === undefined ? errorName : `${errorName}: ${textOf(payload)}`
    return Object.assign(new ToolError('custom-error', message, options), { errorName, payload })
  }
}
