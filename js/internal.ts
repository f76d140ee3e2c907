/**
 * The entry of the one file that holds the core, so that error classes and state exist once. Beyond the two public
 * modules it has only what `hookline/mcp`, `otel`, `monty` and `testing` need, and what tests and benchmarks measure.
 */

export { unwatch, watch } from './abort.js'
export * from './adapter/index.js'
export { untilAborted } from './bridge/call.js'
export { redactorFor } from './builtins/redaction.js'
export { settingFor } from './compose/wrap.js'
export { copy, isRecord, MAX_DEPTH } from './data.js'
export { describeError } from './driver/describe-error.js'
export { ModelCall } from './driver/model-call.js'
export { runningTasks } from './driver/task.js'
export { messageOf } from './errors.js'
export * from './index.js'
export { native } from './native.js'
export {
  aBoolean,
  aFunction,
  aListOf,
  aName,
  anInteger,
  anObject,
  aPositiveDuration,
  aSignal,
  aString,
  checkOptions,
  checkValue,
  either,
  oneOf,
  type Rule,
  required,
  rule,
} from './options.js'
export { checkPeers, resolvePeer } from './peers.js'
export { type Draft, draftOf, requestOf } from './pipeline/draft.js'
export { Plan } from './pipeline/plan.js'
export { sourceOf } from './pipeline/record.js'
export { isRefused } from './pipeline/routes.js'
export { chunksOf } from './stream/assembly.js'
export { UNATTENDED } from './tool-call/approval/unattended.js'
export { chainOf } from './tool-call/call-info.js'
export { WATCHES } from './tool-call/chain.js'
export { descend } from './tool-call/provenance/conversation.js'
export { REACH } from './tool-call/provenance/watchers.js'
export { describeSchema, isStandardSchema, validate } from './tools/schema.js'
export { aToolName, REJECTS } from './tools/tool.js'
export { toolMessage } from './tools/tool-message.js'
