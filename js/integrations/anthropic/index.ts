/** `hookline/anthropic` */

import { checkPeers } from '../../internal.js'

export type { ToolRun, ToolRunOptions } from '../clients/tool-runs.js'
export type { WrapOptions } from '../clients/wrap.js'
export { AnthropicProvider, type AnthropicProviderOptions } from './provider.js'
export { type WrappedAnthropic, wrapAnthropic } from './wrap.js'

checkPeers('hookline/anthropic', '@anthropic-ai/sdk')
