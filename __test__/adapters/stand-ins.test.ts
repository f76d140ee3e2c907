/** One script as the model of each real framework, bare and under middleware. */

import { Agent, tool as agentsTool, Runner } from '@openai/agents'
import { generateText, stepCountIs, streamText, tool, wrapLanguageModel } from 'ai'
import { genkit, z as genkitZ } from 'genkit'
import { createCacheMiddleware, createRetryMiddleware, type MiddlewareList, type Provider } from 'hookline'
import { toAiSdkMiddleware, toAiSdkModel } from 'hookline/ai-sdk'
import { toAnthropicClient, wrapAnthropic } from 'hookline/anthropic'
import { toGenkitMiddleware, toGenkitModel } from 'hookline/genkit'
import { toLangChainMiddleware, toLangChainModel } from 'hookline/langchain'
import { toOpenAIClient, wrapOpenAI } from 'hookline/openai'
import { toAgentsModel, wrapModel } from 'hookline/openai-agents'
import { scriptedProvider } from 'hookline/testing'
import { type AIMessage, createAgent, tool as langChainTool } from 'langchain'
import { describe, expect, test } from 'vitest'
import { z } from 'zod'

const [SYSTEM, PROMPT] = ['Be brief.', 'Weather in Paris?']
const city = z.object({ city: z.string() })
const about = { name: 'weather', description: 'Gives the weather' }
const parameters = { type: 'object' as const, properties: { city: { type: 'string' } } }
const weather = async ({ city }: { city: string }) => `Sunny in ${city}`

const ai = genkit({})
const genkitWeather = ai.defineTool({ ...about, inputSchema: genkitZ.object({ city: genkitZ.string() }) }, weather)

/** Streams if it is given `hear`. `tokens` are the input and output of the last reply. */
type Ask = (hear?: (text: string) => void) => Promise<{ text: unknown; tokens: unknown[] }>

const DOORS: Record<string, (provider: Provider, list?: MiddlewareList) => Ask> = {
  'AI SDK'(provider, list) {
    const model = wrapLanguageModel({ model: toAiSdkModel(provider), middleware: list ? toAiSdkMiddleware(list) : [] })
    const tools = { weather: tool({ description: about.description, inputSchema: city, execute: weather }) }
    const call = { model, instructions: SYSTEM, prompt: PROMPT, tools, stopWhen: stepCountIs(5) }
    return async (hear) => {
      const result = hear ? streamText({ ...call, onError() {} }) : await generateText(call)
      for await (const part of 'stream' in result ? result.stream : []) {
        if (part.type === 'error') throw part.error
        if (part.type === 'text-delta') hear?.(part.text)
      }
      const usage = (await result.steps).at(-1)?.usage
      return { text: await result.text, tokens: [usage?.inputTokens, usage?.outputTokens] }
    }
  },
  LangChain(provider, list) {
    const agent = createAgent({
      model: toLangChainModel(provider),
      systemPrompt: SYSTEM,
      tools: [langChainTool(weather, { ...about, schema: city })],
      middleware: list ? [toLangChainMiddleware(list)] : [],
    })
    const input = { messages: [{ role: 'user', content: PROMPT }] }
    return async (hear) => {
      let last = hear ? undefined : (await agent.invoke(input)).messages.at(-1)
      for await (const [mode, event] of hear ? await agent.stream(input, { streamMode: ['messages', 'values'] }) : []) {
        if (mode === 'values') last = event.messages.at(-1)
        else if (event[0].type === 'ai' && event[0].text) hear?.(event[0].text)
      }
      const { text, usage_metadata: usage } = last as AIMessage
      return { text, tokens: [usage?.input_tokens, usage?.output_tokens] }
    }
  },
  Genkit(provider, list) {
    const call = { model: toGenkitModel(ai, provider), use: list && [toGenkitMiddleware(list)], tools: [genkitWeather] }
    return async (hear) => {
      const { text, usage } = await ai.generate({
        ...call,
        system: SYSTEM,
        prompt: PROMPT,
        onChunk: hear && (({ role, text }) => role === 'model' && text && hear(text)),
      })
      return { text, tokens: [usage.inputTokens, usage.outputTokens] }
    }
  },
  'OpenAI Agents'(provider, list) {
    const model = list ? wrapModel(toAgentsModel(provider), list) : toAgentsModel(provider)
    const tools = [agentsTool({ ...about, parameters: city, execute: weather })]
    const agent = new Agent({ name: 'Assistant', instructions: SYSTEM, model, tools })
    const runner = new Runner({ tracingDisabled: true })
    return async (hear) => {
      const result = hear ? await runner.run(agent, PROMPT, { stream: true }) : await runner.run(agent, PROMPT)
      if ('completed' in result) {
        for await (const text of result.toTextStream()) hear?.(text)
        await result.completed
      }
      const usage = result.rawResponses.at(-1)?.usage
      return { text: result.finalOutput, tokens: [usage?.inputTokens, usage?.outputTokens] }
    }
  },
  'OpenAI Chat Completions'(provider, list) {
    const client = list ? wrapOpenAI(toOpenAIClient(provider), list) : toOpenAIClient(provider)
    return async (hear) => {
      const messages = [
        { role: 'system', content: SYSTEM },
        { role: 'user', content: PROMPT },
      ] as Parameters<typeof client.chat.completions.create>[0]['messages']
      const body = {
        model: 'gpt-5',
        messages,
        tools: [{ type: 'function' as const, function: { ...about, parameters } }],
      }
      for (;;) {
        const { choices, usage } = hear
          ? await client.chat.completions
              .stream({ ...body, stream_options: { include_usage: true } })
              .on('content', (text) => hear(text))
              .finalChatCompletion()
          : await client.chat.completions.create(body)
        const { message } = choices[0] as (typeof choices)[0]
        const call = message.tool_calls?.[0]
        if (call?.type !== 'function')
          return { text: message.content, tokens: [usage?.prompt_tokens, usage?.completion_tokens] }
        messages.push(message, {
          role: 'tool',
          tool_call_id: call.id,
          content: await weather(JSON.parse(call.function.arguments)),
        })
      }
    }
  },
  'OpenAI Responses'(provider, list) {
    const client = list ? wrapOpenAI(toOpenAIClient(provider), list) : toOpenAIClient(provider)
    const tools = [{ type: 'function' as const, ...about, parameters, strict: false }]
    return async (hear) => {
      const input: object[] = [{ role: 'user', content: PROMPT }]
      const body = { model: 'gpt-5', instructions: SYSTEM, input: input as never, tools }
      for (;;) {
        const {
          output,
          output_text: text,
          usage,
        } = hear
          ? await client.responses
              .stream(body)
              .on('response.output_text.delta', ({ delta }) => hear(delta))
              .finalResponse()
          : await client.responses.create(body)
        const call = output.find((item) => item.type === 'function_call')
        if (call === undefined) return { text, tokens: [usage?.input_tokens, usage?.output_tokens] }
        input.push(call, {
          type: 'function_call_output',
          call_id: call.call_id,
          output: await weather(JSON.parse(call.arguments)),
        })
      }
    }
  },
  Anthropic(provider, list) {
    const client = list ? wrapAnthropic(toAnthropicClient(provider), list) : toAnthropicClient(provider)
    const tools = [{ ...about, input_schema: parameters }]
    return async (hear) => {
      const messages: object[] = [{ role: 'user', content: PROMPT }]
      const body = { model: 'claude-haiku-4-5', max_tokens: 100, system: SYSTEM, messages: messages as never, tools }
      for (;;) {
        const { content, usage } = hear
          ? await client.messages
              .stream(body)
              .on('text', (text) => hear(text))
              .finalMessage()
          : await client.messages.create(body)
        const [block] = content
        if (block?.type !== 'tool_use')
          return { text: block?.type === 'text' && block.text, tokens: [usage.input_tokens, usage.output_tokens] }
        const result = { type: 'tool_result', tool_use_id: block.id, content: await weather(block.input as never) }
        messages.push({ role: 'assistant', content }, { role: 'user', content: [result] })
      }
    }
  },
}

const CALL = { toolCalls: [{ name: 'weather', arguments: { city: 'Paris' } }] }
const ANSWER = { content: 'It is sunny.', usage: { promptTokens: 30, completionTokens: 4, totalTokens: 34 } }
const overloaded = () => Object.assign(new Error('Overloaded'), { status: 529 })

describe.each(Object.entries(DOORS))('%s', (_, connect) => {
  describe.each([false, true])('streamed: %s', (isStreamed) => {
    const listen = (words: string[] = []) => (isStreamed ? (word: string) => void words.push(word) : undefined)

    test.each([undefined, []])('plays a tool call and an answer, and records the requests (list: %j)', async (list) => {
      const [script, words] = [scriptedProvider([CALL, ANSWER]), [] as string[]]
      expect(await connect(script, list)(listen(words))).toEqual({ text: 'It is sunny.', tokens: [30, 4] })
      expect(words).toEqual(isStreamed ? ['It ', 'is ', 'sunny.'] : [])
      const [first, second] = script.requests
      const opening = [
        { role: 'system', content: SYSTEM },
        { role: 'user', content: PROMPT },
      ]
      expect(first?.messages).toEqual(opening)
      expect(first?.tools).toMatchObject([{ ...about, parameters }])
      expect(second?.messages).toMatchObject([
        ...opening,
        { role: 'assistant', toolCalls: [{ id: 'call_1_1', ...CALL.toolCalls[0] }] },
        { role: 'tool', toolCallId: 'call_1_1', content: 'Sunny in Paris' },
      ])
    })

    test('fails with a scripted error, and when the script has run out', async () => {
      const ask = connect(scriptedProvider([overloaded()]))
      await expect(ask(listen())).rejects.toThrow('Overloaded')
      await expect(ask(listen())).rejects.toThrow('no reply for request 2')
    })

    test('is retried, changed and cached by middleware, as a real model is', async () => {
      const script = scriptedProvider([overloaded(), ANSWER])
      const list: MiddlewareList = [
        { name: 'cool', beforeRequest: (context) => ({ ...context, request: { ...context.request, temperature: 0 } }) },
        createCacheMiddleware(),
        createRetryMiddleware({ baseDelayMs: 1 }),
      ]
      const ask = connect(script, list)
      expect([(await ask(listen())).text, (await ask(listen())).text]).toEqual(['It is sunny.', 'It is sunny.'])
      expect(script.requests.map(({ temperature }) => temperature)).toEqual([0, 0])
      expect((await connect(scriptedProvider(['Rain.']), list)(listen())).text).toBe('Rain.')
    })
  })

  test('refuses what is not a provider', () => {
    expect(() => connect(['Hello'] as never)).toThrow(/^to\w+: `provider` must be/)
  })
})

test('a request that no fallback would get is answered too', async () => {
  const client = toOpenAIClient(scriptedProvider(['Hello']))
  const body = { model: 'gpt-5', input: 'Hi', previous_response_id: 'resp_1', tools: [{ type: 'web_search' as const }] }
  expect((await client.responses.create(body)).output_text).toBe('Hello')
})

test('a client answers nothing but model calls', async () => {
  await expect(toOpenAIClient(scriptedProvider([])).models.list()).rejects.toThrow('nothing else is answered')
  await expect(toAnthropicClient(scriptedProvider([])).models.list()).rejects.toThrow('nothing else is answered')
})
