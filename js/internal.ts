/**
 * The core as its subpaths see it. It is built into one file that `import` and `require` share, so that error classes
 * and state exist once. A subpath imports the core from here only.
 */

export { mendRequest, toolMessage } from './agent/history.js'
export * from './bridge/internal.js'
export * from './data.js'
export { unwatch, watch } from './driver/abort.js'
export { describeError } from './driver/describe-error.js'
export { identityOf } from './driver/fingerprint.js'
export { ModelCall, type Setting } from './driver/model-call.js'
export { redactNative, redacts } from './driver/outgoing.js'
export { runningTasks } from './driver/task.js'
export { kindOf, messageOf } from './errors.js'
export * from './index.js'
export { native } from './native.js'
export * from './options.js'
export { Draft, providerOf, requestOf } from './pipeline/draft.js'
export { BUILTIN, Plan } from './pipeline/plan.js'
export { currentPrincipal } from './pipeline/principal.js'
export * from './pipeline/shapes.js'
export { checkCallOptions, settingFor } from './pipeline/wrap.js'
export * from './stream/assembly.js'
export * from './stream/channel.js'
export * from './toolkit/approval/internal.js'
export { chainOf, type ToolSite, WATCHES } from './tools/chain.js'
export { describeSchema, isStandardSchema, validate } from './tools/schema.js'
export { aToolName, checkTools } from './tools/tool.js'
