/** `hookline/langchain`: hookline's middleware as middleware for LangChain's `createAgent`. */

import './peers.js'
import { tool } from '@langchain/core/tools'
import { type AgentMiddleware, createMiddleware } from 'langchain'
import { Adapter, type AdapterOptions, Data, Tools } from '../../adapter/index.js'
import { type MiddlewareList, toJsonSchema } from '../../index.js'
import { Guard } from './guard.js'
import { standIn, WHERE } from './model.js'
import { AgentModel } from './target.js'
import { runTool } from './tools.js'
import { warnOfSummary } from './wrapped-model.js'

export { wrapLangChainEmbeddings } from './embeddings.js'
export { toLangChainModel } from './provider-model.js'
export { wrapLangChainModel } from './wrapped-model.js'
export type { AdapterOptions }

/** What `initChatModel` gives, and so what the agent makes of a model's name. */
interface Configurable {
  _getModelInstance?(config: object): Promise<object>
}

/**
 * Makes hookline middleware an item for the `middleware` of `createAgent`. It covers model calls and tool calls, and
 * brings the middleware's tools.
 *
 * @example
 * createAgent({ model, tools, middleware: [toLangChainMiddleware([createCacheMiddleware(), createRetryMiddleware()])] })
 */
export function toLangChainMiddleware(middleware: MiddlewareList, options: AdapterOptions = {}): AgentMiddleware {
  const adapter = new Adapter(WHERE, middleware, options)
  const { id } = options
  const tools = adapter.tools.map((own) =>
    tool(async (args) => Data.textOf(await Tools.execute(own, args)), {
      name: own.name,
      description: own.description,
      // LangChain's validator writes to the schema.
      schema: structuredClone(toJsonSchema(own)),
    }),
  )
  return createMiddleware({
    name: 'hookline',
    tools,
    async wrapModelCall(request, handler) {
      warnOfSummary(request.messages)
      const { configurable, context } = request.runtime
      const given = request.model as Configurable
      const model = new AgentModel(given._getModelInstance ? await given._getModelInstance({ configurable }) : given)
      const thread = String(configurable?.thread_id ?? '')
      const guard = new Guard()
      return guard.around({ ...request, model: standIn({ adapter, model, id, context, thread, guard }) }, handler)
    },
    wrapToolCall:
      adapter.seesTools || tools.length > 0 ? (request, handler) => runTool(adapter, request, handler) : undefined,
  }) as AgentMiddleware
}
