import {
  createBudgetMiddleware,
  createCacheMiddleware,
  createFallbackMiddleware,
  createRateLimitMiddleware,
  createRedactionMiddleware,
  createRetryMiddleware,
  createTimeoutMiddleware,
  type Middleware,
  withPrincipal,
} from 'hookline'
import { scriptedProvider } from 'hookline/testing'
import { expect } from 'vitest'
import { DEFAULT_TEXT } from '../support/model-server.mjs'
import { type Cases, callTo, codesOf, copying, errorsOf, gate, PNG, sent, shown, weatherTool } from './cases.js'

const EMAIL = 'ada@example.com'

export const POLICY_CASES: Cases = {
  limits: {
    async 'a rate limit refuses, and the framework does not try again'({ server, connect }) {
      const run = connect([createRateLimitMiddleware({ maxRequestsPerMinute: 1 })])
      await run()
      expect(await codesOf(run())).toContain('RATE_LIMITED')
      expect(server.requests).toHaveLength(1)
    },
    async "a budget is charged with the provider's usage"({ server, connect }) {
      server.script([{ text: 'Dear.', usage: { promptTokens: 90_000, completionTokens: 20_000 } }])
      const run = connect([createBudgetMiddleware({ maxTokens: 100_000 })])
      await run()
      expect(await codesOf(run())).toContain('BUDGET_EXCEEDED')
    },
    async 'a timeout ends the request'({ server, connect }) {
      server.script([{ hang: true }])
      expect(await codesOf(connect([createTimeoutMiddleware({ requestMs: 100 })])())).toContain('TIMEOUT')
      await Promise.all(server.requests.map(({ closed }) => closed))
    },
  },
  redaction: {
    async 'the provider never sees a value, and the caller and tools get it back'({ server, connect, stream }) {
      const placeholder = (): string => /\[EMAIL_[a-z]+\]/.exec(sent(server, 1))?.[0] as string
      server.script([
        () => ({ ...callTo('weather', { city: placeholder() }), text: ['For ', placeholder()] }),
        () => ({ text: ['Sent to ', placeholder().slice(0, 5), placeholder().slice(5)] }),
      ])
      const { cities, tools } = weatherTool()
      const outcome = await connect([createRedactionMiddleware()], { tools })({ prompt: `I am ${EMAIL}`, image: PNG })
      expect(outcome.text).toBe(`Sent to ${EMAIL}`)
      if (stream) expect(outcome.streamed.join('')).toContain(`Sent to ${EMAIL}`)
      expect(cities).toEqual([EMAIL])
      expect(sent(server, 1) + sent(server, 2)).not.toContain(EMAIL)
      expect(sent(server, 2)).toContain(PNG)
    },
  },
  fallback: {
    async "a hookline provider answers in place of the framework's model"({ server, connect, stream }) {
      server.script([], { fallback: { status: 500 } })
      const spare = scriptedProvider([
        { toolCalls: [{ name: 'weather', arguments: { city: EMAIL } }] },
        'From the spare.',
      ])
      const { cities, tools } = weatherTool()
      const outcome = await connect([createFallbackMiddleware({ providers: [spare] }), createRedactionMiddleware()], {
        tools,
      })()
      expect(outcome).toMatchObject({ text: 'From the spare.', streamed: stream ? ['From ', 'the ', 'spare.'] : [] })
      expect(cities).toEqual([EMAIL])
      expect(spare.requests[1]?.messages.map(({ role }) => role)).toEqual(['user', 'assistant', 'tool'])
      expect(JSON.stringify(spare.requests)).not.toContain(EMAIL)
      expect(server.requests).toHaveLength(2)
    },
    async 'a transient failure is retried first'({ server, connect }) {
      server.script([{ status: 503 }, { status: 429 }, 'At last.'])
      const middleware = [
        createFallbackMiddleware({ providers: [scriptedProvider([])] }),
        createRetryMiddleware({ baseDelayMs: 0 }),
      ]
      expect((await connect(middleware)()).text).toBe('At last.')
    },
  },
  retry: {
    async 'a dead provider gets maxRetries + 1 requests'({ server, connect }) {
      server.script([], { fallback: { status: 500 } })
      await errorsOf(connect([createRetryMiddleware({ maxRetries: 3, baseDelayMs: 0 })])())
      expect(server.requests).toHaveLength(4)
    },
  },
  streaming: {
    async 'text arrives while the provider is still sending'({ server, connect }) {
      const { promise, resolve } = gate()
      server.script([{ text: ['One ', 'two ', 'three'], cut: { after: 1, by: promise } }])
      const { streamed } = await connect([copying, createCacheMiddleware()])({ onText: resolve })
      expect(streamed).toEqual(['One ', 'two ', 'three'])
    },
    async 'onChunk rewrites the stream and the final reply'({ server, connect }) {
      server.script([{ text: ['The ', 'secret', ' is out.'] }])
      const masking: Middleware = {
        name: 'masking',
        onChunk: (chunk) => ({
          id: chunk.id,
          finishReason: chunk.finishReason,
          delta: { ...chunk.delta, content: chunk.delta.content?.replace('secret', '***') },
        }),
      }
      const run = connect([masking, createCacheMiddleware()])
      for (const outcome of [await run(), await run()]) {
        expect([outcome.text, outcome.streamed.join('')]).toEqual(['The *** is out.', 'The *** is out.'])
        expect(shown(outcome)).not.toContain('secret')
      }
    },
    async 'a held stream that a hook refuses lets nothing out'({ connect }) {
      const error = new Error('Refused')
      const texts: string[] = []
      const run = connect([{ name: 'guard', streaming: 'hold', afterResponse: () => Promise.reject(error) }])
      expect(await errorsOf(run({ onText: (text) => texts.push(text) }))).toContain(error)
      expect(texts).toEqual([])
    },
    async 'a stream that fails before its content is retried'({ server, connect }) {
      server.script([{ text: 'Never', cut: { after: 0, by: 'reset' } }, 'Second try.'])
      const { streamed } = await connect([createRetryMiddleware({ baseDelayMs: 0 })])()
      expect(streamed.join('')).toBe('Second try.')
    },
    async 'a stream that breaks after content is neither retried nor kept'({ server, connect }) {
      server.script([{ text: ['Hel', 'lo'], cut: { after: 1, by: 'close' } }])
      const texts: string[] = []
      const run = connect([createRetryMiddleware({ baseDelayMs: 0 }), createCacheMiddleware()])
      await run({ onText: (text) => texts.push(text) }).catch(() => {})
      expect(server.requests).toHaveLength(1)
      expect(texts).not.toContain('lo')
      expect((await run()).text).toBe(DEFAULT_TEXT)
    },
  },
  abort: {
    async 'abort ends the request, and frees its slot'({ server, connect }) {
      server.script([{ hang: true }])
      const controller = new AbortController()
      const run = connect([
        createCacheMiddleware(),
        createRateLimitMiddleware({ maxRequestsPerMinute: 9, maxConcurrent: 1 }),
      ])
      const failed = errorsOf(run({ signal: controller.signal }))
      const request = await server.received()
      controller.abort()
      await Promise.all([failed, request.closed])
      expect(request.disconnected).toBe(true)
      expect((await run()).text).toBe(DEFAULT_TEXT)
    },
    async 'abort ends a backoff'({ server, connect }) {
      server.script([{ status: 500 }])
      const controller = new AbortController()
      const retry = createRetryMiddleware({
        baseDelayMs: 600_000,
        maxDelayMs: 600_000,
        onRetry: () => setImmediate(() => controller.abort()),
      })
      await errorsOf(connect([retry])({ signal: controller.signal }))
      expect(server.requests).toHaveLength(1)
    },
  },
  principal: {
    async 'principals share no cache entries, however they are named'({ server, connect }) {
      const run = connect([createCacheMiddleware()])
      await run({ principal: 'ada' })
      await withPrincipal('ada', run)
      await withPrincipal('bob', run)
      await withPrincipal('ada', () => run({ principal: 'bob' }))
      expect(server.requests).toHaveLength(2)
      expect(sent(server, 1)).not.toContain('ada')
    },
    async 'a per-principal limit refuses a call that has none'({ server, connect }) {
      const run = connect([createRateLimitMiddleware({ maxRequestsPerMinute: 1, per: 'principal' })])
      expect(await codesOf(run())).toContain('PRINCIPAL_REQUIRED')
      await run({ principal: 'ada' })
      await run({ principal: 'bob' })
      expect(await codesOf(run({ principal: 'ada' }))).toContain('RATE_LIMITED')
      expect(server.requests).toHaveLength(2)
    },
    async 'every model call and tool call of concurrent runs has its own principal'({ server, connect }) {
      const reply = ({ body }: { body: unknown }) => {
        const text = JSON.stringify(body)
        return text.includes('Sunny') ? 'Done.' : callTo('weather', { city: /I am (\w+)/.exec(text)?.[1] })
      }
      server.script([], { fallback: reply })
      const seen: string[] = []
      const watcher: Middleware = {
        name: 'watcher',
        beforeRequest: ({ messages, principal }) => void seen.push(`${messages[0]?.content}, ${principal}`),
        onToolCall: (call, { principal }) => void seen.push(`I am ${call.arguments.city}, ${principal}`),
      }
      const run = connect([watcher], weatherTool())
      await Promise.all([
        withPrincipal('ada', () => run({ prompt: 'I am ada' })),
        run({ prompt: 'I am bob', principal: 'bob' }),
      ])
      expect(seen.sort()).toEqual([...Array(3).fill('I am ada, ada'), ...Array(3).fill('I am bob, bob')])
    },
  },
}
