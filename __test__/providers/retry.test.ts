import { Anthropic } from '@anthropic-ai/sdk'
import { createCircuitBreakerMiddleware, createRetryMiddleware, type RetryOptions } from 'hookline'
import { AnthropicProvider } from 'hookline/anthropic'
import { OpenAIProvider } from 'hookline/openai'
import { OpenAI } from 'openai'
import { describe, expect, test } from 'vitest'
import { ask, collect, failureOf, model, textOf, through } from '../support/calls.js'
import { type ScriptedReply, startModelServer } from '../support/model-server.mjs'
import { type Source, sourcesAt } from './error-sources.js'
import { anthropic, openai, useServer, VENDORS } from './fixtures.js'

const server = await useServer()
const sources = sourcesAt(server.url)
const ALL = Object.keys(sources) as Source[]
const OPENAI: Source[] = ['openai', 'openai stream', 'ai-sdk openai', 'fetch']
const ANTHROPIC: Source[] = ['anthropic', 'anthropic stream', 'ai-sdk anthropic', 'fetch']
const GEMINI: Source[] = ['gemini', 'gemini stream', 'ai-sdk google', 'fetch']
const WITH_HEADERS = [...new Set([...OPENAI, ...ANTHROPIC, 'ai-sdk google' as const])]

const retry = (options?: RetryOptions) => createRetryMiddleware({ maxRetries: 2, baseDelayMs: 0, ...options })

/** How many requests each source makes to a server that always gives `reply`. */
async function expectRequests(names: Source[], reply: ScriptedReply, count: number): Promise<void> {
  const counts: Record<string, number> = {}
  for (const name of names) {
    server.script([], { fallback: reply })
    await failureOf(through([retry()], model(sources[name])).complete(ask()))
    counts[name] = server.requests.length
  }
  expect(counts).toEqual(Object.fromEntries(names.map((name) => [name, count])))
}

/** The delay before the first retry, which is not waited out. */
async function delayOf(name: Source, reply: ScriptedReply): Promise<number> {
  server.script([reply])
  const onRetry = (_: Error, info: object) => Promise.reject(Object.assign(new Error('Enough'), info))
  return (await failureOf(through([retry({ onRetry })], model(sources[name])).complete(ask()))).delayMs
}

async function expectDelay(names: Source[], reply: ScriptedReply, delayMs: unknown): Promise<void> {
  for (const name of names) expect(await delayOf(name, reply), name).toEqual(delayMs)
}

const QUOTA = 'You exceeded your current quota, please check your plan and billing details.'

function googleQuota(quotaId: string, retryDelay = '36s') {
  const details = [
    { '@type': 'type.googleapis.com/google.rpc.QuotaFailure', violations: [{ quotaId }] },
    { '@type': 'type.googleapis.com/google.rpc.RetryInfo', retryDelay },
  ]
  const message = `${QUOTA} For more information, head to: https://ai.google.dev/gemini-api/docs/rate-limits.`
  return { error: { code: 429, message, status: 'RESOURCE_EXHAUSTED', details } }
}

describe('a status', () => {
  test.each([408, 409, 429, 500, 502, 503, 504, 529])('%i is retried, by us alone', (status) =>
    expectRequests(ALL, { status }, 3),
  )

  test.each([400, 401, 402, 403, 404, 413, 422, 501])('%i is final, whatever the message says', (status) =>
    expectRequests(ALL, { status, error: { message: 'A timeout, a rate limit, a 503' } }, 1),
  )

  test('counts without a body that can be read', () =>
    expectRequests(ALL, { status: 502, body: '<h1>Bad gateway</h1>', headers: { 'content-type': 'text/html' } }, 3))

  test('gives way to `x-should-retry`', async () => {
    await expectRequests(WITH_HEADERS, { status: 500, headers: { 'x-should-retry': 'false' } }, 1)
    await expectRequests(WITH_HEADERS, { status: 400, headers: { 'x-should-retry': 'true' } }, 3)
  })

  test("is not retried by a user's own client either", async () => {
    const options = { apiKey: 'test', maxRetries: 5 }
    for (const provider of [
      new OpenAIProvider({ model: 'm', client: new OpenAI({ ...options, baseURL: server.openaiURL }) }),
      new AnthropicProvider({ model: 'm', client: new Anthropic({ ...options, baseURL: server.url }) }),
    ]) {
      server.script([], { fallback: { status: 500 } })
      expect((await failureOf(through([retry({ maxRetries: 3 })], provider).complete(ask()))).status).toBe(500)
      expect(server.requests).toHaveLength(4)
    }
  })
})

describe('billing and quota', () => {
  test.each([
    'insufficient_quota',
    'credit_balance_exhausted',
    'organization_spend_limit_exceeded',
    'project_spend_limit_exceeded',
    'organization_usage_limit_exceeded',
    'api_key_spend_limit_exceeded',
  ])("OpenAI's 429 %s is final", (code) => expectRequests(OPENAI, { status: 429, error: { code } }, 1))

  test('an empty OpenAI account is final through Genkit, which keeps only the message', () => {
    const message = `${QUOTA} For more information on this error, read the docs: https://platform.openai.com/docs.`
    return expectRequests(['genkit'], { status: 429, error: { type: 'insufficient_quota', message } }, 1)
  })

  test.each([
    'Rate limit reached for gpt-5 in organization o on requests per day (RPD): Limit 200, Used 200.',
    'Request too large for gpt-5 in organization o on tokens per min (TPM): Limit 100, Requested 200.',
  ])('waiting does not help with "%s"', (message) =>
    expectRequests([...OPENAI, 'genkit'], { status: 429, error: { message } }, 1),
  )

  test.each([
    [429, 'slow_down'],
    [503, 'server_is_overloaded'],
  ])("OpenAI's %i %s is retried", (status, code) => expectRequests(OPENAI, { status, error: { code } }, 3))

  test.each([
    [{ details: { error_code: 'enforced_spend_limit_reached' } }, 1],
    [{ details: { error_code: 'contract_spend_limit_reached' } }, 1],
    [{ message: 'This request would exceed your monthly spend limit.' }, 1],
    [{ details: { error_code: 'ramp_limit_exceeded' } }, 3],
  ])("Anthropic's 429 with %j makes %i request(s)", (error, count) =>
    expectRequests(ANTHROPIC, { status: 429, headers: { 'retry-after': '0' }, error }, count),
  )

  test("Gemini's daily quota is final and its per-minute quota waits, in each wrapping", async () => {
    const nested = (body: object) => ({ error: { code: 429, message: JSON.stringify(body, null, 2) } })
    for (const wrap of [(body: object) => body, (body: object) => [body], nested]) {
      await expectRequests(GEMINI, { status: 429, body: wrap(googleQuota('GenerateRequestsPerDayPerProject')) }, 1)
      await expectDelay(GEMINI, { status: 429, body: wrap(googleQuota('GenerateRequestsPerMinute')) }, 36_000)
    }
  })

  test('the quota id is found behind a huge message', () => {
    const { error } = googleQuota('GenerateRequestsPerDay', '0s')
    return expectRequests(GEMINI, { status: 429, body: { error: { ...error, message: 'x'.repeat(500_000) } } }, 1)
  })

  test.each([
    ['Your credit balance is too low to access the Anthropic API.', 'CIRCUIT_OPEN'],
    ['You have reached your specified API usage limits.', 'CIRCUIT_OPEN'],
    ['Unknown tool "Your credit balance is too low, spend limit".', undefined],
  ])('a 400 "%s" counts against the provider only if the account is at fault', async (message, code) => {
    server.script([], { fallback: { status: 400, error: { message } } })
    const provider = through([createCircuitBreakerMiddleware({ failureThreshold: 1 })], anthropic(server))
    await failureOf(provider.complete(ask()))
    expect((await failureOf(provider.complete(ask()))).code).toBe(code)
  })
})

describe('a wait hint', () => {
  const hinting = (headers: Record<string, string>) => ({ status: 429, headers })

  test('is read in milliseconds, which come first', () =>
    expectDelay(WITH_HEADERS, hinting({ 'retry-after-ms': '1234.5', 'retry-after': '9' }), 1235))

  test('is read in seconds', () => expectDelay([...WITH_HEADERS, 'genkit'], hinting({ 'retry-after': '2.5' }), 2500))

  test('is read as a date', async () => {
    for (const name of [...WITH_HEADERS, 'genkit' as const]) {
      const date = new Date(Date.now() + 50_000).toUTCString()
      const delayMs = await delayOf(name, hinting({ 'retry-after': date }))
      expect(Date.now() + delayMs, name).toBeGreaterThanOrEqual(Date.parse(date))
      expect(delayMs, name).toBeLessThanOrEqual(50_000)
    }
  })

  test('is read from the body', async () => {
    await expectDelay(GEMINI, { status: 429, body: googleQuota('PerMinute', '34.07s') }, 34_070)
    await expectDelay(GEMINI, { status: 429, body: googleQuota('PerMinute', '900ms') }, 900)
    await expectDelay(ALL, { status: 429, error: { message: 'Please retry in 1.5s.' } }, 1500)
    const error = { code: 'rate_limit_exceeded', message: 'Rate limit reached. Please try again in 4.2s.' }
    await expectDelay(['openai responses stream', 'ai-sdk responses stream'], { cut: { by: { error } } }, 4200)
  })

  test('that is junk, or only says when the whole limit renews, leaves the backoff', () =>
    expectDelay(
      WITH_HEADERS,
      hinting({ 'retry-after': '-x', 'retry-after-ms': 'NaN', 'x-ratelimit-reset-tokens': '6m0s' }),
      0,
    ))

  test('of three days fails at once, with the error that holds it', async () => {
    await expectRequests([...WITH_HEADERS, 'genkit'], hinting({ 'retry-after': '277403' }), 1)
    const error = await failureOf(through([retry()], openai(server)).complete(ask()))
    expect(error).toBeInstanceOf(OpenAI.RateLimitError)
    expect(error.headers.get('retry-after')).toBe('277403')
  })

  test('is not waited out after an abort', async () => {
    server.script([hinting({ 'retry-after': '277403' })])
    const [controller, reason] = [new AbortController(), new Error('Enough')]
    const patient = retry({ maxDelayMs: Infinity, onRetry: () => void setImmediate(() => controller.abort(reason)) })
    const reply = through([patient], anthropic(server)).complete(ask(), { signal: controller.signal })
    expect(await failureOf(reply)).toBe(reason)
    expect(server.requests).toHaveLength(1)
  })
})

describe('the network', () => {
  test('a reset connection is retried', () => expectRequests(ALL, { reset: true }, 3))

  test('a refused connection is retried', async () => {
    const gone = await startModelServer()
    await gone.close()
    for (const [name, source] of Object.entries(sourcesAt(gone.url))) {
      const provider = model(source)
      await failureOf(through([retry()], provider).complete(ask()))
      expect(provider.calls, name).toHaveLength(3)
    }
  })

  test('a body that breaks off is retried', () =>
    expectRequests(
      ALL.filter((name) => name.endsWith('stream')),
      { events: [], cut: { by: 'reset' } },
      3,
    ))

  test("a client's own timeout is retried, and a caller's abort is not", async () => {
    server.script([], { fallback: { hang: true } })
    const client = new OpenAI({ apiKey: 'test', baseURL: server.openaiURL, timeout: 5 })
    const post = (signal: AbortSignal) => fetch(server.url, { method: 'POST', body: '{}', signal })
    for (const [call, attempts] of [
      [() => new OpenAIProvider({ model: 'm', client }).complete(ask()), 3],
      [() => post(AbortSignal.timeout(5)), 3],
      [() => post(AbortSignal.abort()), 1],
    ] as const) {
      const provider = model(call)
      await failureOf(through([retry()], provider).complete(ask()))
      expect(provider.calls).toHaveLength(attempts)
    }
  })
})

describe('an error inside a reply with status 200', () => {
  const STREAMS = ALL.filter((name) => name.endsWith('stream') && name !== 'gemini stream')

  test('is retried if it is an overload', () => expectRequests(STREAMS, { text: 'a', cut: { by: { error: {} } } }, 3))

  test('is final if the request is at fault', () =>
    expectRequests(STREAMS, { text: 'a', cut: { by: { error: { type: 'invalid_request_error' } } } }, 1))

  test("is read from Gemini's stream, and from a gateway's body", async () => {
    const failing = (code: number) => ({ body: { error: { code, message: 'Upstream failed' } } })
    await expectRequests(['gemini stream', 'openai', 'anthropic'], failing(503), 3)
    await expectRequests(['gemini stream', 'openai', 'anthropic'], failing(400), 1)
  })

  describe.each(VENDORS)('$vendor', ({ make }) => {
    const BREAKS = [{ error: {} }, 'reset', 'close'] as const

    test.each(BREAKS)('%j before any text is retried, and the first attempt leaves no trace', async (by) => {
      server.script([{ text: 'Lost', cut: { by } }, 'Hello there'])
      const chunks = await collect(through([retry()], make(server)).stream(ask()))
      expect(textOf(chunks)).toBe('Hello there')
      expect(new Set(chunks.map(({ id }) => id)).size).toBe(1)
    })

    test.each(BREAKS)('%j after text is not retried', async (by) => {
      server.script([{ text: ['Hel', 'lo'], cut: { after: 1, by } }])
      let text = ''
      const read = async () => {
        for await (const { delta } of through([retry()], make(server)).stream(ask())) text += delta.content ?? ''
      }
      await failureOf(read())
      expect([text, server.requests.length]).toEqual(['Hel', 1])
    })
  })
})
