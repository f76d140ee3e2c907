/** `hookline/ai-sdk`: hookline's middleware on the AI SDK's models and tools, and its models as hookline providers. */

import { Check } from '../../adapter/index.js'

export type { AdapterOptions } from '../../adapter/index.js'
export { toAiSdkMiddleware } from './middleware.js'
export { AiSdkProvider } from './provider.js'
export { toAiSdkModel } from './provider-model.js'
export { streamStarted } from './started.js'
export { wrapAiSdkTools } from './tools.js'

Check.peers('hookline/ai-sdk', 'ai')
