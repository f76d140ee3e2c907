import { createAnthropic } from '@ai-sdk/anthropic'
import { createOpenAI, openai } from '@ai-sdk/openai'
import { generateText, type ModelMessage, Output, stepCountIs, streamText, tool, wrapLanguageModel } from 'ai'
import { toAiSdkMiddleware, wrapAiSdkTools } from 'hookline/ai-sdk'
import { z } from 'zod'
import { type Driver, type Input, listener, MCP_URL, type Outcome, PROMPT } from '../driver.js'

const city = z.object({ city: z.string() })

const HOSTED = {
  mcp: openai.tools.mcp({ serverLabel: 'shop', serverUrl: MCP_URL }),
  web_search: openai.tools.webSearch(),
}

const driver = (protocol: Driver['protocol']): Driver => ({
  adapter: 'AI SDK',
  protocol,
  lacks: ['toolHookFailure', 'approvalEdits'],
  connect(server, { middleware, tools: given = [], system, model: name, apiKey = 'key', triesOnce }) {
    const connection = { baseURL: server.openaiURL, apiKey }
    const bare = () =>
      protocol === 'messages'
        ? createAnthropic(connection)(name ?? 'claude-sonnet-4-5')
        : createOpenAI(connection)[protocol](name ?? 'gpt-4.1')
    const own = Object.fromEntries(
      given.map(({ name, execute }) => [
        name,
        tool({ description: name, inputSchema: city, execute: (args, { abortSignal }) => execute(args, abortSignal) }),
      ]),
    )
    const tools = middleware ? wrapAiSdkTools(own, middleware) : own
    const adapter = middleware && toAiSdkMiddleware(middleware)

    async function run(input: Input, messages: ModelMessage[]): Promise<Outcome> {
      const { principal, metadata, option, hosted, continues } = input
      const call = {
        model: adapter ? wrapLanguageModel({ model: bare(), middleware: adapter }) : bare(),
        instructions: system,
        messages,
        tools: { ...tools, ...(hosted && { [hosted]: HOSTED[hosted] }) } as typeof tools,
        toolsContext: Object.fromEntries(Object.keys(tools).map((name) => [name, { principal }])) as never,
        maxRetries: triesOnce ? 0 : undefined,
        stopWhen: stepCountIs(5),
        abortSignal: input.signal,
        output: input.structured ? Output.object({ schema: city }) : undefined,
        providerOptions: {
          openai: { store: false, previousResponseId: continues, ...(option && { user: option }) },
          ...(option && { anthropic: { metadata: { userId: option } } }),
          ...((principal || metadata) && { hookline: { principal, metadata: metadata as never } }),
        },
      }
      const { streamed, hear } = listener(input)
      const events: unknown[] = []
      const result = input.stream
        ? streamText({ ...call, include: { rawChunks: true }, onError() {} })
        : await generateText({ ...call, include: { responseBody: true } })
      if ('stream' in result) {
        for await (const part of result.stream) {
          events.push(part)
          if (part.type === 'error') throw part.error
          if (part.type === 'abort') input.signal?.throwIfAborted()
          if (part.type === 'text-delta') hear(part.text)
        }
      }
      const history = [...messages, ...(await result.responseMessages)]
      const asked = (await result.content).filter((part) => part.type === 'tool-approval-request')
      return {
        text: await result.text,
        structured: input.structured ? await result.output : undefined,
        streamed,
        visible: [
          events,
          (await result.steps).map(({ content, response, providerMetadata }) => [content, response, providerMetadata]),
        ],
        resume:
          asked.length === 0
            ? undefined
            : ({ approved }) => {
                const content = asked.map(
                  ({ approvalId }) => ({ type: 'tool-approval-response', approvalId, approved }) as const,
                )
                return run(input, [...JSON.parse(JSON.stringify(history)), { role: 'tool', content }])
              },
      }
    }

    return (input = {}) => {
      const { prompt: text = PROMPT, image } = input
      const file = { type: 'file', mediaType: 'image/png', data: image as string } as const
      return run(input, [{ role: 'user', content: image ? [{ type: 'text', text }, file] : text }])
    }
  },
})

export default [driver('chat'), driver('responses'), driver('messages')]
