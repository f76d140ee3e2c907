/** The `run…` methods round a call that the app makes itself, with a bridge for the tools. It never streams. */

import { composeMiddleware } from 'hookline'
import { bridgeLoop } from './bridge-loop.mjs'

/** @type {import('../types.js').Door} */
export default (fittings) => {
  const pipeline = composeMiddleware(fittings.list)
  return bridgeLoop(fittings, async (request, { signal, principal }) => {
    const given = { messages: request.messages, tools: request.tools, metadata: {}, request, signal, principal }
    for (;;) {
      const context = await pipeline.runBeforeRequest(given)
      let response = context.metadata.__cachedResponse
      try {
        response ??= await fittings.provider.complete({ ...context.request, messages: context.messages }, { signal })
      } catch (error) {
        await pipeline.runOnError(error, context)
        if (context.metadata.__shouldRetry) continue
        throw error
      }
      return pipeline.runAfterResponse(response, context)
    }
  })
}
