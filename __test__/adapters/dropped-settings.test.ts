/** A reroute drops no setting that restricts where a request's data goes, or what its reply may be. */

import { createAnthropic } from '@ai-sdk/anthropic'
import { createOpenAI } from '@ai-sdk/openai'
import { openAICompatible } from '@genkit-ai/compat-oai'
import { Agent, OpenAIResponsesModel, Runner } from '@openai/agents'
import { generateText, wrapLanguageModel } from 'ai'
import { genkit } from 'genkit'
import { composeMiddleware, createFallbackMiddleware, createPoolMiddleware } from 'hookline'
import { AiSdkProvider, toAiSdkMiddleware } from 'hookline/ai-sdk'
import { toGenkitMiddleware } from 'hookline/genkit'
import { OpenAIProvider, wrapOpenAI } from 'hookline/openai'
import { wrapModel } from 'hookline/openai-agents'
import { scriptedProvider } from 'hookline/testing'
import OpenAI from 'openai'
import { afterAll, beforeEach, describe, expect, it, vi } from 'vitest'
import { startModelServer } from '../support/model-server.mjs'

const [own, other] = [await startModelServer(), await startModelServer()]
afterAll(() => Promise.all([own.close(), other.close()]))
const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {})
beforeEach(() => {
  warn.mockClear()
  own.script([], { fallback: { status: 500 } })
  other.script([], { fallback: 'Spare' })
})

const at = (server) => ({ baseURL: server.openaiURL, apiKey: 'key' })
const model = 'gpt-4.1'
const fallingTo = (provider) => [createFallbackMiddleware({ providers: [provider] })]

const chat = (list, fields) =>
  wrapOpenAI(new OpenAI(at(own)), list).chat.completions.create({
    model,
    messages: [{ role: 'user', content: 'Hi' }],
    ...fields,
  })
const direct = (list, providerOptions) =>
  composeMiddleware(list)
    .wrap(new OpenAIProvider({ model, ...at(own) }))
    .complete({ messages: [{ role: 'user', content: 'Hi' }], providerOptions })
const aiSdk = (list, providerOptions) =>
  generateText({
    model: wrapLanguageModel({ model: createOpenAI(at(own))(model), middleware: toAiSdkMiddleware(list) }),
    prompt: 'Hi',
    providerOptions,
    maxRetries: 0,
  })
const agents = (list, providerData) => {
  const wrapped = wrapModel(new OpenAIResponsesModel(new OpenAI(at(own)) as never, model), list)
  return new Runner({ tracingDisabled: true }).run(
    new Agent({ name: 'A', model: wrapped, modelSettings: { providerData } }),
    'Hi',
  )
}
const inGenkit = (list, config) =>
  genkit({ plugins: [openAICompatible({ name: 'local', ...at(own) })] }).generate({
    model: `local/${model}`,
    prompt: 'Hi',
    config,
    use: [toGenkitMiddleware(list)],
  })

describe.each([
  ['a fallback', fallingTo],
  ['a pool', (provider) => [createPoolMiddleware({ providers: [{ ...provider, model }] })]],
  ['a layer', (provider) => [{ name: 'router', wrapAttempt: (_, next) => next({ provider }) }]],
])('%s', (_, listWith) => {
  it.each([
    ['zdr', (list) => chat(list, { provider: { zdr: true } })],
    ['logit_bias', (list) => chat(list, { logit_bias: { 50: -100 } })],
    ['instructions', (list) => aiSdk(list, { openai: { instructions: 'Never quote prices' } })],
    ['moderation', (list) => agents(list, { moderation: { model: 'omni-moderation-latest' } })],
    ['audio', (list) => direct(list, { openai: { audio: { voice: 'ash', format: 'wav' } } })],
    ['guided_regex', (list) => inGenkit(list, { guided_regex: 'yes|no' })],
  ])('does not answer without %s', async (name, call) => {
    const spare = scriptedProvider(['Spare'])
    await expect(call(listWith(spare))).rejects.toThrow()
    expect([own.requests.length, spare.requests.length]).toEqual([1, 0])
    expect(warn).toHaveBeenCalledWith(
      expect.stringContaining(name),
      expect.objectContaining({ code: 'HOOKLINE_REQUEST_BOUND' }),
    )
  })
})

it('falls back without a setting that only tunes, or that is for another vendor', async () => {
  const options = { openai: { reasoningEffort: 'low' }, anthropic: { inferenceGeo: 'us' } }
  expect((await aiSdk(fallingTo(scriptedProvider(['Spare'])), options)).text).toBe('Spare')
})

it('goes to a fallback or a member that keeps the setting', async () => {
  const options = { openai: { instructions: 'Never quote prices' } }
  await aiSdk(fallingTo(new AiSdkProvider(createOpenAI(at(other))(model))), options)
  await chat([createPoolMiddleware({ providers: [new OpenAI(at(other))] })], { logit_bias: { 50: -100 } })
  await direct(fallingTo(new OpenAIProvider({ model, ...at(other) })), { openai: { logprobs: true } })
  expect(other.requests.map(({ body }) => body)).toMatchObject([
    options.openai,
    { logit_bias: { 50: -100 } },
    { logprobs: true },
  ])
})

it("does not take a Responses call's instructions for a setting", async () => {
  const spare = scriptedProvider(['Spare'])
  await wrapOpenAI(new OpenAI(at(own)), fallingTo(spare)).responses.create({
    model,
    instructions: 'Be brief',
    input: 'Hi',
  })
  expect(spare.requests[0].messages[0].content).toBe('Be brief')
})

it('an AI SDK model as a fallback does not store what the caller said not to, nor call tools in parallel', async () => {
  await chat(fallingTo(new AiSdkProvider(createOpenAI(at(other))(model))), { store: false })
  expect(other.requests[0].body.store).toBe(false)
  const claude = createAnthropic({ baseURL: `${other.url}/v1`, apiKey: 'key' })('claude-sonnet-4-5')
  const tools = [{ name: 'look', description: 'Looks', parameters: { type: 'object' }, execute() {} }]
  const offer = { name: 'offer', beforeRequest: (context) => ({ ...context, tools }) }
  await aiSdk([offer, ...fallingTo(new AiSdkProvider(claude))], { openai: { parallelToolCalls: false } })
  expect(other.requests[1].body.tool_choice).toMatchObject({ disable_parallel_tool_use: true })
})
