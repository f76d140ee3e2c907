/** `hookline/openai-agents`: hookline's middleware on the models and tools of the OpenAI Agents SDK. */

import { Check } from '../../adapter/index.js'

export { type ModelOptions, wrapModel } from './model.js'
export { toAgentsModel } from './provider-model.js'
export { wrapTools } from './tools.js'

Check.peers('hookline/openai-agents', '@openai/agents')
