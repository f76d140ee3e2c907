/** `wrapOpenAI`, with Chat Completions or Responses. */

import { wrapOpenAI } from 'hookline/openai'
import { OpenAI } from 'openai'
import { loop } from './loop.mjs'
import { defineTools } from './own-tools.mjs'

const chat = {
  async ask({ chat: { completions } }, messages, maxTokens, { stream, signal, read }) {
    const body = { model: 'main', messages, max_completion_tokens: maxTokens }
    if (!stream) return completions.create(body, { signal })
    const message = { role: 'assistant', content: '' }
    await read(await completions.create({ ...body, stream }, { signal }), ({ choices: [choice] }) => {
      for (const { index, id, function: piece } of choice?.delta.tool_calls ?? []) {
        message.tool_calls ??= []
        message.tool_calls[index] ??= { id, type: 'function', function: { name: piece.name, arguments: '' } }
        message.tool_calls[index].function.arguments += piece.arguments ?? ''
      }
      message.content += choice?.delta.content ?? ''
      return choice?.delta.content
    })
    return { choices: [{ message }] }
  },
  open: ({ choices: [{ message }] }) => ({ text: message.content ?? '', items: [message] }),
}

const responses = {
  async ask(client, input, maxTokens, { stream, signal, read }) {
    const body = { model: 'main', input, max_output_tokens: maxTokens }
    if (!stream) return client.responses.create(body, { signal })
    let reply
    await read(await client.responses.create({ ...body, stream }, { signal }), (event) => {
      reply = event.response ?? reply
      return event.type === 'response.output_text.delta' && event.delta
    })
    return reply
  },
  open: ({ output }) => ({
    text: output.flatMap(({ content = [] }) => content.map(({ text }) => text)).join(''),
    items: output,
  }),
}

/** @type {import('../types.js').Door} */
export default ({ world, list, tools, connection }) => {
  const client = wrapOpenAI(new OpenAI(connection), list, { tools: defineTools(tools), id: 'main' })
  const { ask, open } = world.seed % 2 ? chat : responses
  return loop({
    ask: (messages, visit) => ask(client.withCaller({ principal: visit.principal }), messages, world.maxTokens, visit),
    open,
    runToolCalls: (reply, options) => client.runToolCalls(reply, options),
  })
}
