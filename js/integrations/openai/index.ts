/** `hookline/openai` */

import { Check } from '../../adapter/index.js'

export type { ToolRun, ToolRunOptions } from '../clients/tool-runs.js'
export type { WrapOptions } from '../clients/wrap.js'
export { type ModerationOptions, moderation } from './moderation.js'
export { OpenAIProvider, type OpenAIProviderOptions } from './provider.js'
export { toOpenAIClient } from './provider-client.js'
export { type WrappedOpenAI, wrapOpenAI } from './wrap.js'

Check.peers('hookline/openai', 'openai')
