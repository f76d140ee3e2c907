import type { OpenAI } from 'openai'
import { Stream } from 'openai/streaming'
import { Check } from '../../adapter/index.js'
import type { MiddlewareList } from '../../index.js'
import type { ToolRun, ToolRunOptions } from '../clients/tool-runs.js'
import { type CallerScope, type Vendor, type WrapOptions, wrapClient } from '../clients/wrap.js'
import { chatRoute } from './chat-route.js'
import { createEmbeddings } from './embeddings.js'
import { anOpenAiClient } from './provider.js'
import { responsesRoute } from './responses-route.js'

export interface WrappedOpenAI extends CallerScope {
  /** Runs a reply's tool calls through the middleware, and gives the messages or input items that answer them. */
  runToolCalls(
    reply: OpenAI.ChatCompletion,
    options?: ToolRunOptions,
  ): Promise<ToolRun<OpenAI.ChatCompletionMessageParam>>
  runToolCalls(
    reply: OpenAI.Responses.Response,
    options?: ToolRunOptions,
  ): Promise<ToolRun<OpenAI.Responses.ResponseInputItem>>
}

const OPENAI: Vendor = {
  where: 'wrapOpenAI',
  name: 'openai',
  Stream,
  routes: {
    'chat.completions': chatRoute,
    responses: responsesRoute,
    'beta.responses': { ...responsesRoute, name: 'openai-beta-responses' },
  },
  embed: createEmbeddings,
  guarded: ['completions', 'embeddings'],
  modelPaths: /\/(completions|embeddings|responses|responses\/compact)$/,
  routeOf: (reply) => (reply.output === undefined ? chatRoute : responsesRoute),
}

/**
 * Gives a client whose Chat Completions, Responses and embedding calls go through `middleware`. `client` itself stays as it is.
 *
 * @example
 * const client = wrapOpenAI(new OpenAI(), [createCacheMiddleware(), createRetryMiddleware()])
 * const response = await client.responses.create({ model: 'gpt-5-mini', input: 'Hello' })
 */
export function wrapOpenAI<Client extends OpenAI>(
  client: Client,
  middleware: MiddlewareList,
  options: WrapOptions = {},
): Client & WrappedOpenAI {
  Check.value(OPENAI.where, 'client', client, Check.required(anOpenAiClient))
  return wrapClient(OPENAI, client, middleware, options) as Client & WrappedOpenAI
}
