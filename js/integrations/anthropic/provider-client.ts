import { Anthropic } from '@anthropic-ai/sdk'
import { Adapter } from '../../adapter/index.js'
import type { Provider } from '../../index.js'
import { offlineOptions } from '../clients/offline.js'
import { wrapAnthropic } from './wrap.js'

/**
 * An Anthropic client whose model calls `provider` answers, such as a test's script. It sends nothing.
 *
 * @example
 * await toAnthropicClient(scriptedProvider(['Hello'])).messages.create({ model: 'claude-haiku-4-5', max_tokens: 100, messages })
 */
export function toAnthropicClient(provider: Provider): Anthropic {
  const where = 'toAnthropicClient'
  return wrapAnthropic(new Anthropic(offlineOptions(where)), [], Adapter.answeredBy(where, provider))
}
