/** `hookline/anthropic` */

import { Check } from '../../adapter/index.js'

export type { ToolRun, ToolRunOptions } from '../clients/tool-runs.js'
export type { WrapOptions } from '../clients/wrap.js'
export { AnthropicProvider, type AnthropicProviderOptions } from './provider.js'
export { toAnthropicClient } from './provider-client.js'
export { type WrappedAnthropic, wrapAnthropic } from './wrap.js'

Check.peers('hookline/anthropic', '@anthropic-ai/sdk')
