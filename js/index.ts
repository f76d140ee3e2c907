/** The public API of `hookline`. */

export { Agent, type AgentOptions } from './agent/agent.js'
export type { CheckpointOptions } from './agent/checkpoint.js'
export type { MemoryOptions } from './agent/memory.js'
export type { AgentEvent, AgentResult, Artifact, RunOptions, SubAgentEvent } from './agent/run.js'
export * from './bridge/index.js'
export {
  type BudgetMiddleware,
  type BudgetOptions,
  createBudgetMiddleware,
  type ThresholdEvent,
} from './builtins/budget.js'
export type { BuiltinMiddleware } from './builtins/builtin.js'
export { type CacheMiddleware, type CacheOptions, type CacheStats, createCacheMiddleware } from './builtins/cache.js'
export { type CircuitBreakerOptions, createCircuitBreakerMiddleware } from './builtins/circuit-breaker.js'
export { type ContextOptions, countTokens, createContextMiddleware } from './builtins/context/index.js'
export { createFallbackMiddleware, type FallbackOptions } from './builtins/fallback.js'
export * from './builtins/guardrail/index.js'
export type { Limit, LimitStatus, Standing, StatusContext } from './builtins/limits.js'
export { createLoggingMiddleware, type Logger, type LoggingOptions, loggingMiddleware } from './builtins/logging.js'
export { type LoopGuardOptions, loopGuard } from './builtins/loop-guard.js'
export type { Per } from './builtins/per.js'
export { createPoolMiddleware, type PoolMember, type PoolOptions, type PoolProvider } from './builtins/pool.js'
export type { Price } from './builtins/prices.js'
export { createRateLimitMiddleware, type RateLimitMiddleware, type RateLimitOptions } from './builtins/rate-limit.js'
export { rateLimitHeaders } from './builtins/rate-limit-headers.js'
export { createRedactionMiddleware, type RedactionOptions, type SensitiveKind } from './builtins/redaction.js'
export { createRetryMiddleware, type RetryInfo, type RetryOptions } from './builtins/retry.js'
export * from './builtins/spend/index.js'
export { createTimeoutMiddleware, type TimeoutOptions } from './builtins/timeout.js'
export { type ToolCacheMiddleware, type ToolCacheOptions, toolCache } from './builtins/tool-cache.js'
export { type ToolLimitOptions, toolLimit } from './builtins/tool-limit.js'
export { type ToolRetryOptions, toolRetry } from './builtins/tool-retry.js'
export { type ToolSearchMiddleware, type ToolSearchOptions, toolSearch } from './builtins/tool-search/index.js'
export { composeMiddleware, type Pipeline } from './compose/pipeline.js'
export type { WrappedProvider } from './compose/wrap.js'
export type { Detector, DetectorContext } from './driver/own-detectors.js'
export type * from './error-codes.js'
export {
  BudgetExceededError,
  CircuitOpenError,
  ConfigurationError,
  GuardrailError,
  HooklineError,
  InvalidOutputError,
  LoopError,
  MaxIterationsError,
  RateLimitError,
  StoreError,
  TimeoutError,
} from './errors.js'
export { withMetadata } from './pipeline/metadata.js'
export {
  type Attempt,
  createMiddleware,
  type Middleware,
  type MiddlewareContext,
  type NextAttempt,
  type NextRequest,
  type NextToolCall,
} from './pipeline/middleware.js'
export type { MiddlewareList } from './pipeline/plan.js'
export { withPrincipal } from './pipeline/principal.js'
export type { AttemptRecord, CacheMiss, CallOutcome, CallRecord, Times } from './pipeline/record.js'
export * from './stores/index.js'
export { type Decision, type Interrupt, type Resume, ToolPausedError } from './tool-call/site.js'
export * from './toolkit/agents/index.js'
export * from './toolkit/approval/index.js'
export * from './toolkit/filesystem/index.js'
export * from './toolkit/skills/index.js'
export {
  defineTool,
  type ToolDefinition,
  type ToolList,
  ToolOutput,
  toJsonSchema,
} from './tools/tool.js'
export { ToolError, type ToolErrorKind } from './tools/tool-error.js'
export type * from './types.js'
