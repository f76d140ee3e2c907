/** `pipeline.wrap`, with a bridge for the tools. */

import { composeMiddleware } from 'hookline'
import { bridgeLoop } from './bridge-loop.mjs'

/** @type {import('../types.js').Door} */
export default (fittings) => {
  const model = composeMiddleware(fittings.list).wrap(fittings.provider)
  return bridgeLoop(fittings, async (request, { stream, signal, principal, read }) => {
    if (!stream) return model.complete(request, { signal, principal })
    const reply = { content: '', toolCalls: [] }
    await read(model.stream(request, { signal, principal }), ({ delta }) => {
      reply.content += delta.content ?? ''
      reply.toolCalls.push(...(delta.toolCalls ?? []))
      return delta.content
    })
    return reply
  })
}
