import { OpenAI } from 'openai'
import { Check } from '../../adapter/index.js'
import { clientFor, providerRules, SdkProvider, type SdkProviderOptions } from '../clients/provider.js'
import { chatProtocol, type MaxTokensField, maxTokensFieldFor } from './chat.js'

export interface OpenAIProviderOptions extends SdkProviderOptions<OpenAI> {
  /** Where `maxTokens` is sent. By default `max_completion_tokens` for OpenAI's hosts and models, else `max_tokens`. */
  maxTokensField?: MaxTokensField
}

export const anOpenAiClient = Check.rule(
  'an OpenAI client',
  (client) => typeof (client as OpenAI | null)?.chat?.completions?.create === 'function',
)

/**
 * A model behind OpenAI's Chat Completions, or any server that speaks that protocol.
 *
 * @example
 * const agent = new Agent({ provider: new OpenAIProvider({ model: 'gpt-5-mini' }) })
 */
export class OpenAIProvider extends SdkProvider {
  constructor(options: OpenAIProviderOptions) {
    const where = 'OpenAIProvider'
    const maxTokensField = Check.oneOf('max_tokens', 'max_completion_tokens')
    Check.options(where, options, { ...providerRules(anOpenAiClient), maxTokensField })
    const client = clientFor(where, options, OpenAI)
    const protocol = chatProtocol(
      options.model,
      options.maxTokensField ?? maxTokensFieldFor(client.baseURL, options.model),
    )
    super(options, { where, name: 'openai', client, protocol, resource: client.chat.completions })
  }
}
