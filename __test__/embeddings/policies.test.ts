import {
  createBudgetMiddleware,
  createCacheMiddleware,
  createCircuitBreakerMiddleware,
  createContextMiddleware,
  createFallbackMiddleware,
  createLoggingMiddleware,
  createPoolMiddleware,
  createRateLimitMiddleware,
  createRedactionMiddleware,
  createRetryMiddleware,
  createTimeoutMiddleware,
  withPrincipal,
} from 'hookline'
import { createTracingMiddleware } from 'hookline/otel'
import { describe, expect, it, onTestFinished, vi } from 'vitest'
import { startSdk } from '../otel/sdk.js'
import { ask, failureOf, model, through } from '../support/calls.js'
import { seeded } from '../support/random.mjs'
import { DOORS, MODEL, recorder, sent, server } from './doors.js'

const BAD = { status: 400, error: { message: 'No' } }
const retry = () => createRetryMiddleware({ maxRetries: 2, baseDelayMs: 1 })

function warnings() {
  const spy = vi.spyOn(process, 'emitWarning').mockImplementation(() => {})
  onTestFinished(() => spy.mockRestore())
  return () => spy.mock.calls.map(([message, options]) => `${options.code}: ${message}`)
}

describe.each(Object.entries(DOORS))('%s', (_, door) => {
  describe('the cache', () => {
    it('sends only what is new, once, and gives exactly the bare vectors in order', async () => {
      const { many, one } = door([createCacheMiddleware()])
      const got = [await many(['a', 'b', 'a']), await many(['c', 'b', 'c', 'a', 'd']), await many(['d', 'a'])]
      const single = await one('c')
      expect(sent()).toEqual([
        ['a', 'b'],
        ['c', 'd'],
      ])
      const [a, b, c, d] = await door().many(['a', 'b', 'c', 'd'])
      expect([got, single]).toEqual([
        [
          [a, b, a],
          [c, b, c, a, d],
          [d, a],
        ],
        c,
      ])
    })

    it('sends no input twice over random batches, through two caches', async () => {
      const random = seeded(7)
      const all = Array.from({ length: 30 }, (_, at) => `text ${at >> 1} ${at % 2 ? '\ud83d' : '\ud83e'}`)
      const vectors = await door().many(all)
      server.script()
      const small = createCacheMiddleware({ name: 'small', maxBytes: 200 })
      const { many } = door([small, createCacheMiddleware()])
      for (let round = 0; round < 15; round++) {
        const places = Array.from({ length: 1 + random.below(8) }, () => random.below(30))
        expect(await many(places.map((at) => all[at]))).toEqual(places.map((at) => vectors[at]))
      }
      expect(new Set(sent().flat()).size).toBe(sent().flat().length)
    })

    it('keeps models, dimensions and principals apart', async () => {
      const list = [createCacheMiddleware()]
      for (let round = 0; round < 2; round++) {
        await door(list).one('a')
        await door(list, { dimensions: 5 }).one('a')
        await door(list, { model: 'text-embedding-3-large' }).one('a')
        await withPrincipal('ann', () => door(list).one('a'))
        await withPrincipal('bob', () => door(list).one('a'))
        expect(server.requests).toHaveLength(5)
      }
    })

    it('is not changed by a caller who edits a vector', async () => {
      const { many, one } = door([createCacheMiddleware()])
      const [first, second] = await many(['a', 'a'])
      const before = first.slice()
      first.fill(0)
      expect([second, await one('a')]).toEqual([before, before])
    })

    it('keeps nothing of a reply with too few vectors', async () => {
      server.script([{ body: { data: [{ index: 0, embedding: [1] }] } }])
      const { many } = door([createCacheMiddleware()])
      await expect(many(['a', 'b'])).rejects.toThrow()
      await many(['a', 'b'])
      expect(sent()[1]).toEqual(['a', 'b'])
    })
  })

  it('records what the server billed, at the catalogue’s price, and what was reused', async () => {
    const audit = recorder()
    const { many } = door([audit, createCacheMiddleware()])
    await withPrincipal('ann', async () => {
      for (const batch of [['first page'], ['first page', 'second page', 'second page'], ['second page']])
        await many(batch)
    })
    const bills = [...server.requests.map(({ bill }) => bill.promptTokens), 0]
    expect(audit.records.map(({ usage }) => usage)).toEqual(
      bills.map((tokens) => ({ promptTokens: tokens, completionTokens: 0, totalTokens: tokens })),
    )
    expect(audit.records).toMatchObject([
      { outcome: 'ok', principal: 'ann', model: MODEL, embeddings: { inputs: 1, reused: 0, savedTokens: 0 } },
      { outcome: 'ok', requestId: expect.stringMatching(/^req_/), embeddings: { inputs: 3, reused: 2 } },
      { outcome: 'cached', attempts: 0, cost: 0, embeddings: { inputs: 1, reused: 1, savedTokens: 3 } },
    ])
    expect(audit.records[1].cost).toBeCloseTo((bills[1] * 0.02) / 1e6, 12)
  })

  it('logs the counts, and no input', async () => {
    const lines = []
    const logger = { info: (fields) => lines.push(fields) }
    await door([createLoggingMiddleware({ logger }), createCacheMiddleware()]).many(['secret', 'secret'])
    expect(lines).toMatchObject([{ inputs: 2 }, { inputs: 2, reusedInputs: 1 }])
    expect(JSON.stringify(lines)).not.toContain('secret')
  })

  it('has a span of its own kind', async () => {
    const sdk = startSdk()
    await door([createTracingMiddleware({ content: true }), createCacheMiddleware()]).many(['secret', 'secret'])
    const spans = sdk.spans().filter(({ attributes }) => !('genkit:name' in attributes))
    expect(spans).toMatchObject([{ name: `embeddings ${MODEL}` }])
    expect(spans[0].attributes).toMatchObject({
      'gen_ai.operation.name': 'embeddings',
      'gen_ai.usage.input_tokens': server.bill().promptTokens,
      'hookline.embeddings.reused': 1,
    })
    expect(JSON.stringify(spans[0].attributes)).not.toContain('secret')
  })

  it('counts requests against a limit, and no hit', async () => {
    const { one } = door([createRateLimitMiddleware({ maxRequestsPerMinute: 1 }), createCacheMiddleware()])
    await one('a')
    await one('a')
    expect(await failureOf(one('b'))).toMatchObject({ code: 'RATE_LIMITED' })
    expect(sent()).toEqual([['a']])
  })

  it('reserves no tokens for a reply', async () => {
    const all = server.received(2)
    server.script([], { fallback: () => all.then(() => '') })
    const list = [createRateLimitMiddleware({ maxTokensPerMinute: 2 }), createBudgetMiddleware({ maxTokens: 2 })]
    const { one } = door(list)
    await Promise.all(['a', 'b'].map(one))
    expect(await failureOf(one('f'))).toMatchObject({ code: 'BUDGET_EXCEEDED' })
    expect(server.bill().totalTokens).toBe(2)
  })

  it('shares a tenant’s plan with chat', async () => {
    const maxTokens = ({ principal }) => (principal === 'ann' ? 1000 : 0)
    const budget = createBudgetMiddleware({ maxTokens, per: 'principal' })
    await through([budget], model()).complete(ask(), { principal: 'ann' })
    const chatted = (await budget.status('ann')).tokens.used
    expect(chatted).toBeGreaterThan(0)
    const as = (principal) => withPrincipal(principal, () => door([budget]).one('first page'))
    await as('ann')
    expect((await budget.status('ann')).tokens.used).toBe(chatted + server.bill().totalTokens)
    expect(await failureOf(as('bob'))).toMatchObject({ code: 'BUDGET_EXCEEDED' })
    expect(await failureOf(door([budget]).one('a'))).toMatchObject({ code: 'PRINCIPAL_REQUIRED' })
  })

  it('is priced by its model, and not at the price that the user gave for chat', async () => {
    const chat = { inputPerMillion: 1e6, outputPerMillion: 1e6 }
    const budget = (prices) => door([createBudgetMiddleware({ maxCost: 0.5, prices })])
    await budget({ '*': chat, openai: chat }).one('a')
    expect(await failureOf(budget({ [MODEL]: chat }).one('a'))).toMatchObject({ code: 'BUDGET_EXCEEDED' })
  })

  it('is retried by the list alone, with the new inputs only', async () => {
    const { many } = door([createCacheMiddleware(), retry()])
    await many(['a'])
    server.script([], { fallback: { status: 503 } })
    await expect(many(['a', 'b'])).rejects.toThrow()
    expect(sent()).toEqual([['b'], ['b'], ['b']])
  })

  it('times out, and opens a circuit', async () => {
    server.script([], { fallback: { hang: true } })
    const list = [createTimeoutMiddleware({ requestMs: 20 }), createCircuitBreakerMiddleware({ failureThreshold: 1 })]
    const { one } = door(list)
    // Time passes only once the request is there, or it could arrive in the next test.
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'Date'] })
    onTestFinished(() => void vi.useRealTimers())
    const failure = failureOf(one('a'))
    await server.received()
    await vi.advanceTimersByTimeAsync(20)
    expect(await failure).toMatchObject({ code: 'TIMEOUT' })
    expect(await failureOf(one('a'))).toMatchObject({ code: 'CIRCUIT_OPEN' })
    expect(sent()).toEqual([['a']])
  })

  it('is redacted, and still cached', async () => {
    const { many } = door([createCacheMiddleware(), createRedactionMiddleware()])
    await many(['Write to ann@example.com'])
    await many(['plain', 'Write to ann@example.com'])
    expect(sent()).toEqual([[expect.stringMatching(/^Write to \W*EMAIL/)], ['plain']])
  })

  it('is never answered by a fallback or a pool', async () => {
    server.script([BAD])
    const spare = model()
    const list = [
      createFallbackMiddleware({ providers: [spare], shouldFallback: () => true }),
      createPoolMiddleware({ providers: [spare] }),
    ]
    await expect(door(list).one('a')).rejects.toThrow('No')
    expect(spare.calls).toEqual([])
  })

  it('is left whole, and without a warning, by what shortens a conversation', async () => {
    const heard = warnings()
    const inputs = Array.from({ length: 40 }, (_, at) => `${at} ${'word '.repeat(200)}`)
    await door([createContextMiddleware({ maxTokens: 4000 })]).many(inputs)
    expect([sent(), heard()]).toEqual([[inputs], []])
  })

  describe('hooks', () => {
    it('for chat do not run, and one warning names each that could have refused', async () => {
      const heard = warnings()
      const never = () => Promise.reject(new Error('A chat hook ran'))
      const { one } = door([
        { name: 'guard', beforeRequest: never, onError: never },
        { name: 'layer', wrapRequest: never },
        { name: 'balance', wrapAttempt: never },
        { name: 'quiet', embeddings: false, beforeRequest: never },
        { name: 'reader', afterResponse: never },
      ])
      await one('a')
      server.script([BAD])
      await expect(one('a')).rejects.toThrow('No')
      expect(heard().map((warning) => warning.match(/^HOOKLINE_EMBEDDINGS_UNSEEN: Middleware "(\w+)"/)[1])).toEqual([
        'guard',
        'layer',
        'balance',
      ])
    })

    it('that ask to can name the principal, edit the inputs and refuse', async () => {
      const audit = recorder()
      const guard = {
        name: 'guard',
        embeddings: true,
        beforeRequest(context) {
          if (context.messages.some(({ content }) => content === 'banned')) throw new Error('Refused')
          const messages = context.messages.map(({ content }) => ({ role: 'user', content: content.toLowerCase() }))
          return { ...context, messages, principal: context.request.embeddings ? 'ann' : undefined }
        },
      }
      const quota = createRateLimitMiddleware({ maxRequestsPerMinute: 9, per: 'principal' })
      const { many } = door([audit, guard, quota, createCacheMiddleware()])
      expect(await many(['A', 'a'])).toHaveLength(2)
      await expect(many(['banned'])).rejects.toThrow('Refused')
      expect([sent(), audit.records[0].principal]).toEqual([[['a']], 'ann'])
    })

    it('cannot drop an input, answer in the model’s place or send it elsewhere', async () => {
      const hooked = (hooks) => door([{ name: 'hook', embeddings: true, ...hooks }, createCacheMiddleware()]).many
      const trim = { beforeRequest: (context) => ({ ...context, messages: context.messages.slice(1) }) }
      await expect(hooked(trim)(['a', 'b'])).rejects.toThrow('one message for each of its 2 inputs')
      const canned = { wrapRequest: () => ({ id: 'r', content: 'Hi', finishReason: 'stop' }) }
      await expect(hooked(canned)(['a'])).rejects.toThrow('a reply of its own')
      const reroute = { wrapAttempt: (_, next) => next({ provider: model() }), wrapRequest: (_, next) => next() }
      expect(await hooked(reroute)(['a', 'b', 'a'])).toEqual(await door().many(['a', 'b', 'a']))
    })
  })
})
