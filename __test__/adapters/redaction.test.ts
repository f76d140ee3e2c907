/** A value is planted in every string of text of each request shape, and none may arrive. */

import { createReadStream, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { createOpenAI } from '@ai-sdk/openai'
import Anthropic from '@anthropic-ai/sdk'
import { HumanMessage } from '@langchain/core/messages'
import { ChatOpenAI } from '@langchain/openai'
import { Agent, OpenAIResponsesModel, Runner } from '@openai/agents'
import { embed, generateText, jsonSchema, tool, wrapEmbeddingModel, wrapLanguageModel } from 'ai'
import { genkit } from 'genkit'
import { createCacheMiddleware, createRedactionMiddleware } from 'hookline'
import { toAiSdkMiddleware } from 'hookline/ai-sdk'
import { wrapAnthropic } from 'hookline/anthropic'
import { toGenkitMiddleware } from 'hookline/genkit'
import { toLangChainMiddleware } from 'hookline/langchain'
import { wrapOpenAI } from 'hookline/openai'
import { wrapModel } from 'hookline/openai-agents'
import { createAgent, tool as langChainTool } from 'langchain'
import OpenAI from 'openai'
import { afterAll, beforeEach, describe, expect, it } from 'vitest'
import { startModelServer } from '../support/model-server.mjs'
import { PNG, sent } from './cases.js'

const V = 'ann@example.com'
const PLACEHOLDER = /\[EMAIL_[a-z]{8}\]/g
/** It has a key's shape, and stands where the vendor needs every character. */
const KEPT = `a/AKIA${'A2'.repeat(8)}`
const SCHEMA = { type: 'object', properties: { id: { type: 'string', description: V, enum: [V] } }, required: ['id'] }
const base64 = (text: string): string => Buffer.from(text).toString('base64')

const server = await startModelServer()
afterAll(() => server.close())
beforeEach(() => server.script([], { fallback: 'Fine.', strict: false }))
Object.assign(globalThis, { AI_SDK_LOG_WARNINGS: false })

const settings = { apiKey: 'test', baseURL: server.openaiURL, maxRetries: 0 }
const list = () => [createRedactionMiddleware()]
const openai = (middleware = list()) => wrapOpenAI(new OpenAI(settings), middleware)

/** Sends the same with and without redaction. The bodies must differ in the planted values, and in nothing else. */
async function expectOnlyValuesHidden(send: (middleware: ReturnType<typeof list>) => PromiseLike<unknown>) {
  await send([])
  await send(list())
  const [plain, redacted] = [sent(server, 1), sent(server, 2)]
  expect(plain).toContain(V)
  expect(redacted).not.toContain(V)
  expect(JSON.parse(redacted.replace(PLACEHOLDER, V))).toEqual(JSON.parse(plain))
}

describe('no planted value arrives, and nothing else changes', () => {
  it('in Chat Completions', () =>
    expectOnlyValuesHidden((middleware) =>
      openai(middleware).chat.completions.create({
        model: 'm',
        messages: [
          { role: 'developer', content: [{ type: 'text', text: V }] },
          {
            role: 'user',
            name: V,
            content: [
              { type: 'text', text: V },
              { type: 'image_url', image_url: { url: `https://example.com/${KEPT}` } },
              { type: 'input_audio', input_audio: { data: KEPT, format: 'wav' } },
              { type: 'file', file: { filename: V, file_data: `data:application/pdf;base64,${KEPT}` } },
            ],
          },
          {
            role: 'assistant',
            content: V,
            refusal: V,
            reasoning_content: V,
            tool_calls: [
              { id: 'a', type: 'function', function: { name: 'f', arguments: JSON.stringify({ id: V }) } },
              { id: 'b', type: 'custom', custom: { name: 'g', input: V } },
            ],
          } as never,
          { role: 'tool', tool_call_id: 'a', content: V },
          { role: 'tool', tool_call_id: 'b', content: [{ type: 'text', text: V }] },
        ],
        tools: [
          { type: 'function', function: { name: 'f', description: V, parameters: SCHEMA } },
          { type: 'custom', custom: { name: 'g', description: V } },
        ],
        prediction: { type: 'content', content: [{ type: 'text', text: V }] },
        response_format: { type: 'json_schema', json_schema: { name: 'out', description: V, schema: SCHEMA } },
        metadata: { note: V, [V]: 'x' },
        stop: [V],
        user: V,
        safety_identifier: V,
        prompt_cache_key: V,
      }),
    ))

  it('in Responses', () =>
    expectOnlyValuesHidden((middleware) =>
      openai(middleware).responses.create({
        model: 'm',
        instructions: V,
        prompt: { id: 'pmpt_1', variables: { id: V, more: { type: 'input_text', text: V } } },
        input: [
          {
            role: 'user',
            content: [
              { type: 'input_text', text: V },
              { type: 'input_image', image_url: `data:image/png;base64,${PNG}`, detail: 'low' },
            ],
          },
          { type: 'reasoning', id: 'rs_1', summary: [{ type: 'summary_text', text: V }], encrypted_content: KEPT },
          { type: 'web_search_call', id: 'ws_1', status: 'completed', action: { type: 'search', query: V } },
          {
            type: 'mcp_call',
            id: 'mcp_1',
            name: 'f',
            server_label: 's',
            arguments: JSON.stringify({ id: V }),
            output: V,
          },
          { type: 'function_call', call_id: 'a', name: 'f', arguments: JSON.stringify({ id: V }) },
          { type: 'function_call_output', call_id: 'a', output: V },
          { type: 'shell_call', call_id: 'b', action: { commands: [`echo ${V}`] } },
          {
            type: 'shell_call_output',
            call_id: 'b',
            output: [{ stdout: V, stderr: V, outcome: { type: 'exit', exit_code: 0 } }],
          },
        ] as never,
        tools: [
          { type: 'function', name: 'f', description: V, parameters: SCHEMA, strict: false },
          {
            type: 'mcp',
            server_label: 's',
            server_description: V,
            server_url: `https://example.com/${KEPT}`,
            authorization: KEPT,
            headers: { key: KEPT },
          },
          { type: 'file_search', vector_store_ids: ['vs_1'], filters: { type: 'eq', key: 'owner', value: V } },
        ],
        metadata: { note: V },
      }),
    ))

  it('in Messages', () =>
    expectOnlyValuesHidden((middleware) =>
      wrapAnthropic(new Anthropic({ ...settings, baseURL: server.url }), middleware).messages.create({
        model: 'm',
        max_tokens: 10,
        system: [{ type: 'text', text: V, cache_control: { type: 'ephemeral' } }],
        messages: [
          {
            role: 'user',
            content: [
              { type: 'document', title: V, context: V, source: { type: 'text', media_type: 'text/plain', data: V } },
              { type: 'document', context: V, source: { type: 'base64', media_type: 'application/pdf', data: KEPT } },
              { type: 'search_result', source: V, title: V, content: [{ type: 'text', text: V }] },
              { type: 'text', text: V },
            ],
          },
          {
            role: 'assistant',
            content: [
              { type: 'thinking', thinking: KEPT, signature: KEPT },
              { type: 'redacted_thinking', data: KEPT },
              { type: 'server_tool_use', id: 'srvtoolu_1', name: 'web_search', input: { query: V } },
              {
                type: 'web_search_tool_result',
                tool_use_id: 'srvtoolu_1',
                content: [{ type: 'web_search_result', title: V, url: 'https://example.com', encrypted_content: KEPT }],
              },
              { type: 'tool_use', id: 'toolu_1', name: 'f', input: { id: V } },
            ],
          },
          {
            role: 'user',
            content: [{ type: 'tool_result', tool_use_id: 'toolu_1', content: [{ type: 'text', text: V }] }],
          },
        ],
        tools: [{ name: 'f', description: V, input_schema: SCHEMA as never, input_examples: [{ id: V }] }],
        metadata: { user_id: V },
        stop_sequences: [V],
      }),
    ))

  it('in the AI SDK', () =>
    expectOnlyValuesHidden((middleware) =>
      generateText({
        model: wrapLanguageModel({ model: createOpenAI(settings)('m'), middleware: toAiSdkMiddleware(middleware) }),
        system: V,
        messages: [
          {
            role: 'user',
            content: [
              { type: 'text', text: V },
              { type: 'file', data: PNG, mediaType: 'application/pdf', filename: V },
            ],
          },
        ],
        tools: {
          f: tool({ description: V, inputSchema: jsonSchema(SCHEMA as never), inputExamples: [{ input: { id: V } }] }),
        },
        providerOptions: { openai: { instructions: V, user: V, metadata: { note: V } } },
      }),
    ))

  it('in the OpenAI Agents SDK', () =>
    expectOnlyValuesHidden((middleware) => {
      const model = wrapModel(new OpenAIResponsesModel(new OpenAI(settings) as never, 'm'), middleware)
      const handoffs = [new Agent({ name: 'other', handoffDescription: V, model })]
      const prompt = { promptId: 'pmpt_1', variables: { id: V } }
      const modelSettings = { providerData: { metadata: { note: V } } }
      const agent = new Agent({ name: 'a', instructions: V, model, handoffs, prompt, modelSettings })
      return new Runner({ tracingDisabled: true }).run(agent, V)
    }))

  it('in LangChain', () =>
    expectOnlyValuesHidden((middleware) => {
      const model = new ChatOpenAI({ model: 'm', apiKey: 'test', configuration: { baseURL: server.openaiURL } })
      const tools = [langChainTool(() => '', { name: 'f', description: V, schema: SCHEMA as never })]
      const agent = createAgent({ model, tools, systemPrompt: V, middleware: [toLangChainMiddleware(middleware)] })
      return agent.invoke({ messages: [new HumanMessage({ content: V, name: V })] })
    }))

  it('in Genkit', async () => {
    const ai = genkit({})
    const requests: unknown[] = []
    const model = ai.defineModel({ name: 'm', supports: { tools: true, context: true } }, async (request) => {
      requests.push(request)
      return { message: { role: 'model', content: [{ text: 'Fine.' }] }, finishReason: 'stop' }
    })
    await ai.generate({
      model,
      system: V,
      prompt: [{ text: V, metadata: { note: V } }, { custom: { note: V } }],
      docs: [{ content: [{ text: V }], metadata: { owner: V } }],
      tools: [ai.defineTool({ name: 'f', description: V, inputSchema: undefined }, async () => '')],
      config: { stopSequences: [V], user: V },
      use: [toGenkitMiddleware(list())],
    })
    expect(JSON.stringify(requests)).not.toContain(V)
    expect(JSON.stringify(requests).match(PLACEHOLDER)).toHaveLength(9)
  })
})

it('redacts a text file that is sent as base64', async () => {
  const file = { type: 'input_file', filename: 'a.csv', file_data: `data:text/csv;base64,${base64(V)}` } as const
  await openai().responses.create({ model: 'm', input: [{ role: 'user', content: [file] }] })
  const data = server.requests[0]?.body.input[0].content[0].file_data
  expect(Buffer.from(data.split(',')[1], 'base64').toString()).toMatch(PLACEHOLDER)
})

it('restores a value that only a field unknown to hooks holds, on a cache hit too', async () => {
  server.script([() => sent(server).match(PLACEHOLDER)?.[0] as string])
  const client = openai([createRedactionMiddleware(), createCacheMiddleware()])
  const prediction = { type: 'content', content: V } as const
  for (const _ of [1, 2]) {
    const reply = await client.chat.completions.create({
      model: 'm',
      messages: [{ role: 'user', content: 'Hi' }],
      prediction,
    })
    expect(reply.choices[0]?.message.content).toBe(V)
  }
  expect(server.requests).toHaveLength(1)
})

describe('in a conversation that the server holds', () => {
  it('a call with an earlier turn’s placeholder is refused, and the model told why', async () => {
    const ran: unknown[] = []
    const tools = [{ name: 'send', description: '', parameters: {}, execute: (args: unknown) => ran.push(args) }]
    const client = wrapOpenAI(new OpenAI(settings), list(), { tools })
    server.script([
      'Noted.',
      () => ({ toolCalls: [{ name: 'send', arguments: { to: sent(server, 1).match(PLACEHOLDER)?.[0] } }] }),
    ])
    const first = await client.responses.create({ model: 'm', input: V })
    const second = await client.responses.create({ model: 'm', input: 'Send it', previous_response_id: first.id })
    expect(second.output).toMatchObject([{ name: 'unknown_placeholder_in_send' }])
    expect(JSON.stringify((await client.runToolCalls(second)).messages)).toContain('placeholder')
    expect(ran).toEqual([])
  })

  it('a patch gets its values, or fails the call', async () => {
    const patch = (diff: unknown) => ({
      body: {
        id: 'r',
        status: 'completed',
        output: [{ type: 'apply_patch_call', call_id: 'c', operation: { type: 'create_file', path: 'a', diff } }],
      },
    })
    server.script([], { fallback: () => patch(sent(server, 1).match(PLACEHOLDER)?.[0]) })
    const client = openai()
    expect((await client.responses.create({ model: 'm', input: V })).output).toMatchObject([{ operation: { diff: V } }])
    await expect(client.responses.create({ model: 'm', input: 'Again' })).rejects.toMatchObject({
      code: 'UNKNOWN_PLACEHOLDER',
    })
  })
})

describe('besides model calls', async () => {
  const bodies: string[] = []
  const recorder = createServer(async (request, response) => {
    bodies.push(Buffer.concat(await request.toArray()).toString())
    response.setHeader('content-type', 'application/json')
    response.end(JSON.stringify({ data: [{ embedding: [1] }] }))
  })
  await new Promise<void>((resolve) => recorder.listen(0, '127.0.0.1', resolve))
  afterAll(() => void recorder.close())
  beforeEach(() => void bodies.splice(0))
  const at = { ...settings, baseURL: `http://127.0.0.1:${(recorder.address() as { port: number }).port}` }
  const client = wrapOpenAI(new OpenAI(at), list())

  it('what a model reads once is redacted', async () => {
    await client.embeddings.create({ model: 'm', input: [V], encoding_format: 'float' })
    await client.moderations.create({ input: V })
    await client.images.generate({ prompt: V })
    await client.images.edit({ prompt: V, image: new File([Buffer.from(PNG, 'base64')], 'a.png') })
    await client.audio.speech.create({ model: 'm', voice: 'alloy', input: V })
    await client.responses.inputTokens.count({ input: V })
    await client.vectorStores.search('vs_1', { query: V })
    await wrapAnthropic(new Anthropic(at), list()).messages.countTokens({
      model: 'm',
      messages: [{ role: 'user', content: V }],
    })
    const model = wrapEmbeddingModel({ model: createOpenAI(at).embedding('m'), middleware: toAiSdkMiddleware(list()) })
    await embed({ model, value: V })
    expect(bodies.map((body) => [body.includes(V), body.match(PLACEHOLDER)?.length])).toEqual(Array(9).fill([false, 1]))
  })

  it('what the vendor would keep is refused if it holds a value, and sent if not', async () => {
    const folder = mkdtempSync(join(tmpdir(), 'hookline-'))
    const upload = (text: string) => {
      writeFileSync(join(folder, 'a.txt'), text)
      return client.files.create({ purpose: 'user_data', file: createReadStream(join(folder, 'a.txt')) })
    }
    await expect(upload(V)).rejects.toThrow('holds a value that redaction hides')
    await expect(client.conversations.create({ items: [{ role: 'user', content: V }] })).rejects.toThrow(
      '/conversations',
    )
    await upload('Nothing to hide')
    rmSync(folder, { recursive: true })
    expect(bodies).toEqual([expect.stringContaining('Nothing to hide')])
  })
})
