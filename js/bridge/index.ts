export { type AccessControlOptions, accessControl } from './access-control.js'
export { ToolBridge, type ToolBridgeOptions } from './bridge.js'
export type { BridgeCallOptions } from './call.js'
export type { Extension } from './extensions.js'
export { loadManifest, ManifestError, type ManifestOptions, type ManifestProblem } from './manifest/load.js'
export type { AgentChoice, Manifest } from './manifest/manifest.js'
export type { Invocation } from './outputs/invocation.js'
export type { OutputStream } from './outputs/writers.js'
export { type CallOutcome, type CallRecord, type TelemetryOptions, telemetry } from './telemetry.js'
export type { CommandDescription, ToolDescription } from './toolsets/describe.js'
export { defineToolset } from './toolsets/toolset.js'
export type {
  CommandCall,
  CommandContext,
  CommandHandlers,
  CommandTypes,
  LayerContext,
  MiddlewareDefinition,
  MiddlewareSpec,
  Toolset,
  UnderlyingCommand,
} from './toolsets/types.js'
export { defineUniversalMiddleware, type UniversalContext, type UniversalSpec } from './toolsets/universal.js'
