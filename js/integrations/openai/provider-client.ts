import { OpenAI } from 'openai'
import { Adapter } from '../../adapter/index.js'
import type { Provider } from '../../index.js'
import { offlineOptions } from '../clients/offline.js'
import { wrapOpenAI } from './wrap.js'

/**
 * An OpenAI client whose model calls `provider` answers, such as a test's script. It sends nothing.
 *
 * @example
 * await toOpenAIClient(scriptedProvider(['Hello'])).responses.create({ model: 'gpt-5-mini', input: 'Hi' })
 */
export function toOpenAIClient(provider: Provider): OpenAI {
  const where = 'toOpenAIClient'
  return wrapOpenAI(new OpenAI(offlineOptions(where)), [], Adapter.answeredBy(where, provider))
}
