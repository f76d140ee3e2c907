import type { Anthropic } from '@anthropic-ai/sdk'
import { Stream } from '@anthropic-ai/sdk/streaming'
import { Check } from '../../adapter/index.js'
import type { MiddlewareList } from '../../index.js'
import type { ToolRun, ToolRunOptions } from '../clients/tool-runs.js'
import { type CallerScope, type Vendor, type WrapOptions, wrapClient } from '../clients/wrap.js'
import { type AnthropicClient, anAnthropicClient } from './provider.js'
import { messagesRoute } from './route.js'

export interface WrappedAnthropic extends CallerScope {
  /** Runs a reply's tool calls through the middleware, and gives the message that answers them. */
  runToolCalls(
    reply: Anthropic.Message | Anthropic.Beta.BetaMessage,
    options?: ToolRunOptions,
  ): Promise<ToolRun<Anthropic.MessageParam>>
}

const ANTHROPIC: Vendor = {
  where: 'wrapAnthropic',
  name: 'anthropic',
  Stream,
  routes: { messages: messagesRoute, 'beta.messages': { ...messagesRoute, name: 'anthropic-beta-messages' } },
  guarded: [],
  modelPaths: /\/v1\/messages(\/batches)?$/,
  routeOf: () => messagesRoute,
}

/**
 * Gives a client whose Messages calls go through `middleware`. `client` itself stays as it is.
 *
 * @example
 * const client = wrapAnthropic(new Anthropic(), [createCacheMiddleware(), createRetryMiddleware()])
 * const message = await client.messages.create({ model: 'claude-haiku-4-5', max_tokens: 100, messages })
 */
export function wrapAnthropic<Client extends AnthropicClient>(
  client: Client,
  middleware: MiddlewareList,
  options: WrapOptions = {},
): Client & WrappedAnthropic {
  Check.value(ANTHROPIC.where, 'client', client, Check.required(anAnthropicClient))
  return wrapClient(ANTHROPIC, client, middleware, options) as Client & WrappedAnthropic
}
