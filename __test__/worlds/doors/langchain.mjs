/** LangChain's `createAgent`. Each turn has a checkpointer of its own, which starts from what the pause saved. */

import { Command, MemorySaver } from '@langchain/langgraph'
import { ChatOpenAI } from '@langchain/openai'
import { toLangChainMiddleware } from 'hookline/langchain'
import { createAgent, tool } from 'langchain'
import { currentTurn } from '../caller.mjs'
import { PARAMETERS } from './own-tools.mjs'

const bytesAsText = (_, value) => (value instanceof Uint8Array ? { utf8: Buffer.from(value).toString() } : value)
const textAsBytes = (_, value) => (value?.utf8 === undefined ? value : new TextEncoder().encode(value.utf8))

/** @type {import('../types.js').Door} */
export default ({ world, list, tools: given, connection: { apiKey, maxRetries, ...configuration } }) => {
  const model = new ChatOpenAI({ model: 'main', apiKey, maxRetries, maxTokens: world.maxTokens, configuration })
  const tools = given.map(({ name, execute }) => tool(execute, { name, description: name, schema: PARAMETERS }))
  const middleware = [toLangChainMiddleware(list, { id: 'main' })]

  return async ({ prompt, resumes, stream, signal, principal, read }) => {
    const { asked, ...stored } = JSON.parse(resumes?.saved ?? '{}', textAsBytes)
    const checkpointer = Object.assign(new MemorySaver(), stored)
    const agent = createAgent({ model, tools, middleware, checkpointer })
    const answers = asked?.map(({ id, value }) => [id, { id: value.id, approved: resumes.approved }])
    const start = resumes ? new Command({ resume: Object.fromEntries(answers) }) : { messages: prompt }
    const config = { configurable: { thread_id: `thread-${currentTurn().caller}` }, signal, context: { principal } }
    if (stream) {
      const events = await agent.stream(start, { ...config, streamMode: 'messages' })
      await read(events, ([message]) => message.type === 'ai' && message.text)
    } else await agent.invoke(start, config)
    const { values, tasks } = await agent.graph.getState(config)
    const text = values.messages.findLast(({ type }) => type === 'ai')?.text ?? ''
    const interrupts = tasks.flatMap((task) => task.interrupts)
    if (interrupts.length === 0) return { text }
    const { storage, writes } = checkpointer
    const shown = interrupts.map(({ value: { toolCall } }) => ({ name: toolCall.name, arguments: toolCall.arguments }))
    return { text, pause: { saved: JSON.stringify({ storage, writes, asked: interrupts }, bytesAsText), shown } }
  }
}
