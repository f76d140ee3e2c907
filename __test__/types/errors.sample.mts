import { type ErrorCode, HooklineError, RateLimitError, TimeoutError, ToolError } from 'hookline'

export function describe(error: unknown): string | undefined {
  if (error instanceof RateLimitError) return error.code satisfies 'RATE_LIMITED' | 'REQUEST_TOO_LARGE'
  if (error instanceof ToolError) return error.code satisfies 'TOOL_ERROR'
  // @ts-expect-error that class never has this code
  if (error instanceof TimeoutError && error.code === 'CIRCUIT_OPEN') return undefined
  if (!(error instanceof HooklineError)) return undefined
  // @ts-expect-error a mistyped code
  if (error.code === 'RATE_LIMTED') return undefined
  switch (error.code) {
    case 'PATH_DENIED':
    case 'APPROVAL_DENIED':
      return error.code satisfies `${string}_DENIED`
    default:
      return error.code satisfies Exclude<ErrorCode, 'PATH_DENIED'>
  }
}

// @ts-expect-error a code of one's own has to be declared
export const undeclared = new HooklineError('OUT_OF_STOCK', 'None left')
