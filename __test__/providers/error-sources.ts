/** The real libraries whose errors the retry policy has to read, each making one request to a loopback server. */

import { createAnthropic } from '@ai-sdk/anthropic'
import { createGoogleGenerativeAI } from '@ai-sdk/google'
import { createOpenAI } from '@ai-sdk/openai'
import { openAICompatible } from '@genkit-ai/compat-oai'
import { GoogleGenAI } from '@google/genai'
import { generateText, type LanguageModel, streamText } from 'ai'
import { genkit } from 'genkit'
import { AnthropicProvider } from 'hookline/anthropic'
import { OpenAIProvider } from 'hookline/openai'
import { OpenAI } from 'openai'
import { ask, collect } from '../support/calls.js'

const apiKey = 'test'
const once = (model: LanguageModel) => generateText({ model, prompt: 'Hi', maxRetries: 0, maxOutputTokens: 9 })

async function streamOnce(model: LanguageModel): Promise<void> {
  const result = streamText({ model, prompt: 'Hi', maxRetries: 0, maxOutputTokens: 9, onError() {} })
  for await (const part of result.fullStream) if (part.type === 'error') throw part.error
}

export function sourcesAt(url: string) {
  const baseURL = `${url}/v1`
  const openai = new OpenAIProvider({ model: 'm', apiKey, baseURL })
  const anthropic = new AnthropicProvider({ model: 'm', apiKey, baseURL: url })
  const { responses } = new OpenAI({ apiKey, baseURL, maxRetries: 0 })
  const { models: gemini } = new GoogleGenAI({ apiKey, httpOptions: { baseUrl: url } })
  const ai = genkit({ plugins: [openAICompatible({ name: 'local', apiKey, baseURL, maxRetries: 0 })] })
  return {
    openai: () => openai.complete(ask()),
    'openai stream': () => collect(openai.stream(ask())),
    'openai responses stream': async () => collect(await responses.create({ model: 'm', input: 'Hi', stream: true })),
    anthropic: () => anthropic.complete(ask()),
    'anthropic stream': () => collect(anthropic.stream(ask())),
    gemini: () => gemini.generateContent({ model: 'm', contents: 'Hi' }),
    'gemini stream': async () => collect(await gemini.generateContentStream({ model: 'm', contents: 'Hi' })),
    'ai-sdk openai': () => once(createOpenAI({ apiKey, baseURL }).chat('m')),
    'ai-sdk openai stream': () => streamOnce(createOpenAI({ apiKey, baseURL }).chat('m')),
    'ai-sdk responses stream': () => streamOnce(createOpenAI({ apiKey, baseURL }).responses('m')),
    'ai-sdk anthropic': () => once(createAnthropic({ apiKey, baseURL })('m')),
    'ai-sdk anthropic stream': () => streamOnce(createAnthropic({ apiKey, baseURL })('m')),
    'ai-sdk google': () => once(createGoogleGenerativeAI({ apiKey, baseURL })('m')),
    genkit: () => ai.generate({ model: 'local/m', prompt: 'Hi' }),
    async fetch() {
      const response = await fetch(`${url}/other`, { method: 'POST', body: '{}' })
      const responseBody = await response.text()
      throw Object.assign(new Error('The request failed'), { response, responseBody })
    },
  }
}

export type Source = keyof ReturnType<typeof sourcesAt>
