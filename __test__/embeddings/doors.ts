// The ways to embed, each with its real SDK against the loopback server.
import { createOpenAI } from '@ai-sdk/openai'
import { openAI } from '@genkit-ai/compat-oai/openai'
import { OpenAIEmbeddings } from '@langchain/openai'
import { embed, embedMany, wrapEmbeddingModel } from 'ai'
import { genkit } from 'genkit'
import { disableGenkitOTelInitialization } from 'genkit/tracing'
import { toAiSdkMiddleware } from 'hookline/ai-sdk'
import { wrapGenkitEmbedder } from 'hookline/genkit'
import { wrapLangChainEmbeddings } from 'hookline/langchain'
import { wrapOpenAI } from 'hookline/openai'
import OpenAI from 'openai'
import { afterAll, beforeEach } from 'vitest'
import { startModelServer } from '../support/model-server.mjs'

export const MODEL = 'text-embedding-3-small'

export const server = await startModelServer()
afterAll(() => server.close())
beforeEach(() => server.script())

export const connection = { baseURL: server.openaiURL, apiKey: 'test' }

/** The inputs of each request so far. */
export const sent = () => server.requests.map(({ body }) => [body.input].flat())

disableGenkitOTelInitialization()
export const ai = genkit({ plugins: [openAI(connection)] })

/** Each gives `many` and `one`. Without a list, they are the bare SDK's. The SDKs' own retries are at their defaults. */
export const DOORS = {
  wrapOpenAI(list?, { model = MODEL, dimensions = 4 } = {}) {
    const client = list ? wrapOpenAI(new OpenAI(connection), list) : new OpenAI(connection)
    const create = async (input) =>
      (await client.embeddings.create({ model, dimensions, input })).data.map(({ embedding }) => embedding)
    return { many: create, one: async (text) => (await create(text))[0] }
  },
  'AI SDK'(list?, { model: name = MODEL, dimensions = 4 } = {}) {
    const bare = createOpenAI(connection).embedding(name)
    const model = list ? wrapEmbeddingModel({ model: bare, middleware: toAiSdkMiddleware(list) }) : bare
    const settings = { model, providerOptions: { openai: { dimensions } } }
    return {
      many: async (values) => (await embedMany({ ...settings, values })).embeddings,
      one: async (value) => (await embed({ ...settings, value })).embedding,
    }
  },
  Genkit(list?, { model = MODEL, dimensions = 4 } = {}) {
    const embedder = list ? wrapGenkitEmbedder(ai, openAI.embedder(model), list) : `openai/${model}`
    const settings = { embedder, options: { dimensions } }
    return {
      many: async (content) => (await ai.embedMany({ ...settings, content })).map(({ embedding }) => embedding),
      one: async (content) => (await ai.embed({ ...settings, content }))[0].embedding,
    }
  },
  LangChain(list?, { model = MODEL, dimensions = 4 } = {}) {
    const bare = new OpenAIEmbeddings({ model, dimensions, apiKey: 'test', configuration: connection })
    const embeddings = list ? wrapLangChainEmbeddings(bare, list) : bare
    return { many: (texts) => embeddings.embedDocuments(texts), one: (text) => embeddings.embedQuery(text) }
  },
}

export function recorder() {
  const records = []
  return { name: 'recorder', records, onSettled: (record) => void records.push(record) }
}

export const texts = (count: number, from = 0) => Array.from({ length: count }, (_, at) => `page ${from + at}`)
