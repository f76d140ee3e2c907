/** `wrapAnthropic`. */

import { Anthropic } from '@anthropic-ai/sdk'
import { wrapAnthropic } from 'hookline/anthropic'
import { loop } from './loop.mjs'
import { defineTools } from './own-tools.mjs'

/** @type {import('../types.js').Door} */
export default ({ world, list, tools, connection }) => {
  const client = wrapAnthropic(new Anthropic(connection), list, { tools: defineTools(tools), id: 'main' })
  return loop({
    async ask(messages, { stream, signal, principal, read }) {
      const api = client.withCaller({ principal }).messages
      const body = { model: 'main', messages, max_tokens: world.maxTokens }
      if (!stream) return api.create(body, { signal })
      const events = api.stream(body, { signal })
      const reply = events.finalMessage()
      reply.catch(() => {})
      await read(events, ({ delta }) => delta?.text)
      return reply
    },
    open: ({ content }) => ({
      text: content.map(({ text }) => text).join(''),
      items: [{ role: 'assistant', content }],
    }),
    runToolCalls: (reply, options) => client.runToolCalls(reply, options),
  })
}
