import { createOpenAI } from '@ai-sdk/openai'
import { Embeddings } from '@langchain/core/embeddings'
import { embedMany, wrapEmbeddingModel } from 'ai'
import { MockEmbeddingModelV4 } from 'ai/test'
import {
  createBudgetMiddleware,
  createCacheMiddleware,
  createRateLimitMiddleware,
  createRedactionMiddleware,
  createRetryMiddleware,
} from 'hookline'
import { toAiSdkMiddleware } from 'hookline/ai-sdk'
import { wrapGenkitEmbedder } from 'hookline/genkit'
import { wrapLangChainEmbeddings } from 'hookline/langchain'
import { wrapOpenAI } from 'hookline/openai'
import OpenAI from 'openai'
import { describe, expect, it } from 'vitest'
import { failureOf } from '../support/calls.js'
import { vectorFor } from '../support/model-server.mjs'
import { ai, connection, DOORS, MODEL, recorder, sent, server, texts } from './doors.js'

const bare = new OpenAI(connection)
const base = { model: MODEL, dimensions: 3 }

describe('the loopback server', () => {
  it.each([
    [{ input: [] }, '$.input'],
    [{ input: ['a', ''] }, '$.input'],
    [{ input: ['a', [1]] }, '$.input'],
    [{ input: texts(2049) }, '$.input'],
    [{ input: Array(8193).fill(1) }, 'maximum context length'],
    [{ input: Array(40).fill('word'.repeat(8000)) }, 'tokens per request'],
    [{ input: 'a', dimensions: 1537 }, 'dimensions'],
    [{ input: 'a', model: 'text-embedding-ada-002' }, 'dimensions'],
    [{ input: 'a', messages: [] }, 'Unrecognized'],
  ])('refuses case %#, for nothing', async (fields, message) => {
    await expect(bare.embeddings.create({ ...base, ...fields })).rejects.toThrow(message)
    expect(server.bill().totalTokens).toBe(0)
  })
})

describe('wrapOpenAI', () => {
  const cached = (...more) => wrapOpenAI(bare, [createCacheMiddleware(), ...more])

  it('gives each encoding exactly as the bare client does, from the cache too', async () => {
    const client = cached()
    for (const encoding_format of [undefined, 'float', 'base64']) {
      const body = { ...base, input: ['a', 'b'], encoding_format }
      const expected = await bare.embeddings.create(body)
      expect((await client.embeddings.create(body)).data).toEqual(expected.data)
      const hit = { ...expected, usage: { prompt_tokens: 0, total_tokens: 0 }, hookline: { cached: true } }
      expect(await client.embeddings.create(body)).toEqual(hit)
    }
    // The default is base64, decoded.
    expect(server.requests).toHaveLength(5)
  })

  it('counts tokens as tokens, apart from the text that looks like them', async () => {
    const client = cached(createBudgetMiddleware({ maxTokens: 8 }))
    const create = async (input) =>
      (await client.embeddings.create({ ...base, input })).data.map((each) => each.embedding)
    const inputs = [[1, 2], [3], [1, 2]]
    await create([1, 2])
    expect(await create(inputs)).toEqual(inputs.map((input) => vectorFor(input, base)))
    await create('1,2')
    expect(server.requests.map(({ body }) => body.input)).toEqual([[1, 2], [[3]], '1,2'])
    expect(await failureOf(create([1, 2, 3, 4, 5]))).toMatchObject({ code: 'BUDGET_EXCEEDED' })
    await create([1, 2, 3, 4])
  })

  it('refuses what it cannot read, and the way round it', async () => {
    const create = (input, ...more) => cached(...more).embeddings.create({ ...base, input })
    await expect(create([1, 2], createRedactionMiddleware())).rejects.toThrow('redaction cannot read')
    await expect(create(['a', null])).rejects.toThrow('input 1 must be a string or an array of tokens')
    await expect(create(undefined)).rejects.toThrow('input 0 must be')
    expect(() => cached().post('/embeddings', { body: {} })).toThrow('without the middleware')
    expect(server.requests).toEqual([])
  })

  it('redacts the other fields', async () => {
    await cached(createRedactionMiddleware()).embeddings.create({ ...base, input: 'a', user: 'ann@example.com' })
    expect(server.requests[0].body.user).toContain('EMAIL')
  })

  it('orders a reply by its indexes, and takes floats from a server without base64', async () => {
    const item = (index) => ({ index, embedding: [index + 0.1] })
    server.script([{ body: { data: [item(1), item(0)] } }])
    const { data } = await cached().embeddings.create({ ...base, input: ['a', 'b'] })
    expect(data).toMatchObject([item(0), item(1)])
  })

  it.each([['AAA='], ['!'], [[]], [['1']], [null]])('keeps no vector like %j', async (embedding) => {
    server.script([{ body: { data: [{ index: 0, embedding }] } }])
    const client = cached()
    const create = () => client.embeddings.create({ ...base, input: 'a' })
    expect(await failureOf(create())).toMatchObject({ code: 'INVALID_REPLY' })
    expect((await create()).data[0].embedding).toEqual(vectorFor('a', base))
  })

  it('takes the caller, headers and signal, and sends the input as it was at the call', async () => {
    const audit = recorder()
    const client = cached(audit).withCaller({ principal: 'ann' })
    const input = ['a']
    const pending = client.embeddings.create({ ...base, input }).withResponse()
    input[0] = 'changed'
    expect((await pending).request_id).toMatch(/^req_/)
    server.script([{ hang: true }])
    const controller = new AbortController()
    const options = { headers: { 'x-upstream': 'other' }, signal: controller.signal }
    const aborted = failureOf(client.embeddings.create({ ...base, input: 'a' }, options))
    const request = await server.received()
    controller.abort()
    await Promise.all([aborted, request.closed])
    expect(audit.records).toMatchObject([{ principal: 'ann' }, { outcome: 'aborted', usage: { promptTokens: 1 } }])
    await client.embeddings.create({ ...base, input: 'a' })
    expect(server.requests).toHaveLength(1)
  })
})

describe('the AI SDK', () => {
  const cached = (model, ...more) =>
    wrapEmbeddingModel({ model, middleware: toAiSdkMiddleware([createCacheMiddleware(), ...more]) })

  it('reads the principal from its options, and reports the tokens that were sent', async () => {
    const audit = recorder()
    const model = cached(createOpenAI(connection).embedding(MODEL), audit)
    const tokensOf = async (values) =>
      (await embedMany({ model, values, providerOptions: { hookline: { principal: 'ann' } } })).usage.tokens
    expect([await tokensOf(['a']), await tokensOf(['a', 'b']), await tokensOf(['b'])]).toEqual([1, 1, 0])
    expect(audit.records[0].principal).toBe('ann')
  })

  it.each([{ google: { content: [[{ text: 'x' }], null] } }, { jina: { lateChunking: true } }])(
    'sends a batch whole whose options tie each input to its place: %j',
    async (providerOptions) => {
      const doEmbed = async ({ values }) => ({ embeddings: values.map((_, at) => [at]), warnings: [] })
      const mock = new MockEmbeddingModelV4({ maxEmbeddingsPerCall: 9, doEmbed })
      const model = cached(mock)
      for (const _ of [1, 2]) await embedMany({ model, values: ['a', 'a'], providerOptions })
      expect(mock.doEmbedCalls.map(({ values }) => values.length)).toEqual([2, 2])
    },
  )
})

describe('LangChain', () => {
  class Own extends Embeddings {
    calls = 0
    #sign: number
    constructor(sign = 1) {
      super({})
      this.#sign = sign
    }
    embedDocuments(given) {
      return this.caller.call(async () => {
        this.calls++
        if (given.includes('fail')) throw Object.assign(new Error('Down'), { status: 503 })
        return given.map((text) => [this.#sign * text.length])
      })
    }
    async embedQuery() {
      return [0.5]
    }
  }

  it('keeps queries from documents, and one model from another of its class', async () => {
    const list = [createCacheMiddleware()]
    const own = new Own()
    const [first, second] = [own, new Own(-1)].map((each) => wrapLangChainEmbeddings(each, list))
    await first.embedDocuments(['ab'])
    const got = [await first.embedDocuments(['ab']), await first.embedQuery('ab'), await second.embedDocuments(['ab'])]
    expect([got, await first.embedDocuments([]), own.calls]).toEqual([[[[2]], [0.5], [[-2]]], [], 1])
  })

  it('turns off the retries of any model on its base class', async () => {
    const own = new Own()
    const embeddings = wrapLangChainEmbeddings(own, [createRetryMiddleware({ maxRetries: 1, baseDelayMs: 1 })])
    await expect(embeddings.embedDocuments(['fail'])).rejects.toThrow('Down')
    expect([own.calls, own.caller.maxRetries]).toEqual([2, 6])
  })

  it('estimates only what was sent for a model that reports no usage, inside a layer too', async () => {
    const audit = recorder()
    const layer = { name: 'layer', embeddings: true, wrapRequest: (_, next) => next() }
    await wrapLangChainEmbeddings(new Own(), [audit, layer, createCacheMiddleware()]).embedDocuments(
      Array(9).fill('word'),
    )
    expect(audit.records[0].usage).toEqual({ promptTokens: 1, completionTokens: 0, totalTokens: 1, estimated: true })
  })

  it('counts each of the requests that a long list takes', async () => {
    const { many } = DOORS.LangChain([createRateLimitMiddleware({ maxRequestsPerMinute: 2 })])
    expect(await failureOf(many(texts(1100)))).toMatchObject({ code: 'RATE_LIMITED' })
    expect(sent().map((inputs) => inputs.length)).toEqual([512, 512])
  })

  it('names what is not an Embeddings', () => {
    expect(() => wrapLangChainEmbeddings({}, [])).toThrow(/wrapLangChainEmbeddings.*embedDocuments/)
  })
})

describe('Genkit', () => {
  const seen = []
  const own = ai.defineEmbedder({ name: 'own' }, async (documents, options) => {
    seen.push([documents.map(({ text, metadata }) => [text, metadata?.title]), options.apiKey])
    return { embeddings: documents.map(({ text }) => ({ embedding: [text.length] })) }
  })
  const page = (text, title) => ({ content: [{ text }], metadata: { title } })

  it("keeps each document's metadata with it, in the key and redacted, and leaves the key alone", async () => {
    const embedder = wrapGenkitEmbedder(ai, own, [createCacheMiddleware(), createRedactionMiddleware()])
    const apiKey = `sk-proj-${'Ab3'.repeat(16)}`
    const batches = [
      [page('a', 'A')],
      [page('a', 'A')],
      [page('a', 'ann@example.com')],
      [page('a', 'A'), page('a', 'B')],
    ]
    for (const content of batches) await ai.embedMany({ embedder, content, options: { apiKey } })
    expect(seen).toEqual([
      [[['a', 'A']], apiKey],
      [[['a', expect.stringContaining('EMAIL')]], apiKey],
      [
        [
          ['a', 'A'],
          ['a', 'B'],
        ],
        apiKey,
      ],
    ])
  })

  it("takes the principal from a flow's context", async () => {
    const audit = recorder()
    const embedder = wrapGenkitEmbedder(ai, `openai/${MODEL}`, [audit])
    await ai.defineFlow('index', () => ai.embed({ embedder, content: 'a' }))(undefined, {
      context: { principal: 'ann' },
    })
    expect(audit.records).toMatchObject([{ principal: 'ann', model: MODEL }])
  })

  it('refuses media, an unknown name and what is no embedder', async () => {
    const content = { content: [{ media: { url: 'data:image/png;base64,AAAA' } }] }
    await expect(ai.embed({ embedder: wrapGenkitEmbedder(ai, own, []), content })).rejects.toThrow('takes only text')
    await expect(ai.embed({ embedder: wrapGenkitEmbedder(ai, 'none', []), content: 'a' })).rejects.toThrow(
      'no embedder "none"',
    )
    expect(() => wrapGenkitEmbedder(ai, {}, [])).toThrow('`embedder`')
  })
})
