// Each framework's own models as members, against two loopback servers.
import { createOpenAI } from '@ai-sdk/openai'
import Anthropic from '@anthropic-ai/sdk'
import { compatOaiModelRef, openAICompatible } from '@genkit-ai/compat-oai'
import { ChatOpenAI } from '@langchain/openai'
import { OpenAIChatCompletionsModel, OpenAIResponsesModel, Runner, Agent as SdkAgent } from '@openai/agents'
import { generateText, streamText, wrapLanguageModel } from 'ai'
import { genkit } from 'genkit'
import { createPoolMiddleware, createRedactionMiddleware } from 'hookline'
import { AiSdkProvider, toAiSdkMiddleware } from 'hookline/ai-sdk'
import { AnthropicProvider, wrapAnthropic } from 'hookline/anthropic'
import { toGenkitMiddleware } from 'hookline/genkit'
import { toLangChainMiddleware } from 'hookline/langchain'
import { OpenAIProvider, wrapOpenAI } from 'hookline/openai'
import { wrapModel } from 'hookline/openai-agents'
import { createAgent } from 'langchain'
import OpenAI from 'openai'
import { afterAll, beforeEach, describe, expect, it } from 'vitest'
import { collect, textOf, through } from '../support/calls'
import { startModelServer } from '../support/model-server.mjs'

const [east, west] = await Promise.all([startModelServer(), startModelServer()])
afterAll(() => Promise.all([east.close(), west.close()]))
beforeEach(() => {
  east.script([], { fallback: 'East' })
  west.script([], { fallback: 'West' })
})

const model = 'gpt-4.1'
const claude = 'claude-haiku-4-5'
const keyOf = (server) => (server === east ? 'key-east' : 'key-west')
const at = (server) => ({ baseURL: server.openaiURL, apiKey: keyOf(server) })
const atAnthropic = (server) => ({ ...at(server), baseURL: server.url })
const PROMPT = 'Write to ada@example.com'
const messages = [{ role: 'user', content: PROMPT }]
const joined = async (events, read) => (await collect(await events)).map((event) => read(event) ?? '').join('')

const viaWrap = (own, list) => {
  const provider = through(list, own)
  const request = { messages, temperature: 0.5 }
  return async (stream) =>
    stream ? textOf(await collect(provider.stream(request))) : (await provider.complete(request)).content
}

const viaChat = (own, list) => {
  const { completions } = wrapOpenAI(own, list).chat
  const body = { model, messages, top_p: 0.5, seed: 7 }
  return async (stream) =>
    stream
      ? joined(completions.create({ ...body, stream }), (chunk) => chunk.choices[0]?.delta.content)
      : (await completions.create(body)).choices[0].message.content
}

const viaMessages = (own, list) => {
  const client = wrapAnthropic(own, list)
  const body = { model: claude, max_tokens: 50, messages, top_k: 5 }
  return async (stream) =>
    stream ? client.messages.stream(body).finalText() : (await client.messages.create(body)).content[0].text
}

const viaAiSdk = (own, list) => {
  const wrapped = wrapLanguageModel({ model: own, middleware: toAiSdkMiddleware(list) })
  const call = { model: wrapped, prompt: PROMPT, topP: 0.5, providerOptions: { openai: { user: 'ada' } } }
  return async (stream) => (await (stream ? streamText : generateText)(call)).text
}

const viaAgents = (own, list) => {
  const agent = new SdkAgent({ name: 'Assistant', model: wrapModel(own, list), modelSettings: { topP: 0.5 } })
  return async (stream) => {
    const result = await new Runner({ tracingDisabled: true }).run(agent, PROMPT, { stream })
    await result.completed
    return result.finalOutput
  }
}

const plugin = (server) => openAICompatible({ name: server === east ? 'east' : 'west', ...at(server) })

/** `make` gives the call's own model, and `member` another if that is not of the same kind. */
const DOORS = {
  OpenAIProvider: { make: (server) => new OpenAIProvider({ model, ...at(server) }), open: viaWrap },
  AnthropicProvider: {
    make: (server) => new AnthropicProvider({ model: claude, ...atAnthropic(server) }),
    open: viaWrap,
  },
  AiSdkProvider: { make: (server) => new AiSdkProvider(createOpenAI(at(server)).chat(model)), open: viaWrap },
  wrapOpenAI: { make: (server) => new OpenAI(at(server)), open: viaChat },
  'wrapOpenAI with providers': {
    make: (server) => new OpenAI(at(server)),
    member: (server) => new OpenAIProvider({ model, ...at(server) }),
    open: viaChat,
  },
  'wrapOpenAI, Responses': {
    make: (server) => new OpenAI(at(server)),
    open(own, list) {
      const { responses } = wrapOpenAI(own, list)
      const body = { model, input: PROMPT, top_p: 0.5 }
      return async (stream) =>
        stream
          ? joined(responses.create({ ...body, stream }), (event) => event.delta)
          : (await responses.create(body)).output_text
    },
  },
  wrapAnthropic: { make: (server) => new Anthropic(atAnthropic(server)), open: viaMessages },
  'AI SDK': { make: (server) => createOpenAI(at(server))(model), open: viaAiSdk },
  'AI SDK with providers': {
    make: (server) => createOpenAI(at(server)).chat(model),
    member: (server) => new AiSdkProvider(createOpenAI(at(server)).chat(model)),
    open: viaAiSdk,
  },
  LangChain: {
    make: (server) => new ChatOpenAI({ model, topP: 0.5, apiKey: keyOf(server), configuration: at(server) }),
    open(own, list) {
      const agent = createAgent({ model: own, middleware: [toLangChainMiddleware(list)] })
      return async (stream) =>
        stream
          ? joined(agent.stream({ messages }, { streamMode: 'messages' }), ([chunk]) => chunk.text)
          : (await agent.invoke({ messages })).messages.at(-1).text
    },
  },
  'OpenAI Agents': { make: (server) => new OpenAIResponsesModel(new OpenAI(at(server)), model), open: viaAgents },
  'OpenAI Agents, Chat Completions': {
    make: (server) => new OpenAIChatCompletionsModel(new OpenAI(at(server)), model),
    open: viaAgents,
  },
  Genkit: {
    make: (server) => compatOaiModelRef({ name: model, namespace: server === east ? 'east' : 'west' }),
    open(own, list) {
      const ai = genkit({ plugins: [plugin(east), plugin(west)] })
      const call = { model: own, prompt: PROMPT, config: { topP: 0.5 }, use: [toGenkitMiddleware(list)] }
      return async (stream) =>
        stream ? joined(ai.generateStream(call).stream, (chunk) => chunk.text) : (await ai.generate(call)).text
    },
  },
}

const THROTTLED = { status: 429, error: { message: 'Slow down' }, headers: { 'retry-after': '60' } }
const SPENT = {
  'x-ratelimit-limit-requests': '1',
  'x-ratelimit-remaining-requests': '0',
  'x-ratelimit-reset-requests': '1m0s',
}

describe.each(Object.entries(DOORS))('%s', (_, { make, member = make, open }) => {
  const standby = { provider: member(west), weight: 0 }

  describe.each([false, true])('streamed: %s', (stream) => {
    it('moves a refused call to a member, which gets the same request with its own key', async () => {
      east.script([THROTTLED])
      const call = open(make(east), [createRedactionMiddleware(), createPoolMiddleware({ providers: [standby] })])
      expect([await call(stream), await call(stream), east.requests.length]).toEqual(['West', 'West', 1])
      const [[refused], [sent]] = [east.requests, west.requests]
      expect([sent.path, sent.body]).toEqual([refused.path, refused.body])
      expect(JSON.stringify(sent.headers).match(/key-\w+/g)).toEqual(['key-west'])
      expect(JSON.stringify(sent.body)).not.toContain('ada@example.com')
    })

    it('learns from the headers of a reply, whichever member gave it', async () => {
      for (const [first, second, weight] of [
        [east, west, 0],
        [west, east, 1e9],
      ]) {
        first.script([{ text: 'First', headers: SPENT }])
        second.script(['Second'])
        const call = open(make(east), [createPoolMiddleware({ providers: [{ ...standby, weight }] })])
        expect([await call(stream), await call(stream)]).toEqual(['First', 'Second'])
      }
    })
  })

  it('knows the call’s own model among the members', async () => {
    const own = make(east)
    const listed = member === make ? own : member(east)
    const call = open(own, [
      createPoolMiddleware({ providers: [{ provider: listed, maxRequestsPerMinute: 1 }, standby] }),
    ])
    expect([await call(false), await call(false)]).toEqual(['East', 'West'])
  })
})

describe('a member', () => {
  const pool = (provider, model?) => [createPoolMiddleware({ providers: [{ provider, model, weight: 1e9 }] })]

  it('is not shown a key that the call names for its own model', async () => {
    const headers = { Authorization: 'Bearer key-of-call', 'x-trace': 'abc' }
    const client = wrapOpenAI(new OpenAI(at(east)), pool(new OpenAI(at(west))))
    await client.chat.completions.create({ model, messages }, { headers })
    const middleware = toAiSdkMiddleware(pool(createOpenAI(at(west)).chat(model)))
    await generateText({
      model: wrapLanguageModel({ model: createOpenAI(at(east))(model), middleware }),
      messages,
      headers,
    })
    const use = [toGenkitMiddleware(pool(DOORS.Genkit.make(west)))]
    const ai = genkit({ plugins: [plugin(east), plugin(west)] })
    await ai.generate({ model: `east/${model}`, prompt: 'Hi', config: { apiKey: 'key-of-call' }, use })
    expect(west.requests.map(({ headers }) => headers.authorization)).toEqual(Array(3).fill('Bearer key-west'))
    expect(west.requests.map(({ headers }) => headers['x-trace'])).toEqual(['abc', 'abc', undefined])
  })

  it('of Genkit may be the same model with another key', async () => {
    const use = [toGenkitMiddleware(pool(DOORS.Genkit.make(east).withConfig({ apiKey: 'key-2' })))]
    await genkit({ plugins: [plugin(east)] }).generate({ model: `east/${model}`, prompt: 'Hi', use })
    expect(east.requests.map(({ headers }) => headers.authorization)).toEqual(['Bearer key-2'])
  })

  it('that is a client takes the call’s model, and one that is a provider brings its own', async () => {
    for (const member of [new OpenAI(at(west)), new OpenAIProvider({ model: 'western-deployment', ...at(west) })]) {
      await wrapOpenAI(new OpenAI(at(east)), pool(member, 'gpt-4.1-mini')).responses.create({
        model: 'gpt-4.1-mini',
        input: 'Hi',
      })
    }
    expect(west.requests.map(({ body }) => body.model)).toEqual(['gpt-4.1-mini', 'western-deployment'])
  })

  it('that is only a provider gets a translation, as a fallback does', async () => {
    const call = DOORS.LangChain.open(DOORS.LangChain.make(east), pool(DOORS.OpenAIProvider.make(west)))
    expect([await call(false), await call(true)]).toEqual(['West', 'West'])
  })

  it('that holds a stored response gets the request that continues it, once the call’s own provider lacks it', async () => {
    const layer = { name: 'layer', wrapAttempt: (_, next) => next() }
    const { responses } = wrapOpenAI(new OpenAI(at(east)), [...pool(new OpenAI(at(west))), layer])
    const { id } = await responses.create({ model, input: 'Hi' })
    const error = { code: 'previous_response_not_found', message: `Previous response with id '${id}' not found.` }
    east.script([{ status: 400, error }, { status: 500 }], { strict: false })
    const next = () => responses.create({ model, input: 'Go on', previous_response_id: id })
    expect((await next()).output_text).toBe('West')
    await expect(next()).rejects.toMatchObject({ status: 500 })
    expect(west.requests).toHaveLength(2)
  })
})
