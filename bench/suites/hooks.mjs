// The user's own hooks: one phase beside a plain loop, and a whole run beside each framework's.

import { Agent, composeMiddleware, defineTool } from 'hookline'
import { frameworkRuns, PARAMETERS } from '../frameworks.mjs'
import { compare, conversation, SIZES } from '../measure.mjs'

const times = (count, make) => Array.from({ length: count }, (_, at) => make(at))

for (const [kind, target, hook] of [
  ['async', 1, () => async (context) => context],
  ['sync', 3, () => (context) => context],
]) {
  for (const [count, size] of [...SIZES.map((each) => [10, each]), [1, 20], [100, 20]]) {
    const messages = conversation(size)
    const context = { messages, tools: [], metadata: {}, request: { messages } }
    const list = times(count, (at) => ({ name: `m${at}`, beforeRequest: hook() }))
    const pipeline = composeMiddleware(list)
    const loop = async (given) => {
      let current = given
      for (const middleware of list) current = await middleware.beforeRequest(current)
      return current
    }
    await compare({
      work: `runBeforeRequest, ${count} ${kind} hooks, ${size} messages`,
      ours: () => pipeline.runBeforeRequest(context),
      peers: { 'a plain loop': () => loop(context) },
      target: count === 10 ? target : undefined,
    })
  }
}

const usage = { promptTokens: 10, completionTokens: 5, totalTokens: 15 }
const provider = {
  name: 'instant',
  async complete({ messages }) {
    if (messages.at(-1).role === 'tool') return { id: 'b', content: 'Sunny', finishReason: 'stop', usage }
    const toolCalls = [{ id: 'call', name: 'weather', arguments: { city: 'Paris' } }]
    return { id: 'a', content: '', toolCalls, finishReason: 'tool_calls', usage }
  },
}

const cases = [...SIZES.map((each) => [10, each, 1]), [1, 20, 1], [100, 20, 1], [10, 20, 200]].map(
  ([count, size, toolCount]) => {
    const messages = conversation(size)
    const names = times(toolCount, (at) => (at === toolCount - 1 ? 'weather' : `tool${at}`))
    const tools = names.map((name) =>
      defineTool({ name, description: name, parameters: PARAMETERS, execute: async () => 'Sunny' }),
    )
    const middleware = times(count, (at) => ({
      name: `m${at}`,
      beforeRequest: async (context) => context,
      afterResponse: async (response) => response,
      onToolCall: async (toolCall) => toolCall,
      onToolResult: async (result) => result,
    }))
    const agent = new Agent({ provider, tools, middleware })
    return {
      work: `a whole run, ${count} middleware, ${size} messages${toolCount > 1 ? `, ${toolCount} tools` : ''}`,
      ours: async () => (await agent.run(messages)).content,
      peers: frameworkRuns({ count, messages, names }),
      target: count === 10 && toolCount === 1 && size <= 200 ? 14 : undefined,
    }
  },
)

// LangChain and Genkit turn on AsyncLocalStorage, which on Node 20 slows every promise of the process from then on.
// So ai is timed first, and then all four are timed again in that slower process.
for (const [label, chosen] of [
  ['', ['ai']],
  [', with async hooks on', ['ai', 'LangChain', 'Genkit', 'OpenAI Agents']],
]) {
  for (const { work, ours, peers, target } of cases) {
    const runs = Object.fromEntries(chosen.map((name) => [name, peers[name]()]))
    for (const [name, run] of Object.entries({ hookline: ours, ...runs })) {
      if ((await run()) !== 'Sunny') throw new Error(`${name} did not finish the run`)
    }
    await compare({ work: work + label, ours, peers: runs, rounds: 5, warmUpRounds: label ? 2 : 15, target })
  }
}
