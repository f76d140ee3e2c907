import {
  Agent,
  type AgentInputItem,
  hostedMcpTool,
  OpenAIChatCompletionsModel,
  OpenAIResponsesModel,
  Runner,
  RunState,
  tool,
  webSearchTool,
} from '@openai/agents'
import { wrapModel, wrapTools } from 'hookline/openai-agents'
import OpenAI from 'openai'
import { z } from 'zod'
import { type Driver, type Input, listener, MCP_URL, type Outcome, PROMPT } from '../driver.js'

const city = z.object({ city: z.string() })

const HOSTED = { mcp: hostedMcpTool({ serverLabel: 'shop', serverUrl: MCP_URL }), web_search: webSearchTool() }

const driver = (protocol: Driver['protocol']): Driver => ({
  adapter: 'OpenAI Agents',
  protocol,
  lacks: ['toolErrors', 'approvalEdits'],
  connect(server, { middleware, tools: given = [], system, model: name = 'gpt-4.1', apiKey = 'key' }) {
    const Model = protocol === 'chat' ? OpenAIChatCompletionsModel : OpenAIResponsesModel
    const bare = new Model(new OpenAI({ baseURL: server.openaiURL, apiKey }) as never, name)
    const model = middleware ? wrapModel(bare, middleware) : bare
    const own = given.map(({ name, execute }) =>
      tool({
        name,
        description: name,
        parameters: city,
        execute: (args, _, details) => execute(args, details?.signal),
      }),
    )
    const tools = middleware ? wrapTools(own, middleware) : own

    return (input: Input = {}) => {
      const { principal, metadata, option, signal } = input
      const providerData = {
        ...(option && { user: option }),
        ...((principal || metadata) && { hookline: { principal, metadata } }),
      }
      const runner = new Runner({ tracingDisabled: true, modelSettings: { providerData } })
      const outputType = (input.structured ? city : 'text') as 'text'
      const agent = new Agent({
        name: 'Assistant',
        instructions: system,
        model,
        tools: input.hosted ? [...tools, HOSTED[input.hosted]] : tools,
        outputType,
      })

      async function run(start: AgentInputItem[] | RunState<unknown, typeof agent>): Promise<Outcome> {
        const { streamed, hear } = listener(input)
        const events: unknown[] = []
        const options = { signal, context: { principal }, previousResponseId: input.continues }
        const result = input.stream
          ? await runner.run(agent, start, { ...options, stream: true })
          : await runner.run(agent, start, options)
        if ('completed' in result) {
          for await (const event of result) {
            if (event.type !== 'raw_model_stream_event') continue
            events.push(event.data)
            if (event.data.type === 'output_text_delta') hear(event.data.delta)
          }
          await result.completed
          signal?.throwIfAborted()
        }
        const isPaused = result.interruptions.length > 0
        const saved = isPaused ? result.state.toString() : ''
        const resume: Outcome['resume'] = async ({ approved }) => {
          const state = await RunState.fromString<unknown, typeof agent>(agent, saved)
          for (const each of state.getInterruptions()) state[approved ? 'approve' : 'reject'](each)
          return run(state)
        }
        const output = isPaused ? '' : result.finalOutput
        return {
          text: typeof output === 'string' ? output : '',
          structured: output,
          streamed,
          visible: [events, result.rawResponses, result.output],
          resume: isPaused ? resume : undefined,
        }
      }

      const { prompt: text = PROMPT, image } = input
      const picture = { type: 'input_image', image: `data:image/png;base64,${image}`, detail: 'low' } as const
      return run([{ role: 'user', content: image ? [{ type: 'input_text', text }, picture] : text }])
    }
  },
})

export default [driver('chat'), driver('responses')]
