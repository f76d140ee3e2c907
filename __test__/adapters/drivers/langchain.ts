import { randomUUID } from 'node:crypto'
import { AIMessage, type BaseMessage, HumanMessage } from '@langchain/core/messages'
import { Command, MemorySaver } from '@langchain/langgraph'
import { ChatOpenAI } from '@langchain/openai'
import { toLangChainMiddleware } from 'hookline/langchain'
import { createAgent, providerStrategy, tool } from 'langchain'
import { z } from 'zod'
import { type Driver, HOSTED, type Input, listener, type Outcome, PROMPT } from '../driver.js'

const city = z.object({ city: z.string() })

type Updates = Record<string, { structuredResponse?: unknown } | undefined>

const driver = (protocol: Driver['protocol']): Driver => ({
  adapter: 'LangChain',
  protocol,
  connect(server, { middleware, tools = [], system, model = 'gpt-4.1', apiKey = 'key' }) {
    const adapters = middleware ? [toLangChainMiddleware(middleware)] : []
    return (input: Input = {}) => {
      const agent = createAgent({
        model: new ChatOpenAI({
          model,
          apiKey,
          useResponsesApi: protocol === 'responses',
          configuration: { baseURL: server.openaiURL },
        }).withConfig({ promptCacheKey: input.option, previous_response_id: input.continues }),
        systemPrompt: system,
        tools: [
          ...(input.hosted ? [HOSTED[input.hosted]] : []),
          ...tools.map(({ name, execute }) =>
            tool((args, { signal }) => execute(args, signal), { name, description: name, schema: city }),
          ),
        ],
        middleware: adapters,
        checkpointer: new MemorySaver(),
        ...(input.structured && { responseFormat: providerStrategy(city) }),
      })
      const thread = { thread_id: randomUUID() }

      async function run(start: never, configurable: object): Promise<Outcome> {
        const config = {
          configurable,
          signal: input.signal,
          context: { principal: input.principal, metadata: input.metadata },
        }
        const { streamed, hear } = listener(input)
        const events: unknown[] = []
        if (input.stream) {
          for await (const [mode, event] of await agent.stream(start, {
            ...config,
            streamMode: ['messages', 'updates'],
          })) {
            events.push(event)
            const message = (event as BaseMessage[])[0] as BaseMessage
            if (mode === 'messages' && message.type === 'ai' && message.text) hear(message.text)
          }
        }
        const result = input.stream ? undefined : await agent.invoke(start, config)
        const saved = await agent.graph.getState({ configurable: thread })
        const { messages, structuredResponse } = result ?? saved.values
        const asked = saved.tasks.flatMap(({ interrupts }) => interrupts)
        return {
          text: messages.findLast(AIMessage.isInstance)?.text ?? '',
          structured: structuredResponse ?? (events.at(-1) as Updates | undefined)?.model_request?.structuredResponse,
          streamed,
          visible: [events, messages.slice(1).map((message: BaseMessage) => ({ ...message }))],
          resume:
            asked.length === 0
              ? undefined
              : (verdict) => {
                  const resume = Object.fromEntries(
                    asked.map(({ id, value }) => [id, { id: (value as { id: string }).id, ...verdict }]),
                  )
                  return run(new Command({ resume }) as never, saved.config.configurable as object)
                },
        }
      }

      const { prompt: text = PROMPT, image } = input
      const picture = { type: 'image_url', image_url: { url: `data:image/png;base64,${image}`, detail: 'low' } }
      return run(
        { messages: [new HumanMessage({ content: image ? [{ type: 'text', text }, picture] : text })] } as never,
        thread,
      )
    }
  },
})

export default [driver('chat'), driver('responses')]
