/**
 * The codes of your own `HooklineError`s, as keys.
 *
 * @example
 * declare module 'hookline' {
 *   interface CustomErrorCodes { OUT_OF_STOCK: true }
 * }
 */
// biome-ignore lint/suspicious/noEmptyInterface: users merge their keys into it
export interface CustomErrorCodes {}

/** The `code` of a `HooklineError`. */
export type ErrorCode =
  | keyof CustomErrorCodes
  // Set-up
  | 'INVALID_OPTION'
  | 'INVALID_MANIFEST'
  | 'MISSING_PEER'
  | 'UNSUPPORTED_PEER'
  | 'NO_ENGINE'
  // Any call
  | 'INVALID_HOOK_RESULT'
  | 'PRINCIPAL_REQUIRED'
  | 'METADATA_REQUIRED'
  | 'TOO_DEEP'
  | 'INTERNAL'
  // Model calls
  | 'INVALID_REQUEST'
  | 'INVALID_REPLY'
  | 'REPLY_FAILED'
  | 'INCOMPLETE_STREAM'
  | 'STREAM_ALREADY_STARTED'
  | 'STREAM_NOT_READ'
  | 'SCRIPT_EXHAUSTED'
  // Policies and stores
  | 'RATE_LIMITED'
  | 'REQUEST_TOO_LARGE'
  | 'BUDGET_EXCEEDED'
  | 'CIRCUIT_OPEN'
  | 'TIMEOUT'
  | 'LOOP_DETECTED'
  | 'BLOCKED'
  | 'UNKNOWN_PLACEHOLDER'
  | 'REPORT_TOO_LARGE'
  | 'STORE_UNAVAILABLE'
  | 'UNREADABLE_RECORD'
  // Agents
  | 'MAX_ITERATIONS'
  | 'INVALID_OUTPUT'
  | 'CHECKPOINT_MISMATCH'
  | 'RUN_IN_PROGRESS'
  | 'RUN_TAKEN_OVER'
  // Tool calls
  | 'TOOL_ERROR'
  | 'TOOL_FAILED'
  | 'BRIDGE_DISPOSED'
  | 'EXTENSIONS_FAILED'
  | 'CALL_ENDED'
  | 'OUTPUT_ENDED'
  | 'OUTPUT_GONE'
  | 'MCP_LISTING'
  | 'PYTHON_ERROR'
  // Approval
  | 'TOOL_PAUSED'
  | 'APPROVAL_DENIED'
  | 'APPROVAL_NOT_FOUND'
  | 'APPROVAL_ALREADY_DECIDED'
  | 'APPROVAL_BY_STAFF'
  | 'APPROVAL_AMBIGUOUS'
  | 'PRECONDITION_FAILED'
  | 'OUTCOME_UNKNOWN'
  // Files and skills
  | 'PATH_OUTSIDE_ROOT'
  | 'PATH_DENIED'
  | 'FILE_NOT_FOUND'
  | 'WRONG_FILE_TYPE'
  | 'FILE_TOO_LARGE'
  | 'EDIT_REFUSED'
  | 'INVALID_PATTERN'
  | 'SEARCH_INCOMPLETE'
  | 'FILE_ERROR'
  | 'SKILL_NOT_FOUND'
