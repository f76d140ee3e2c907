/** `hookline/openai-agents`: hookline's middleware on the models and tools of the OpenAI Agents SDK. */

import { checkPeers } from '../../internal.js'

export { type ModelOptions, wrapModel } from './model.js'
export { wrapTools } from './tools.js'

checkPeers('hookline/openai-agents', '@openai/agents')
