/** `hookline/anthropic` */

export { AnthropicProvider, type AnthropicProviderOptions } from './provider.js'
