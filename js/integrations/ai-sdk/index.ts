/** `hookline/ai-sdk`: hookline's middleware on the AI SDK's models and tools, and its models as hookline providers. */

import { checkPeers } from '../../internal.js'

export type { AdapterOptions } from '../kit/index.js'
export { toAiSdkMiddleware } from './middleware.js'
export { AiSdkProvider } from './provider.js'
export { wrapAiSdkTools } from './tools.js'

checkPeers('hookline/ai-sdk', 'ai')
