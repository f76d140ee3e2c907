/**
 * Runs the table of vendors' errors through each library that can receive them. Its bodies follow vendors' documentation
 * and users' reports, some shortened. Its decisions are model-labelled.
 */

import { readFileSync } from 'node:fs'
import { BedrockRuntimeClient, ConverseCommand } from '@aws-sdk/client-bedrock-runtime'
import { NodeHttpHandler } from '@smithy/node-http-handler'
import { createCircuitBreakerMiddleware, createFallbackMiddleware, createRetryMiddleware } from 'hookline'
import { scriptedProvider } from 'hookline/testing'
import { Ollama } from 'ollama'
import { AzureOpenAI } from 'openai'
import { describe, expect, test } from 'vitest'
import { ask, failureOf, model, through } from '../support/calls.js'
import type { ScriptedReply } from '../support/model-server.mjs'
import { sourcesAt } from './error-sources.js'
import { useServer } from './fixtures.js'

interface Decisions {
  retry: boolean
  fallback: boolean
  /** Whether the failure counts toward opening the circuit. */
  breaker: boolean
}

type Row = Decisions & ScriptedReply & { vendor: string; what: string }

const ROWS: Row[] = JSON.parse(readFileSync(new URL('../support/vendor-errors.json', import.meta.url), 'utf8'))

const server = await useServer()
const messages = [{ role: 'user' as const, content: 'Hi' }]
const azure = new AzureOpenAI({ endpoint: server.url, apiKey: 'test', apiVersion: '2024-10-21', maxRetries: 0 })
const bedrock = new BedrockRuntimeClient({
  endpoint: server.url,
  region: 'us-east-1',
  credentials: { accessKeyId: 'test', secretAccessKey: 'test' },
  defaultsMode: 'standard',
  maxAttempts: 1,
  requestHandler: new NodeHttpHandler(),
})
const sources = {
  ...sourcesAt(server.url),
  azure: () => azure.chat.completions.create({ model: 'm', messages }),
  bedrock: () =>
    bedrock.send(new ConverseCommand({ modelId: 'm', messages: [{ role: 'user', content: [{ text: 'Hi' }] }] })),
  ollama: () => new Ollama({ host: server.url }).chat({ model: 'm', messages }),
}
type Source = keyof typeof sources

const COMPATIBLE: Source[] = ['openai', 'openai stream', 'ai-sdk openai', 'fetch']
const SOURCES: Record<string, Source[]> = {
  OpenAI: [...COMPATIBLE, 'openai responses stream', 'genkit'],
  Azure: [...COMPATIBLE, 'azure'],
  Anthropic: ['anthropic', 'anthropic stream', 'ai-sdk anthropic', 'fetch'],
  Bedrock: ['bedrock', 'anthropic', 'fetch'],
  Gemini: ['gemini', 'gemini stream', 'ai-sdk google', ...COMPATIBLE],
  Groq: [...COMPATIBLE, 'genkit'],
  Mistral: COMPATIBLE,
  DeepSeek: [...COMPATIBLE, 'genkit'],
  OpenRouter: COMPATIBLE,
  vLLM: [...COMPATIBLE, 'genkit'],
  'llama.cpp': [...COMPATIBLE, 'genkit'],
  Ollama: ['ollama', ...COMPATIBLE],
}

async function decisionsOn(source: Source, reply: ScriptedReply): Promise<Decisions> {
  server.script([], { fallback: reply })
  const provider = model(sources[source])
  await failureOf(through([createRetryMiddleware({ maxRetries: 1, baseDelayMs: 0 })], provider).complete(ask()))
  const retry = server.requests.length === 2
  const spared = through([createFallbackMiddleware({ providers: [scriptedProvider(['Spare'])] })], provider)
  const fallback = (await spared.complete(ask()).catch(() => undefined))?.content === 'Spare'
  const guarded = through([createCircuitBreakerMiddleware({ failureThreshold: 1 })], provider)
  await failureOf(guarded.complete(ask()))
  return { retry, fallback, breaker: (await failureOf(guarded.complete(ask()))).code === 'CIRCUIT_OPEN' }
}

async function expectDecisions(names: Source[], reply: ScriptedReply, { retry, fallback, breaker }: Decisions) {
  for (const name of names) expect(await decisionsOn(name, reply), name).toEqual({ retry, fallback, breaker })
}

test('the table has rows for these vendors and no others', () => {
  expect(new Set(ROWS.map(({ vendor }) => vendor))).toEqual(new Set(Object.keys(SOURCES)))
})

describe.each(Object.entries(SOURCES))('%s', (vendor, names) => {
  test.each(ROWS.filter((row) => row.vendor === vendor))('$what', async (row) => {
    const { status, headers, body } = row
    await expectDecisions(names, { status, headers, body }, row)
    // Gemini's OpenAI endpoint sends an error as the one item of a list.
    if (vendor === 'Gemini') await expectDecisions(COMPATIBLE, { status, body: [body] }, row)
    // Once OpenRouter has sent status 200, the error comes in the reply or in the stream.
    if (vendor !== 'OpenRouter') return
    await expectDecisions(['openai'], { body }, row)
    await expectDecisions(['openai stream'], { events: [body as object] }, row)
  })
})
