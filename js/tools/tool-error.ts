import { HooklineError } from '../errors.js'

export type ToolErrorKind =
  | 'invalid-tool-name'
  | 'invalid-command-path'
  | 'invalid-input'
  | 'constraint-violation'
  | 'invalid-result'
  | 'custom-error'

/** `TOOL_ERROR`: why a tool call has no result. `cause` keeps what happened beneath. */
export class ToolError extends HooklineError {
  override name = 'ToolError'
  readonly kind: ToolErrorKind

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
}
