/** `hookline/openai` */

import { checkPeers } from '../../internal.js'

export type { ToolRun, ToolRunOptions } from '../clients/tool-runs.js'
export type { WrapOptions } from '../clients/wrap.js'
export { OpenAIProvider, type OpenAIProviderOptions } from './provider.js'
export { type WrappedOpenAI, wrapOpenAI } from './wrap.js'

checkPeers('hookline/openai', 'openai')
