/** The tool loop in hookline's own messages, with `bridge.call` and `bridge.resume`. @import { Fittings, Visit } from '../types.js' */

import { ToolBridge, ToolPausedError } from 'hookline'
import { loop } from './loop.mjs'
import { defineTools } from './own-tools.mjs'

/**
 * @param {Fittings} fittings
 * @param {(request: import('hookline').CompletionRequest, visit: Visit) => Promise<import('hookline').CompletionResponse>} complete
 */
export function bridgeLoop({ world, list, tools }, complete) {
  const bridge = new ToolBridge({ tools: defineTools(tools), middleware: list })
  return loop({
    ask: (messages, visit) => complete({ messages, tools: bridge.tools, maxTokens: world.maxTokens }, visit),
    open: ({ content, toolCalls }) => ({ text: content, items: [{ role: 'assistant', content, toolCalls }] }),
    async runToolCalls({ toolCalls = [] }, { resume, ...options }, paused = []) {
      const run = { messages: [], interrupts: [] }
      for (const { id, name, arguments: args, invalidArguments } of toolCalls) {
        const answer = (content) => run.messages.push({ role: 'tool', toolCallId: id, content })
        const index = paused.findIndex(({ toolCall }) => toolCall.id === id)
        try {
          if (invalidArguments) answer(invalidArguments)
          else if (index < 0) answer(JSON.stringify(await bridge.call(name, args, { ...options, id })))
          else answer(await bridge.resume(paused[index], { approved: resume[index].approved }, options))
        } catch (error) {
          options.signal.throwIfAborted()
          if (error instanceof ToolPausedError) run.interrupts.push(error.interrupt)
          else answer(error.message)
        }
      }
      return run
    },
  })
}
