import type { LanguageModelV4 } from '@ai-sdk/provider'
import { wrapLanguageModel } from 'ai'
import { Adapter } from '../../adapter/index.js'
import type { Provider } from '../../index.js'
import { unreached } from '../unreached.js'
import { toAiSdkMiddleware } from './middleware.js'

/**
 * An AI SDK language model that `provider` answers for, such as a test's script.
 *
 * @example
 * await generateText({ model: toAiSdkModel(scriptedProvider(['Hello'])), prompt: 'Hi' })
 */
export function toAiSdkModel(provider: Provider): ReturnType<typeof wrapLanguageModel> {
  const middleware = toAiSdkMiddleware([], Adapter.answeredBy('toAiSdkModel', provider))
  const model: LanguageModelV4 = {
    specificationVersion: 'v4',
    provider: provider.name,
    modelId: provider.model ?? provider.name,
    // Otherwise the AI SDK downloads each file that a message gives by its URL.
    supportedUrls: { '*/*': [/^https?:/] },
    doGenerate: unreached,
    doStream: unreached,
  }
  return wrapLanguageModel({ model, middleware })
}
