/** `hookline/openai-agents`: hookline's middleware on the models and tools of the OpenAI Agents SDK. */

export { type ModelOptions, wrapModel } from './model.js'
export { wrapTools } from './tools.js'
