import { wrapOpenAI } from 'hookline/openai'
import { OpenAI } from 'openai'
import { zodResponseFormat, zodTextFormat } from 'openai/helpers/zod'
import type { ModelServer } from '../../support/model-server.mjs'
import { CITY, CITY_SCHEMA, DESCRIPTION, loop, type Result, toolsOf } from '../client-loop.js'
import { type Driver, HOSTED, type Input, PROMPT, type Setup } from '../driver.js'

const adapter = 'OpenAI client'

function clientsFor(server: ModelServer, setup: Setup) {
  const bare = new OpenAI({ apiKey: setup.apiKey ?? 'test', baseURL: server.openaiURL })
  const wrapped = setup.middleware && wrapOpenAI(bare, setup.middleware, { tools: toolsOf(setup) })
  const offers = wrapped
    ? undefined
    : setup.tools?.map(({ name }) => ({ name, description: DESCRIPTION, parameters: CITY_SCHEMA }))
  return ({ principal, metadata }: Input) => {
    const runner = (principal ?? metadata) === undefined ? wrapped : wrapped?.withCaller({ principal, metadata })
    return { client: runner ?? bare, runner, offers }
  }
}

const textOf = ({ content, isError }: Result): string => (isError ? `Error: ${content}` : content)

const chat: Driver = {
  adapter,
  protocol: 'chat',
  connect(server, setup) {
    const clientFor = clientsFor(server, setup)
    return loop<OpenAI.ChatCompletion, OpenAI.ChatCompletionMessageParam>(setup, (input) => {
      const { client, runner, offers } = clientFor(input)
      const { prompt = PROMPT, image, signal } = input
      const picture = {
        type: 'image_url',
        image_url: { url: `data:image/png;base64,${image}`, detail: 'low' },
      } as const
      return {
        runner,
        opening: [
          ...(setup.system ? [{ role: 'developer', content: setup.system } as const] : []),
          { role: 'user', content: image ? [{ type: 'text', text: prompt }, picture] : prompt },
        ],
        ask(messages, hear, see) {
          const body = {
            model: setup.model ?? 'test-model',
            messages,
            tools: offers?.map((offer) => ({ type: 'function', function: offer }) as const),
            prompt_cache_key: input.option,
            response_format: input.structured ? zodResponseFormat(CITY, 'city') : undefined,
          }
          const { completions } = client.chat
          if (!input.stream)
            return input.structured ? completions.parse(body, { signal }) : completions.create(body, { signal })
          const stream = completions.stream({ ...body, stream_options: { include_usage: true } }, { signal })
          return stream
            .on('chunk', see)
            .on('content', (text) => hear(text))
            .finalChatCompletion()
        },
        read({ choices }) {
          const { message } = choices[0] as OpenAI.ChatCompletion.Choice
          const calls = (message.tool_calls ?? []) as OpenAI.ChatCompletionMessageFunctionToolCall[]
          return {
            items: [message],
            text: message.content ?? '',
            structured: (message as { parsed?: unknown }).parsed,
            calls: calls.map(({ id, function: { name, arguments: json } }) => ({ id, name, json })),
          }
        },
        answer: (results) =>
          results.map((result) => ({ role: 'tool', tool_call_id: result.id, content: textOf(result) })),
      }
    })
  },
}

const responses: Driver = {
  adapter,
  protocol: 'responses',
  connect(server, setup) {
    const clientFor = clientsFor(server, setup)
    return loop<OpenAI.Responses.Response, OpenAI.Responses.ResponseInputItem>(setup, (input) => {
      const { client, runner, offers } = clientFor(input)
      const { prompt = PROMPT, image, signal } = input
      const picture = { type: 'input_image', image_url: `data:image/png;base64,${image}`, detail: 'low' } as const
      return {
        runner,
        opening: [{ role: 'user', content: image ? [{ type: 'input_text', text: prompt }, picture] : prompt }],
        ask(items, hear, see) {
          const body = {
            model: setup.model ?? 'test-model',
            instructions: setup.system,
            input: items,
            previous_response_id: input.continues,
            tools: input.hosted
              ? [HOSTED[input.hosted]]
              : offers?.map((offer) => ({ type: 'function', strict: false, ...offer }) as const),
            prompt_cache_key: input.option,
            text: input.structured ? { format: zodTextFormat(CITY, 'city') } : undefined,
          }
          const api = client.responses
          if (!input.stream) return input.structured ? api.parse(body, { signal }) : api.create(body, { signal })
          const stream = api.stream(body, { signal }).on('event', see)
          return stream.on('response.output_text.delta', ({ delta }) => hear(delta)).finalResponse()
        },
        read: (reply) => ({
          items: reply.output as OpenAI.Responses.ResponseInputItem[],
          // Before version 6, the SDK's own stream helper leaves `output_text` out.
          text:
            reply.output_text ??
            reply.output
              .flatMap((item) => (item.type === 'message' ? item.content : []))
              .map((part) => (part.type === 'output_text' ? part.text : ''))
              .join(''),
          structured: (reply as { output_parsed?: unknown }).output_parsed,
          calls: reply.output.flatMap((item) =>
            item.type === 'function_call' ? [{ id: item.call_id, name: item.name, json: item.arguments }] : [],
          ),
        }),
        answer: (results) =>
          results.map((result) => ({ type: 'function_call_output', call_id: result.id, output: textOf(result) })),
      }
    })
  },
}

export default [chat, responses]
