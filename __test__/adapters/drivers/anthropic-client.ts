import { Anthropic } from '@anthropic-ai/sdk'
import { zodOutputFormat } from '@anthropic-ai/sdk/helpers/zod'
import { wrapAnthropic } from 'hookline/anthropic'
import { CITY, CITY_SCHEMA, DESCRIPTION, loop, toolsOf } from '../client-loop.js'
import { type Driver, PROMPT } from '../driver.js'

const driver: Driver = {
  adapter: 'Anthropic client',
  protocol: 'messages',
  connect(server, setup) {
    const bare = new Anthropic({ apiKey: setup.apiKey ?? 'test', baseURL: server.url })
    const wrapped = setup.middleware && wrapAnthropic(bare, setup.middleware, { tools: toolsOf(setup) })
    const input_schema = { ...CITY_SCHEMA, type: 'object' } as const
    const tools = wrapped
      ? undefined
      : setup.tools?.map(({ name }) => ({ name, description: DESCRIPTION, input_schema }))
    return loop<Anthropic.Message, Anthropic.MessageParam>(setup, (input) => {
      const { prompt = PROMPT, image = '', signal, principal, metadata } = input
      const runner = (principal ?? metadata) === undefined ? wrapped : wrapped?.withCaller({ principal, metadata })
      const api = (runner ?? bare).messages
      const picture = { type: 'image', source: { type: 'base64', media_type: 'image/png', data: image } } as const
      const cache_control = { type: 'ephemeral' } as const
      return {
        runner,
        opening: [{ role: 'user', content: image ? [picture, { type: 'text', text: prompt, cache_control }] : prompt }],
        ask(messages, hear, see) {
          const body = {
            model: setup.model ?? 'test-model',
            max_tokens: 100,
            system: setup.system ? [{ type: 'text', text: setup.system, cache_control } as const] : undefined,
            messages,
            tools,
            stop_sequences: input.option ? [input.option] : undefined,
            output_config: input.structured ? { format: zodOutputFormat(CITY) } : undefined,
          }
          if (!input.stream) return input.structured ? api.parse(body, { signal }) : api.create(body, { signal })
          return api
            .stream(body, { signal })
            .on('streamEvent', see)
            .on('text', (text) => hear(text))
            .finalMessage()
        },
        read: (reply) => ({
          items: [{ role: 'assistant', content: reply.content }],
          text: reply.content.map((block) => (block.type === 'text' ? block.text : '')).join(''),
          structured: (reply as { parsed_output?: unknown }).parsed_output,
          calls: reply.content.flatMap((block) =>
            block.type === 'tool_use' ? [{ id: block.id, name: block.name, json: JSON.stringify(block.input) }] : [],
          ),
        }),
        answer: (results) => [
          {
            role: 'user',
            content: results.map(({ id, content, isError }) => ({
              type: 'tool_result',
              tool_use_id: id,
              content,
              is_error: isError || undefined,
            })),
          },
        ],
      }
    })
  },
}

export default [driver]
