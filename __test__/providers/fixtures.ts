import { type CompletionRequest, defineTool, type Provider, type StreamChunk } from 'hookline'
import { AnthropicProvider } from 'hookline/anthropic'
import { OpenAIProvider } from 'hookline/openai'
import { afterAll, beforeEach } from 'vitest'
import { z } from 'zod'
import { ask, collect, textOf } from '../support/calls.js'
import { type ModelServer, startModelServer } from '../support/model-server.mjs'

/** A server for the whole file, with an empty script at the start of each test. */
export async function useServer(): Promise<ModelServer> {
  const server = await startModelServer()
  beforeEach(() => server.script())
  afterAll(() => server.close())
  return server
}

type Options = { model?: string; lenient?: boolean; providerOptions?: Record<string, unknown> }

export const openai = (server: ModelServer, options: Options = {}): OpenAIProvider =>
  new OpenAIProvider({ model: 'small', apiKey: 'test-key', baseURL: server.openaiURL, ...options })

export const anthropic = (server: ModelServer, options: Options = {}): AnthropicProvider =>
  new AnthropicProvider({ model: 'small', apiKey: 'test-key', baseURL: server.url, ...options })

export const VENDORS = [
  { vendor: 'openai', make: openai },
  { vendor: 'anthropic', make: anthropic },
]

export const weather = defineTool({
  name: 'weather',
  description: 'The weather in a city',
  parameters: z.object({ city: z.string() }),
  execute: ({ city }) => `Sunny in ${city}`,
})

export const callWeather = (city = 'Paris') => ({ name: 'weather', arguments: { city } })

/** The reply that a provider's chunks add up to. */
export async function streamed(provider: Required<Pick<Provider, 'stream'>>, request = ask() as CompletionRequest) {
  const chunks = await collect(provider.stream(request))
  const toolCalls = chunks.flatMap(({ delta }) => delta.toolCalls ?? [])
  const parts = chunks.flatMap(({ delta }) => delta.parts ?? [])
  const { id, finishReason, usage, model, requestId } = chunks.at(-1) as StreamChunk
  const lists = { ...(toolCalls.length > 0 && { toolCalls }), ...(parts.length > 0 && { parts }) }
  return { id, content: textOf(chunks), ...lists, finishReason, usage, model, requestId }
}

export const chatChunk = (delta: object, finish: string | null = null) => ({
  id: 'c1',
  choices: [{ index: 0, delta, finish_reason: finish }],
})
