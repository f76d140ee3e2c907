/** `hookline/openai` */

export { OpenAIProvider, type OpenAIProviderOptions } from './provider.js'
