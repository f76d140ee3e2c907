import { Anthropic } from '@anthropic-ai/sdk'
import { Check } from '../../adapter/index.js'
import { clientFor, providerRules, SdkProvider, type SdkProviderOptions } from '../clients/provider.js'
import { withDefaultMarks } from './default-marks.js'
import { messagesProtocol } from './messages.js'

/** Anthropic's own client, or its client for Bedrock, Vertex or Foundry. */
export interface AnthropicClient {
  baseURL: string
  messages: Pick<Anthropic.Messages, 'create'>
}

export interface AnthropicProviderOptions extends SdkProviderOptions<AnthropicClient> {}

export const anAnthropicClient = Check.rule(
  'an Anthropic client',
  (client) => typeof (client as Anthropic | null)?.messages?.create === 'function',
)

/** The API needs a limit. Every model takes this one, and the SDK lets it through without streaming. */
const DEFAULT_MAX_TOKENS = 4096

/**
 * A model behind Anthropic's Messages API, or any server that speaks that protocol.
 *
 * @example
 * const agent = new Agent({ provider: new AnthropicProvider({ model: 'claude-haiku-4-5' }) })
 */
export class AnthropicProvider extends SdkProvider {
  constructor(options: AnthropicProviderOptions) {
    const where = 'AnthropicProvider'
    Check.options(where, options, providerRules(anAnthropicClient))
    const client = clientFor<AnthropicClient>(where, options, Anthropic)
    const create = (body: Anthropic.MessageCreateParams, request: Anthropic.RequestOptions): PromiseLike<unknown> => {
      // Thinking counts against the limit, which has to be above its budget.
      const budget = body.thinking?.type === 'enabled' ? body.thinking.budget_tokens : 0
      const marked = withDefaultMarks({ ...body }) as unknown as typeof body
      return client.messages.create({ ...marked, max_tokens: body.max_tokens ?? DEFAULT_MAX_TOKENS + budget }, request)
    }
    super(options, { where, name: 'anthropic', client, protocol: messagesProtocol, resource: { create } })
  }
}
